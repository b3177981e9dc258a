"""Studies with real workers, kills and a Dask cluster."""

import json
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import mlflow
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

from rbfflow import flows
from rbfflow.flows.deploying import read_job
from rbfflow.jobs import train
from rbfflow.plugin import catalogue
from rbfflow.tracking.finding import find_model

# A designer that misbehaves on demand. With `hold`, it waits for as long as the gate file exists.
PLUGIN = '''
import os, time
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_info

from rbfflow.builtin.designers import Random
from rbfflow.plugin import hookimpl

BROKEN = False


@dataclass
class Moody:
    """Random centers."""

    mood: str = "calm"

    def design(self, rows, solver, context):
        print("A plugin may print.")
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        gate = Path(__file__).with_name("gate")
        while self.mood == "hold" and gate.exists():
            gate.with_name(f"held-{os.getpid()}").touch()
            time.sleep(0.1)
        if BROKEN and self.mood == "raise":
            raise ValueError("not today")
        if BROKEN and self.mood == "crash":
            os._exit(9)
        return Random(units=6).design(rows, solver, context)


@hookimpl
def rbfflow_designers():
    return {"moody": Moody}
'''
DESIGNERS = ["kmeans:units=6", "moody:mood=hold"]

# The study that the tests share is set up before this, and draws its charts.
pytestmark = pytest.mark.usefixtures("undrawn")


@dataclass
class Lab:
    """A folder with two tables and a store, and the plugin installed beside it."""

    folder: Path
    plugins: Path

    @property
    def client(self):
        return mlflow.MlflowClient(f"sqlite:///{self.folder}/mlruns/mlflow.db")

    def job(self, name, **keys):
        keys = {
            "name": name,
            "data": ["*.csv"],
            "designers": DESIGNERS,
            "solvers": ["weighted"],
            "baselines": ["logistic_regression"],
            "folds": 3,
            **keys,
        }
        path = self.folder / f"{name}.toml"
        path.write_text("[study]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()))
        return path

    def runs(self, name):
        experiment = self.client.get_experiment_by_name(name)
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    def close_gate(self, stack):
        (self.plugins / "gate").touch()
        stack.callback(self.open_gate)

    def open_gate(self):
        for file in [self.plugins / "gate", *self.plugins.glob("held-*")]:
            file.unlink(missing_ok=True)

    def held_workers(self):
        names = (file.name for file in self.plugins.glob("held-*"))
        return [psutil.Process(int(name.removeprefix("held-"))) for name in names]


def scores(result):
    return [(cell["dataset"], cell["recipe"], cell["metrics"]) for cell in result["cells"]]


def statuses(result):
    return [cell["status"] for cell in result["cells"]]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, make_project, prefect_api, make_claims):
    folder, plugins = make_project(), tmp_path_factory.mktemp("plugins")
    make_claims(150).to_csv(folder / "north.csv", index=False)
    make_claims(120, seed=1).query("status == 'fraud' or age > 40").to_csv(
        folder / "south.csv", index=False
    )
    (plugins / "moody.py").write_text(PLUGIN)
    (info := plugins / "moody-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rbfflow]\nmoody = moody\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(plugins)
        patch.setenv("PYTHONPATH", str(plugins), prepend=os.pathsep)
        # Workers must keep to one thread all the same.
        for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            patch.setenv(threads, "2")
        catalogue.installed.cache_clear()
        yield Lab(folder, plugins)
    catalogue.installed.cache_clear()
    sys.modules.pop("moody", None)


@pytest.fixture(scope="module")
def uninterrupted(lab, cli):
    return cli("run", lab.job("plain"), "--json", cwd=lab.folder).json


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_cells_are_children_that_mlflow_can_filter(lab, uninterrupted):
    assert statuses(uninterrupted) == ["done"] * 6
    parent = lab.client.get_run(uninterrupted["run_id"])
    query = (
        f"tags.mlflow.parentRunId = '{parent.info.run_id}' and params.designer = 'kmeans' "
        "and tags.imbalance = 'high' and metrics.imbalance_ratio >= 9"
    )
    [found] = lab.client.search_runs([parent.info.experiment_id], query)
    cell = uninterrupted["cells"][0]
    assert (found.info.run_id, found.info.status) == (cell["run_id"], "FINISHED")
    assert found.data.metrics["gmean"] == cell["metrics"]["gmean"] > 0.6


def test_a_cell_has_the_keys_and_the_model_of_a_training(lab, uninterrupted, monkeypatch):
    monkeypatch.chdir(lab.folder)
    job = flows.TrainJob(data="north.csv", designer=DESIGNERS[0], solver="weighted", folds=3)
    trained, cell = train.run(job), uninterrupted["cells"][0]
    training, child = (lab.client.get_run(id).data for id in (trained.run_id, cell["run_id"]))
    assert child.params == training.params
    # A cell is not audited. With no threshold to tune, it fits no inner folds for the Brier score.
    apart = dict.fromkeys(["fit_seconds", "audit/leaks", "brier", "std/brier"])
    assert child.metrics | apart == training.metrics | apart
    rows = pd.read_csv("north.csv")
    ours, theirs = (find_model(id)[0].answers(rows) for id in (cell["model_uri"], trained.run_id))
    pd.testing.assert_frame_equal(ours, theirs)
    assert uninterrupted["cells"][2]["model_uri"] is None


def test_the_report_is_on_disk_on_the_run_and_in_prefect(lab, uninterrupted, prefect_api, tmp_path):
    run_id, report = uninterrupted["run_id"], lab.folder / "reports/plain/report.html"
    assert uninterrupted["report"] == str(report)
    lab.client.download_artifacts(run_id, "", tmp_path)
    assert (tmp_path / "report.html").read_bytes() == report.read_bytes()
    table = pd.read_csv(report.with_name("results.csv"))
    assert {*table} >= {
        "dataset",
        "family",
        "rows",
        "imbalance_ratio",
        "recipe",
        "designer",
        "gmean",
    }
    parent = lab.client.get_run(run_id).data
    assert {*parent.params} == {"rank_by", "seed", "high_ir", "datasets", "recipes"}
    assert parent.metrics == {"cells/done": 6, "cells/reused": 0, "cells/failed": 0}
    assert table["run_id"].tolist() == [cell["run_id"] for cell in uninterrupted["cells"]]

    flow_run = lab.client.get_run(run_id).data.tags["prefect.flow_run_id"]
    query = {"artifacts": {"flow_run_id": {"any_": [flow_run]}}}
    artifacts = httpx.post(f"{prefect_api}/artifacts/filter", json=query).json()
    assert [a["data"] for a in artifacts if a["type"] == "progress"] == [100]
    assert any("comes first" in a["data"] for a in artifacts if a["key"] == "study-report")
    assert "comes first" in lab.client.get_run(run_id).data.tags["mlflow.note.content"]


def test_a_killed_study_resumes_to_the_same_results(lab, uninterrupted, cli, start, stack):
    job = lab.job("killed")
    lab.close_gate(stack)
    study = start("rbfflow", "run", job, "--direct", cwd=lab.folder)
    [worker] = study.until(lab.held_workers, "a worker", pause=0.2)
    study.until(lambda: any(r.info.status == "FINISHED" for r in lab.runs("killed")), "a cell")
    assert worker in study.descendants()
    study.end(signal.SIGKILL)
    lab.open_gate()
    # What a kill in the midst of logging a cell leaves behind.
    [cell] = [run for run in lab.runs("killed") if run.info.status == "FINISHED"]
    lab.client.create_run(cell.info.experiment_id, tags=cell.data.tags)

    result = cli("run", job, "--direct", "--workers", 2, "--json", cwd=lab.folder).json
    assert statuses(result) == ["reused", *["done"] * 5]
    assert scores(result) == scores(uninterrupted)
    assert result["conclusions"] == uninterrupted["conclusions"]
    assert Counter(
        (run.info.status, run.data.tags.get("mlflow.parentRunId")) for run in lab.runs("killed")
    ) == {("FINISHED", result["run_id"]): 6, ("FINISHED", None): 1, ("KILLED", None): 1}


def test_dask_gives_the_same_scores_though_a_worker_is_lost(
    lab, uninterrupted, cli, start, stack, wait_for, tmp_path
):
    alone = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    address = stack.enter_context(alone).scheduler_address
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    for _ in range(2):
        start("dask", "worker", address, "--no-nanny", *local, cwd=tmp_path)
    background = stack.enter_context(ThreadPoolExecutor())
    lab.close_gate(stack)
    job = lab.job("cluster", dask=address)
    study = background.submit(cli, "run", job, "--direct", "--json", cwd=lab.folder)
    wait_for(lambda: lab.held_workers() or study.done(), "a worker")
    worker = lab.held_workers()[0]
    assert "--no-nanny" in worker.cmdline()
    worker.kill()
    lab.open_gate()
    result = study.result().json
    assert statuses(result) == ["done"] * 6
    assert scores(result) == scores(uninterrupted)


def test_failed_cells_stop_no_others_and_an_edit_reruns_the_plugins_cells(lab, command, cli):
    designers = ["moody:mood=raise", "moody:mood=crash", "moody", "random"]
    job = lab.job("faulty", data=["north.csv"], designers=designers, baselines=[], models=False)
    try:
        (lab.plugins / "moody.py").write_text(PLUGIN.replace("BROKEN = False", "BROKEN = True"))
        first = command("run", job, "--direct", "--json", cwd=lab.folder)
    finally:
        (lab.plugins / "moody.py").write_text(PLUGIN)
    result = json.loads(first.out)
    assert first.status == 1
    assert statuses(result) == ["failed", "failed", "done", "done"]
    for text in (first.err, Path(result["report"]).read_text()):
        assert "2 of 4 cells failed" in text
        assert "ValueError: not today" in text
        assert "Its process died" in text
    failed = lab.client.get_run(result["cells"][0]["run_id"])
    assert (failed.info.status, failed.data.params["designer"]) == ("FAILED", "moody")
    assert "not today" in failed.data.tags["cause"]
    assert lab.client.get_run(result["run_id"]).info.status == "FAILED"
    assert result["cells"][3]["model_uri"] is None

    second = cli("run", job, "--direct", cwd=lab.folder)
    assert second.status == 0, second.err
    assert "faulty: cells 3 done, 1 reused" in second.out
    assert "On north (3 stratified folds)" in second.out
    assert "4 of 4 cells done" in second.err


def test_a_failed_cell_is_tried_again_and_fresh_reruns_all(lab, cli, monkeypatch):
    monkeypatch.chdir(lab.folder)
    # A cost for a class that is not there, which shows only once the solver sees the rows.
    keys = {"designers": ["random"], "solvers": ["svd", 'weighted:costs={"x":2}'], "folds": 2}
    keys |= {"data": ["north.csv"], "baselines": []}
    cells = []
    for _ in range(2):
        with pytest.raises(flows.CellsFailedError) as failure:
            flows.study(read_job(str(lab.job("it's {again}", **keys)))["job"])
        cells += failure.value.result.cells
    assert [cell.status for cell in cells] == ["done", "failed", "reused", "failed"]
    assert cells[0].model_copy(update={"status": "reused"}) == cells[2]
    assert cells[1].run_id != cells[3].run_id
    fresh = cli("run", lab.job("it's {again}", **keys), "--fresh", "--json")
    assert statuses(json.loads(fresh.out)) == ["done", "failed"]


def test_a_bad_flag_is_a_fault_in_the_input(lab, cli):
    outcome = cli("run", lab.job("flags"), "--workers", 0, cwd=lab.folder)
    assert (outcome.status, outcome.out) == (2, "")
    assert "--workers: It should be greater than or equal to 1" in outcome.err
