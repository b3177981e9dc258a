"""`rbfflow up` with `rbfflow schedule`, and a work pool's worker."""

import asyncio
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from functools import partialmethod
from pathlib import Path

import pandas as pd
import psutil
import pytest

# It raises on a refusal, and tries again while the server's SQLite database is busy.
from prefect.client.base import PrefectHttpxSyncClient
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_API_URL, temporary_settings

from rbfflow import flows
from rbfflow.data.errors import InputError
from rbfflow.flows.abandoned import end_abandoned_flow_runs
from rbfflow.flows.deploying import read_scheduled_jobs, serve_jobs
from rbfflow.jobs.file import read_job_file
from rbfflow.tracking.run import owner_tags
from rbfflow.tracking.store import Store
from rbfflow.tracking.workspace import running_servers

REPOSITORY = Path(__file__).parents[2]
JOB = """
[train]
data = "claims.csv"
designer = "kmeans:units=10"
folds = 2
trust = ["amount"]
"""
RARELY = '[schedule]\ncron = "0 3 29 2 *"\ntimezone = "Europe/Madrid"\n'
DEAD = owner_tags() | {"process": "1@0"}


@pytest.fixture
def prefect(prefect_api):
    return PrefectHttpxSyncClient(base_url=prefect_api, timeout=60)


def store_as_0_2_0(prefect, path):
    """Store the deployment that release 0.2.0 made of a job file, and return its id."""
    deployment = {
        "flow_id": prefect.post("/flows/", json={"name": "train"}).json()["id"],
        "name": path.stem,
        "description": f"The job in `{path.resolve()}`.",
        "entrypoint": "rbfflow.flows.training.train",
        "parameters": {"job": {"data": str(path.resolve().with_name("claims.csv"))}},
        "concurrency_limit": 1,
        "concurrency_options": {"collision_strategy": "CANCEL_NEW"},
    }
    return prefect.post("/deployments/", json=deployment).json()["id"]


def after_a_power_cut(home):
    """Copy what the tests' own Prefect server has on its disk at this moment."""
    running = Path(os.environ["PREFECT_HOME"])
    shutil.copytree(running, home, ignore=shutil.ignore_patterns("prefect.db*"))
    with closing(sqlite3.connect(running / "prefect.db")) as live:
        live.execute("VACUUM INTO ?", [str(home / "prefect.db")])
    return str(home)


def test_a_schedule_recovers_from_a_crash_promotes_and_stops_cleanly(
    claims, prefect, start, free_port, runs, tmp_path_factory, behind_a_proxy
):
    Path("nightly.toml").write_text(JOB + 'register = "fraud"\n[schedule]\ninterval = 3\n')
    slow = JOB.replace("kmeans:units=10", "co2rbfn:generations=100000")
    Path("endless.toml").write_text(slow + RARELY)

    # Before the crash, a run of the last release has taken its deployment's only slot.
    nightly = store_as_0_2_0(prefect, Path("nightly.toml"))
    dead = prefect.post(f"/deployments/{nightly}/create_flow_run", json={}).json()["id"]
    prefect.post(f"/flow_runs/{dead}/set_state", json={"state": {"type": "PENDING"}})
    slots = prefect.get(f"/deployments/{nightly}").json()["global_concurrency_limit"]
    assert slots["active_slots"] == 1
    (store := Store.open()).client.create_run(store.experiment_id("rbfflow"), tags=DEAD)
    home = after_a_power_cut(tmp_path_factory.mktemp("machine") / "prefect")

    # Both at once, as a service manager would.
    own = {"PREFECT_API_URL": "", "PREFECT_HOME": home, "PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    ports = ["--prefect-port", free_port(), "--mlflow-port", free_port()]
    up = start("rbfflow", "up", *ports, env=own | behind_a_proxy)
    up.until(Path("mlruns/up.lock").exists, "its lock", pause=0.1)
    schedule = start(
        "rbfflow", "schedule", "nightly.toml", "endless.toml", env=own | behind_a_proxy
    )
    schedule.until(lambda: "Serving" in schedule.output, "the start")
    servers = running_servers()
    prefect = PrefectHttpxSyncClient(base_url=f"{servers.prefect}/api", timeout=60)
    assert "train/nightly  every 3 s" in schedule.output
    assert runs()[0].info.status == "KILLED"
    assert prefect.get(f"/flow_runs/{dead}").json()["state_type"] == "CRASHED"

    # A run that falls due while the first is at work is skipped.
    schedule.until(lambda: "non-pending state 'CANCELLED'" in schedule.output, "a skipped run")
    prefect.post(f"/deployments/{nightly}/pause_deployment")
    schedule.until(lambda: "state Completed" in schedule.output, "the first run")
    assert "Version 1 of fraud is the new champion" in schedule.output
    first = runs()[1]
    flow_run = first.data.tags["prefect.flow_run_id"]
    link = f"({servers.prefect}/v2/runs/flow-run/{flow_run})"
    assert link in first.data.tags["mlflow.note.content"]
    of_flow_run = {"artifacts": {"flow_run_id": {"any_": [flow_run]}}}
    artifacts = {
        a["key"]: a["data"] for a in prefect.post("/artifacts/filter", json=of_flow_run).json()
    }
    assert f"{servers.mlflow}/#/experiments/1/runs/{first.info.run_id}" in artifacts["mlflow-run"]
    assert "is the new champion" in artifacts["promotion"]

    endless = prefect.get("/deployments/name/train/endless").json()
    assert endless["schedules"][0]["schedule"]["timezone"] == "Europe/Madrid"
    form = endless["parameter_openapi_schema"]["definitions"]["TrainJob"]["properties"]
    assert (form["seed"]["type"], "register" in form) == ("integer", True)
    assert "co2rbfn" in form["designer"]["description"]
    flow_run = prefect.post(f"/deployments/{endless['id']}/create_flow_run", json={}).json()
    began = f"'{flow_run['name']}' - MLflow run"
    schedule.until(lambda: began in schedule.output, "the endless run")

    # A terminal sends Ctrl-C to these too. It is for the schedule alone to stop them.
    for process in schedule.process.children():
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGINT)
    # It cancels a run as Prefect's page does, by setting its state.
    assert schedule.end(signal.SIGTERM) == 0
    assert "KeyboardInterrupt" not in schedule.output
    assert prefect.get(f"/deployments/{endless['id']}").json()["paused"]
    assert prefect.get(f"/flow_runs/{flow_run['id']}").json()["state_type"] == "CANCELLED"
    statuses = {run.data.tags.get("prefect.flow_run_id"): run.info.status for run in runs()}
    assert statuses[flow_run["id"]] == "KILLED"
    assert "RUNNING" not in statuses.values()

    assert len(up.descendants()) >= 4
    up.end(signal.SIGKILL)
    assert running_servers() is None


def test_ctrl_c_stops_a_schedule_as_sigterm_does(start):
    script = (
        "import time; from rbfflow.cli.servers import turn_ctrl_c_into_sigterm as turn; "
        "turn(); print('Serving', flush=True); time.sleep(240)"
    )
    command = start(sys.executable, "-c", script)
    command.until(lambda: command.output, "the start", pause=0.1)
    assert command.end(signal.SIGINT) == -signal.SIGTERM


@pytest.fixture
def deploy(prefect, tmp_path, monkeypatch):
    """Writes job files and deploys them, but serves nothing. Returns the deployments' names."""

    class DeployedError(Exception):
        pass

    def stop(names):
        raise DeployedError(*names)

    def deploy(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text + RARELY)
        with pytest.raises(DeployedError) as deployed:
            serve_jobs(read_scheduled_jobs([*map(Path, files)]), stop)
        return [name.removeprefix("train/") for name in deployed.value.args]

    monkeypatch.chdir(tmp_path)
    usual = signal.getsignal(signal.SIGTERM)
    yield deploy
    signal.signal(signal.SIGTERM, usual)


def test_projects_with_files_of_one_name_each_keep_their_deployment(prefect, deploy):
    old = store_as_0_2_0(prefect, Path("fraud/weekly.toml"))
    assert deploy({"churn/weekly.toml": JOB}) == ["weekly-2"]
    files = {
        f"{project}/weekly.toml": JOB + "seed = 7\n" for project in ("loans", "churn", "fraud")
    }
    assert deploy(files) == ["weekly-3", "weekly-2", "weekly"]
    for name, project in [("weekly", "fraud"), ("weekly-2", "churn")]:
        job = prefect.get(f"/deployments/name/train/{name}").json()["parameters"]["job"]
        assert (job["data"], job["seed"]) == (str(Path(project, "claims.csv").resolve()), 7)

    # It keeps its name when the first becomes free.
    prefect.delete(f"/deployments/{old}")
    assert deploy({"churn/weekly.toml": JOB}) == ["weekly-2"]
    # Two projects' containers may have the file at one path.
    for model, name in [("a", "daily"), ("b", "daily-2"), ("a", "daily")]:
        assert deploy({"app/daily.toml": JOB + f'register = "{model}"\n'}) == [name]


def test_dead_flow_runs_are_ended_on_whichever_page(prefect, monkeypatch):
    flow_id = prefect.post("/flows/", json={"name": "train"}).json()["id"]
    expected = {}
    for owner, state in [(DEAD, "CRASHED")] * 3 + [(DEAD | {"host": "another"}, "RUNNING")] * 2:
        labels = {f"rbfflow.{key}": value for key, value in owner.items()}
        run = {"flow_id": flow_id, "labels": labels, "state": {"type": "RUNNING"}}
        expected[prefect.post("/flow_runs/", json=run).json()["id"]] = state
    short_pages = partialmethod(SyncPrefectClient.read_flow_runs, limit=2)
    monkeypatch.setattr(SyncPrefectClient, "read_flow_runs", short_pages)
    end_abandoned_flow_runs()
    assert {id: prefect.get(f"/flow_runs/{id}").json()["state_type"] for id in expected} == expected


@pytest.mark.usefixtures("undrawn")
def test_a_worker_runs_the_jobs_that_prefect_yaml_deploys(project, prefect, runs):
    from prefect.testing.cli import invoke_and_assert
    from prefect.workers.process import ProcessWorker

    shutil.copytree(REPOSITORY / "flows", "flows")
    shutil.copy(REPOSITORY / "prefect.yaml", ".")
    prefect.post("/work_pools/", json={"name": "rbfflow", "type": "process"})
    invoke_and_assert(["--no-prompt", "deploy", "--all"])
    deployments = {}
    for path in Path("flows").glob("*.toml"):
        file = read_job_file(path)
        found = deployments[path.stem] = prefect.get(
            f"/deployments/name/{file.job.kind}/{path.stem}"
        ).json()
        assert type(file.job).model_validate(found["parameters"]["job"]) == file.job
        assert found["global_concurrency_limit"]["limit"] == 1
        crons = [entry["schedule"]["cron"] for entry in found["schedules"]]
        assert crons == ([file.schedule.cron] if file.schedule else [])
        prefect.post(f"/deployments/{found['id']}/pause_deployment")

    # As release 0.2.0 stored it.
    page = f"/deployments/{deployments['train']['id']}"
    prefect.patch(page, json={"entrypoint": "rbfflow.flows.training.train"})
    cheaper = {"parameters": {"job": deployments["train"]["parameters"]["job"] | {"holdout": 0.2}}}
    prefect.post(f"{page}/create_flow_run", json=cheaper)
    asyncio.run(ProcessWorker(work_pool_name="rbfflow").start(run_once=True))
    [run] = runs()
    assert (run.info.status, run.data.tags["gate.decision"]) == ("FINISHED", "promoted")

    assert flows.evaluate(read_job_file(Path("flows/evaluate.toml")).job).breaches == []
    assert not flows.monitor(read_job_file(Path("flows/monitor.toml")).job).drifted
    result = flows.predict(read_job_file(Path("flows/predict.toml")).job)
    assert result.rows == len(pd.read_csv("flows/predictions.csv")) == 1000
    assert runs()[-1].data.params["model"] == "models:/loans/1"


def test_a_schedule_says_what_is_wrong_with_its_server_or_its_cron_line(project, free_port):
    def serve(schedule):
        Path("job.toml").write_text(JOB + schedule)
        serve_jobs(read_scheduled_jobs([Path("job.toml")]), print)

    with pytest.raises(InputError, match="should be a cron line"):
        serve('[schedule]\ncron = "3 am"\n')
    with temporary_settings({PREFECT_API_URL: ""}), pytest.raises(InputError, match="rbfflow up"):
        serve(RARELY)
    url = f"http://127.0.0.1:{free_port()}/api"
    with temporary_settings({PREFECT_API_URL: url}), pytest.raises(ConnectionError, match=url):
        serve(RARELY)
