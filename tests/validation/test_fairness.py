import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from mlflow import MlflowClient

import rbfflow

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")
TRAIN = [
    "train",
    "loans.csv",
    "--target",
    "outcome",
    "--protected",
    "SEX",
    "--protected",
    "age:25,60",
    "--folds",
    "2",
    "--designer",
    "kmeans:units=12",
    "--direct",
]


def loans(rows, seed=0):
    """Men earn less here, and `height` gives their sex away."""
    rng = np.random.default_rng(seed)
    male, debt = rng.random(rows) < 0.4, rng.normal(size=rows).round(2)
    income = (rng.normal(size=rows) - 0.5 * male).round(2)
    return pd.DataFrame(
        {
            "sex": np.where(male, "M", "F"),
            "age": rng.integers(18, 80, rows),
            "height": rng.normal(165 + 14 * male, 6).round(),
            "income": income,
            "debt": debt,
            "outcome": np.where(debt - 2 * income + rng.logistic(size=rows) > 3, "default", "paid"),
        }
    )


@pytest.fixture(scope="module")
def trained(make_project, cli):
    folder = make_project()
    loans(1200).to_csv(folder / "loans.csv", index=False)
    loans(900, seed=1).to_csv(folder / "later.csv", index=False)
    gate = ["--register", "loans", "--floor.impact_ratio", "0.9"]
    files = ["-o", "m.rbf", "--report", "report.html"]
    return folder, cli(*TRAIN, *gate, *files, "--json", cwd=folder).json


def assert_as_fairlearn(fairness, table, predicted, probability):
    actual, flagged = table.outcome == "default", predicted == "default"
    bands = ["under 25", "25 to under 60", "60 and over"]
    groups = {"sex": table.sex, "age": np.array(bands)[np.digitize(table.age, [25, 60])]}
    assert [each["group"] for each in fairness] == ["F", "M", *bands]
    for column, sensitive in groups.items():
        ours = pd.DataFrame([g for g in fairness if g["column"] == column]).set_index("group")
        rates = {
            "selection_rate": fair.selection_rate,
            "false_alarm_rate": fair.false_positive_rate,
            "miss_rate": fair.false_negative_rate,
        }
        given = {"y_true": actual, "y_pred": flagged, "sensitive_features": sensitive}
        theirs = fair.MetricFrame(metrics=rates, **given).by_group
        theirs["calibration_error"] = (probability - actual).groupby(sensitive).mean()
        np.testing.assert_allclose(ours.loc[theirs.index, theirs.columns], theirs, atol=1e-6)
        for name, side in (("impact_ratio", flagged), ("unflagged_ratio", ~flagged)):
            ratio = fair.demographic_parity_ratio(actual, side, sensitive_features=sensitive)
            assert (ours[name].min(), ours[name].max()) == pytest.approx((ratio, 1))
    for group in fairness:
        assert all(low <= group[name] <= high for name, (low, high) in group["intervals"].items())
        low, high = group["intervals"]["selection_rate"]
        rate = group["selection_rate"]
        assert high - low == pytest.approx(3.92 * (rate * (1 - rate) / group["rows"]) ** 0.5, 0.1)


def test_a_trainings_figures_are_fairlearns_on_its_held_out_predictions(trained):
    folder, result = trained
    client = MlflowClient(f"sqlite:///{folder}/mlruns/mlflow.db")
    held_out = pd.read_csv(next(folder.rglob("out_of_fold.csv"))).sort_values("row")
    held_out = held_out.reset_index()
    assert_as_fairlearn(
        result["fairness"], loans(1200), held_out.prediction, held_out.probability_default
    )
    logged = client.get_run(result["run_id"]).data.metrics
    assert logged["fairness/impact_ratio/sex_F"] == result["fairness"][0]["impact_ratio"]


def test_a_protected_column_is_no_feature_and_its_proxy_is_named(trained):
    folder, result = trained
    assert list(rbfflow.load_model(folder / "m.rbf").schema.features) == [
        "height",
        "income",
        "debt",
    ]
    assert [(each["column"], each["feature"]) for each in result["proxies"]] == [("sex", "height")]


def test_the_gate_rejects_a_model_that_fails_one_group(trained):
    promotion = trained[1]["promotion"]
    assert (promotion["decision"], promotion["champion"]) == ("rejected", None)
    assert "impact_ratio of sex 'F' is 0." in promotion["reason"]


@pytest.mark.usefixtures("undrawn")
def test_an_evaluation_measures_the_groups_and_holds_them_to_its_limits(trained, cli):
    folder, later = trained[0], loans(900, seed=1)
    command = "evaluate m.rbf later.csv --protected sex --protected age:60,25 --direct --json"
    result = cli(*command.split(), "--ceiling.calibration_error", "0.2", cwd=folder).json
    answers = rbfflow.load_model(folder / "m.rbf").answers(later)
    assert_as_fairlearn(result["fairness"], later, answers.prediction, answers.probability_default)
    limit = np.mean([group["selection_rate"] for group in result["fairness"][:2]])
    failed = cli(*command.split()[:5], "--direct", "--ceiling.selection_rate", limit, cwd=folder)
    assert failed.status == 1
    assert "selection_rate of sex 'M'" in failed.err
    assert "sex 'F'" not in failed.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--protected outcome --target outcome", "is the target, so it cannot be given to --prot"),
        ("--protected sex:1,2", "'sex'"),
        ("--by sex:1,2", "'sex' is not a column of numbers"),
        ("--register m --floor.impact_ratio 0.8", "Name their column with --protected"),
    ],
)
def test_what_cannot_be_measured_is_refused(trained, cli, flags, message):
    outcome = cli("train", "loans.csv", *flags.split(), "--direct", cwd=trained[0])
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
