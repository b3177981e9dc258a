import numpy as np
import pytest
from imblearn import combine, over_sampling, under_sampling

from rbfflow.builtin.resamplers import rbfflow_resamplers
from rbfflow.data.errors import collected_notes


def table(*counts, apart=0.0):
    y = np.repeat(range(len(counts)), counts)
    return np.random.default_rng(0).normal(size=(len(y), 2)) + apart * y[:, None], y


def resample(name, X, y, **options):
    resampler = rbfflow_resamplers()[name](**options)
    if hasattr(resampler, "random_state"):
        resampler.random_state = 0
    with collected_notes() as notes:
        X, y = resampler.fit_resample(X, y)
    return X, y, " ".join(notes)


@pytest.mark.parametrize(
    ("name", "original"),
    {
        "duplicate": over_sampling.RandomOverSampler(random_state=0),
        "undersample": under_sampling.RandomUnderSampler(random_state=0),
        "smote": over_sampling.SMOTE(random_state=0),
        "borderline_smote": over_sampling.BorderlineSMOTE(random_state=0),
        "adasyn": over_sampling.ADASYN(random_state=0),
        "smote_enn": combine.SMOTEENN(random_state=0),
        "smote_tomek": combine.SMOTETomek(random_state=0),
        "tomek": under_sampling.TomekLinks(),
        "enn": under_sampling.EditedNearestNeighbours(),
    }.items(),
)
def test_ordinary_rows_are_resampled_as_by_imbalanced_learn(name, original):
    X, y = table(100, 20, apart=1.0)
    *ours, notes = resample(name, X, y)
    theirs = original.fit_resample(X, y)
    assert sorted(np.column_stack(ours).tolist()) == sorted(np.column_stack(theirs).tolist())
    assert not notes


def test_none_returns_its_input():
    X, y = table(5, 2)
    same = resample("none", X, y)
    assert same[0] is X
    assert same[1] is y


@pytest.mark.parametrize("name", rbfflow_resamplers())
@pytest.mark.parametrize("counts", [(1, 1), (2, 1), (50, 1), (50, 2, 5), (6, 6)])
@pytest.mark.parametrize("spread", [0, 1])
def test_no_class_is_left_without_rows(name, counts, spread):
    X, y = table(*counts)
    X, y, _ = resample(name, spread * X, y)
    assert set(y) == set(range(len(counts)))
    assert np.isfinite(X).all()


@pytest.mark.parametrize(
    ("name", "counts", "apart", "after", "told"),
    [
        ("smote", (50, 5), 0, [50, 50], "used 4 of the 5 neighbors"),
        ("smote", (50, 1), 0, [50, 50], "copied the only row"),
        ("adasyn", (50, 10), 100, [50, 10], "has a neighbor of another class"),
        ("adasyn", (50, 48), 0, [50, 48], "rounds to zero"),
        ("borderline_smote", (50, 12), 100, [50, 12], "added nothing"),
        ("enn", (2, 1), 0, [2, 1], "kept whole"),
    ],
)
def test_awkward_classes_are_handled_and_told(name, counts, apart, after, told):
    _, y, notes = resample(name, *table(*counts, apart=apart))
    assert np.bincount(y).tolist() == after
    assert told in notes


def test_integers_are_interpolated_without_truncation():
    X, y = table(50, 10)
    assert (resample("smote", (10 * X).astype(int), y)[0] % 1).any()


@pytest.mark.parametrize(
    ("name", "after"),
    [("smote", [100, 50, 60]), ("duplicate", [100, 50, 60]), ("undersample", [20, 10, 20])],
)
def test_ratio_works_with_many_classes(name, after):
    assert np.bincount(resample(name, *table(100, 10, 60), ratio=0.5)[1]).tolist() == after
