import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import rbfflow
from rbfflow import InputError, Note, RBFClassifier, decide, load_model
from rbfflow.model.held_out import ValidationScores

BY_AMOUNT = "cost:column=amount,review=40"
FORMAT_1 = Path(__file__).parents[1] / "model/formats/1"


def payments(rows, seed):
    """A tenth are fraud, whatever their amount, which is skewed."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(rows) < 0.1
    table = pd.DataFrame(rng.normal(1.1 * fraud[:, None], 1, (rows, 2)), columns=["a", "b"])
    amount = np.exp(rng.normal(5, 1.6, rows)).round(2)
    return table.assign(amount=amount, status=np.where(fraud, "fraud", "ok"))


def fitted(table, columns=("a", "b"), sample_weight=None, **options):
    classifier = RBFClassifier(**{"designer": "kmeans:units=12", "random_state": 0, **options})
    return classifier.fit(table[list(columns)], table["status"], sample_weight).model_


def cut_of(decision, role):
    (cut,) = [cut for cut in decision.cuts if cut.role == role]
    return cut


@pytest.fixture(scope="module")
def model():
    return fitted(payments(6000, 0))


@pytest.fixture(scope="module")
def fresh():
    return payments(20_000, 1)


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize("asked", [0.6, 0.95])
def test_a_new_cut_keeps_the_probabilities_and_gives_the_recall(model, fresh, asked, with_data):
    data = payments(6000, 2) if with_data else None
    moved = decide(model, data, threshold=f"recall:minimum={asked}").model
    assert np.array_equal(moved.predict_proba(fresh), model.predict_proba(fresh))
    caught = moved.predict(fresh[fresh["status"] == "fraud"]) == "fraud"
    assert caught.mean() == pytest.approx(asked, abs=0.045)


@pytest.mark.parametrize("recipe", [{"designer": "auto"}, {"resampler": "smote"}])
def test_the_stored_scores_give_the_cut_that_training_would(recipe, tmp_path):
    table = payments(500, 3)
    fitted(table, **recipe).save(tmp_path / "m.rbf")
    moved = decide(load_model(tmp_path / "m.rbf"), threshold="budget:share=0.2").model
    trained = fitted(table, threshold="budget:share=0.2", **recipe)
    assert moved.offsets == pytest.approx(trained.offsets, abs=1e-5)
    assert moved.info.recipe == trained.info.recipe


def test_the_table_counts_what_the_model_does(model):
    table = payments(2000, 4)
    decision = decide(model, table, threshold="f1", cost="ratio=7")
    cut, actual = cut_of(decision, "chosen"), (table["status"] == "fraud").to_numpy()
    flagged = decision.model.predict(table) == "fraud"
    cost = (7 * (actual & ~flagged).sum() + (flagged & ~actual).sum()) / 2
    expected = flagged.mean(), flagged[actual].mean(), actual[flagged].mean(), cost
    assert (cut.alert_rate, cut.recall, cut.precision, cut.cost) == pytest.approx(expected)
    for name, hits in {"recall": flagged[actual], "precision": actual[flagged]}.items():
        wilson = binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
        assert cut.intervals[name] == pytest.approx(tuple(wilson), abs=0.01)
    assert [c.recall for c in decision.cuts] == sorted(c.recall for c in decision.cuts)
    assert re.search(r"^f1 .*← chosen$", str(decision), re.MULTILINE)


def test_a_threshold_from_outside_the_catalogue_works(model):
    class Never:
        def offsets(self, validation, positive):
            return -100.0 * (np.arange(len(validation.counts)) == positive)

    cut = cut_of(decide(model, threshold=Never()), "chosen")
    assert (cut.threshold, cut.alert_rate, cut.recall, cut.precision) == ("Never", 0, 0, None)


def test_intervals_cover_the_figures_of_fresh_rows(model, fresh):
    truth = cut_of(decide(model, fresh, cost="ratio=9"), "current")
    names, covered = ["alert_rate", "precision", "cost"], []
    for seed in range(40):
        cut = cut_of(decide(model, payments(500, 100 + seed), cost="ratio=9"), "current")
        covered += [cut.intervals[n][0] < getattr(truth, n) < cut.intervals[n][1] for n in names]
    assert 0.88 < np.mean(covered) < 1


def test_a_weight_counts_as_copies_of_the_row(model):
    table = payments(1500, 5)
    weights = np.where(table["a"] > 0.5, 3, 1)
    copied = table.loc[table.index.repeat(weights)]
    ours = decide(model, table, table["status"], threshold="f1", sample_weight=weights)
    theirs = decide(model, copied, threshold="f1")
    assert ours.model.offsets == pytest.approx(theirs.model.offsets)
    assert cut_of(ours, "chosen").precision == pytest.approx(cut_of(theirs, "chosen").precision)


def test_stored_scores_keep_the_weights_of_training(fresh):
    table = payments(4000, 6)
    model = fitted(table, sample_weight=np.where(table["a"] > 1, 9, 1))
    flagged = decide(model, threshold="budget:share=0.3").model.predict(fresh) == "fraud"
    share = np.average(flagged, weights=np.where(fresh["a"] > 1, 9, 1))
    assert share == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("columns", [("a", "b"), ("a", "amount", "b")])
def test_costs_from_a_column_beat_every_single_cut(columns, fresh, tmp_path):
    model = fitted(payments(6000, 0), columns)
    decide(model, payments(300, 7), threshold=BY_AMOUNT).model.save(tmp_path / "m.rbf")
    moved = load_model(tmp_path / "m.rbf")
    probability, flagged = model.predict_proba(fresh)[:, 0], moved.predict(fresh) == "fraud"
    assert np.array_equal(flagged, probability * fresh["amount"] > 40)
    assert np.array_equal(flagged, moved.decision_function(fresh) < 0)
    assert np.array_equal(moved.predict_proba(fresh[list(columns)])[:, 0], probability)

    loss = ((fresh["status"] == "fraud") * fresh["amount"]).to_numpy()
    cost = np.where(flagged, 40, loss).sum()
    best_single = loss.sum() - (loss - 40)[np.argsort(-probability)].cumsum().max()
    assert cost < 0.8 * best_single
    cuts = decide(moved, fresh).cuts
    assert min(cuts, key=lambda cut: cut.cost).role == "current"
    assert sorted(cut.cost for cut in cuts)[:2] == pytest.approx(
        [cost / 20, best_single / 20], 0.01
    )


def test_amounts_are_read_by_a_rule_and_a_missing_one_falls_back_on_the_single_threshold(model):
    table = payments(300, 8)
    with pytest.warns(Note, match="without the unit"):
        moved = decide(
            model, table.assign(amount=table["amount"].map("${:,.2f}".format)), threshold=BY_AMOUNT
        ).model
    rows = pd.DataFrame({"a": [0, 2, 2, -1], "b": 0, "amount": ["$90,000.00", "$1.00", "", ""]})
    with pytest.warns(Note, match="single threshold"):
        assert moved.predict(rows).tolist() == ["fraud", "ok", "fraud", "ok"]
    with pytest.raises(InputError, match="needs the columns 'amount'"):
        moved.predict(rows[["a", "b"]])
    back = decide(moved, table[["a", "b", "status", "amount"]].assign(amount=1), threshold="f1")
    assert len(back.model.predict(rows[["a", "b"]])) == 4


def test_a_model_of_format_1_needs_data():
    model = load_model(FORMAT_1.with_suffix(".rbf"))
    with pytest.raises(InputError, match=r"format 1.*Give DATA"):
        decide(model)
    with pytest.warns(Note, match="was trained on"):
        decision = decide(model, FORMAT_1.with_suffix(".csv"), threshold="budget:share=0.5")
    assert cut_of(decision, "chosen").alert_rate == 0.5


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_scores_of_the_training_rows_are_not_kept():
    lone = rbfflow.RBFClassifier(designer="kmeans:units=2", solver="svd")
    with pytest.raises(InputError, match="no held-out scores"):
        decide(lone.fit([[0.0], [1.0], [5.0]], ["ok", "ok", "fraud"]))


def test_many_classes_even_if_the_table_lacks_one():
    iris = rbfflow.load("sklearn:iris")
    model = RBFClassifier(designer="kmeans:units=6", random_state=0).fit(iris.X, iris.y)
    for threshold in ("gmean", "recall:minimum=0.98"):
        decision = decide(model, iris.X[50:], iris.y[50:], threshold=threshold)
        flagged = decision.model.predict(iris.X[100:]) == "virginica"
        assert cut_of(decision, "chosen").recall == pytest.approx(flagged.mean())
    assert flagged.mean() >= 0.98


def test_stored_scores_are_bounded_and_keep_the_rare_class():
    y = (np.arange(500_000) % 1000 == 0).astype(int)
    kept = ValidationScores(y, np.zeros((len(y), 2)), np.bincount(y), np.ones(len(y))).compact(0)
    assert kept.y.sum() == 500
    assert kept.y.nbytes + kept.outputs.nbytes + kept.sample_weight.nbytes < 330_000


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"threshold": BY_AMOUNT}, "not one of the model's features.*Give DATA"),
        ({"threshold": "cost:column=amount"}, "needs a value: write cost:review"),
        ({"threshold": "cost:column=amont,review=1", "data": payments(99, 0)}, "mean 'amount'"),
        ({"cost": "column=x,review=1", "data": payments(99, 0).assign(x="y")}, "hold amounts"),
        ({"data": payments(99, 0).assign(status="ok")}, "needs rows of 'fraud'"),
        ({"data": payments(99, 0), "y": ["ok"]}, "Give each one label"),
    ],
)
def test_refusals(model, keywords, message):
    with pytest.raises(InputError, match=message):
        decide(model, **keywords)


def test_training_sends_costs_from_a_column_to_decide():
    with pytest.raises(InputError, match="rbfflow decide MODEL DATA"):
        fitted(payments(99, 0), threshold=BY_AMOUNT)
