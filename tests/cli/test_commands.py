import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow.io.reader import Reader

TRACE = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(outcome):
    return set(re.findall(r"^import time:.*\| +(\w+)", outcome.err, re.MULTILINE))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_claims):
    folder = tmp_path_factory.mktemp("claims")
    make_claims().to_csv(folder / "claims.csv", index=False)
    data = rbfflow.load(folder / "claims.csv")
    model = rbfflow.RBFClassifier(designer="kmeans:units=8", random_state=0).fit(data.X, data.y)
    model.save(folder / "m.rbf")
    return folder


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(command, arguments):
    outcome = command(*arguments, env=TRACE)
    assert "Usage: rbfflow" in outcome.out
    assert "cyclopts" in imported(outcome)
    assert not imported(outcome) & {"numpy", "pandas", "prefect", "mlflow"}


def test_the_help_of_train_opens_with_the_flags_that_a_beginner_needs(cli):
    flags = re.findall(r"^\W+?(--[\w-]+)", cli("train", "--help").out, re.MULTILINE)
    assert {"--target", "--threshold", "--output", "--report"} <= {*flags[:7]}


def test_inspect_gives_the_documented_keys(cli, folder, make_claims):
    outcome = cli("inspect", "claims.csv", "--json", cwd=folder)
    found = outcome.json
    assert (found["rows"], found["target"], found["imbalance_ratio"]) == (300, "status", 9)
    assert found["classes"] == {"ok": 270, "fraud": 30}
    assert [(f["name"], f["kind"], f["missing"]) for f in found["features"]] == [
        ("amount", "numeric", 0),
        ("age", "numeric", make_claims()["age"].isna().sum()),
        ("channel", "nominal", 0),
    ]


def test_plugins_lists_components_with_their_packages(cli):
    outcome = cli("plugins")
    assert re.search(r"keel +rbfflow-keel \d\S+ +\w+", outcome.out)
    assert re.search(r"epochs +10 +Passes", cli("plugins", "lms").out)


def test_predict_writes_a_row_per_row_and_carries_ids(cli, folder, make_claims):
    rows = make_claims(20, seed=1).assign(claim=[f"{n:03}" for n in range(19)] + ["=1+1"])
    rows.drop(columns="status").to_csv(folder / "new.csv", index=False)
    outcome = cli("predict", "m.rbf", "new.csv", "--id", "claim", cwd=folder)
    written = pd.read_csv(io.StringIO(outcome.out), dtype={"claim": str})
    model = rbfflow.load_model(folder / "m.rbf")
    assert list(written) == ["prediction", "probability_fraud", "probability_ok", "claim"]
    assert written["prediction"].tolist() == model.predict(rows).tolist()
    assert np.allclose(written.iloc[:, 1:3], model.predict_proba(rows))
    assert written["claim"].tolist()[-2:] == ["018", "'=1+1"]


def test_a_model_fitted_in_python_matches_levels_whatever_their_case(cli, folder, make_claims):
    rows = make_claims(20, seed=1)
    rows.assign(channel=rows["channel"].str.upper()).to_csv(folder / "upper.csv", index=False)
    written = pd.read_csv(io.StringIO(cli("predict", "m.rbf", "upper.csv", cwd=folder).out))
    assert np.allclose(
        written.iloc[:, 1:], rbfflow.load_model(folder / "m.rbf").predict_proba(rows)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere.csv", "nowhere.csv"),
        ("train claims.csv --target staus", "Did you mean 'status'?"),
        ("train claims.csv --solver ridge:penalti=1", "Did you mean 'penalty'?"),
        ("train claims.csv --folds 1", "--folds: It should be greater than or equal to 2."),
        ("train claims.csv --solvr svd", "--solver"),
        ("train claims.csv -o nowhere/m.rbf", "the folder nowhere does not exist"),
        ("evaluate claims.csv claims.csv", "claims.csv is damaged, or is not an rbfflow model"),
        ("explain m.rbf --skip-rows 2", "--skip-rows is about DATA, and none was given."),
        ("inspect claims.csv --drop age channel", "Too many arguments: 'channel'."),
        ("monitor m.rbf nowhere.csv", "nowhere.csv"),
        ("run nowhere.toml", "Cannot read the job file nowhere.toml"),
        ("plugins kmens", "Did you mean 'kmeans'?"),
    ],
)
def test_bad_input_is_one_message_before_prefect_starts(cli, folder, arguments, message):
    outcome = cli(*arguments.split(), cwd=folder)
    (said,) = outcome.err.strip().splitlines()
    assert (outcome.status, outcome.out) == (2, "")
    assert message in said
    assert not (folder / "mlruns").exists()


def test_train_prints_a_table_and_no_chatter(command, project, prefect_api, make_claims):
    make_claims().replace({"status": {"fraud": "[bold]x"}}).to_csv("claims.csv", index=False)
    # The arrow below is not in the character set that Windows gives a redirected stream.
    recipe, windows = ("--designer", "kmeans:units=8"), {"PYTHONIOENCODING": "cp1252"}
    outcome = command("train", "claims.csv", *recipe, "--holdout", "0.3", env=windows)
    assert (outcome.status, outcome.err) == (0, "")
    assert "claims: 300 rows, target status, imbalance ratio 9.0" in outcome.out
    assert re.search(r"gmean +0\.\d{3}", outcome.out)
    assert re.search(r"\[bold\]x( +[01]\.\d{3}){3} +9 +← positive", outcome.out)
    assert "run: rbfflow up" in outcome.out


@pytest.mark.usefixtures("undrawn")
def test_a_job_trains_and_its_run_evaluates(cli, project, make_claims):
    Path("jobs").mkdir()
    make_claims().to_csv("jobs/claims.csv", index=False)
    Path("jobs/a.toml").write_text(
        '[train]\ndata = "claims.csv"\nfolds = 2\nmetric = ["precision_at"]'
    )
    trained = cli("run", "jobs/a.toml", "--direct", "--json").json
    evaluated = cli("evaluate", trained["run_id"], "jobs/claims.csv", "--direct", "--json").json
    assert 0.5 < trained["metrics"]["precision_at"] <= 1
    assert evaluated["model_uri"] == trained["model_uri"]
    for result in (trained, evaluated):
        assert (result["imbalance_ratio"], result["per_class"]["fraud"]["support"]) == (9, 30)
        assert set(result["per_class"]["ok"]) == {"recall", "precision", "f1", "support"}
        assert result["metrics"]["gmean"] > 0.8


def test_commands_load_prefect_and_mlflow_only_when_they_need_them(folder):
    script = """
import sys
from rbfflow.cli import run_command

def loaded(*commands):
    statuses = [run_command(command.split()) for command in commands]
    print("loaded", statuses, sorted({"prefect", "mlflow"} & set(sys.modules)))

loaded("inspect claims.csv", "plugins", "predict m.rbf claims.csv", "decide m.rbf", "explain m.rbf")
loaded("train claims.csv --target staus", "evaluate m.rbf nowhere.csv")
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert re.findall("^loaded (.*)", done.stdout, re.MULTILINE) == [
        "[0, 0, 0, 0, 0] []",
        "[2, 2] ['mlflow']",
    ]


@pytest.mark.usefixtures("undrawn")
def test_a_command_reads_its_table_once(cli, project, make_claims, monkeypatch):
    make_claims().to_csv("claims.csv", index=False)
    readings, reader_of = [], Reader.of
    monkeypatch.setattr(Reader, "of", lambda *a, **k: readings.append(a) or reader_of(*a, **k))
    for arguments in (
        "train claims.csv --designer kmeans:units=8 --folds 2 -o m.rbf",
        "evaluate m.rbf claims.csv",
        "monitor m.rbf claims.csv",
    ):
        readings.clear()
        assert cli(*arguments.split(), "--direct").status == 0
        assert len(readings) == 1, arguments


def test_plugins_describes_each_component_as_json(cli):
    (svd,) = cli("plugins", "svd", "--json").json
    assert {*svd} == {"kind", "name", "package", "version", "description", "options"}
    assert {*svd["options"][0]} == {"name", "required", "default", "help"}


def test_a_report_that_could_not_be_written_is_refused_first(cli, folder):
    (folder / "study.toml").write_text('[study]\ndata = "claims.csv"\noutput = "m.rbf"')
    assert "Cannot write the report" in cli("run", "study.toml", cwd=folder).err
