"""A logged model that looks up its history: behind REST, and in PostgreSQL."""

import sqlite3
import uuid
from contextlib import closing

import httpx
import pandas as pd
import pytest
import sqlalchemy as sa

import rbfflow
from rbfflow import InputError
from rbfflow.builtin.loaders.transactions import Transactions
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import with_features
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Request
from rbfflow.tracking.lookup import Lookup
from rbfflow.tracking.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

KEYS = {"id": ["transaction"], "time": "time", "entity": ["card", "shop"], "gap": "1d"}
KEYS["features"] = ["history:select=false,windows=3d,columns=amount+category"]


@pytest.fixture(scope="module")
def log():
    log = Transactions(days=16, cards=60, seed=1).load(Request("")).frame
    log["time"] = log.time.dt.tz_localize("Europe/Madrid")
    return log.assign(shop=[str(uuid.UUID(int=shop)) for shop in log.shop])


def requests(log):
    return log[-30:].drop(columns="fraud").astype({"time": str})


def test_rest_answers_as_a_batch_does(log, project, train, start, free_port):
    uri = train(data=log, register=None, trust=[], **KEYS).model_uri
    with closing(sqlite3.connect("log.db")) as database:
        log[:-10].to_sql("payments", database, index=False)
    named = {"RBFFLOW_HISTORY": f"sqlite:///{project}/log.db", "RBFFLOW_HISTORY_TABLE": "payments"}
    port = free_port()
    server = start(
        *("mlflow", "models", "serve", "-m", uri, "--env-manager", "local"),
        *("--host", "127.0.0.1", "--port", port),
        env={"MLFLOW_TRACKING_URI": Store.open().uri, **named},
    )
    expected = rbfflow.load_model(uri).predict_proba(requests(log), history=log[:-10])[:, 1]
    server.until_listening(port)

    def ask(rows, **params):
        body = {"dataframe_records": rows.to_dict("records"), "params": params}
        return httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120).json()

    answers = pd.DataFrame(ask(requests(log), reasons=5)["predictions"])
    assert answers.probability_1.to_numpy() == pytest.approx(expected)
    assert answers.filter(like="reason").stack().str.contains("this card").any()
    assert ask(requests(log)[:1])["predictions"][0]["probability_1"] == pytest.approx(expected[0])
    late = ask(requests(log)[:1].assign(time="2025-02-01T12:00:00+01:00"))
    assert "The history ends at 2025-01-16" in late["message"]


def test_postgres_gives_the_features_of_training(log, postgres, monkeypatch):
    job = TrainJob(data=log, **KEYS)
    dataset = with_features(job, read_dataset(job))
    with pytest.raises(InputError, match="Start it with the variables RBFFLOW_HISTORY"):
        Lookup(dataset.schema)(requests(log))

    types = {"shop": sa.Uuid(as_uuid=False), "card": sa.Integer, "amount": sa.Numeric(9, 2)}
    stored = log.assign(fraud=log.fraud == 1).rename(columns=str.title)
    dtype = {name.title(): kind for name, kind in types.items()}
    stored.to_sql("Payments", postgres.engine, index=False, dtype=dtype)
    monkeypatch.setenv("RBFFLOW_HISTORY", postgres.source)
    monkeypatch.setenv("RBFFLOW_HISTORY_TABLE", "public.Payments")
    monkeypatch.setenv("RBFFLOW_HISTORY_PASSWORD", postgres.password)
    monkeypatch.setenv("PGDATESTYLE", "SQL, DMY")
    names, served = list(dataset.schema.built), Lookup(dataset.schema)
    found = served(requests(log))[names]
    pd.testing.assert_frame_equal(found, dataset.features[names][-30:])
    strangers = requests(log)[:2].assign(card=[7, 10**15], shop="'; drop table log")
    assert served(strangers)["card 3-day count"].tolist() == [0, 0]
