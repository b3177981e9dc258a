"""`rbfflow up` with `rbfflow schedule`, and a work pool's worker."""

import itertools
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

# It raises on a refusal, and tries again while the server's SQLite database is busy.
from prefect.client.base import PrefectHttpxSyncClient

from rbfflow.data.errors import InputError
from rbfflow.data.files import replacing
from rbfflow.jobs.file import read_job_file
from rbfflow.tracking.store import Store
from rbfflow.tracking.workspace import running_servers

REPOSITORY = Path(__file__).parents[2]
JOB = '[train]\ndata = "claims.csv"\ndesigner = "kmeans:units=10"\nfolds = 2\n'


def test_a_schedule_survives_a_crash_retrains_promotes_and_can_be_canceled(
    claims, start, free_port, runs, make_claims, tmp_path_factory, behind_a_proxy
):
    own = {"PREFECT_API_URL": "", "PREFECT_HOME": str(tmp_path_factory.mktemp("prefect"))}
    own |= {"PREFECT_RUNNER_POLL_FREQUENCY": "1"} | behind_a_proxy
    ports = ["--prefect-port", free_port(), "--mlflow-port", free_port()]

    def boot():
        """Both at once, as a service manager would."""
        up = start("rbfflow", "up", *ports, env=own)
        return up, start("rbfflow", "schedule", "nightly.toml", "endless.toml", env=own)

    slow = JOB.replace("kmeans:units=10", "co2rbfn:generations=100000")
    Path("nightly.toml").write_text(slow + "[schedule]\ninterval = 4\n")
    Path("endless.toml").write_text(
        slow + '[schedule]\ncron = "0 3 29 2 *"\ntimezone = "Europe/Madrid"\n'
    )
    up, schedule = boot()
    servers = up.until(running_servers, "the servers")
    prefect = PrefectHttpxSyncClient(base_url=f"{servers.prefect}/api", timeout=60)

    def designing():
        tasks = prefect.post("/task_runs/filter", json={}).json()
        return [task for task in tasks if task["name"] == "design fold 1" and task["start_time"]]

    [task] = schedule.until(designing, "a fit")
    up.kill_all()
    schedule.kill_all()

    gate = 'register = "fraud"\ntolerance = 1\n'
    Path("nightly.toml").write_text(JOB + gate + "[schedule]\ninterval = 4\n")
    up, schedule = boot()
    schedule.until(lambda: "Serving" in schedule.output, "the second start")
    assert runs()[0].info.status == "KILLED"
    for page in (f"/flow_runs/{task['flow_run_id']}", f"/task_runs/{task['id']}"):
        assert prefect.get(page).json()["state_type"] == "CRASHED"

    def publish(table):
        with replacing(claims) as draft:
            table.to_csv(draft, index=False)

    def decided(decision, rows):
        def found():
            data = (run.data for run in runs() if run.info.status == "FINISHED")
            return any(
                (d.tags["gate.decision"], d.metrics["rows"]) == (decision, rows) for d in data
            )

        schedule.until(found, f"a model of {rows} rows to be {decision}")

    decided("promoted", 300)
    publish(table := pd.concat([make_claims(), make_claims(100, seed=1)]))
    decided("promoted", 400)
    table = pd.concat([table, make_claims(400, seed=2)])
    publish(table.assign(status=np.random.default_rng(0).permutation(table.status)))
    decided("rejected", 800)
    nightly = prefect.get("/deployments/name/train/nightly").json()
    prefect.post(f"/deployments/{nightly['id']}/pause_deployment")

    client = Store.open().client
    assert len(client.search_model_versions()) == 3
    assert int(client.get_model_version_by_alias("fraud", "champion").version) == 2
    finished = [run.info for run in runs() if run.info.status == "FINISHED"]
    assert all(a.end_time <= b.start_time for a, b in itertools.pairwise(finished))

    first = runs()[1]
    flow_run = first.data.tags["prefect.flow_run_id"]
    assert f"({servers.prefect}/runs/flow-run/{flow_run})" in first.data.tags["mlflow.note.content"]
    of_flow_run = {"artifacts": {"flow_run_id": {"any_": [flow_run]}}}
    artifacts = {
        a["key"]: a["data"] for a in prefect.post("/artifacts/filter", json=of_flow_run).json()
    }
    assert f"{servers.mlflow}/#/experiments/1/runs/{first.info.run_id}" in artifacts["mlflow-run"]
    assert "is the new champion" in artifacts["promotion"]
    assert "Version 2 of fraud is the new champion" in schedule.output

    endless = prefect.get("/deployments/name/train/endless").json()
    assert endless["schedules"][0]["schedule"]["timezone"] == "Europe/Madrid"
    form = endless["parameter_openapi_schema"]["definitions"]["TrainJob"]["properties"]
    assert (form["seed"]["type"], "register" in form) == ("integer", True)
    assert "co2rbfn" in form["designer"]["description"]
    flow_run = prefect.post(f"/deployments/{endless['id']}/create_flow_run", json={}).json()["id"]

    def its_run(status):
        own_runs = (run for run in runs() if run.data.tags["prefect.flow_run_id"] == flow_run)
        return any(run.info.status == status and run.data.params for run in own_runs)

    schedule.until(lambda: its_run("RUNNING"), "the endless run")
    # A terminal sends Ctrl-C to these too. It is for the schedule alone to stop them.
    for process in schedule.process.children():
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGINT)
    schedule.descendants()
    prefect.post(f"/flow_runs/{flow_run}/set_state", json={"state": {"type": "CANCELLING"}})
    schedule.until(lambda: its_run("KILLED"), "the cancellation")
    page = f"/flow_runs/{flow_run}"
    schedule.until(lambda: prefect.get(page).json()["state_type"] == "CANCELLED", "its state")

    assert schedule.end(signal.SIGINT) == 0
    assert "KeyboardInterrupt" not in schedule.output
    assert prefect.get("/deployments/name/train/endless").json()["paused"]
    assert len(up.descendants()) >= 4
    up.end(signal.SIGKILL)
    assert running_servers() is None


def test_a_worker_runs_the_jobs_that_prefect_yaml_deploys(project, prefect_api, runs):
    from rbfflow import flows

    shutil.copytree(REPOSITORY / "flows", "flows")
    shutil.copy(REPOSITORY / "prefect.yaml", ".")
    prefect = PrefectHttpxSyncClient(base_url=prefect_api, timeout=60)
    prefect.post("/work_pools/", json={"name": "rbfflow", "type": "process"})

    def command(*arguments):
        done = subprocess.run(["prefect", *arguments], capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stdout + done.stderr

    command("--no-prompt", "deploy", "--all")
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

    cheaper = {"parameters": {"job": deployments["train"]["parameters"]["job"] | {"holdout": 0.2}}}
    prefect.post(f"/deployments/{deployments['train']['id']}/create_flow_run", json=cheaper)
    command("worker", "start", "--pool", "rbfflow", "--run-once")
    [run] = runs()
    assert (run.info.status, run.data.tags["gate.decision"]) == ("FINISHED", "promoted")

    assert flows.evaluate(read_job_file(Path("flows/evaluate.toml")).job).breaches == []
    assert not flows.monitor(read_job_file(Path("flows/monitor.toml")).job).drifted
    result = flows.predict(read_job_file(Path("flows/predict.toml")).job)
    assert result.rows == len(pd.read_csv("flows/predictions.csv")) == 1000
    assert runs()[-1].data.params["model"] == "models:/loans/1"


@pytest.mark.integration
def test_a_schedule_says_how_to_get_a_server(tmp_path, command):
    (tmp_path / "job.toml").write_text(JOB + "[schedule]\ninterval = 60\n")
    done = command("schedule", "job.toml", cwd=tmp_path, env={"PREFECT_API_URL": ""})
    assert done.status == 2
    assert "Run `rbfflow up` in this folder" in done.err


def test_a_server_that_does_not_answer_is_named(free_port):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from rbfflow.flows.server import lasting_server

    url = f"http://127.0.0.1:{free_port()}/api"
    with temporary_settings({PREFECT_API_URL: url}), pytest.raises(ConnectionError, match=url):
        lasting_server().__enter__()


def test_a_bad_cron_line_is_refused(tmp_path):
    from rbfflow.flows.deploying import serve_jobs

    (path := tmp_path / "job.toml").write_text(JOB + '[schedule]\ncron = "3 am"\n')
    with pytest.raises(InputError, match="should be a cron line"):
        serve_jobs([(path, read_job_file(path))], print)
