"""PostgreSQL as the source, and a tracking server that proxies the artifacts."""

import os
import threading
import zipfile
from pathlib import Path
from urllib.parse import quote

import httpx
import pandas as pd
import pytest
import sqlalchemy as sa

from rbfflow import InputError, load_model
from rbfflow.data.progress import watched_by
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source


def contents(folder):
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        yield file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())


def test_postgres_and_a_remote_store_with_the_password_nowhere(
    postgres,
    mlflow_server,
    train_flow,
    command,
    runs,
    make_claims,
    prefect_api,
    tmp_path,
    monkeypatch,
    caplog,
):
    from prefect.blocks.system import Secret
    from prefect.events.worker import EventsWorker

    from rbfflow import flows

    monkeypatch.chdir(tmp_path)
    mlflow_server()
    url = sa.make_url(postgres.source.removeprefix("sql:"))
    url = url.set(drivername="postgresql+psycopg", password=postgres.password)
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    make_claims().to_sql("claims", engine, index=False)
    Secret(value=postgres.password).save("claims-db", overwrite=True)
    by_secret = {"data": postgres.source, "table": "claims", "password_secret": "claims-db"}

    # The database is down when the night's run begins.
    def restart_soon(activity, done, total):
        if activity == "Loading":
            threading.Timer(1, postgres.start).start()

    postgres.stop()
    with watched_by(restart_soon):
        assert train_flow(**by_secret).promotion.champion == 1
    assert "Retry 1/3" in caplog.text
    logs = caplog.text
    caplog.clear()

    wrong = f"not-{postgres.password}"
    monkeypatch.setenv("WRONG", wrong)
    with pytest.raises(InputError, match="password authentication failed"):
        train_flow(data=postgres.source, table="claims", password_env="WRONG")
    with pytest.raises(InputError, match="no Secret block"):
        train_flow(**by_secret | {"password_secret": "absent"})
    assert "Retry 1/3" not in caplog.text

    make_claims(100, seed=1).to_sql("claims", engine, index=False, if_exists="append")
    done = command(
        *("train", postgres.source, "--query", "SELECT * FROM claims", "--password-env", "CLAIMS"),
        *("--designer", "kmeans:units=10", "--folds", 2, "--register", "fraud", "--json"),
        *("--tolerance", 1),
        env={"CLAIMS": postgres.password, "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "DEBUG"},
    )
    assert done.json["promotion"]["champion"] == 2
    flows.predict(flows.PredictJob(model="models:/fraud@champion", output="out.csv", **by_secret))
    assert len(pd.read_csv("out.csv")) == 400

    assert runs()[0].info.artifact_uri.startswith("mlflow-artifacts:")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert len(list(mlflow_server.folder.rglob("model.rbf"))) == 2

    EventsWorker.drain_all(timeout=30)
    mine = {"flow_runs": {"id": {"any_": [r.data.tags["prefect.flow_run_id"] for r in runs()]}}}
    shown = httpx.post(f"{prefect_api}/flow_runs/filter", json=mine, timeout=60).content
    assert postgres.source.encode() in shown
    printed = (logs + caplog.text + done.out + done.err).encode()
    kept = [*contents(mlflow_server.folder), *contents(os.environ["PREFECT_HOME"]), shown, printed]
    for spelling in (postgres.password, quote(postgres.password, safe="")):
        assert not any(spelling.encode() in data for data in kept)


def test_a_fit_outlives_a_tracking_server_that_goes_away(
    claims, mlflow_server, train, runs, monkeypatch
):
    server = mlflow_server()
    address = os.environ["MLFLOW_TRACKING_URI"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("//", "//analyst:hunter2@"))

    def go_away(activity, done, total):
        if activity.startswith("Fold 2"):
            server.kill_all()

    with watched_by(go_away), pytest.raises(OSError, match="does not answer") as fault:
        train()
    [saved] = Path("mlruns/unlogged").resolve().iterdir()
    assert address in str(fault.value)
    assert str(saved) in str(fault.value)
    assert "hunter2" not in str(fault.value)
    assert len(load_model(saved).predict(pd.read_csv(claims))) == 300

    mlflow_server()
    promotion = train().promotion
    assert (promotion.version, promotion.champion) == (1, 1)


def test_postgresqls_money_and_infinite_dates_are_read(postgres, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", postgres.password)
    query = """
        select (n * 500.25 - 1000)::numeric::money as paid,
               case n when 1 then 'infinity' else date '2024-01-01' + n end as due,
               case n when 1 then '-infinity' else timestamptz '2024-01-01 12:00Z' end
                   + n * interval '1 day' as seen,
               n % 2 as label
        from generate_series(1, 12) as n
    """
    data = read_dataset(Source(data=postgres.source, query=query, password_env="SHOP_PASSWORD"))
    assert data.features["paid"][[0, 11]].tolist() == [-499.75, 5003]
    assert data.features["due"][:2].tolist() == [pd.NaT, pd.Timestamp("2024-01-03")]
    assert data.features["seen"][:2].tolist() == [pd.NaT, pd.Timestamp("2024-01-03 12:00")]
    assert any("'due', data row 1 has 'infinity'" in message for message in data.notes)
