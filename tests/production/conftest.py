"""A nightly training, and the services that a team has."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
import sqlalchemy as sa

from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.store import Store


@pytest.fixture
def claims(project, make_claims):
    make_claims().to_csv("claims.csv", index=False)
    return project / "claims.csv"


def _cheap_job(**keys):
    cheap = {"data": "claims.csv", "designer": "kmeans:units=10", "folds": 2, "register": "fraud"}
    return TrainJob(**cheap | {"trust": ["amount"]} | keys)


@pytest.fixture
def train(monkeypatch, undrawn, few_resamples):
    """Trains a cheap recipe in this process, without Prefect or pictures, and registers `fraud`."""
    from rbfflow.jobs import train

    monkeypatch.setattr(train, "_log_artifacts", lambda *_: None)
    return lambda *stages, **keys: train.run(_cheap_job(**keys), *stages)


@pytest.fixture
def train_flow(prefect_api, train):
    """The same, as a flow."""
    from rbfflow import flows

    return lambda **keys: flows.train(_cheap_job(**keys))


@pytest.fixture
def runs():
    """The runs in the current store, the oldest first."""

    def search():
        client = Store.open().client
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(experiments, order_by=["attributes.start_time"])

    return search


@pytest.fixture
def behind_a_proxy():
    """The variables of a company's proxy. It refuses everything, and must be asked for nothing."""
    asked = []

    class Refusal(StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())
            self.wfile.write(b"HTTP/1.0 403 Forbidden\r\n\r\n")

    with ThreadingTCPServer(("127.0.0.1", 0), Refusal) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        settings = {"http_proxy": url, "https_proxy": url, "no_proxy": "intranet.invalid"}
        yield settings | {name.upper(): value for name, value in settings.items()}
        proxy.shutdown()
    assert asked == []


@dataclass
class Postgres:
    port: int
    folder: Path
    programs: Path
    password: str = "k9!w@ter:mel/on%41"

    @property
    def source(self):
        return f"sql:postgresql://analyst@127.0.0.1:{self.port}/postgres"

    @property
    def engine(self):
        url = sa.make_url(self.source.removeprefix("sql:"))
        url = url.set(drivername="postgresql+psycopg", password=self.password)
        return sa.create_engine(url, poolclass=sa.NullPool)

    def run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -F"
        self.run("pg_ctl", "start", "-o", options, "-l", self.folder / "log")

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "fast")


@pytest.fixture(scope="session")
def postgres(free_port):
    """A running cluster, which asks for a password."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if found[0] is None:
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent("PostgreSQL is not installed.")
    with tempfile.TemporaryDirectory(prefix="rbfflow-postgres-") as folder:
        cluster = Postgres(free_port(), Path(folder), Path(found[0]).resolve().parent)
        (cluster.folder / "password").write_text(cluster.password)
        if os.geteuid() == 0:
            for path in (cluster.folder, cluster.folder / "password"):
                shutil.chown(path, "postgres")
        utf8 = ["--encoding=UTF8", "--no-locale", "--no-sync"]
        cluster.run("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password", *utf8)
        cluster.start()
        try:
            yield cluster
        finally:
            with suppress(subprocess.CalledProcessError):
                cluster.stop()
