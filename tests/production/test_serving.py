"""A logged model behind `mlflow models serve`."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pandas as pd

from rbfflow import load_model
from rbfflow.tracking.store import Store


def test_the_champion_answers_raw_json_rows(claims, train, start, free_port):
    table = pd.read_csv(claims)
    table.assign(repeat=np.where(table.amount > 300, "TRUE", "FALSE")).to_csv(claims, index=False)
    train(target="status", output="model.rbf")
    port = free_port()
    server = start(
        *("mlflow", "models", "serve", "-m", "models:/fraud@champion", "--env-manager", "local"),
        *("--host", "127.0.0.1", "--port", port),
        env={"MLFLOW_TRACKING_URI": "sqlite:///mlruns/mlflow.db"},
    )
    server.until_listening(port)

    def ask(**body):
        return httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)

    rows = [
        {"amount": 2500, "age": None, "channel": "web", "repeat": True, "unknown": 1},
        {"amount": 90.5, "age": 41, "channel": "pigeon", "repeat": False, "unknown": 1},
        {"amount": None, "age": None, "channel": None, "repeat": None, "unknown": 1},
    ]
    as_trained = pd.DataFrame(rows).assign(repeat=["TRUE", "FALSE", None])
    expected = load_model("model.rbf").answers(as_trained).to_dict("records")
    assert list(expected[0]) == ["prediction", "probability_fraud", "probability_ok"]
    split = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
    for form, body in [
        ("dataframe_records", rows),
        ("dataframe_split", split),
        ("instances", rows),
        ("inputs", rows),
    ]:
        assert ask(**{form: body}).json() == {"predictions": expected}, form
    for row, answer in zip(rows, expected, strict=True):
        assert ask(inputs=row).json()["predictions"][0]["prediction"] == answer["prediction"]

    refusal = ask(dataframe_records=[{"amount": 1}])
    assert refusal.status_code == 400
    assert "needs the columns 'age'" in refusal.text
    server.end(signal.SIGTERM)


def test_a_logged_model_brings_rbfflow_as_a_wheel(claims, train):
    store, model_id = Store.open(), train().model_uri.removeprefix("models:/")
    location = store.client.get_logged_model(model_id).artifact_location
    folder = Path(mlflow.artifacts.download_artifacts(location, tracking_uri=store.uri))
    [wheel] = [
        line for line in (folder / "requirements.txt").read_text().split() if "rbfflow" in line
    ]
    zipfile.ZipFile(folder / wheel).extractall("site")

    script = "import rbfflow, sys; print(rbfflow.__file__, rbfflow.load_model(sys.argv[1]))"
    done = subprocess.run(
        [sys.executable, "-c", script, folder / "model.rbf"],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(f"{Path.cwd()}/site/rbfflow/__init__.py <Model: 10 units"), (
        done.stderr
    )
