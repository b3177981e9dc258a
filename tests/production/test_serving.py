"""A logged model in Python and behind `mlflow models serve`, with rbfflow and without it."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from packaging.requirements import Requirement
from sklearn.metrics import log_loss, recall_score, roc_auc_score

import rbfflow
from rbfflow.data.numbers import NumberRule
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.decision import RowCosts
from rbfflow.tracking import packaging
from rbfflow.tracking.models import log_model
from rbfflow.tracking.run import Run
from rbfflow.tracking.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

ROWS = [
    {"claim": 7, "amount": "$2,500.00", "age": None, " Channel": "web", "repeat": True, "x": 1},
    {"claim": 8, "amount": "$90.50", "age": 41, " Channel": "pigeon", "repeat": False, "x": 1},
    {"claim": None, "amount": None, "age": "n/a", " Channel": None, "repeat": None, "x": 1},
]
FILED = ["2023-02-01 07:00:00", "2023-03-04 14:00:00", None]
ROWS = [row | {"filed": filed} for row, filed in zip(ROWS, FILED, strict=True)]


@pytest.fixture(scope="module")
def logged(make_project, make_claims):
    """A champion that keeps no rows, and `log`, which gives the folder of any other model."""
    folder, table = make_project(), make_claims()
    table["repeat"] = np.where(table.amount > 300, "TRUE", "FALSE")
    table["filed"] = pd.date_range("2023-01-01", periods=len(table), freq="7h")
    table["claim"] = np.arange(len(table))
    table.to_csv(folder / "claims.csv", index=False)
    keys = {"target": "status", "id": ["claim"], "designer": "kmeans:units=10", "keep_rows": 0}
    job = TrainJob(data=str(folder / "claims.csv"), **keys)
    model = plan_training(job, read_dataset(job)).refit().model

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        store = Store.open()
        experiment, client = store.experiment_id("serving"), store.client
    run_id = client.create_run(experiment).info.run_id

    def log(model, **options):
        run = Run(store, experiment, run_id)
        model_id = log_model(run, model, **options).removeprefix("models:/")
        location = client.get_logged_model(model_id).artifact_location
        return Path(mlflow.artifacts.download_artifacts(location, tracking_uri=store.uri))

    files = log(model)
    client.create_registered_model("fraud")
    client.create_model_version("fraud", files.as_uri(), run_id)
    client.set_registered_model_alias("fraud", "champion", "1")
    return SimpleNamespace(model=model, table=table, files=files, log=log, store=store)


def test_the_champion_answers_raw_rows_in_every_form(logged, start, free_port):
    port = free_port()
    server = start(
        *("mlflow", "models", "serve", "-m", "models:/fraud@champion", "--env-manager", "local"),
        *("--host", "127.0.0.1", "--port", port),
        env={"MLFLOW_TRACKING_URI": logged.store.uri},
    )
    server.until_listening(port)
    address = f"http://127.0.0.1:{port}/invocations"

    def ask(**body):
        return httpx.post(address, json=body, timeout=120)

    as_trained = pd.DataFrame(
        {
            "amount": [2500, 90.5, None],
            "age": [None, 41, None],
            "channel": ["web", "pigeon", None],
            "repeat": ["TRUE", "FALSE", None],
            "filed": FILED,
        }
    )
    # The last row is empty and has no answer, which JSON spells as null.
    answers = logged.model.answers(as_trained)
    expected = answers.astype(object).where(answers.notna(), None).to_dict("records")
    assert [row["prediction"] is None for row in expected] == [False, False, True]
    assert list(expected[0]) == ["prediction", "probability_fraud", "probability_ok"]
    split = {"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}
    for form, body in [
        ("dataframe_records", ROWS),
        ("dataframe_split", split),
        ("instances", ROWS),
        ("inputs", ROWS),
        ("inputs", as_trained.astype(object).where(as_trained.notna(), None).values.tolist()),
    ]:
        assert ask(**{form: body}).json() == {"predictions": expected}, form
    for row, answer in zip(ROWS, expected, strict=True):
        assert ask(inputs=row).json()["predictions"][0]["prediction"] == answer["prediction"]
    csv = {"content": as_trained.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
    assert httpx.post(address, **csv).json() == {"predictions": expected}
    assert ask(**json.loads((logged.files / "serving_input_example.json").read_text())).is_success

    for form in ("dataframe_records", "instances", "inputs"):
        full = ask(**{form: ROWS}, params={"ids": True, "reasons": 1}).json()["predictions"]
        assert json.dumps([row["claim"] for row in full]) == "[7, 8, null]"
        assert list(full[0]) == [*expected[0], "claim", "reason_1", "contribution_1"]

    refusal = ask(dataframe_records=[{"amount": 1}])
    assert refusal.status_code == 400
    assert "needs the columns 'age'" in refusal.text
    server.end(signal.SIGTERM)


@pytest.mark.parametrize("with_code", [True, False])
def test_the_signature_names_the_columns_and_refuses_nothing(logged, with_code):
    model = replace(logged.model, costs=RowCosts("at stake", NumberRule(), 1.0))
    files = logged.log(model, with_code=with_code)
    assert (files / "code").exists() == with_code
    signature = mlflow.models.Model.load(files).signature
    names = ["amount", "age", "channel", "repeat", "filed", "at stake"]
    assert signature.inputs.input_names() == [*names, "claim"]
    assert signature.inputs.optional_input_names() == ["claim"]

    loaded, X = mlflow.pyfunc.load_model(files), logged.table.assign(**{"at stake": 10**6})[names]
    assert signature.outputs.input_names() == list(loaded.predict(loaded.input_example))
    typed = X.astype({"age": "Int64", "channel": "category"}).assign(repeat=X.repeat == "TRUE")
    for rows in (X, typed, X.rename(columns=str.upper), X.to_numpy(), X.to_dict("list")):
        pd.testing.assert_frame_equal(loaded.predict(rows), model.answers(X))
    assert (model.predict(X) != logged.model.predict(X)).any()


def test_the_example_is_no_users_row(logged):
    [example] = mlflow.pyfunc.load_model(logged.files).input_example.to_dict("records")
    assert example["amount"] not in logged.table.amount.to_numpy()
    assert pd.Timestamp(example["filed"]) not in set(logged.table.filed)


def test_ids_and_reasons_are_those_of_the_rows_and_of_explain(logged):
    loaded, X = mlflow.pyfunc.load_model(logged.files), logged.table[9:0:-1]
    answers = loaded.predict(X, params={"ids": True, "reasons": 99})
    assert answers["claim"].tolist() == X["claim"].tolist()
    explained = rbfflow.explain(loaded.get_raw_model(), X).to_json()["rows"]
    for (_, answer), row in zip(answers.iterrows(), explained, strict=True):
        assert answer.filter(like="reason_").tolist() == [f["name"] for f in row["features"]]
        amounts = [f["contribution"] for f in row["features"]]
        assert answer.filter(like="contribution_").tolist() == pytest.approx(amounts)
    with pytest.raises(MlflowException, match="lack the id columns 'claim'"):
        loaded.predict(X.drop(columns="claim"), params={"ids": True})
    with pytest.raises(MlflowException, match="reasons is -1"):
        loaded.predict(X, params={"reasons": -1})


@pytest.mark.integration
def test_mlflow_evaluates_it_with_probabilities(logged, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", logged.store.uri)
    with mlflow.start_run(experiment_id=logged.store.experiment_id("serving")):
        metrics = mlflow.models.evaluate(
            "models:/fraud@champion",
            pd.read_csv(logged.store.database.parents[1] / "claims.csv"),
            targets="status",
            model_type="classifier",
            evaluator_config={"pos_label": "fraud"},
        ).metrics
    X, fraud = logged.table, logged.table.status == "fraud"
    probability = logged.model.predict_proba(X)[:, 0]
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(fraud, probability))
    assert metrics["log_loss"] == pytest.approx(log_loss(fraud, probability))
    assert metrics["recall_score"] == recall_score(fraud, logged.model.predict(X) == "fraud")


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.integration
def test_its_own_code_scores_without_rbfflow_and_hides_none(logged, monkeypatch):
    lines = (logged.files / "requirements.txt").read_text().split()
    light = {"mlflow-skinny", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl", "tzdata"}
    assert {Requirement(line).name for line in lines} == light

    # Another version, whose answers can be told apart.
    sources = dict(packaging._sources())
    for name in ("model/model.py", "tracking/pyfunc.py"):
        sources[name] = sources[name].replace(b'"prediction"', b'"other"')
    monkeypatch.setattr(packaging, "_sources", lambda: sources)
    script = """
import sys
absent = "rbfflow prefect imblearn sklearn numba matplotlib pluggy sqlalchemy filelock".split()
sys.modules.update(dict.fromkeys(absent))
import mlflow.pyfunc
for folder in sys.argv[1:]:
    model = mlflow.pyfunc.load_model(folder)
    print(*model.predict(model.input_example, {"reasons": 1}).columns[[0, -2]])
for name in absent:
    del sys.modules[name]
import rbfflow
print(rbfflow.__file__, type(mlflow.pyfunc.load_model(folder).get_raw_model()) is rbfflow.Model)
"""
    assert python(script, logged.files, logged.log(logged.model)).splitlines() == [
        "prediction reason_1",
        "other reason_1",
        f"{rbfflow.__file__} True",
    ]
