"""`--increasing` and `--decreasing`, from the flags to the run, the baselines and the page."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow.io.reading import read_dataset
from rbfflow.jobs import train
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.store import Store
from rbfflow.training.constraints import constrained
from rbfflow.validation import baselines


def test_constraints_reach_the_model_the_run_the_summary_and_the_report(project, make_claims, cli):
    make_claims().to_csv("claims.csv", index=False)
    flags = ["--increasing", "Amount", "--decreasing", "age", "--designer", "auto:units=20"]
    flags += ["--folds", "2", "-o", "m.rbf", "--report", "page.html", "--direct"]
    told = cli("train", "claims.csv", *flags, "--json").json
    assert (
        told["constraints"] == rbfflow.load_model("m.rbf").constraints == {"amount": 1, "age": -1}
    )
    summary = str(train.TrainResult(**told).summary())
    assert "fraud never falls with a higher amount, and never rises with a higher age" in summary

    run = Store.open().client.get_run(told["run_id"])
    assert (run.data.params["increasing"], run.data.params["decreasing"]) == ("amount", "age")
    folder = Path(mlflow.artifacts.download_artifacts(run.info.artifact_uri))
    curve = pd.read_csv(folder / "effects.csv").query("feature == 'amount'").probability
    assert curve.is_monotonic_increasing
    assert curve.iloc[0] < 0.05 < 0.5 < curve.iloc[-1]
    assert (folder / "effects.png").exists()
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("The effect of amount", "never falls", "never rises"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--increasing age --decreasing AGE", "'age' is both increasing and decreasing"),
        ("--increasing channel", "'channel' was read as categories"),
        ("--increasing age --drop age", "feature to constrain: 'age'"),
        ("--increasing age --designer co2rbfn", "'co2rbfn' cannot keep a monotonic constraint"),
    ],
)
def test_what_cannot_be_kept_is_refused(project, make_claims, cli, flags, message):
    make_claims(60).to_csv("claims.csv", index=False)
    outcome = cli("train", "claims.csv", "--direct", *flags.split())
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize("name", baselines.CONSTRAINABLE)
def test_a_baseline_is_bound_by_the_same_constraints(name, make_claims):
    """Only the amount predicts fraud, so a baseline that may not rise with it learns nothing."""
    dataset = rbfflow.load(make_claims()[["age", "amount", "status"]], target="status")
    found = {}
    for way in ("increasing", "decreasing"):
        cv = train.plan_training(TrainJob(data="claims.csv", **{way: ["amount"]}), dataset)
        fold = cv.folding.folds[0]
        scored, _ = baselines.run_fold(name, cv.dataset, cv.training_set, fold, cv.metrics, 0)
        truth, probability = scored.predictions.truth == 0, scored.predictions.probabilities[:, 0]
        found[way] = np.mean(probability[truth, None] > probability[~truth])
    assert found["decreasing"] < 0.7 < 0.9 < found["increasing"]


def test_history_features_do_not_read_a_rows_own_constrained_value(project, make_claims):
    times = pd.date_range("2024-01-01", periods=300, freq="5h")
    make_claims().assign(card=np.arange(300) % 7, at=times).to_csv("log.csv", index=False)
    job = TrainJob(data="log.csv", target="status", entity=["card"], time="at", folds=2)

    def planned(**keys):
        asked = job.model_copy(update=keys)
        cv = train.plan_training(asked, train.with_features(asked, read_dataset(asked)))
        built = cv.training_set.schema.built.values()
        return cv, [feature for feature in built if "amount" in feature.inputs.values()]

    (free, readers), (bound, left) = planned(), planned(increasing=["Amount"])
    assert (bool(readers), left, bound.training_set.constraints) == (True, [], {"amount": 1})
    with pytest.raises(rbfflow.InputError, match="would not hold through the features"):
        constrained(free.training_set, {"amount": 1}, free.plan)


def test_the_report_lists_the_reason_codes(project, make_claims):
    make_claims().to_csv("claims.csv", index=False)
    codes = {"R1": {"wording": "Amount <over> limit", "columns": ["amount"]}}
    keys = {"designer": "random:units=10", "folds": 2, "report": "page.html"}
    train.run(TrainJob(data="claims.csv", reasons=codes, **keys))
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<bdi>Amount &lt;over&gt; limit</bdi></td><td><bdi>amount</bdi>" in page
