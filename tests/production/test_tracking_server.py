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
import numpy as np
import pandas as pd
import pytest

from rbfflow import InputError, load_model
from rbfflow.data.progress import watched_by
from rbfflow.io.source import Source
from rbfflow.jobs.stages import Stages
from rbfflow.servers import processes
from rbfflow.tracking.models import log_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.store import Store

UNAVAILABLE = 503, b"Service Unavailable"


class Forwarding(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "Transfer-Encoding" in self.headers:  # Only an empty file is sent in chunks.
            body = self.rfile.read(len(b"0\r\n\r\n"))

        def ask_server():
            with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                return reply.status, reply.read()

        if (reply := self.server.answer(f"{self.command} {self.path}", ask_server)) is None:
            self.close_connection = True
            return
        self.send_response_only(reply[0])
        self.send_header("Content-Length", len(reply[1]))
        self.end_headers()
        self.wfile.write(reply[1])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


class Gateway(ThreadingHTTPServer):
    """A proxy. Its `answer` gives a status and a body, or None to drop the connection."""

    def __init__(self, upstream, folder):
        super().__init__(("127.0.0.1", 0), Forwarding)
        self.upstream, self.folder = upstream, folder
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda request, ask_server: ask_server()

    @contextmanager
    def answering(self, answer):
        healthy, self.answer = self.answer, answer
        try:
            yield
        finally:
            self.answer = healthy

    def database(self):
        connection = sqlite3.connect(self.folder / "mlflow.db", timeout=60)
        connection.execute("PRAGMA synchronous = OFF")
        return closing(connection)

    def checkpoint(self):
        """Returns a function that puts the server's database back as it is now."""
        with self.database() as live:
            live.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))

        def restore():
            with self.database() as live:
                copy.backup(live)

        return restore

    def registry(self):
        """All that the registry has decided: aliases, descriptions and tags."""
        queries = (
            "SELECT alias, version FROM registered_model_aliases",
            "SELECT key, value FROM registered_model_tags",
            "SELECT version, description FROM model_versions",
            "SELECT version, key, value FROM model_version_tags",
        )
        with self.database() as live:
            return frozenset(row for query in queries for row in live.execute(query))


class EachInTurn(Stages):
    """Runs a job again and again, and answers one request with 503: a later one each time.

    Up to the last round's fault, stages and replies are repeated from memory, and the database is
    put back to that moment. So no round costs the server more than a few requests.
    """

    def __init__(self, gateway):
        self.gateway, self.restore = gateway, gateway.checkpoint()
        self.replies, self.finished = [], []

    def rounds(self, job):
        """Yields the request that failed, and the job's result if it had one all the same."""
        for self.failing in itertools.count():
            self.restore()
            self.requests, self.stages, self.failed, result = 0, 0, None, None
            with self.gateway.answering(self.answer), suppress(OSError):
                result = job(self)
            yield self.failed, result
            if self.failed is None:
                return

    def answer(self, request, ask_server):
        # MLflow asks this once a minute, which would shift the count.
        if request.endswith("/server-info"):
            return ask_server()
        number, self.requests = self.requests, self.requests + 1
        if number > self.failing:
            return ask_server()
        if number == self.failing:
            self.failed, self.restore = request, self.gateway.checkpoint()
            return UNAVAILABLE
        if number == len(self.replies):
            self.replies.append(ask_server())
        return self.replies[number]

    def __call__(self, stage, work, /, retry=False):
        number, self.stages = self.stages, self.stages + 1
        if number < len(self.finished):
            result, self.requests = self.finished[number]
            return result
        result = work()
        if self.failed is None:
            self.finished.append((result, self.requests))
        return result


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
    days = [make_claims(rows, seed) for seed, rows in enumerate([60, 200, 200])]
    # An easy table, on which the verdict does not hang on the gate's finer points.
    days = [day[["amount", "status"]].assign(amount=np.log(day.amount)) for day in days]
    job = partial(train, designer="random:units=6", folds=None, holdout=0.5)
    store = Store.open()
    for day, keys in enumerate([{"threshold": "budget:share=0.9"}, {}]):
        pd.concat(days[: day + 1]).to_csv("claims.csv", index=False)
        store.client.set_registered_model_alias(
            "fraud", "champion", str(job(**keys).promotion.version)
        )
    Registry(store, "fraud").roll_back(1)
    pd.concat(days).to_csv("claims.csv", index=False)
    return partial(job, compare="gmean")


@pytest.mark.filterwarnings("ignore:The promotion stands")
def test_whichever_request_fails_the_alias_and_the_hold_are_right(
    mlflow_server, night, monkeypatch
):
    registry, restore = Registry(Store.open(), "fraud"), mlflow_server.checkpoint()
    before = mlflow_server.registry()
    healthy, after = night().promotion, mlflow_server.registry()
    # Had version 2 been overlooked, the 200 rows that only it has seen would be judged too.
    assert (healthy.champion, healthy.figures["judged_rows"]) == (3, 200)
    assert registry.held_back() == []

    # With no retry, the night fails or ends as usual. So does the rerun from whatever is left.
    restore()
    states = {before, after}
    for request, result in EachInTurn(mlflow_server).rounds(night):
        assert result is None or result.promotion == healthy, request
        if (left := mlflow_server.registry()) not in states:
            states.add(left)
            champion = registry.champion()
            assert (champion, registry.held_back()) in [(1, [2]), (3, [])], request
            again = night().promotion
            assert again == healthy or (champion, again.decision) == (3, "unchanged"), request
            assert mlflow_server.registry() == after, request
    assert result is not None
    assert len(states) > 8

    # With one retry, every request may fail once, before the server sees it or after.
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    for is_reply_lost in (False, True):
        restore()
        with mlflow_server.answering(partial(every_other_try, set(), is_reply_lost)):
            assert night().promotion == healthy
        assert mlflow_server.registry() == after

    # A rollback, here to the version that is held back, is as safe.
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    restore()
    for request, _ in EachInTurn(mlflow_server).rounds(lambda _: registry.roll_back(2)):
        assert (registry.champion(), registry.held_back()) in [(1, [2]), (2, [])], request
    assert registry.champion() == 2


def every_other_try(tried, is_reply_lost, request, ask_server):
    tried ^= {request}
    if request not in tried:
        return ask_server()
    if is_reply_lost:
        ask_server()
        return None
    return UNAVAILABLE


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
    assert any(mlflow_server.folder.rglob(f"{done.json['model_uri'][8:]}/artifacts/model.rbf"))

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
    monkeypatch.setattr("rbfflow.jobs.train.log_model", partial(log_model, with_code=False))
    make_claims().to_csv("claims.csv", index=False)
    address, gone = mlflow_server.address, []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("//", "//analyst:hunter2@"))

    def go_away(activity, done, total):
        if activity.startswith("Fold 2"):
            gone.append(True)

    with (
        mlflow_server.answering(lambda _, ask_server: None if gone else ask_server()),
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
