"""A team's tracking server, which proxies the artifacts, behind a gateway that can fail."""

import itertools
import os
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import httpx
import pandas as pd
import pytest

from rbfflow import InputError, load_model
from rbfflow.data.progress import watched_by
from rbfflow.io.source import Source
from rbfflow.servers import processes
from rbfflow.tracking.models import log_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.store import Store


class Forwarding(BaseHTTPRequestHandler):
    """Passes each request on, unless the server's `fault` says what to lose of it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "Transfer-Encoding" in self.headers:  # Only an empty file is sent in chunks.
            body = self.rfile.read(len(b"0\r\n\r\n"))
        fault = self.server.fault(f"{self.command} {self.path}")
        status, content = 503, b"Service Unavailable"
        if fault in (None, "reply"):
            with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                status, content = reply.status, reply.read()
        if fault in ("reply", "connection"):
            self.close_connection = True
            return
        self.send_response_only(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


class Gateway(ThreadingHTTPServer):
    def __init__(self, upstream, folder):
        super().__init__(("127.0.0.1", 0), Forwarding)
        self.upstream, self.folder, self.fault = upstream, folder, lambda request: None
        self.address = f"http://127.0.0.1:{self.server_port}"

    @contextmanager
    def failing(self, fault):
        healthy, self.fault = self.fault, fault
        try:
            yield
        finally:
            self.fault = healthy

    def database(self):
        return closing(sqlite3.connect(self.folder / "mlflow.db", timeout=60))

    def checkpoint(self):
        """Returns a function that puts the server's database back as it is now."""
        with self.database() as live:
            live.backup(copy := sqlite3.connect(":memory:"))

        def restore():
            with self.database() as live:
                copy.backup(live)

        return restore

    def registry(self):
        """The champion, each version's decision and reason, and the number of all versions."""
        with self.database() as live:
            alias = live.execute("SELECT version FROM registered_model_aliases").fetchone()
            versions = live.execute(
                "SELECT v.version, value, description FROM model_versions v "
                "LEFT JOIN model_version_tags t ON t.version = v.version AND key = 'gate.decision'"
            )
            return alias[0], sorted(versions)


@pytest.fixture(scope="module")
def gateway(free_port, empty_store, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow-server"), free_port()
    shutil.copy(empty_store, folder / "mlflow.db")
    command = ["mlflow", "server", "--workers", "1", "--artifacts-destination", f"{folder}/files"]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    program = processes.Program("MLflow", command, "/health", settings)
    with processes.started(program, port, folder / "log") as server, Gateway(port, folder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        server.wait_until_up()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def mlflow_server(gateway, tmp_path, monkeypatch):
    """The gateway, with an empty store behind it. Nothing is retried, unless a test says so."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", gateway.address)
    for setting in ("MAX_RETRIES", "BACKOFF_FACTOR", "BACKOFF_JITTER"):
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_{setting}", "0")
    shutil.rmtree(gateway.folder / "files", ignore_errors=True)
    restore = gateway.checkpoint()
    yield gateway
    restore()


@pytest.fixture
def night(mlflow_server, train, make_claims, monkeypatch):
    """Tonight's job. Version 1 is the champion again, and version 2, of its recipe, is held back.

    The rows that are new to version 2 will do to promote the recipe, and so to lift the hold.
    """
    # Each file of the model's code is one more request of the same kind.
    monkeypatch.setattr("rbfflow.jobs.train.log_model", partial(log_model, with_code=False))
    days = [
        make_claims(rows, seed)[["amount", "status"]] for seed, rows in enumerate([60, 200, 150])
    ]
    job = partial(train, designer="random:units=6", folds=None, holdout=0.3)
    for day, keys in enumerate([{"threshold": "budget:share=0.9"}, {}]):
        pd.concat(days[: day + 1]).to_csv("claims.csv", index=False)
        assert job(**keys).promotion.decision == "promoted"
    Registry(Store.open(), "fraud").roll_back(None)
    pd.concat(days).to_csv("claims.csv", index=False)
    return partial(job, compare="gmean")


def only(number, failed):
    """A fault that answers one request with 503, and adds it to `failed`."""
    counter = itertools.count()

    def fault(request):
        if next(counter) != number:
            return None
        failed.append(request)
        return "request"

    return fault


def test_whichever_request_fails_the_alias_and_the_hold_are_right(mlflow_server, night):
    registry = Registry(Store.open(), "fraud")
    restore, before = mlflow_server.checkpoint(), mlflow_server.registry()
    healthy, after = night().promotion, mlflow_server.registry()
    # Had version 2 been overlooked, the 200 rows that only it has seen would be judged too.
    assert (healthy.champion, healthy.figures["judged_rows"]) == (3, 150)

    for number in itertools.count():
        restore()
        with mlflow_server.failing(only(number, failed := [])), suppress(OSError):
            assert night().promotion == healthy, failed
        if not failed:
            break
        left = mlflow_server.registry()
        assert (left[0], registry.held_back()) in [(1, [2]), (3, [])], failed
        # From a registry that is as it was, the next round is the rerun.
        if left != before:
            again = night().promotion
            assert again == healthy or (left[0], again.decision) == (3, "unchanged"), failed
            assert (mlflow_server.registry(), registry.held_back()) == (after, []), failed
    assert number > 30


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_night_on_which_every_request_fails_once_ends_as_usual(
    mlflow_server, night, monkeypatch, lost
):
    restore = mlflow_server.checkpoint()
    healthy, after = night().promotion, mlflow_server.registry()
    restore()
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    tried = set()

    def every_other_try(request):
        tried.symmetric_difference_update({request})
        return lost if request in tried else None

    with mlflow_server.failing(every_other_try):
        assert night().promotion == healthy
    assert mlflow_server.registry() == after
    assert Registry(Store.open(), "fraud").held_back() == []


def test_whichever_request_of_a_rollback_fails_the_hold_stays_with_the_alias(mlflow_server, night):
    registry, restore = Registry(Store.open(), "fraud"), mlflow_server.checkpoint()
    for number in itertools.count():
        restore()
        with mlflow_server.failing(only(number, failed := [])), suppress(OSError):
            registry.roll_back(2)
        assert (registry.champion(), registry.held_back()) in [(1, [2]), (2, [])], failed
        if not failed:
            break
    assert registry.champion() == 2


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

    engine = postgres.engine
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
        *("--tolerance", 1, "--trust", "amount"),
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


def test_a_secret_is_taken_as_it_was_typed(prefect_api):
    from prefect.blocks.system import Secret

    from rbfflow.flows.tasks import FlowStages

    def read(value):
        Secret(value=value).save("typed", overwrite=True)
        return FlowStages().password(Source(data="sql:postgresql://db/a", password_secret="typed"))

    for password in ("12.50", "true", "1e3", '"quoted"', "null"):
        assert read(password) == password
    with pytest.raises(InputError, match="as a string"):
        read(12.50)


def test_a_fit_outlives_a_tracking_server_that_goes_away(
    mlflow_server, train, make_claims, monkeypatch, capsys
):
    make_claims().to_csv("claims.csv", index=False)
    address, gone = mlflow_server.address, []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("//", "//analyst:hunter2@"))

    def go_away(activity, done, total):
        if activity.startswith("Fold 2"):
            gone.append(True)

    with (
        mlflow_server.failing(lambda _: "connection" if gone else None),
        watched_by(go_away),
        pytest.raises(OSError, match="does not answer") as fault,
    ):
        train()
    [saved] = Path("mlruns/unlogged").resolve().iterdir()
    assert address in str(fault.value)
    assert str(saved) in str(fault.value)
    assert len(load_model(saved).predict(pd.read_csv("claims.csv"))) == 300

    promotion = train().promotion
    assert (promotion.version, promotion.champion) == (1, 1)
    # MLflow would print the address when a run ends.
    assert "hunter2" not in "".join([str(fault.value), *capsys.readouterr()])
