"""Stores as earlier releases left them, which every later one must open whole.

The first is written with MLflow's own calls, and its names are spelled out. They stand for what
users have stored, so they are never edited: a release that stores otherwise adds one of its own.
"""

import shutil
import socket
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.entities import LoggedModelOutput

from rbfflow import InputError, Note, load
from rbfflow.promotion.outcomes import Verdict
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.models import with_seen_rows
from rbfflow.tracking.registry import Candidate, Registry
from rbfflow.tracking.run import end_abandoned_runs, read_folds
from rbfflow.tracking.store import Store

FORMAT_1 = Path(__file__).parents[1] / "model/formats/1"
MLMODEL = """flavors:
  python_function:
    data: model.rbf
    env: {conda: conda.yaml, virtualenv: python_env.yaml}
    loader_module: rbfflow.tracking.pyfunc
"""
FOLDS = '{"columns":["fold","gmean","precision_at"],"data":[[1,0.5,null],[2,0.75,null]]}'


def write_store(folder):
    """A champion, a rejected version and a killed run. Returns the training's and model's ids."""
    client = mlflow.MlflowClient(*[f"sqlite:///{folder}/mlflow.db"] * 2)
    experiment = client.create_experiment("rbfflow", (folder / "artifacts/0123456789ab").as_uri())
    client.create_run(experiment, tags={"host": socket.gethostname(), "process": "1@0"})
    run_id = client.create_run(experiment).info.run_id
    client.log_text(run_id, FOLDS, "folds.json")

    model = client.create_logged_model(experiment, "model", run_id)
    (files := folder.with_name("files")).mkdir()
    (files / "MLmodel").write_text(MLMODEL)
    shutil.copy(FORMAT_1.with_suffix(".rbf"), files / "model.rbf")
    client.log_model_artifacts(model.model_id, files)
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.set_terminated(run_id)

    client.create_registered_model("fraud")
    for fingerprint, decision in (("f1", "promoted"), ("f2", "rejected")):
        tags = {"fingerprint": fingerprint, "gate.decision": decision, "gate.terms": "t"}
        client.create_model_version(
            "fraud", model.artifact_location, run_id, tags, None, "Why.", model_id=model.model_id
        )
    client.set_registered_model_alias("fraud", "champion", "1")
    return run_id, model.model_id


def test_a_store_of_the_first_release_opens_whole(tmp_path, monkeypatch, empty_store):
    (old := tmp_path / "old").mkdir()
    shutil.copy(empty_store, old)
    run_id, model_id = write_store(old)
    old.rename(tmp_path / "mlruns")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(Note, match="moved or copied"):
        store = Store.open()

    rows = pd.read_csv(FORMAT_1.with_suffix(".csv"))
    for name in (run_id, f"models:/{model_id}", "models:/fraud/2", "models:/fraud@champion"):
        assert find_model(name)[0].predict(rows).tolist() == rows["prediction"].tolist()
    served = mlflow.pyfunc.load_model(store.client.get_logged_model(model_id).artifact_location)
    answers = served.predict(rows)
    pd.testing.assert_frame_equal(answers, rows.iloc[:, -3:], check_dtype=False)
    folds = read_folds(store, run_id).astype(float)
    assert (folds["gmean"].tolist(), folds["precision_at"].isna().all()) == ([0.5, 0.75], True)

    again = Registry(store, "fraud").enter(Candidate("f2", "t", 1, Verdict(True, "")), "unused")
    assert (again.decision, again.version, again.champion) == ("unchanged", 2, 1)
    assert again.reason.endswith("It was rejected: Why.")

    experiment = store.experiment_id("rbfflow")
    end_abandoned_runs(store, experiment)
    statuses = {run.info.status for run in store.client.search_runs([experiment])}
    assert statuses == {"FINISHED", "KILLED"}


def test_a_store_written_by_release_0_2_0_opens_whole(tmp_path, monkeypatch):
    """The archive is a project folder: two trainings, a study, and the champion's predictions."""
    with tarfile.open(Path(__file__).parent / "stores/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(Note, match="moved or copied"):
        store = Store.open()
    rows, expected = pd.read_csv("claims.csv"), pd.read_csv("predictions.csv")

    champion, uri = find_model("models:/claims@champion")
    assert uri == "models:/claims/1"
    pd.testing.assert_frame_equal(champion.answers(rows), expected.iloc[:, :3], check_dtype=False)
    remembered = with_seen_rows(store, champion).info.seen
    assert remembered.rows_in(load("claims.csv", id=["claim"]), champion.schema).all()
    location = store.client.get_model_version_download_uri("claims", "1")
    served = mlflow.pyfunc.load_model(location).predict(rows, {"ids": True})
    pd.testing.assert_frame_equal(served, expected, check_dtype=False)

    experiments = [each.experiment_id for each in store.client.search_experiments()]
    runs = store.client.search_runs(experiments, "tags.kind != 'study'")
    assert sorted(run.data.tags["kind"] for run in runs) == ["cell", "train", "train"]
    for run in runs:
        assert read_folds(store, run.info.run_id)["fold"].tolist() == [1, 2]
        model, uri = find_model(run.info.run_id)
        location = store.client.get_logged_model(uri.removeprefix("models:/")).artifact_location
        served = mlflow.pyfunc.load_model(location).predict(rows)
        assert served["prediction"].tolist() == model.predict(rows).tolist()


def test_a_store_written_by_release_0_3_0_opens_whole(tmp_path, monkeypatch):
    """Its approved champion has history features and reason codes."""
    with tarfile.open(Path(__file__).parent / "stores/0.3.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(Note, match="moved or copied"):
        store = Store.open()
    today, log, expected = map(pd.read_csv, ["today.csv", "payments.csv", "predictions.csv"])

    champion, _ = find_model("models:/fraud@champion")
    probabilities = champion.predict_proba(today, history=log)[:, 1]
    assert probabilities == pytest.approx(expected["probability_1"], abs=1e-5)
    assert [code.wording for code in champion.info.reason_codes] == ["A large payment"]
    assert with_seen_rows(store, champion).info.seen is not None

    with pytest.raises(InputError, match="needs approval"):
        Registry(store, "fraud").roll_back(to=2)
