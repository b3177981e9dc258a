"""Real servers and stores for the tests, all private to this test process."""

import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


# Prefect reads its settings on import, so the address is fixed here and the server started later.
_PREFECT_PORT = _free_port()
_PREFECT_HOME = tempfile.mkdtemp(prefix="rbfflow-prefect-")
atexit.register(shutil.rmtree, _PREFECT_HOME, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_"))]:
    del os.environ[_name]
os.environ.update(
    PREFECT_HOME=_PREFECT_HOME,
    PREFECT_API_URL=f"http://127.0.0.1:{_PREFECT_PORT}/api",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="true",
    # The suite runs in two processes, whose threads would only get in each other's way.
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
)
threadpool_limits(1)


@pytest.fixture(scope="session")
def free_port():
    return _free_port


@pytest.fixture(scope="session")
def prefect_api():
    """The address of a running Prefect server, shared by all tests."""
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(_PREFECT_PORT)]
    log = Path(_PREFECT_HOME, "server.log")
    with log.open("wb") as output:
        server = subprocess.Popen([*command, "--no-ui"], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", _PREFECT_PORT)) == 0:
                    break
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield os.environ["PREFECT_API_URL"]
    finally:
        # Logs still queued for a server that is gone would hold up the exit.
        if handlers := sys.modules.get("prefect.logging.handlers"):
            handlers.APILogHandler().flush()
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A new MLflow database. Copying it is much faster than migrating another."""
    from rbfflow.tracking.store import Store

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("store"))
        return Store.open().database


@pytest.fixture
def project(tmp_path, monkeypatch, empty_store, prefect_api):
    """The current folder, with an empty MLflow store in it and Prefect running."""
    (tmp_path / "mlruns").mkdir()
    shutil.copy(empty_store, tmp_path / "mlruns")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def cli():
    """Runs the real command in the current folder. `env` adds variables; "" unsets one."""

    def run(*arguments, env=None, cwd=None):
        variables = {k: v for k, v in (os.environ | (env or {})).items() if v}
        command = ["rbfflow", *map(str, arguments)]
        done = subprocess.run(
            command, env=variables, cwd=cwd, capture_output=True, text=True, timeout=400
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def make_claims():
    """Makes a learnable table with numbers, gaps, a nominal column and about 10% `fraud`."""

    def make(rows=300, seed=0):
        rng = np.random.default_rng(seed)
        fraud = rng.permutation(rows) < rows // 10
        age = rng.integers(18, 80, rows).astype(float)
        age[rng.random(rows) < 0.05] = np.nan
        return pd.DataFrame(
            {
                "amount": np.exp(rng.normal(5 + 2 * fraud, 0.7)).round(2),
                "age": age,
                "channel": np.where(rng.random(rows) < 0.2 + 0.6 * fraud, "web", "shop"),
                "status": np.where(fraud, "fraud", "ok"),
            }
        )

    return make
