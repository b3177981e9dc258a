"""The wheel, the tutorial and the plugins, in an environment apart from the checkout."""

import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from rbfflow.tracking.store import Store

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "plugins/rbfflow-example"
STUDY = """
[study]
name = "example"
data = ["payments.jsonl"]
target = "status"
resamplers = ["jitter"]
designers = ["farthest:units=10"]
solvers = ["logistic", "svd"]
metric = ["amount_recall"]
threshold = "false_alarm_rate:rate=0.03"
folds = 2
"""


@dataclass
class Environment:
    folder: Path
    variables: dict

    def run(self, command, status=0):
        done = subprocess.run(
            ["bash", "-ec", command],
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 else done.stdout + done.stderr


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A new virtual environment that holds our wheel, and its dependencies as they are locked."""
    folder = tmp_path_factory.mktemp("clean")
    path = [str(folder / "venv/bin"), *os.get_exec_path()]
    # `uv run` says where uv is, which need not be on the path.
    path += [str(Path(os.environ["UV"]).parent)] if "UV" in os.environ else []
    # Under `python -m uv`, a UV_INTERNAL variable would send installs to that Python instead.
    inherited = ("PYTHON", "PYTEST", "UV_INTERNAL")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(inherited)} | {
        "PATH": os.pathsep.join(part for part in path if Path(part) != Path(sys.executable).parent),
        "VIRTUAL_ENV": str(folder / "venv"),
        "UV_CONSTRAINT": str(folder / "locked.txt"),
    }
    environment = Environment(folder, variables)
    environment.run(f"""
        cd '{folder}'
        touch locked.txt
        uv export -q --project '{ROOT}' --frozen --no-hashes --no-emit-workspace -o locked.txt
        uv build -q --wheel -o dist '{ROOT}'
        uv build -q --wheel -o dist '{EXAMPLE}'
        uv venv -q --python '{sys.executable}' venv
        uv pip install -q dist/rbfflow-*.whl
    """)
    # The same versions are installed here, with their bytecode, which would take long to compile.
    ours = Path(sysconfig.get_path("purelib"))
    for package in folder.glob("venv/lib/*/site-packages/*"):
        if package.name != "rbfflow" and (ours / package.name / "__init__.py").exists():
            shutil.rmtree(package)
            package.symlink_to(ours / package.name)
    return environment


def metrics_of(run_id):
    return Store.open().client.get_run(run_id).data.metrics


def lend_compiled_loops(environment):
    """Copy numba's cache from the checkout, as compiling again would take longer than training."""
    [installed] = environment.folder.glob("venv/lib/*/site-packages")
    for cached in ROOT.glob("rbfflow/**/__pycache__/*.nb[ic]"):
        copy = installed / cached.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(cached, copy)
        # numba trusts its cache only for a source file of the same time and size.
        source = cached.parents[1] / f"{cached.name.partition('.')[0]}.py"
        if source.exists():
            shutil.copystat(source, installed / source.relative_to(ROOT))


@pytest.mark.integration
def test_the_wheel_has_every_file(clean):
    [wheel] = clean.folder.glob("dist/rbfflow-*.whl")
    files = [name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("rbfflow/")]
    checked_out = (path for path in (ROOT / "rbfflow").rglob("*.*") if path.is_file())
    names = {path.relative_to(ROOT).as_posix() for path in checked_out}
    assert {*files} == {name for name in names if "__pycache__" not in name}


def test_the_tutorial_runs_and_the_wheel_alone_trains_and_predicts(
    clean, project, prefect_api, cli
):
    from rbfflow.flows.deploying import read_scheduled_jobs

    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"`(\S+)`:\n\n```(?:python|toml)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(content)
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    shown = ""
    for line in script.splitlines():
        match words := shlex.split(line, comments=True):
            case ["python", name]:
                runpy.run_path(name)
            case ["rbfflow", "up"]:
                pass  # The tests' own server stands in. Both commands run in tests/production.
            case ["rbfflow", "schedule", *names]:
                read_scheduled_jobs([Path(name) for name in names])
            case ["rbfflow", "train" | "predict", *_] if {"--entity", "--history"} & {*words}:
                lend_compiled_loops(clean)
                shown += clean.run(line)
            case ["rbfflow", *arguments]:
                outcome = cli(*arguments)
                assert outcome.status == 0, outcome.err
                shown += outcome.out

    assert clean.run("command -v rbfflow").startswith(str(clean.folder))
    plain, history = map(float, re.findall(r"^ +average_precision +([\d.]+)", shown, re.MULTILINE))
    assert history > 1.5 * plain
    assert "In short" in Path("report.html").read_text(encoding="utf-8")
    assert str(Store.open().client.get_model_version_by_alias("fraud", "champion").version) == "2"
    # The scheduled job writes the queue that the wheel printed, and most of it is fraud.
    queue = pd.read_csv("queue.csv")
    assert all(f",{transaction}," in shown for transaction in queue.transaction)
    log = runpy.run_path("make_log.py")["log"].set_index("transaction")
    assert queue.card.nunique() == 5
    assert (log.fraud[queue.transaction] == "1").sum() >= 3


@pytest.mark.integration
def test_the_plugin_guide_runs_as_written(clean, project, prefect_api):
    page = (ROOT / "docs/guides/plugins.md").read_text()
    Path("rbfflow-alarms").mkdir()
    for name, content in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(content)
    shown = clean.run("".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)))
    clean.run("uv pip uninstall -q rbfflow-alarms")
    assert "false_alarms (metric, from rbfflow-alarms 0.1.0)" in shown
    assert re.search(r"= \d+ passed", shown)
    run_id = re.search(r"Run .*([0-9a-f]{32})", shown)[1]
    assert 0 <= metrics_of(run_id)["false_alarms"] < 0.2
    logged = {file.path for file in Store.open().client.list_artifacts(run_id)}
    assert logged >= {"feature_relevance.csv", "map.png"}


@pytest.mark.integration
def test_the_example_runs_in_a_study_and_its_model_outlives_it(clean, project):
    shutil.copytree(EXAMPLE / "tests", "tests")
    shutil.copy("tests/payments.jsonl", ".")
    Path("study.toml").write_text(STUDY)
    clean.run(f"uv pip install -q pytest '{clean.folder}'/dist/rbfflow_example-*.whl; pytest tests")
    listed = json.loads(clean.run("rbfflow plugins --json"))
    assert {c["kind"]: c["name"] for c in listed if c["package"] == "rbfflow-example"} == {
        "loader": "jsonl",
        "feature": "burst",
        "resampler": "jitter",
        "designer": "farthest",
        "solver": "logistic",
        "metric": "amount_recall",
        "threshold": "false_alarm_rate",
    }

    cells = json.loads(clean.run("rbfflow run study.toml --workers 2 --direct --json"))["cells"]
    assert [cell["status"] for cell in cells] == ["done", "done"]
    [run_id] = [cell["run_id"] for cell in cells if "logistic" in cell["recipe"]]
    assert metrics_of(run_id)["amount_recall"] > 0.7

    clean.run("uv pip uninstall -q rbfflow-example")
    assert "No module named" in clean.run("python -c 'import rbfflow_example'", status=1)
    payments = pd.read_json("payments.jsonl", lines=True)
    payments.to_csv("payments.csv", index=False)
    answers = pd.read_csv(io.StringIO(clean.run(f"rbfflow predict {run_id} payments.csv")))
    assert (answers.prediction == payments.status).mean() > 0.9


def test_the_example_imports_only_the_public_modules():
    source = "".join(path.read_text() for path in EXAMPLE.glob("src/**/*.py"))
    assert set(re.findall(r"(?:from|import) (rbfflow\b[\w.]*)", source)) == {"rbfflow.plugin"}
