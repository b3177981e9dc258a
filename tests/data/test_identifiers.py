"""A column that only numbers the rows would give away the classes of a table sorted by them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

import rbfflow
from rbfflow import RBFClassifier
from rbfflow.data.inference import infer_schema

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

ROWS = 1_000
RNG = np.random.default_rng(0)
COUNT = np.arange(ROWS)
RARE = COUNT >= 850
NOISE = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=list("abc"))
IDENTIFIERS = {
    "": COUNT,
    "Unnamed: 0": np.append(np.arange(850), np.arange(150)),
    "row.names": COUNT + 1,
    "X": np.append(np.arange(500), np.arange(500)),
    "claim": 70_000 + COUNT,
    "ticket": 5_000 + np.cumsum(RNG.integers(1, 40, ROWS)),
    "serial": 900_000 - 7 * COUNT,
    "file": np.where(RARE, 2_024_000_000, 2_023_000_000) + COUNT,
    "policy_no": 1_000 + COUNT**2,
    "ref": np.array([f"CLM {n:05d}" for n in COUNT]),
}


def flawed(values, flaw):
    column = pd.Series(values)
    if flaw == "gaps":
        return column.mask(COUNT % 97 == 5)
    return column.mask(COUNT % 20 == 5).ffill() if flaw == "repeats" else column


@pytest.mark.parametrize("flaw", ["none", "gaps", "repeats"])
@pytest.mark.parametrize("name", IDENTIFIERS)
def test_it_is_set_aside_from_a_file_as_from_a_frame(tmp_path, name, flaw):
    X = pd.concat([flawed(IDENTIFIERS[name], flaw).rename(name), NOISE], axis=1)
    X.assign(y=RARE).to_csv(tmp_path / "t.csv", index=False)
    data = rbfflow.load(tmp_path / "t.csv")
    model = RBFClassifier(designer="random:units=3").fit(X, RARE)
    assert list(data.features) == list(model.model_.schema.features) == list("abc")
    # A fit goes on to notes of its own, about its split and its centers.
    assert data.notes == model.notes_[: len(data.notes)]
    assert "Set aside" in data.notes[-1]


@pytest.mark.parametrize("name", ["Unnamed: 0", "claim", "policy_no"])
def test_it_is_set_aside_in_shuffled_rows_too(name):
    X = NOISE.assign(**{name: flawed(IDENTIFIERS[name], "gaps")}).sample(frac=0.8, random_state=0)
    assert list(infer_schema(X).features) == list("abc")


@pytest.mark.parametrize("as_array", [False, True])
def test_noise_sorted_by_class_scores_as_noise(as_array):
    X = NOISE.assign(index=COUNT, claim=flawed(IDENTIFIERS["ticket"], "gaps"))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    X = X.to_numpy() if as_array else X
    scores = cross_val_score(RBFClassifier(random_state=0), X, RARE, cv=folds, scoring="roc_auc")
    assert scores.mean() < 0.6


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(10**6, size=ROWS),
        RNG.integers(2_000, size=ROWS),
        np.sort(np.exp(RNG.normal(10, 1, ROWS)).round()),
        np.sort(RNG.integers(18, 80, ROWS)),
        COUNT % 24,
    ],
    ids=["wide", "narrow", "sorted amounts", "sorted ages", "hours"],
)
def test_whole_measurements_stay(values):
    assert "paid" in infer_schema(NOISE.assign(paid=values)).features


def test_what_the_user_told_load_holds_in_a_fit_on_the_dataset():
    table = NOISE.assign(claim=IDENTIFIERS["claim"], region=["NA", "EU"] * 500, y=RARE)
    data = rbfflow.load(table, numeric=["claim"], missing=[""])
    rules = RBFClassifier(designer="random:units=3").fit(data, data.y).model_.schema.rules
    assert "claim" in rules
    assert rules["region"].levels == ("EU", "NA")
    assert not data.X.attrs
