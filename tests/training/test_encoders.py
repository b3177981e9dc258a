from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import minmax_scale, scale

from rbfflow import Note, RBFClassifier
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.training_set import TrainingSet

SKEWED = np.random.default_rng(0).lognormal(0, 3, (500, 3))


def encode(name, X, y=None):
    """The training rows encoded, and a function that encodes others."""
    training_set = TrainingSet.of(X, np.arange(len(X)) % 2 if y is None else y)
    encoding, encoded = ENCODERS[name].fit_transform(training_set, seed=0)
    return encoded, lambda other: encoding.transform(training_set.schema.read(other))


@pytest.mark.parametrize(("name", "peer"), [("minmax", minmax_scale), ("standard", scale)])
def test_linear_scalings_match_scikit_learn(name, peer):
    np.testing.assert_allclose(encode(name, SKEWED)[0], peer(SKEWED), atol=1e-12)


def test_robust_is_asinh_about_the_median():
    even = np.log(SKEWED)
    even[:100, 0] = np.nan
    low, median, high = np.nanquantile(even, [0.1, 0.5, 0.9], axis=0)
    X = np.vstack([SKEWED, -SKEWED, np.full(3, 1e99)])
    clipped = X.clip(np.nanmin(even, axis=0), np.nanmax(even, axis=0))
    expected = np.arcsinh((clipped - median) / ((high - low) / 2))
    np.testing.assert_allclose(encode("robust", even)[1](X)[:, :3], expected, atol=1e-13)


def test_robust_is_near_the_logarithm_of_a_long_tail_and_leaves_short_counts_alone():
    rng = np.random.default_rng(0)
    amounts, counts = rng.lognormal(0, 2, 2_000), rng.choice([1, 2, 4], 2_000)
    encoded, _ = encode("robust", np.column_stack([amounts, counts]))
    assert np.corrcoef(encoded[:, 0], np.log(amounts))[0, 1] > 0.97
    np.testing.assert_allclose(encoded[:, 1], np.arcsinh((counts - 2) / 1.5), atol=1e-13)


def test_hvdm_distances_match_a_worked_example():
    X = pd.DataFrame({"size": [0.0, 0, 2, 2, 0, 2], "color": list("rrrrbb")})
    encoded, _ = encode("hvdm", X, np.array([1, 1, 1, 0, 0, 0]))
    # σ is 1, so the sizes differ by 2/4. The classes are ¼ and ¾ of red, and 1 and 0 of blue.
    assert np.linalg.norm(encoded[0] - encoded[5]) == pytest.approx(np.sqrt(0.5**2 + 2 * 0.75**2))


def test_missing_values_are_filled_and_flagged_and_a_new_level_is_all_zeros():
    X = pd.DataFrame({"size": [0, 1, 4, np.nan], "color": ["b", "r", None, "r"]})
    encoded, transform = encode("minmax", X)
    # The only row of "b" counts as one of a new category.
    assert encoded.tolist() == [[0, 0, 0, 0], [0.25, 0, 1, 0], [1, 0, 0, 1], [0.25, 1, 1, 0]]
    assert transform(pd.DataFrame({"size": [2], "color": ["g"]})).tolist() == [[0.5, 0, 0, 0]]


@pytest.mark.parametrize("name", ENCODERS)
def test_constant_and_nearly_constant_columns_stay_finite(name):
    encoded, transform = encode(name, np.array([[7, 0.0]] * 30 + [[7, 1]]))
    assert np.isfinite(encoded).all()
    assert np.isfinite(transform(np.array([[1e50, np.nan]]))).all()
    assert np.ptp(encoded[:, 1]) > 0


def test_target_encoding_learns_real_levels_and_does_not_leak_a_rows_own_label():
    rng = np.random.default_rng(0)
    shop, noise = rng.integers(50, size=4_000), rng.integers(1_500, size=4_000)
    y = rng.random(4_000) < np.where(shop < 10, 0.5, 0.05)
    X = pd.DataFrame({"shop": shop.astype(str), "noise": noise.astype(str)}, dtype="category")
    with pytest.warns(Note, match="Target-encoded 'shop', 'noise'"):
        encoded, transform = encode("robust", X, y)
    assert roc_auc_score(y, encoded[:, 0]) > 0.75
    assert roc_auc_score(y, encoded[:, 2]) == pytest.approx(0.5, abs=0.05)
    # The table that new rows get has seen these labels, which is why training cannot use it.
    assert roc_auc_score(y, transform(X)[:, 2]) > 0.8


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_a_level_is_encoded_by_its_rows_weights():
    shop, y = np.arange(4_000) % 40, np.arange(4_000) // 40 % 2
    X = pd.DataFrame({"shop": shop.astype(str)}, dtype="category")
    weights = np.where((shop < 20) == y, 9.0, 1.0)
    _, encoded = ENCODERS["robust"].fit_transform(TrainingSet.of(X, y, None, None, weights), 0)
    assert encoded[shop < 20, 0].min() > 0.5 > -0.5 > encoded[shop >= 20, 0].max()


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_a_wide_column_says_how_common_each_category_is_and_a_new_one_is_among_the_rarest():
    shop = np.repeat(np.arange(50), np.arange(1, 51) * 2)
    encoded, transform = encode("robust", pd.DataFrame({"shop": [f"s{k}" for k in shop]}))
    found = transform(pd.DataFrame({"shop": ["new", "s0", "s9", "s49"]}))[:, 1]
    np.testing.assert_allclose(found, 0.35 * np.log([1, 1, 10, 50]))
    assert encoded[shop == 49, 1].mean() == pytest.approx(found[-1], abs=0.02)


def test_a_number_is_also_a_category_only_where_its_exact_values_predict():
    rng = np.random.default_rng(0)
    tariff, age = rng.integers(200, size=(2, 5_000))
    risky = rng.random(200) < 0.2
    y = rng.random(5_000) < 0.02 + 0.4 * risky[tariff] + age / 500
    X = pd.DataFrame({"tariff": tariff / 10, "age": age})
    X.loc[:3, "tariff"] = 77.7
    encoded, transform = encode("robust", X, y)
    assert encoded.shape[1] == 3
    assert roc_auc_score(risky[tariff], encoded[:, 2]) > 0.95
    np.testing.assert_array_equal(transform(X.astype("f4"))[:, 2], transform(X)[:, 2])
    # A value of four rows is not stored, and so is as one never seen.
    rare, new = transform(pd.DataFrame({"tariff": [77.7, 5.05], "age": 1}))[:, 2]
    assert rare == new


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
def test_every_pair_that_predicts_gets_a_column_and_so_does_a_one_hot_of_many_categories():
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(40, size=12_000) for name in "abcd"}
    codes |= {name: rng.integers(12, size=12_000) for name in ("telling", "idle")}
    pairs = list(combinations("abcd", 2))
    risk = sum(rng.normal(size=(40, 40))[codes[i], codes[j]] for i, j in pairs)
    y = risk + codes["telling"] / 4 > 2
    X = pd.DataFrame(codes).astype(str).astype("category")
    encoding, _ = ENCODERS["robust"].fit_transform(TrainingSet.of(X, y), 0)
    assert encoding.terms[0].inputs == ("telling",)
    assert sorted(term.inputs for term in encoding.terms[1:7]) == pairs


def test_a_day_at_a_place_is_encoded_without_what_lasts_of_the_place():
    rng = np.random.default_rng(0)
    day, place = rng.integers(60, size=12_000), rng.integers(3, size=12_000)
    storm = (rng.random((60, 3)) < 0.2)[day, place]
    y = rng.random(12_000) < 0.05 + 0.2 * place + 0.4 * storm
    X = pd.DataFrame({"day": pd.to_datetime(day, unit="D"), "place": np.array(list("abc"))[place]})
    paired = encode("robust", X, y)[0][:, -1]
    assert roc_auc_score(storm, paired) > 0.95
    rates = pd.Series(y).groupby([day, place]).transform("mean")
    assert abs(np.corrcoef(paired, place)[0, 1]) < 0.5 * np.corrcoef(rates, place)[0, 1]


@pytest.mark.parametrize("name", ENCODERS)
def test_past_the_range_of_training_a_number_counts_as_its_edge(name):
    encoded, again = encode(name, SKEWED)
    beyond = np.array([SKEWED.min(axis=0) - 5, SKEWED.max(axis=0) * 10])
    np.testing.assert_allclose(again(beyond), [encoded.min(axis=0), encoded.max(axis=0)])


def test_a_risk_that_rises_with_the_amount_stays_high_past_the_largest():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.gamma(4, 25, 800), "other": rng.normal(size=800)})
    model = RBFClassifier(random_state=0).fit(X, X.amount + rng.normal(0, 25, 800) > 190)
    later = pd.DataFrame({"amount": X.amount.max() * np.array([1, 3, 10]), "other": 0.0})
    risk = model.predict_proba(later)[:, 1]
    assert risk == pytest.approx(risk[0])
    assert model.predict(later).all()


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize(
    ("then", "now"),
    [
        (1.0, 2.0),
        (1.0, np.nan),
        (np.nan, 2.0),
        ("a", "b"),
        ("a", None),
        (True, False),
        (pd.Timestamp("2024-01-01"), pd.Timestamp("2025-06-01")),
    ],
)
def test_a_column_that_never_varied_is_ignored(name, then, now):
    X = pd.DataFrame({"x": SKEWED[:, 0], "fixed": then})
    encoded, again = encode(name, X)
    np.testing.assert_allclose(again(X.assign(fixed=now)), encoded)
