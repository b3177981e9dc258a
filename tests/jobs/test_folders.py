"""Scoring a folder file by file: here, on real Dask workers, and after an interruption."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

import rbfflow
from rbfflow.data.errors import InputError, collected_notes
from rbfflow.io.source import validated
from rbfflow.jobs import evaluate, monitor, train
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict import write
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.jobs.workers import spread_of
from rbfflow.tracking.store import Store
from rbfflow.validation.evaluation import read_labeled

FILES = 8


@pytest.fixture(scope="module")
def table(make_claims):
    return make_claims(4_000).assign(claim=range(4_000), day=np.arange(4_000) // 500)


@pytest.fixture(scope="module")
def model(table):
    data = rbfflow.load(table[:500], target="status", id=["claim", "day"])
    estimator = rbfflow.RBFClassifier(designer="kmeans:units=8").fit(data.X, data.y)
    return replace(estimator.model_, schema=data.schema)


@pytest.fixture(autouse=True)
def claims(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_parquet("claims", partition_cols=["day"], basename_template="{i}.parquet")


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def predict(model, output="scores/", **keys):
    job = validated(PredictJob, {"model": "m.rbf", "data": "claims", "output": output, **keys})
    with collected_notes() as notes:
        return write(job, model), notes


def files(folder="scores"):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*.parquet")}


def test_a_folder_of_predictions_is_a_partitioned_table_with_ids(model, table):
    assert predict(model) == (4_000, [])
    written = pd.read_parquet("scores").astype({"day": int})
    expected = model.answers(table).join(table[["claim", "day"]])
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert Path("scores/_SUCCESS").exists()
    assert PredictJob(model="m", data="d", output="scores/").anchored(Path("/jobs")).folder


def test_a_rerun_does_only_what_is_missing_or_out_of_date(model, table):
    predict(model)
    first = files()
    Path("claims/day=5/0.parquet").rename("kept")
    Path("claims/day=5/0.parquet").write_text("torn")
    with pytest.raises(InputError, match=r"In day=5/0\.parquet"):
        predict(model)
    assert not Path("scores/_SUCCESS").exists()
    assert files() == first
    Path("kept").replace("claims/day=5/0.parquet")
    Path("scores/day=2/0.parquet").unlink()
    assert predict(model) == (4_000, ["7 of the 8 files were predicted before, and are kept."])
    assert files() == first
    assert predict(model, id=["claim"])[1] == []
    assert predict(replace(model, offsets=np.array([9.0, 0])), id=["claim"])[1] == []
    assert set(pd.read_parquet("scores")["prediction"]) == {"fraud"}


def test_what_cannot_be_written_file_by_file_is_refused_and_nothing_is_lost(model):
    shutil.copytree("claims", "copy")
    for keys, message in (
        ({"output": "copy/"}, "which is no prediction for a file of this table"),
        ({"output": "claims/scores/"}, "would become part of the table"),
        ({"output": "nowhere/scores/"}, "Cannot make the folder"),
        ({"output": "scores.csv", "workers": 2}, "Name a folder as the output"),
        ({"workers": 2, "dask": "tcp://127.0.0.1:1"}, "either workers or dask"),
        ({"data": "claims/day=0/0.parquet"}, "DATA is neither"),
    ):
        with pytest.raises(InputError, match=message):
            predict(model, **keys)
    assert files("copy") == files("claims")


def test_workers_evaluate_as_one_process_does(model, cluster):
    for memory in ("1kB", "1GB"):
        here = EvaluateJob(model="m.rbf", data="claims", memory=memory)
        there = here.model_copy(update={"dask": cluster.scheduler_address})
        ours, theirs = (read_labeled(job, model, spread=spread_of(job)) for job in (here, there))
        assert (ours.sample is None) == (memory == "1GB")
        assert (theirs.digest, theirs.notes) == (ours.digest, ours.notes)
        pd.testing.assert_frame_equal(theirs.columns, ours.columns)
        np.testing.assert_array_equal(theirs.stands_for, ours.stands_for)


def test_a_worker_finds_a_file_that_differs(model, table, cluster):
    table.drop(columns=["age", "day"]).to_parquet("claims/day=7/0.parquet")
    with pytest.raises(InputError, match=r"day=7/0\.parquet lacks 'age'"):
        predict(model, dask=cluster.scheduler_address)


def test_a_lost_worker_loses_nothing(model, cluster, wait_for):
    predict(model, "expected/")
    worker = psutil.Process(cluster.workers[0].pid)
    # It is handed files, and holds them until it dies.
    worker.suspend()
    with ThreadPoolExecutor() as pool:
        try:
            running = pool.submit(predict, model, dask=cluster.scheduler_address)
            wait_for(lambda: running.done() or files(), "the other worker's first file")
            assert len(files()) < FILES
            assert not Path("scores/_SUCCESS").exists()
        finally:
            worker.kill()
    assert running.result() == (4_000, [])
    assert files() == files("expected")


@pytest.mark.integration
def test_the_command_starts_its_own_workers_and_resumes_another_process(model, cli):
    model.save("m.rbf")
    predict(rbfflow.load_model("m.rbf"))
    expected = files()
    Path("scores/day=3/0.parquet").unlink()
    outcome = cli("predict", "m.rbf", "claims", "-o", "scores/", "--workers", 1)
    assert (
        outcome.err.splitlines()[0] == "Note: 7 of the 8 files were predicted before, and are kept."
    )
    assert outcome.err.splitlines()[-1] == "Wrote 4,000 predictions to scores/"
    assert files() == expected


@pytest.mark.usefixtures("undrawn")
def test_the_jobs_take_a_folder_within_a_budget(project, table):
    source = {"data": "claims", "memory": "1kB"}
    recipe = {"designer": "kmeans:units=8", "folds": 2, "id": ["claim"], "drop": ["day"]}
    job = TrainJob(**source, **recipe, output="m.rbf", report="report.html")
    results = train.run(job), evaluate.run(EvaluateJob(model="m.rbf", **source))
    for result in results:
        assert (result.rows, result.per_class["ok"].support) == (4_000, 3_600)
        metrics = Store.open().client.get_run(result.run_id).data.metrics
        assert (metrics["rows"], metrics["rows/ok"]) == (4_000, 3_600)
        assert metrics["sampled_rows"] <= 1_000
    assert "a sample of 1,000 rows" in Path("report.html").read_text(encoding="utf-8")
    watched = monitor.run(MonitorJob(model="m.rbf", data="claims"))
    assert (watched.rows, watched.drifted) == (4_000, False)
