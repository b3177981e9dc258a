import json
import re
from html import unescape

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.tracking.models import _write_pyfunc

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

JOB = """
[train]
data = "loans.csv"
target = "outcome"
id = ["loan"]
folds = 2
designer = "kmeans:units=12"
output = "loans.rbf"

[train.reasons.R01]
wording = "Late payments"
columns = ["Late_30", "late_60"]
"""


def loans(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"late_30": rng.poisson(1, rows), "late_60": rng.poisson(0.5, rows)})
    table["income"] = rng.normal(50, 10, rows).round(1)
    risk = table.late_30 + table.late_60 - table.income / 8 + rng.logistic(size=rows) / 2
    return table.assign(loan=np.arange(rows) + 100, outcome=np.where(risk > -3, "default", "paid"))


@pytest.fixture(scope="module")
def folder(make_project, cli):
    folder = make_project()
    loans(400).to_csv(folder / "loans.csv", index=False)
    loans(400)[:30].to_csv(folder / "new.csv", index=False)
    (folder / "job.toml").write_text(JOB)
    assert cli("run", "job.toml", "--direct", "--json", cwd=folder).json
    return folder


@pytest.mark.usefixtures("undrawn")
def test_the_reports_job_file_trains_the_same_model_with_its_codes(folder, cli):
    (folder / "reported.toml").write_text(JOB.replace('output = "loans.rbf"', 'report = "r.html"'))
    assert cli("run", "reported.toml", "--direct", cwd=folder).status == 0
    page = (folder / "r.html").read_text(encoding="utf-8")
    shown = unescape(re.sub("</?span>", "", re.search("(?s)<pre>(.*)</pre>", page)[1]))
    (folder / "again.toml").write_text(shown.replace("[train]", '[train]\noutput = "again.rbf"'))
    assert cli("run", "again.toml", "--direct", cwd=folder).status == 0
    assert (folder / "again.rbf").read_bytes() == (folder / "loans.rbf").read_bytes()


def test_adverse_reasons_are_the_shapley_values_against_the_row_joined_by_code(folder):
    model, rows = rbfflow.load_model(folder / "loans.rbf"), loans(400)[:30].set_index("loan")
    shares = rbfflow.explain(model, rows).features
    joined = pd.DataFrame(
        {"Late payments": shares.late_30 + shares.late_60, "income": shares.income}
    )
    found = rbfflow.explain(model, rows, adverse=True)
    assert 0 < len(found) == (joined > 0).to_numpy().sum() < joined.size
    for loan, line in found.iterrows():
        assert line["contribution"] == pytest.approx(joined.loc[loan, line["reason"]])
        assert line["rank"] == joined.loc[loan].rank(ascending=False)[line["reason"]]
        names = ["late_30", "late_60"] if line["code"] == "R01" else ["income"]
        assert line["values"] == rows.loc[loan, names].to_dict()


def test_the_command_and_the_served_model_give_the_same_reasons(folder, cli, tmp_path):
    rows = cli("explain", "loans.rbf", "new.csv", "--adverse", "--json", cwd=folder).json["rows"]
    model = rbfflow.load_model(folder / "loans.rbf")
    _write_pyfunc(model, tmp_path, mlflow.models.Model(), with_code=False)
    served = mlflow.pyfunc.load_model(tmp_path).predict(loans(400)[:30], params={"adverse": True})
    assert {len(row["reasons"]) for row in rows} == {0, 1, 2}
    for row, answer in zip(rows, served.to_dict("records"), strict=True):
        json.dumps(answer, allow_nan=False)
        blank = dict.fromkeys(["code", "reason", "values", "contribution"])
        for rank, reason in enumerate([*row["reasons"], blank, blank][:2], start=1):
            assert {name: answer[f"{name}_{rank}"] for name in reason} == reason
    printed = cli("explain", "loans.rbf", "new.csv", "--adverse", cwd=folder).out
    assert "Row 1, loan 100: " in printed
    assert "1. R01 Late payments: late_30 = " in printed
    assert "Nothing counts against it." in printed


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('R02 = {wording = "Income", columns = ["incom"]}', "Did you mean 'income'"),
        ('R02 = {wording = "Late again", columns = ["late_60"]}', "under two reason codes"),
    ],
)
def test_a_faulty_table_of_codes_is_refused(folder, cli, table, message):
    (folder / "faulty.toml").write_text(f"{JOB}[train.reasons]\n{table}\n")
    outcome = cli("run", "faulty.toml", "--direct", cwd=folder)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_many_classes_have_no_adverse_reasons():
    data = rbfflow.load("sklearn:iris")
    model = rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y)
    with pytest.raises(InputError, match="two classes"):
        rbfflow.explain(model, data.X, adverse=True)
