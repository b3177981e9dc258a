"""Signals, a full disk, trainings at once, and a folder that moves."""

import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from rbfflow import InputError, Note, load_model
from rbfflow.data.progress import watched_by
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.run import end_abandoned_runs
from rbfflow.tracking.store import Store

TRAIN = ["rbfflow", "train", "claims.csv", "--designer", "kmeans:units=10", "--folds", 2]
TRAIN += ["--register", "fraud", "--trust", "amount"]
ENDLESS = "co2rbfn:generations=100000"
CHAMPION = "models:/fraud@champion"


def is_sound(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def endless_training(start, runs, *flags):
    command = start(*TRAIN[:3], "--designer", ENDLESS, *TRAIN[5:], "-o", "model.rbf", *flags)
    command.until(lambda: any(run.data.params for run in runs()), "the first fold", pause=0.5)
    return command


@pytest.mark.parametrize(
    ("stop", "flags"), [(signal.SIGINT, ["--direct"]), (signal.SIGTERM, [])], ids=["INT", "TERM"]
)
def test_a_stopped_training_leaves_nothing_half_done(
    claims, prefect_api, start, runs, train, stop, flags
):
    command = endless_training(start, runs, *flags)
    assert command.end(stop) == 1
    assert command.output == "Error: Interrupted.\n"
    [run] = runs()
    assert run.info.status == "KILLED"
    assert flags or flow_run_of(run).state.is_crashed()
    assert sorted(path.name for path in Path().iterdir()) == ["claims.csv", "mlruns"]
    assert train().promotion.version == 1


def flow_run_of(run):
    with get_client(sync_client=True) as prefect:
        return prefect.read_flow_run(run.data.tags["prefect.flow_run_id"])


def test_a_killed_training_is_closed_by_the_next(claims, start, runs, train_flow):
    command = endless_training(start, runs)
    its_own = FlowRunFilter(id={"any_": [flow_run_of(runs()[0]).id]})

    def designing():
        with get_client(sync_client=True) as prefect:
            tasks = prefect.read_task_runs(flow_run_filter=its_own)
        return [task.state_name for task in tasks if task.name == "design fold 1"]

    command.until(lambda: designing() == ["Running"], "a fit", pause=0.3)
    end_abandoned_runs(Store.open(), runs()[0].info.experiment_id)
    assert runs()[0].info.status == "RUNNING"
    command.end(signal.SIGKILL)
    assert sorted(path.name for path in Path().iterdir()) == ["claims.csv", "mlruns"]

    assert train_flow().promotion.version == 1
    assert runs()[0].info.status == "KILLED"
    assert flow_run_of(runs()[0]).state.is_crashed()
    assert designing() == ["Crashed"]


def test_an_interruption_while_logging_closes_the_model_too(claims, train, runs, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rbfflow.tracking.models.signature_of", interrupt)
    with pytest.raises(KeyboardInterrupt), pytest.warns(Note, match="model is saved as"):
        train()
    [run] = runs()
    [model] = Store.open().client.search_logged_models([run.info.experiment_id])
    assert (run.info.status, model.status) == ("KILLED", "FAILED")


def test_a_kill_while_the_store_is_created(claims, start, train):
    shutil.rmtree("mlruns")
    command = start(sys.executable, "-c", "from rbfflow.tracking.store import Store; Store.open()")
    command.until(
        lambda: any(Path("mlruns").glob(".creating-*/mlflow.db")), "the draft", pause=0.05
    )
    command.end(signal.SIGKILL)
    assert not Path("mlruns/mlflow.db").exists()

    assert train().promotion.champion == 1
    assert not any(Path("mlruns").glob(".creating-*"))


def test_a_kill_takes_the_temporary_server_along(start, tmp_path):
    script = "from rbfflow.servers.lone import lone_server; lone_server()"
    command = start(sys.executable, "-c", script, env={"PREFECT_HOME": str(tmp_path)})
    # While it migrates its database, a server ignores SIGTERM.
    command.until((tmp_path / "prefect.db").exists, "the temporary server", pause=0.2)
    assert any("server" in process.cmdline() for process in command.descendants())
    command.end(signal.SIGKILL)


def test_four_trainings_at_once_in_an_empty_folder(
    tmp_path, monkeypatch, start, runs, make_claims, behind_a_proxy
):
    monkeypatch.chdir(tmp_path)
    make_claims().to_csv("claims.csv", index=False)
    fresh = {"PREFECT_API_URL": "", "PREFECT_HOME": str(tmp_path / "prefect")} | behind_a_proxy
    # One is a flow called from Python, and two need no Prefect.
    script = (
        "from rbfflow import flows; print(flows.train(flows.TrainJob(data='claims.csv', "
        "designer='kmeans:units=10', folds=2, register='fraud', trust=['amount']))"
        ".model_dump_json())"
    )
    flags = [[], ["--direct"], ["--direct"]]
    commands = [start(*TRAIN, *own, "--json", "-o", "model.rbf", env=fresh) for own in flags]
    quiet = {"PREFECT_LOGGING_LEVEL": "ERROR", "MLFLOW_LOGGING_LEVEL": "ERROR"}
    commands.append(start(sys.executable, "-c", script, env=fresh | quiet))
    outcomes = [command.outcome() for command in commands]

    decisions = sorted(outcome.json["promotion"]["decision"] for outcome in outcomes)
    assert all(line.startswith("Note: ") for each in outcomes for line in each.err.splitlines())
    assert decisions == ["promoted", "unchanged", "unchanged", "unchanged"]
    assert [run.info.status for run in runs()] == ["FINISHED"] * 4
    assert is_sound("mlruns/mlflow.db")
    assert find_model(CHAMPION)[0].labels == load_model("model.rbf").labels
    with closing(sqlite3.connect("prefect/prefect.db")) as prefect:
        assert prefect.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)] * 2
        tasks = prefect.execute("SELECT state_type FROM task_run WHERE name = 'register'")
        assert tasks.fetchall() == [("COMPLETED",)] * 2


def test_a_full_disk(claims, train, make_claims, monkeypatch):
    """A limit on the size of files fails writes as a full disk does, and needs no privileges."""
    # Python would leave cut-off bytecode behind, on which later imports fail.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    train()
    make_claims(100, seed=1).to_csv(claims, mode="a", header=False, index=False)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_up(activity, done, total):
        if activity == "Logging":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))

    try:
        with watched_by(fill_up), pytest.raises(OSError, match="model is saved as") as fault:
            train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert str(claims.parent / "mlruns" / "mlflow.db") in str(fault.value)
    [saved] = Path("mlruns/unlogged").iterdir()
    assert sum(load_model(saved).info.class_counts) == 400
    assert find_model(CHAMPION)[1] == "models:/fraud/1"
    assert is_sound("mlruns/mlflow.db")
    assert train(tolerance=1).promotion.champion == 2

    Path("out.csv").write_text("yesterday's")
    command = ["rbfflow", "predict", saved, claims, "-o", "out.csv"]
    limited = ["sh", "-c", 'ulimit -f 4 && exec "$@"', "sh", *command]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Make room" in done.stderr
    assert Path("out.csv").read_text() == "yesterday's"
    assert not any(Path().glob(".*.part"))


def test_a_copied_and_a_moved_folder_keep_to_their_own_files(
    claims, train, monkeypatch, tmp_path_factory
):
    first, table = train(), pd.read_csv(claims)
    expected = find_model(CHAMPION)[0].predict_proba(table)
    files = sorted(claims.parent.rglob("*"))
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    monkeypatch.chdir(shutil.copytree(claims.parent, elsewhere / "a copy é"))
    with pytest.warns(Note, match="moved or copied"):
        second = train(seed=1)
    assert sorted(claims.parent.rglob("*")) == files

    monkeypatch.chdir(Path.cwd().rename(elsewhere / "moved"))
    shutil.rmtree(claims.parent / "mlruns")
    with pytest.warns(Note, match="moved or copied"):
        Store.open()
    for reference in (CHAMPION, "models:/fraud/1", first.model_uri, first.run_id):
        assert (find_model(reference)[0].predict_proba(table) == expected).all()
    assert Store.open().client.list_artifacts(second.run_id)

    shutil.rmtree("mlruns/artifacts")
    with pytest.raises(InputError, match="bring the whole of its mlruns folder"):
        find_model(CHAMPION)


def test_a_folder_without_a_store_says_where_to_run_and_stays_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Run in the folder that the model was trained in"):
        find_model(CHAMPION)
    assert not any(tmp_path.iterdir())
