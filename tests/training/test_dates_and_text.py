"""Dates and free text, from a raw frame to a model that has learned from them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score

import rbfflow
from rbfflow import InputError, RBFClassifier
from rbfflow.data.schema import TextRule
from rbfflow.model.terms import Interval, calendar_parts
from rbfflow.model.text import count_terms, tf_idf

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

ROWS = 2_000
WORDS = [f"{a}{b}{c}" for a in "bdfgklm" for b in ("a", "ou", "i") for c in ("n", "st", "rk", "x")]


def table(seed):
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(26_000, size=ROWS), "h")
    return pd.DataFrame(
        {
            "noise": rng.normal(size=ROWS),
            "opened": opened,
            "closed": opened + pd.to_timedelta(rng.integers(1, 60, ROWS), "D"),
            "remark": [" ".join(rng.choice(WORDS, 6)) for _ in range(ROWS)],
        }
    )


@pytest.mark.parametrize(
    "rule",
    [
        lambda X: (X.opened.dt.day_of_week >= 5) & (X.opened.dt.hour < 8),
        lambda X: X.opened.dt.month == 7,
        lambda X: (X.closed - X.opened).dt.days < 6,
        lambda X: X.remark.str.contains("bourk|mist"),
    ],
    ids=["weekend nights", "season", "interval", "words"],
)
def test_it_is_learned_and_survives_the_model_file(rule, tmp_path):
    X, fresh = table(0), table(1)
    RBFClassifier(random_state=0).fit(X, rule(X)).save(tmp_path / "m.rbf")
    scores = rbfflow.load_model(tmp_path / "m.rbf").decision_function(fresh.astype(str))
    assert roc_auc_score(rule(fresh), scores) > 0.97


def test_random_dates_and_text_look_useless_in_training_too():
    X, y = table(0), np.random.default_rng(2).random(ROWS) < 0.1
    model = RBFClassifier(threshold="recall:minimum=0.9", random_state=0).fit(X, y)
    # Had a row's own label reached its encoding, the cut would flag a tenth of the rows.
    assert model.predict(table(1)).mean() > 0.75


def test_every_later_year_counts_as_the_next_one():
    X = table(0).assign(Year=lambda X: X.opened.dt.year)[["noise", "Year"]]
    model = RBFClassifier(designer="kmeans:units=5").fit(X, X.noise > 1)
    assert np.array_equal(
        model.predict_proba(X.assign(Year=2030)), model.predict_proba(X.assign(Year=2024))
    )


def test_later_rows_are_scored_as_on_average_and_not_as_at_the_last_moment():
    X = table(0)[["noise", "opened"]]
    last = X.opened > X.opened.quantile(0.85)
    model = RBFClassifier(split="random", random_state=0)
    model.fit(X, np.where(last, X.noise < -1, X.noise > 1))
    assert roc_auc_score(X.noise[last] < -1, model.decision_function(X[last])) > 0.95
    later = X.assign(opened=X.opened + pd.Timedelta(days=1_200))
    assert roc_auc_score(X.noise > 1, model.decision_function(later)) > 0.95


def test_only_cycles_that_recur_and_periods_that_tell_are_encoded():
    rng, X = np.random.default_rng(0), table(0)[["noise", "opened"]]
    X = X.assign(opened=X.opened.min() + (X.opened - X.opened.min()) / 12)
    storms = rng.random(366)[X.opened.dt.day_of_year] < 0.2

    def terms(rate):
        model = RBFClassifier(designer="random:units=3", split="random")
        model.fit(X, rng.random(ROWS) < rate)
        calendar, *crossings = model.model_.encoding.terms
        return calendar.parts, [crossing.keys[0].step for crossing in crossings]

    assert terms(0.2) == (("position",), [])
    assert terms(np.where(X.opened.dt.hour < 6, 0.5, 0.1)) == (("position", "hour"), [])
    assert terms(np.where(storms, 0.6, 0.1))[1] == [86_400]


def test_a_duration_is_no_position_in_time_and_is_not_subtracted_from_a_date():
    X = table(0).assign(wait=lambda X: X.closed - X.opened)[["opened", "wait", "closed"]]
    model = RBFClassifier(designer="random:units=3").fit(X, X.wait.dt.days < 6).model_
    intervals = [term.inputs for term in model.encoding.terms if isinstance(term, Interval)]
    assert intervals == [("opened", "closed")]
    assert len(model.encoding.horizons) == 2


def test_the_user_overrules_the_guess():
    X = table(0).assign(
        stamp=lambda X: X.opened.dt.strftime("%Y%m%d").astype(int),
        odd=lambda X: X.opened.dt.strftime("%Yx%jx%H"),
        tag=["late parcel", "fine"] * (ROWS // 2),
        y=[0, 0, 0, 1] * (ROWS // 4),
    )
    data = rbfflow.load(X, date=["stamp"], text=["tag"], date_format="%Yx%jx%H")
    assert data.features["stamp"].tolist() == X.opened.dt.normalize().tolist()
    assert data.features["odd"].tolist() == X.opened.tolist()
    assert data.schema.features["tag"] == "text"
    with pytest.raises(InputError, match="In 'remark', data row 1 has"):
        rbfflow.load(X, date=["remark"])


def test_calendar_parts_match_pandas():
    opened = table(0).opened
    seconds = (opened - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    hour, weekday, day = calendar_parts(seconds, ("hour", "weekday", "day of the year")).T
    assert (hour == opened.dt.hour).all()
    assert (weekday == opened.dt.day_of_week).all()
    assert np.abs((day - opened.dt.day_of_year + 182) % 365 - 182).max() < 3


def test_terms_are_counted_and_weighed_as_scikit_learn_does():
    places = {"no": 0, "no refund": 1, "~fun": 2, "000": 3, "refund no": 4}
    texts = np.array(["No refund, no FUN", "", "refund", "no 12345"], dtype=object)
    counts = count_terms(texts, places.get, lambda: len(places))
    assert counts.toarray().tolist() == [[2, 1, 2, 0, 1], [0] * 5, [0, 0, 1, 0, 0], [1, 0, 0, 1, 0]]
    peer = TfidfTransformer(sublinear_tf=True).fit(counts)
    np.testing.assert_allclose(
        tf_idf(counts, peer.idf_).toarray(), peer.transform(counts).toarray(), 1e-6
    )


def test_an_accent_is_the_same_however_it_is_stored():
    assert TextRule().read(pd.Series(["vole\u0301", "vol\xe9"])).tolist() == ["volé", "volé"]


def test_a_word_goes_on_past_its_vowel_signs_but_for_an_old_model():
    X = pd.DataFrame(
        {"remark": [f"पैसा नहीं मिला {n}" if n % 4 else f"किताब खो गई {n}" for n in range(40)]}
    )
    model = RBFClassifier(designer="kmeans:units=2", random_state=0).fit(X, X.index % 4 == 0).model_
    [vocabulary], texts = model.encoding.terms, np.array(["किताब"], object)
    place = vocabulary.terms.index("किताब")
    assert vocabulary.tf_idf(texts)[0, place] > 0
    assert replace(vocabulary, marks=False).tf_idf(texts)[0, place] == 0
