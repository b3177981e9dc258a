"""Real servers, stores and commands for the tests, all private to this test process."""

import atexit
import gc
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import dateutil.parser
import numpy as np
import pandas as pd
import psutil
import pytest
import time_machine
from hypothesis import settings
from threadpoolctl import threadpool_limits

from rbfflow.cli import run_command
from rbfflow.servers import processes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Prefect reads its settings on import, so the address is fixed here and the server started later.
_PREFECT_PORT = processes.free_port()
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
# The libraries hold a million objects, and each full collection spends half a second on them.
gc.set_threshold(10_000, 10, 100)

_SERVICES = {"prefect_api", "postgres", "mlflow_server", "browser", "start", "cluster"}
# The files that take longest, in order. `pytest --durations=30` shows when it is out of date.
_LONGEST = [
    "production/test_faults.py",
    "production/test_tracking_server.py",
    "production/test_unattended.py",
    "test_plugin_kit.py",
    "flows/test_studying.py",
    "test_docs.py",
    "production/test_serving.py",
    "flows/test_training.py",
    "jobs/test_folders.py",
    "cli/test_commands.py",
    "production/test_registering.py",
    "test_notebook.py",
    "production/test_history.py",
    "test_docstrings.py",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that uses a server, a browser or a background process is an integration test.

    The longest files go first, so that quick ones are left to even the workers out.
    """
    for item in items:
        if _SERVICES & set(item.fixturenames):
            item.add_marker("integration")
    places = {Path(__file__).parent / name: place for place, name in enumerate(_LONGEST)}
    items.sort(key=lambda item: (places.get(item.path, len(places)), item.path))


@pytest.fixture
def undrawn(monkeypatch):
    """Builds each figure, but saves it as an empty file. Drawing is half of a small training."""
    from matplotlib.figure import Figure

    def save_empty(_, file, **__):
        if isinstance(file, Path):
            file.touch()

    monkeypatch.setattr(Figure, "savefig", save_empty)
    monkeypatch.setattr(Figure, "tight_layout", lambda *_, **__: None)


@pytest.fixture
def few_resamples(monkeypatch):
    """Has the gate draw 100 bootstrap resamples, in place of 500."""
    monkeypatch.setattr("rbfflow.validation.significance._RESAMPLES", (100, 100))


@pytest.fixture(scope="session")
def free_port():
    return processes.free_port


@pytest.fixture(scope="session")
def prefect_api():
    """The address of a running Prefect server, shared by all tests."""
    # Each of these would work or poll for as long as the tests run, and none is needed.
    services = "CANCELLATION_CLEANUP CLEANUP_RECONCILER EVENT_PERSISTER FOREMAN LATE_RUNS "
    services += "PAUSE_EXPIRATIONS REPOSSESSOR SCHEDULER TRIGGERS"
    unused = ["UI", *(f"SERVICES_{name}" for name in services.split())]
    settings = {f"PREFECT_SERVER_{part}_ENABLED": "false" for part in unused}
    log = Path(_PREFECT_HOME, "server.log")
    with processes.started(processes.PREFECT, _PREFECT_PORT, log, **settings) as server:
        server.wait_until_up()
        yield os.environ["PREFECT_API_URL"]
        # Logs still queued for a server that is gone would hold up the exit.
        if handlers := sys.modules.get("prefect.logging.handlers"):
            handlers.APILogHandler().flush()


@pytest.fixture(scope="session")
def browser():
    """Opens a file in Chromium, on a screen of some width. Returns the driver."""
    from selenium import webdriver

    if not (driver := shutil.which("chromedriver")):
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent("Chromium is not installed.")
    options = webdriver.ChromeOptions()
    quiet = ["background-networking", "component-update", "gpu", "quic", "sync"]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", *(f"disable-{what}" for what in quiet), *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")

    def show(path, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        chromium.get(Path(path).resolve().as_uri())
        return chromium

    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield show


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A new MLflow database. Copying it is much faster than migrating another."""
    from rbfflow.tracking.store import Store

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("store"))
        return Store.open().database


@pytest.fixture(scope="session")
def make_project(tmp_path_factory, empty_store):
    """Puts an empty MLflow store in a folder, by default a new one. Returns the folder."""

    def make(folder=None):
        folder = folder or tmp_path_factory.mktemp("project")
        (folder / "mlruns").mkdir()
        shutil.copy(empty_store, folder / "mlruns")
        return folder

    return make


@pytest.fixture
def project(tmp_path, monkeypatch, make_project):
    """The current folder, with an empty MLflow store in it."""
    monkeypatch.chdir(tmp_path)
    return make_project(tmp_path)


@pytest.fixture(scope="session")
def only_run():
    """Returns the one run in the current folder's store."""
    from rbfflow.tracking.store import Store

    def find():
        client = Store.open().client
        (run,) = client.search_runs([client.get_experiment_by_name("rbfflow").experiment_id])
        return run

    return find


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def _environment(added):
    return {name: value for name, value in (os.environ | (added or {})).items() if value}


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process, in the current folder or in `cwd`."""

    def run(*arguments, cwd="."):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with chdir(cwd), warnings.catch_warnings(), redirect_stdout(out), redirect_stderr(err):
            status = run_command(list(map(str, arguments)))
        return Outcome(status, *(stream.buffer.getvalue().decode() for stream in (out, err)))

    return run


@pytest.fixture(scope="session")
def command():
    """Runs a command in a process of its own. `env` adds variables; "" unsets one."""

    def run(*arguments, env=None, cwd=None):
        command = ["rbfflow", *map(str, arguments)]
        done = subprocess.run(
            command, env=_environment(env), cwd=cwd, capture_output=True, text=True, timeout=400
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


def _wait_for(condition, what, seconds=240, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(pause)
    return found


@pytest.fixture(scope="session")
def wait_for():
    return _wait_for


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@dataclass
class Background:
    process: psutil.Popen
    folder: Path
    family: set = field(default_factory=set)

    @property
    def output(self):
        return (self.folder / "out").read_text() + (self.folder / "err").read_text()

    def outcome(self):
        status = self.process.wait(600)
        return Outcome(status, *((self.folder / name).read_text() for name in ("out", "err")))

    def descendants(self):
        """All that it has been seen to have, so that they can be looked for after it has gone."""
        with suppress(psutil.NoSuchProcess):
            self.family |= set(self.process.children(recursive=True))
        return self.family

    def until(self, condition, what, pause=1):
        def holds():
            found = condition()
            assert found or self.process.poll() is None, self.output
            return found

        return _wait_for(holds, what, pause=pause)

    def until_listening(self, port):
        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.until(answers, f"port {port}", pause=0.2)

    def end(self, signal):
        """Send the signal, and see every descendant go too. Returns the exit status."""
        family = self.descendants()
        self.process.send_signal(signal)
        status = self.process.wait(120)
        _wait_for(lambda: not any(map(_lives, family)), f"{family} to end", 60)
        return status

    def kill_all(self):
        for process in (*self.descendants(), self.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path_factory):
    """Starts any command in the background. `env` is as for `cli`."""
    started = []

    def launch(*command, env=None, cwd=None):
        folder = tmp_path_factory.mktemp("output")
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            process = psutil.Popen(
                list(map(str, command)),
                env=_environment(env),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        started.append(Background(process, folder))
        return started[-1]

    yield launch
    for command in started:
        command.kill_all()


@pytest.fixture(scope="session")
def make_claims():
    """Makes a learnable table with numbers, missing values, a nominal column and 10% `fraud`."""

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


@pytest.fixture
def claims(project, make_claims):
    """Such a table, saved as the project's claims.csv, with labels that MLflow's keys refuse."""
    table = make_claims().replace({"status": {"fraud": ">50K", "ok": "<=50K"}})
    table.to_csv("claims.csv", index=False)
    return table


@pytest.fixture(params=["2026-06-01 Asia/Kolkata", "2081-06-01 America/Los_Angeles"])
def clock(request, monkeypatch):
    """Runs a test twice: as on a machine of today, and on one of another year and zone."""
    day, zone = request.param.split()
    with time_machine.travel(datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))):
        # pandas parses with dateutil, which reads the year when it is imported.
        monkeypatch.setattr(dateutil.parser.DEFAULTPARSER, "info", dateutil.parser.parserinfo())
        yield
