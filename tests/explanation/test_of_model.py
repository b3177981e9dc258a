import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from rbfflow import InputError, Note, RBFClassifier, explain, load, load_model
from rbfflow.explanation.boxes import Among
from rbfflow.explanation.prototypes import Prototypes
from rbfflow.explanation.rules import draw_rules
from rbfflow.model.network import Network, Units

BOXES = [{"a": (10, 35), "b": (20, 50)}, {"a": (60, 85), "b": (65, 90)}]


def two_boxes(rows, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(0, 100, (rows, 4)), columns=list("abcd"))
    inside = sum(X.a.between(*box["a"]) & X.b.between(*box["b"]) for box in BOXES)
    return X, np.where(inside, "in", "out")


@pytest.fixture(scope="module")
def boxes_model():
    return RBFClassifier(random_state=0).fit(*two_boxes(3000, seed=0))


@pytest.fixture(scope="module")
def boxes(boxes_model):
    return explain(boxes_model)


def test_what_agrawals_rule_reads_ranks_first_of_nine():
    data = load("agrawal:seed=2")
    relevance = explain(RBFClassifier(random_state=0).fit(data.X, data.y)).relevance
    assert len(relevance) == 9
    # The commission is 0 just where the salary is 75,000 or more, which is a bound of the rule.
    assert (
        {"salary", "age", "loan"}
        < set(relevance.index[:4])
        <= {"salary", "age", "loan", "commission"}
    )
    assert relevance.sum() == pytest.approx(1)


def test_the_rules_recover_two_known_boxes(boxes):
    *rules, otherwise = boxes.rules
    assert [rule.label for rule in boxes.rules] == ["in", "in", "out"]
    assert not otherwise.conditions
    found = [{c.feature: (c.low, c.high) for c in rule.conditions} for rule in rules]
    for bounds, box in zip(sorted(found, key=lambda bounds: bounds["a"]), BOXES, strict=True):
        assert bounds == {name: pytest.approx(sides, abs=2.5) for name, sides in box.items()}


def test_the_stated_figures_hold_on_fresh_rows(boxes, boxes_model):
    X, y = two_boxes(20_000, seed=1)
    given = np.full(len(X), "", dtype=object)
    for rule in boxes.rules:
        decided = np.all([given == "", *(c.holds(X) for c in rule.conditions)], axis=0)
        given[decided] = rule.label
        assert rule.coverage == pytest.approx(decided.mean(), abs=0.02)
        assert rule.precision == pytest.approx((y[decided] == rule.label).mean(), abs=0.1)
    same = given == boxes_model.predict(X)
    assert boxes.agreement.overall == pytest.approx(same.mean(), abs=0.02)
    assert boxes.agreement.rows == 1500


def test_the_measured_rows_have_no_say_in_the_rules(boxes, boxes_model):
    model = boxes_model.model_
    kept = model.info.rows
    numbers = kept.features.numeric.copy()
    numbers[1::2] = 100 - numbers[1::2]
    flipped = replace(kept, features=replace(kept.features, numeric=numbers))
    prototypes = Prototypes.of(model)
    rules, _ = draw_rules(model, flipped, prototypes.units, prototypes.relevance)
    assert [r.conditions for r in rules] == [r.conditions for r in boxes.rules]
    assert rules[0].rows != boxes.rules[0].rows


def test_each_box_has_a_prototype_in_it(boxes):
    ours = [p for p in boxes.prototypes if p.label == "in"]
    assert all(set(p.main_features) <= {"a", "b"} for p in ours)
    for box in BOXES:
        assert any(all(box[n][0] < p.values[n] < box[n][1] for n in p.main_features) for p in ours)


@pytest.mark.parametrize("encoding", ["minmax", "standard", "robust", "hvdm"])
def test_a_unit_on_a_row_reads_as_that_row(encoding, make_claims):
    claims = make_claims(60)
    X = claims.drop(columns="status")
    model = RBFClassifier(designer="random:units=60", encoding=encoding).fit(X, claims.status)
    prototype = explain(model, X).prototype
    shown = pd.DataFrame([prototype(unit).values for unit in range(60)])
    expected, shown = (f.sort_values("amount", ignore_index=True) for f in (X, shown))
    pd.testing.assert_frame_equal(shown, expected)


def test_units_on_one_center_are_one_and_show_only_what_they_read():
    X, y = two_boxes(200, seed=0)
    model = RBFClassifier(designer="random:units=2", encoding="minmax").fit(X, y).model_
    widths = np.array([[0.2], [0.21], [0.3]]) * [1, np.inf, 1, np.inf]
    centers = np.array([[0.2] * 4, [0.2, 0.9, 0.2, 0.9], [0.8] * 4])
    network = Network(Units(centers, widths), np.outer([-999, 1000, -1], [1, -1]), np.zeros(2))
    explained = explain(replace(model, network=network), X)
    assert explained.units.shape == (200, 2)
    assert [explained.prototype(unit).label for unit in (0, 1)] == ["in", "out"]
    assert explained.prototype(0).values == pytest.approx({"a": 20, "c": 20}, abs=1)


def test_rules_name_levels_and_missing_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "city": rng.choice(["Oslo", "Lima", "Pune", "Rome", None], 900),
            "income": np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900)),
        }
    )
    y = np.select([X.income.isna(), X.city == "Lima"], ["unknown", "lima"], "other")
    explanation = explain(RBFClassifier(random_state=0).fit(X, y))
    assert [(rule.conditions, rule.label) for rule in explanation.rules] == [
        ((Among("income", (None,), False),), "unknown"),
        ((Among("city", ("Lima",), False),), "lima"),
        ((), "other"),
    ]
    assert "IF city is Lima THEN lima" in str(explanation)


def test_a_saved_model_is_explained_the_same(boxes, boxes_model, tmp_path):
    boxes_model.save(tmp_path / "m.rbf")
    assert explain(load_model(tmp_path / "m.rbf")).to_json() == boxes.to_json()


def test_the_json_holds_what_the_attributes_do(boxes):
    found, rule = boxes.to_json(), boxes.rules[0]
    assert {each["name"]: each["relevance"] for each in found["features"]} == dict(boxes.relevance)
    for key in ("unit", "label", "values", "main_features"):
        assert found["prototypes"][0][key] == getattr(boxes.prototypes[0], key)
    for key in ("label", "unit", "rows", "coverage", "precision", "agreement"):
        assert found["rules"][0][key] == getattr(rule, key)
    for key in ("feature", "low", "high"):
        assert found["rules"][0]["conditions"][0][key] == getattr(rule.conditions[0], key)
    for key in ("overall", "by_class", "rows"):
        assert found["agreement"][key] == getattr(boxes.agreement, key)
    assert found["rules"][0]["text"] in str(boxes)


def test_an_old_model_that_kept_no_rows_has_no_rules_and_says_so(boxes_model):
    model = boxes_model.model_
    with pytest.warns(Note, match="neither training rows nor a summary"):
        explanation = explain(replace(model, info=replace(model.info, summary=None)))
    assert (explanation.rules, explanation.agreement) == ([], None)
    assert set(explanation.relevance.index[:2]) == {"a", "b"}
    assert explanation.prototypes


ODD_TABLES = {
    "two rows": (pd.DataFrame({"x": [0.0, 1.0]}), ["a", "b"]),
    "a class of one": (pd.DataFrame({"x": np.arange(30.0)}), ["a"] * 29 + ["b"]),
    "nothing varies": (pd.DataFrame({"x": [1.0] * 20, "k": ["u"] * 20}), ["a", "b"] * 10),
    "empty columns": (
        pd.DataFrame({"x": np.arange(20.0), "n": np.nan, "k": pd.Categorical([None] * 20)}),
        [0] * 12 + [1] * 8,
    ),
    "many levels": (pd.DataFrame({"k": [f"k{i % 50}" for i in range(300)]}), np.arange(300) % 2),
    "many classes": (np.arange(120.0)[:, None], np.arange(120) // 10),
    "wide": (np.random.default_rng(0).normal(size=(24, 200)), [True, False] * 12),
}


@pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"designer": "random:units=1", "keep_rows": 50}])
@pytest.mark.parametrize("table", ODD_TABLES)
def test_odd_tables_are_explained(table, options):
    X, y = ODD_TABLES[table]
    model = RBFClassifier(random_state=0, **options).fit(X, y)
    whole, rows = explain(model), explain(model, X)
    assert "Prototypes" in str(whole)
    assert "By unit" in str(rows)
    stored = json.loads(json.dumps([whole.to_json(), rows.to_json()], allow_nan=False))
    assert len(stored[0]["features"]) == pd.DataFrame(X).notna().any().sum()
    assert [row["prediction"] for row in stored[1]["rows"]] == list(map(str, model.predict(X)))


def test_only_a_fitted_model_is_explained():
    with pytest.raises(NotFittedError):
        explain(RBFClassifier())
    with pytest.raises(InputError, match="load_model"):
        explain("model.rbf")
