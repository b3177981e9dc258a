from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from rbfflow import InputError, RBFClassifier, decide, load, load_model
from rbfflow.data.errors import collected_notes
from rbfflow.monitoring.drift import FIGURES, measure_drift

WORDS = ["car", "broke", "window", "stolen", "urgent", "cash", "please", "help", "water", "kitchen"]


def claims(rows, seed, mean=0.0, year=2025):
    """`noise` and `shop` say nothing of fraud, and `amount` says more than `age`."""
    rng = np.random.default_rng(seed)
    amount, age = rng.normal(mean, 1, rows), rng.normal(0, 1, rows)
    table = pd.DataFrame(
        {
            "noise": rng.normal(50, 10, rows),
            "age": 45 + 10 * age,
            "amount": 100 + 20 * amount,
            "channel": rng.choice(["web", "shop", "phone"], rows),
            "shop": [f"s{n}" for n in rng.integers(0, 700, rows)],
            "filed": pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
            "story": [" ".join(rng.choice(WORDS, size)) for size in rng.integers(5, 15, rows)],
        }
    )
    fraud = rng.random(rows) < expit(2 * amount + 0.8 * age - 3)
    return table.assign(status=np.where(fraud, "fraud", "ok"))


def fitted(table, **recipe):
    classifier = RBFClassifier(**{"designer": "kmeans:units=15"} | recipe, random_state=0)
    return classifier.fit(table.drop(columns="status"), table.status).model_


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.rbf"
    fitted(claims(2000, 0, year=2024), designer="auto").save(path)
    return load_model(path)


@pytest.fixture(scope="module")
def later():
    return claims(1000, 1)


def monitor(model, *tables):
    with collected_notes() as notes:
        return measure_drift(model, tables), notes


def drifted(found):
    return [column.name for column in found.columns if column.drifted]


@pytest.mark.parametrize("rows", [1, 20, 1000])
def test_later_rows_of_the_same_kind_have_not_drifted(model, later, rows):
    found, notes = monitor(model, later[:rows])
    assert (found.drifted, found.figures["effect"], notes) == (False, 0, [])
    assert {column.kind for column in found.columns} == {"numeric", "nominal", "date", "text"}
    assert tuple(found.figures) == FIGURES


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("noise", lambda c: c * 2.2, "are (above|at least) 6"),
        ("amount", lambda c: None, "100% are missing, against 0%"),
        ("channel", lambda c: c.replace("web", "online"), "a new category, such as 'online'$"),
        ("channel", lambda c: "web", "100% are 'web', against 3"),
        ("shop", lambda c: "x" + c, "100% have a new category"),
        ("filed", lambda c: c - pd.Timedelta(days=20_000), "100% are before 2024-01-01"),
        ("filed", lambda c: pd.NaT, "100% are missing"),
        ("story", lambda c: c.str[:20], "100% are (below|at most) .. characters"),
    ],
)
def test_a_broken_column_is_named_first_and_alone(model, later, name, damage, words):
    found, _ = monitor(model, later[:200].assign(**{name: damage(later[name])}))
    assert drifted(found) == [found.columns[0].name] == [name]
    assert pd.Series(found.columns[0].change).str.count(words).item()


def test_the_effect_is_what_a_change_of_unit_does_to_the_probabilities(model, later):
    changed = {"noise": later.noise * 9, "age": later.age * 1.2, "amount": later.amount * 1.2}
    found, _ = monitor(model, later.assign(**changed))
    assert drifted(found) == ["amount", "age", "noise"]
    for column in found.columns[:2]:
        alone = later.assign(**{column.name: changed[column.name]})
        expected = np.abs(model.predict_proba(alone) - model.predict_proba(later))[:, 0].mean()
        assert column.effect == pytest.approx(expected, rel=0.15)


def test_precision_and_recall_are_estimated_under_covariate_shift(model):
    table = claims(4000, 2, mean=1)
    found, _ = monitor(model, table)
    fraud, flagged = table.status == "fraud", model.predict(table) == "fraud"
    assert found.figures["alert_rate"] == pytest.approx(flagged.mean())
    assert found.figures["estimated_precision"] == pytest.approx(fraud[flagged].mean(), abs=0.05)
    assert found.figures["estimated_recall"] == pytest.approx(flagged[fraud].mean(), abs=0.05)
    assert found.figures["estimated_precision"] > found.training["fraud"].estimated_precision + 0.1


def test_scores_drift_where_only_the_columns_relation_has_changed():
    def table(together):
        x = np.random.default_rng(together).normal(size=(2000, 2))
        y = 0.9 * x[:, 0] + 0.44 * x[:, 1] if together else x[:, 1]
        return pd.DataFrame({"x": x[:, 0], "y": y, "status": x[:, 0] - y > 0.6})

    found, _ = monitor(fitted(table(together=1)), table(together=0))
    assert (found.drifted, found.scores_drifted, drifted(found)) == (True, True, [])
    assert found.figures["alert_shift"] > 2


def test_batches_add_up_to_the_whole(model, later, monkeypatch):
    monkeypatch.setattr("rbfflow.monitoring.tally._SAMPLE_ROWS", 300)
    table = later.assign(amount=later.amount * 2, channel=later.channel.replace("web", "online"))
    whole, _ = monitor(model, table)
    parts, _ = monitor(model, table[:7], table[7:7], table[7:600], table[600:])
    assert parts.figures == pytest.approx(whole.figures)
    assert [(c.name, c.shift, c.change) for c in parts.columns] == [
        (c.name, c.shift, c.change) for c in whole.columns
    ]


def test_a_table_without_rows_is_refused(model, later):
    with pytest.raises(InputError, match="no rows"):
        monitor(model, later[:0])


def test_each_of_many_classes_has_its_rate_and_estimates():
    data = load("sklearn:digits")
    train, test = data.X[::2], data.X[1::2]
    model = fitted(train.assign(status=data.y[::2]), designer="kmeans:units=40")
    assert not monitor(model, test)[0].drifted
    threes = test[data.y[1::2] == "3"]
    found, _ = monitor(model, threes)
    assert found.scores_drifted
    assert found.per_class["3"].rate == pytest.approx(np.mean(model.predict(threes) == "3"))
    assert found.training["3"].rate == pytest.approx(0.1, abs=0.02)
    assert found.per_class["4"].estimated_precision is None


def test_a_cut_by_amounts_counts_its_own_alerts(model, later):
    by_amounts = decide(model, later, threshold="cost:column=amount,review=60").model
    found, _ = monitor(by_amounts, later)
    assert found.figures["alert_rate"] == pytest.approx(
        np.mean(by_amounts.predict(later) == "fraud")
    )
    assert (found.drifted, found.figures["alert_shift"]) == (False, None)


def test_a_model_without_kept_rows_still_has_effects(model, later):
    lean = replace(model, info=replace(model.info, kept=None))
    found, _ = monitor(lean, later.assign(noise=later.noise * 9, amount=later.amount * 1.2))
    assert drifted(found) == ["amount", "noise"]


def test_a_model_of_format_1_says_what_it_lacks():
    stored = Path(__file__).parents[1] / "model/formats/1"
    model, rows = load_model(stored.with_suffix(".rbf")), pd.read_csv(stored.with_suffix(".csv"))
    broken = pd.concat([rows] * 3).assign(amount=1e5)
    found, notes = monitor(model, broken)
    assert (found.columns[0].name, found.columns[0].effect > 0) == ("amount", True)
    assert "no held-out scores" in notes[0]

    found, notes = monitor(replace(model, info=replace(model.info, kept=None)), broken)
    assert (found.drifted, found.figures["score_shift"], found.figures["effect"]) == (
        True,
        None,
        None,
    )
    assert "cannot be reported" in notes[0]


def test_a_change_in_few_of_a_columns_rows_is_drift():
    def table(seed):
        rng, rows = np.random.default_rng(seed), claims(2000, seed)[["amount", "age", "status"]]
        return rows.assign(refund=rng.lognormal(4, 1, 2000) * (rng.random(2000) < 0.08))

    model, later = fitted(table(0)), table(1)
    assert drifted(monitor(model, later)[0]) == []
    for factor in (100, 0.01):
        assert drifted(monitor(model, later.assign(refund=later.refund * factor))[0]) == ["refund"]
    coded = later.assign(age=later.age.mask(later.index % 25 == 0, -999))
    assert drifted(monitor(model, coded)[0]) == ["age"]
