"""Choosing and building history features, and what else a training does with them."""

import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.builtin.loaders.transactions import Transactions
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training, with_features
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Request
from rbfflow.promotion.gate import judge
from rbfflow.promotion.keys import Gate
from rbfflow.training.building import suggest_entities
from rbfflow.validation.leaks import audit

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")
FIXED = "history:select=false,windows=7d,columns=amount"


def built(payments, data=None, **keys):
    keys = payments.job.model_dump(exclude_unset=True) | keys
    job = TrainJob(**keys if data is None else keys | {"data": data})
    return job, with_features(job, read_dataset(job))


def test_history_pays_and_is_no_leak(payments):
    job = payments.job.model_copy(update={"entity": [], "id": ["transaction", "card", "shop"]})
    raw = plan_training(job, read_dataset(job))
    without = raw.score_folds([raw.run_fold(1)]).means["average_precision"]
    assert payments.scores.folds[1].scores["average_precision"] > without + 0.2
    assert audit(payments.cv, payments.scores, {}) == []
    assert not {"card", "shop", "time"} & payments.model.schema.features.keys()


def test_no_scored_row_has_a_say_in_the_choice_of_features(payments):
    first = payments.cv.dataset.times[payments.cv.folding.folds[0].held_out].min()
    past = payments.past
    noise = np.random.default_rng(0).permutation(past.fraud)
    _, dataset = built(payments, past.assign(fraud=past.fraud.where(past.time < first, noise)))
    assert dataset.schema.history.features == payments.model.schema.history.features


def test_a_sample_has_the_features_of_the_whole_log(payments):
    (_, whole), (_, sample) = (built(payments, features=[FIXED], memory=m) for m in (None, "1MB"))
    assert len(sample.y) < len(whole.y) / 4
    names = list(whole.schema.built)
    expected = whole.features[names].iloc[sample.table_rows].to_numpy()
    np.testing.assert_allclose(sample.features[names], expected)


def test_no_label_is_used_without_a_gap_and_no_constraint_is_broken(payments):
    _, dataset = built(payments, features=[FIXED], gap=0, increasing=["amount"])
    history = dataset.schema.history
    assert not history.uses_labels
    assert "card 7-day mean amount" in history.by_name
    assert not any("amount" in each.inputs.values() for each in history.features)


def test_the_gate_builds_the_champions_own_features(payments, few_resamples):
    log = pd.concat([payments.past, payments.new])
    job, dataset = built(payments, log, features=[FIXED], gap="1d")
    cv, champion = plan_training(job, dataset), payments.model
    expected = champion.predict_proba(log[: len(cv.dataset.y)], history=log)
    assert champion.predict_proba(cv.dataset.read_by(champion.schema)) == pytest.approx(expected)
    assert "rows that neither model saw" in judge(Gate(), cv, cv.refit().model, champion).reason


def test_readings_of_machines_with_numbered_days():
    rng, shape = np.random.default_rng(0), (150, 20)
    worn = rng.random(shape) < 0.06
    readings = {name: rng.normal(60, 15, 20) + rng.normal(size=shape) for name in "abcdef"}
    readings["e"] += 4 * worn
    day, machine = np.indices(shape)
    columns = {"day": day, "machine": machine, **readings, "fails": worn}
    log = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    job = TrainJob(data=log, time="day", entity=["machine"], features=["history:most=1"])
    dataset = with_features(job, read_dataset(job))
    [feature] = dataset.schema.history.features
    assert set(feature.numbers) == {"e"}
    assert "-day " in feature.name
    assert dataset.features[feature.name].corr(log.fails) > 0.6 > 5 * log.e.corr(log.fails)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"entity": ["transaction"]}, "No 'transaction' has rows at two different times"),
        ({"entity": ["crad"]}, "Did you mean 'card'"),
        ({"time": None, "drop": ["time"]}, "Name its column with --time"),
        ({"features": ["history:windows=7"]}, "Give a duration such as 7d"),
        ({"features": ["history:columns=amont"]}, "Did you mean 'amount'"),
        ({"features": [FIXED, FIXED]}, "name each builder once"),
    ],
)
def test_what_cannot_be_built_is_refused(payments, keys, message):
    with pytest.raises(InputError, match=message):
        built(payments, **keys)


def test_entities_are_suggested_for_a_log_alone(payments):
    [advice] = suggest_entities(rbfflow.load(payments.past))
    assert "--time time --entity card --entity shop" in advice
    assert not [*suggest_entities(rbfflow.load(payments.past, drop=["time"]))]
    assert not [*suggest_entities(payments.cv.dataset)]


def test_generated_days_follow_on_from_each_other():
    whole, first, rest = (
        Transactions(cards=20, **options).load(Request("")).frame
        for options in ({"days": 9}, {"days": 6}, {"days": 9, "skip": 6})
    )
    pd.testing.assert_frame_equal(pd.concat([first, rest], ignore_index=True), whole)
