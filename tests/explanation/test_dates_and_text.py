import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.leaks import prepared
from benchmarks.reasons import decided
from rbfflow import RBFClassifier, explain, load_model
from rbfflow.explanation.boxes import Between, Mentions

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    """A word or a late date decides. `ref` is nearly unique, and says nothing."""
    X, y = decided("a word", 1200, seed=0)
    X["ref"] = pd.Categorical(np.random.default_rng(1).integers(700, size=len(X)).astype(str))
    cv = prepared(X.assign(y=np.where(X.opened > "2024-04-01", "rare", y)), folds=2)
    path = tmp_path_factory.mktemp("claims") / "m.rbf"
    cv.refit([cv.run_fold(n, permute=True) for n in range(2)]).model.save(path)
    return X, load_model(path)


@pytest.fixture(scope="module")
def whole(claims):
    return explain(claims[1])


def test_held_out_permutation_finds_the_deciding_columns(whole):
    assert "held-out" in whole.relevance_method
    assert whole.relevance[["remark", "opened"]].sum() > 0.9
    assert whole.relevance[["remark", "opened"]].min() > 0.2


def test_without_folds_a_near_unique_column_is_not_overstated():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "ref": rng.integers(400, size=600).astype(str)})
    y = X.x + rng.normal(size=600) > 1
    X["ref"] = ("r" + X.ref).astype("category")
    explanation = explain(RBFClassifier(designer="kmeans:units=12", random_state=0).fit(X, y))
    assert "stand-in rows" in explanation.relevance_method
    assert explanation.relevance["ref"] < 0.2


def test_rules_bound_a_date_and_ask_for_a_word(whole):
    assert whole.words["remark"]["rare"][0] == "stolen"
    conditions = [condition for rule in whole.rules for condition in rule.conditions]
    assert Mentions("remark", "stolen", negated=False) in conditions
    lows = [c.low for c in conditions if isinstance(c, Between) and c.feature == "opened"]
    assert any(re.fullmatch(r"2024-0[34]-\d\d", str(low)) for low in lows)
    assert "remark has the word stolen" in str(whole)


def test_a_rows_first_reason_is_its_word_or_its_date(claims):
    X, model = claims
    worded, late = X.remark.str.contains("stolen"), X.opened > "2024-04-15"
    rows = explain(model, pd.concat([X[worded & (X.opened < "2024")][:5], X[late & ~worded][:5]]))
    firsts = [row["features"][0] for row in json.loads(json.dumps(rows.to_json()))["rows"]]
    assert [(part["name"], part["words"][0]) for part in firsts[:5]] == [("remark", "stolen")] * 5
    assert [part["value"] for part in firsts[5:]] == list(X.opened[late & ~worded][:5].astype(str))


def test_reasons_need_no_kept_rows(claims):
    X, model = claims
    bare = replace(model, info=replace(model.info, summary=None))
    pd.testing.assert_frame_equal(explain(bare, X[:5]).features, explain(model, X[:5]).features)


@pytest.mark.parametrize("shift", [-5, 5])
def test_a_unit_beyond_the_data_is_shown_within_its_range(claims, shift):
    X, _ = claims
    X, y = X[["x0", "opened"]], X.x0 > 1
    model = RBFClassifier(designer="random:units=3", keep_rows=0).fit(X, y).model_
    units = replace(model.network.units, centers=model.network.units.centers + shift)
    moved = replace(model, network=replace(model.network, units=units))
    end = X.min() if shift < 0 else X.max()
    shown = explain(moved, X[:1]).prototype(0).values
    assert shown == {"x0": end.x0, "opened": str(end.opened.date())}
