from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rbfflow import decide
from rbfflow.promotion import gate
from rbfflow.promotion.gate import fingerprint, is_new_cut
from rbfflow.promotion.keys import Gate

pytestmark = pytest.mark.usefixtures("few_resamples")


def judge(job, cv, champion, rolled_back=None):
    return gate.judge(job, cv, cv.refit().model, champion, rolled_back)


@pytest.fixture
def old(make_claims):
    return make_claims(600)


@pytest.fixture
def grown(old, make_claims):
    return pd.concat([old, make_claims(1000, seed=1)], ignore_index=True)


@pytest.fixture(scope="module")
def champion(prepare, make_claims):
    return prepare(make_claims(600))[1].refit().model


def shuffled(table, rows):
    labels = table.status.to_numpy(copy=True)
    labels[rows] = np.random.default_rng(0).permutation(labels[rows])
    return table.assign(status=labels)


def test_a_model_that_learns_a_new_pattern_passes(prepare, make_claims, champion):
    recent = make_claims(1000, seed=1)
    recent["amount"] = (recent.amount.max() - recent.amount).round(2)
    verdict = judge(*prepare(recent), champion)
    assert verdict.passed, verdict.reason
    assert verdict.figures["challenger/gmean"] > verdict.figures["champion/gmean"] + 0.1
    assert verdict.figures["new_rows"] == verdict.figures["judged_rows"] == 1000
    assert verdict.figures["new_positive_rows"] == verdict.figures["judged_positive_rows"] == 100
    assert verdict.figures["loss_share"] == 0
    assert verdict.figures["chance_p_value"] < 0.001


def test_an_equal_model_waits_for_evidence_and_then_passes(prepare):
    rng = np.random.default_rng(0)
    fraud = np.arange(5000) % 10 == 0
    table = pd.DataFrame(rng.normal(fraud[:, None], 1, (5000, 4)), columns=list("abcd"))
    table["status"] = np.where(fraud, "fraud", "ok")
    champion = prepare(table[:1000])[1].refit().model
    thin, ample = (judge(*prepare(table[:n], tolerance=0.04), champion) for n in (1100, 5000))
    assert (thin.passed, ample.passed) == (False, True), (thin.reason, ample.reason)
    assert "too thin" in thin.reason


@pytest.mark.parametrize(
    ("threshold", "name"),
    [
        ("none", "gmean"),
        ("f1", "f1"),
        ("cost:ratio=3", "cost"),
        ("recall:minimum=0.8", "precision_at_recall"),
        ("precision:minimum=0.8", "recall_at_precision"),
        ("budget:share=0.05", "precision_at_budget"),
    ],
)
def test_the_threshold_says_what_is_compared(prepare, old, make_claims, champion, threshold, name):
    recent = make_claims(400, seed=1)
    verdict = judge(*prepare(pd.concat([old, recent]), threshold=threshold), champion)
    fraud, flagged = recent.status == "fraud", champion.predict(recent) == "fraud"
    caught = fraud.to_numpy()[np.argsort(champion.decision_function(recent))].cumsum()
    precision, recall = caught / np.arange(1, 401), caught / 40
    expected = {
        "gmean": np.sqrt(flagged[fraud].mean() * (~flagged[~fraud]).mean()),
        "f1": 2 * (fraud & flagged).sum() / (40 + flagged.sum()),
        "cost": (3 * (fraud & ~flagged) + (flagged & ~fraud)).mean(),
        "precision_at_recall": precision[recall >= 0.8].max(),
        "recall_at_precision": recall[precision >= 0.8].max(),
        "precision_at_budget": precision[19],
    }
    assert f", {name} is " in verdict.reason
    assert verdict.figures[f"champion/{name}"] == pytest.approx(expected[name])


def test_a_cut_for_cost_passes_unless_the_job_compares_gmean(prepare, grown, champion):
    keys = {"threshold": "cost:ratio=0.3"}
    assert judge(*prepare(grown, **keys), champion).passed
    assert not judge(*prepare(grown, compare="gmean", **keys), champion).passed


def test_a_champion_that_decides_by_amounts_is_compared_in_money(prepare, grown, champion):
    recent = grown[600:]
    by_amounts = decide(champion, recent, threshold="cost:column=amount,review=30").model
    missed = recent.amount * (recent.status == "fraud")
    cost = np.where(by_amounts.predict(recent) == "fraud", 30, missed).mean()
    assert judge(*prepare(grown), by_amounts).figures["champion/cost"] == pytest.approx(cost)


def test_a_sound_recipe_that_refitted_badly_fails(prepare, grown, champion):
    job, cv = prepare(grown, tolerance=0.3, confidence=0.99)
    model = cv.refit().model
    assert gate.judge(job, cv, model, champion).passed
    verdict = gate.judge(job, cv, replace(model, offsets=np.array([9.0, 0])), champion)
    assert (verdict.passed, "though it has seen them" in verdict.reason) == (False, True)


def test_a_recipe_that_was_rolled_back_needs_rows_that_it_never_saw(
    prepare, old, grown, make_claims
):
    weak = prepare(old, designer="random:units=1")[1].refit().model
    rolled_back = {2: prepare(grown)[1].refit().model}
    few, many = (prepare(pd.concat([grown, make_claims(n, seed=2)])) for n in (150, 600))
    assert judge(*few, weak).passed
    assert "Version 2 was rolled back" in judge(*few, weak, rolled_back).reason
    verdict = judge(*many, weak, rolled_back)
    assert (verdict.passed, verdict.figures["judged_rows"]) == (True, 600)


def test_a_new_cut_is_told_from_a_new_network(prepare, old, champion):
    def model(table, **keys):
        return prepare(table, **keys)[1].refit().model

    assert is_new_cut(model(old, threshold="f1"), champion)
    assert not is_new_cut(model(old), champion)
    assert not is_new_cut(model(old[1:], threshold="f1"), champion)
    assert not is_new_cut(model(old.assign(amount=old.amount * 2), threshold="f1"), champion)


@pytest.mark.parametrize("rows", [slice(None), slice(600, None)], ids=["all rows", "the new rows"])
def test_shuffled_labels_fail_without_any_floor(prepare, grown, champion, rows):
    verdict = judge(*prepare(shuffled(grown, rows)), champion)
    assert not verdict.passed
    assert "chance" in verdict.reason


@pytest.mark.parametrize("compare", ["roc_auc", "brier"])
def test_a_worse_recipe_fails_whichever_way_its_metric_points(prepare, grown, champion, compare):
    blind = grown.assign(blurred=np.log(grown.amount) + np.random.default_rng(0).normal(0, 2, 1600))
    job, cv = prepare(blind, id=["amount"], compare=compare)
    verdict = judge(job, cv, champion)
    assert not verdict.passed
    assert "worse in" in verdict.reason


def test_a_model_that_memorizes_gains_nothing(prepare, grown, champion):
    noise = shuffled(grown, slice(None))
    verdict = judge(*prepare(noise, designer="random:units=400", solver="svd"), champion)
    assert verdict.figures["challenger/roc_auc"] == pytest.approx(0.5, abs=0.13)


def test_a_floor_is_judged_on_the_new_rows(prepare, grown, champion):
    verdict = judge(*prepare(grown, floor={"precision": 0.99}), champion)
    assert not verdict.passed
    assert f"precision is {verdict.figures['challenger/precision']:.4g}, below" in verdict.reason


def test_too_few_new_rows_keep_the_champion(prepare, old, make_claims, champion):
    verdict = judge(*prepare(pd.concat([old, make_claims(90, seed=1)])), champion)
    assert not verdict.passed
    assert "Too few rows are new to the champion: 90, with 9 of 'fraud'" in verdict.reason


def test_an_added_column_and_a_new_class_can_be_judged(prepare, grown, champion):
    grown.loc[grown.index[-60:], "status"] = "review"
    table = grown.assign(region=np.arange(1600) % 5)
    verdict = judge(*prepare(table, positive="fraud"), champion)
    assert verdict.figures["new_rows"] == 1000
    assert verdict.figures["champion/gmean"] == 0


def test_a_champion_that_cannot_be_compared_stays(prepare, grown, champion):
    assert "needs the columns 'age'" in judge(*prepare(grown, drop=["age"]), champion).reason
    assert "cannot read" in judge(*prepare(grown.assign(age=grown.channel)), champion).reason
    forgetful = replace(champion, info=replace(champion.info, seen=None))
    assert not judge(*prepare(grown), forgetful).passed


def test_the_fingerprint_follows_content_and_recipe_but_not_order(prepare, old):
    def of(table, **keys):
        return fingerprint(prepare(table, **keys)[1])

    assert of(old) == of(old[::-1][old.columns[::-1]], folds=3, experiment="other")
    others = [of(old[1:]), of(shuffled(old, slice(None))), of(old, seed=1), of(old, solver="svd")]
    assert len({of(old), of(old, designer="kmeans:units=11"), *others}) == 6


def test_the_fingerprint_follows_all_that_the_model_is_made_of(prepare, old):
    table = old.assign(
        w=np.arange(600) % 3 + 1,
        day=pd.date_range("2020-01-01", periods=300).repeat(2),
        remark=[f"the claim number {n} was sent in late" for n in range(600)],
    )
    roles = {"weight": "w", "date": ["day"], "text": ["remark"]}

    def of(table, **keys):
        return fingerprint(prepare(table, **roles | keys)[1])

    assert of(table) == of(table[::-1])
    changed = [of(table.assign(**{name: table[name].to_numpy()[::-1]})) for name in table]
    changed += [
        of(table, weight=None, drop=["w"]),
        of(table, nominal=["age"]),
        of(table, missing=["-999"]),
        of(table.assign(amount=table.amount.map("${}".format))),
        of(table, threshold="f1"),
    ]
    assert len({of(table), *changed}) == 1 + len(changed)


def test_the_fingerprint_follows_the_constraints_and_the_split(prepare, old):
    jobs = [{}, {"increasing": ["amount"]}, {"decreasing": ["amount"]}, {"split": "random"}]
    twice = pd.concat([old, old])
    assert len({fingerprint(prepare(twice, designer="auto", **keys)[1]) for keys in jobs}) == 4


def test_the_fingerprint_of_a_large_table_ignores_its_order(prepare, make_claims):
    table = make_claims(5_000)
    assert fingerprint(prepare(table)[1]) == fingerprint(prepare(table[::-1])[1])


def test_both_models_are_scored_by_weight(prepare, old, make_claims, champion):
    recent = make_claims(100, seed=1).assign(w=np.arange(100) % 7 + 1)
    verdict = judge(*prepare(pd.concat([old.assign(w=1), recent]), weight="w"), champion)
    right = champion.predict(recent) == recent.status
    assert verdict.figures["judged_rows"] == 100
    assert verdict.figures["champion/accuracy"] == pytest.approx(
        np.average(right, weights=recent.w)
    )
    assert verdict.figures["champion/accuracy"] != pytest.approx(right.mean())


def test_small_losses_cannot_add_up_past_one_tolerance(prepare):
    """Champions that lost a little each night have come to read a noisier column than the first."""
    rng, fraud = np.random.default_rng(0), np.arange(2000) % 4 == 0
    signal = 2 * fraud + rng.normal(size=2000)
    table = pd.DataFrame({"sharp": signal, "noisy": signal + rng.normal(size=2000)})
    table["status"] = np.where(fraud, "fraud", "ok")

    def night(unread, rows):
        job, cv = prepare(table[:rows], id=[unread], designer="kmeans:units=4", confidence=0.95)
        return job, cv, cv.refit().model

    first, champion = gate.Anchor(1, night("noisy", 600)[2]), night("sharp", 600)[2]
    alike = night("sharp", 2000)
    assert gate.judge(*alike, champion).passed
    verdict = gate.judge(*alike, champion, anchor=first)
    assert (verdict.passed, "against version 1" in verdict.reason) == (False, True)

    # A tie leaves the anchor where it is, and a clear gain moves it to the new champion.
    sharp = night("noisy", 2000)
    tie, gain = (
        gate.judge(*sharp, champion, anchor=each) for each in (first, gate.Anchor(7, champion))
    )
    assert [(tie.passed, tie.anchor), (gain.passed, gain.anchor)] == [(True, 1), (True, None)]


@pytest.mark.parametrize(
    ("noise", "threshold", "objection"),
    [
        (False, "gmean", None),
        (True, "gmean", "no better than chance"),
        (False, "budget:share=0.0001", "flags nothing"),
        (False, "budget:share=1", "flags every row"),
    ],
)
def test_a_useless_model_meets_an_objection(prepare, old, noise, threshold, objection):
    cv = prepare(shuffled(old, slice(None)) if noise else old, threshold=threshold)[1]
    scores = cv.score_folds([cv.run_fold(n) for n in range(2)])
    model = cv.refit().model
    if "budget" in threshold:
        model = replace(model, offsets=10 * model.offsets)
    found = gate.objections(Gate(), cv, scores, model, leaks=[], fairness=[])
    assert [objection in sentence for sentence in found] == [True] * bool(objection)
