from collections import Counter

import numpy as np
import pandas as pd
import pytest
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import (
    ADASYN,
    SMOTE,
    SMOTENC,
    SVMSMOTE,
    BorderlineSMOTE,
    KMeansSMOTE,
    RandomOverSampler,
)
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler, TomekLinks

from rbfflow import InputError, RBFClassifier
from rbfflow.data.errors import collected_notes
from rbfflow.plugin import Design, Rows, Units
from rbfflow.training.plan import Plan
from rbfflow.training.resampling import resample
from rbfflow.training.training_set import TrainingSet


def table(counts, apart=0.0):
    y = np.repeat(list(counts), list(counts.values()))
    shift = apart * np.unique(y, return_inverse=True)[1][:, None]
    return pd.DataFrame(
        np.random.default_rng(0).normal(size=(len(y), 2)) + shift, columns=["a", "b"]
    ), y


def fitted(sampler, counts, apart=0.0):
    """The rows that a designer is handed, and the notes."""
    handed = []

    class Watcher:
        def design(self, rows, solver, context):
            handed.append(rows)
            return Design(Units(rows.X[:3], np.ones(3)))

    model = RBFClassifier(resampler=sampler, designer=Watcher(), solver="svd", random_state=0)
    with collected_notes() as notes:
        model.fit(*table(counts, apart))
    return handed[0], " ".join(notes)


def sizes(rows):
    return dict(zip(rows.classes, rows.counts.tolist(), strict=True))


TEXT, NUMBERS = {"fraud": 20, "ok": 100}, {1: 20, 2: 100}


@pytest.mark.parametrize(
    ("counts", "strategy"),
    [
        (TEXT, {"fraud": 50}),
        (NUMBERS, {1: 50}),
        ({False: 20, True: 100}, {False: 50}),
        ({"1": 20, "2": 100}, {1: 50}),
        (TEXT, lambda y: {"fraud": Counter(y)["ok"] // 2}),
        (NUMBERS, lambda y: {1: Counter(y)[2] // 2}),
    ],
)
def test_a_strategy_names_classes_by_their_labels(counts, strategy):
    rows, _ = fitted(RandomOverSampler(sampling_strategy=strategy), counts)
    assert rows.counts.tolist() == [50, 100]


def test_a_list_names_the_classes_to_clean():
    after = sizes(fitted(TomekLinks(sampling_strategy=[1]), NUMBERS)[0])
    assert after["1"] < 20
    assert after["2"] == 100


@pytest.mark.parametrize(
    ("counts", "strategy"),
    [(TEXT, {"frod": 50}), (TEXT, {0: 50}), (TEXT, lambda y: {0: 50}), (NUMBERS, {0: 50, 1: 100})],
)
def test_an_unknown_label_or_a_class_index_is_refused(counts, strategy):
    with pytest.raises(InputError, match="Name each class by its label"):
        fitted(RandomOverSampler(sampling_strategy=strategy), counts)


def test_an_inner_fold_gets_its_share_of_a_size():
    rows, _ = fitted(RandomUnderSampler(sampling_strategy={"ok": 90}), TEXT)
    assert sizes(rows) == {"fraud": 20, "ok": 90}
    assert sizes(rows.inner_folds[0].train) == {"fraud": 16, "ok": 72}


@pytest.mark.parametrize(
    ("sampler", "rare", "apart", "after", "told"),
    [
        (SVMSMOTE(m_neighbors=1), 6, 0, 6, "added nothing"),
        (KMeansSMOTE(), 12, 0, 12, "added nothing"),
        (ADASYN(), 12, 100, 12, "added nothing"),
        (ADASYN(), 198, 0, 198, "added nothing"),
        (BorderlineSMOTE(), 12, 100, 12, "added nothing"),
        (SMOTE(), 1, 0, 1, "added nothing"),
        (SMOTE(), 4, 0, 200, "used 3 of the 5 neighbors"),
    ],
    ids=str,
)
def test_a_sampler_object_goes_on_with_a_note(sampler, rare, apart, after, told):
    rows, notes = fitted(sampler, {"fraud": rare, "ok": 200}, apart)
    assert sizes(rows) == {"fraud": after, "ok": 200}
    assert told in notes


@pytest.mark.parametrize("columns", [["a"], "auto"])
def test_columns_by_name_are_refused(columns):
    with pytest.raises(InputError, match="handed encoded columns"):
        fitted(SMOTENC(columns), TEXT)


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTEENN(smote=SMOTE(sampling_strategy={"fraud": 80})),
        make_pipeline(SMOTE(sampling_strategy={"fraud": 50}), RandomUnderSampler()),
    ],
    ids=["inside another", "in a pipeline"],
)
def test_a_nested_sampler_gets_the_seed_and_the_labels(sampler):
    np.testing.assert_array_equal(fitted(sampler, TEXT)[0].X, fitted(sampler, TEXT)[0].X)


@pytest.mark.parametrize("name", ["duplicate", "undersample", "enn", "smote", "smote_tomek"])
def test_a_row_has_the_weight_of_the_nearest_original_of_its_class(name):
    X, labels = table(TEXT, apart=1)
    whole, weights = TrainingSet.of(X, labels), np.linspace(0.1, 2, 120)
    rows = Rows(X.to_numpy(), whole.y, 2, None, whole.labels, weights)
    after = resample(rows, Plan.of(None, name, "random", "svd", None), 0, whole)
    distances = np.linalg.norm(after.X[:, None] - rows.X, axis=2)
    nearest = np.where(after.y[:, None] == rows.y, distances, np.inf).argmin(axis=1)
    assert len(after) != len(rows)
    np.testing.assert_allclose(after.sample_weight, weights[nearest])
