"""Time, groups and copies: what is found, what is not, and that the scores then come true."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rbfflow
from benchmarks import dependent_tables as tables
from rbfflow import InputError, RBFClassifier
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.comparison import beats_chance
from rbfflow.validation.cross_validation import pooled, save_out_of_fold

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")

CHEAP = {"designer": "random:units=60"}
CASES = tables.outbreaks(0, 4_500)[0]
SCANS = tables.patients(0, 150, as_text=False)[0]
CLEAN = tables.independent(0, 600)[0]
DAYS = pd.to_datetime(CASES["at"])


def planned(table, split="auto", **keys):
    job = TrainJob(data="table.csv", split=split, **keys)
    return plan_training(job, rbfflow.load(table, target="rare"))


def scores_of(cv):
    return cv.score_folds([cv.run_fold(n) for n in range(len(cv.folding.folds))])


def fitted(table, **keywords):
    model = RBFClassifier(random_state=0, **CHEAP, **keywords)
    return model.fit(table.drop(columns="rare"), table.rare)


def spread(table, days, start="2020"):
    return pd.Timestamp(start) + pd.to_timedelta(table.index * 7919 % days, "D")


FOUND = {
    "dates as text": (CASES, "at", None),
    "sorted by class": (
        CASES.assign(at=DAYS.dt.strftime("%d/%m/%Y")).sort_values("rare"),
        "at",
        None,
    ),
    "an older date beside": (CASES.assign(opened=spread(CASES, 2000, "2015")), "at", None),
    "some rows undated": (CASES.assign(at=DAYS.mask(CASES.x3 > 2)), "at", None),
    "entities that go bad": (tables.terminals(0, 6_000)[0], "at", None),
    "disks": (tables.disks(0, 150)[0], "at", None),
    "ids as numbers": (SCANS, None, "chart"),
    "ids as text": (SCANS.assign(chart=SCANS.chart.map("P{}".format)), None, "chart"),
    "ids by class": (SCANS.assign(chart=SCANS.groupby(["rare", "chart"]).ngroup()), None, "chart"),
    "patients' births": (
        SCANS.assign(d1=spread(SCANS.set_index("chart"), 20_000, "1940")),
        None,
        "chart",
    ),
    "births": (tables.births(0, "d1"), None, None),
    "births of children": (CASES.rename(columns={"at": "date_of_birth"}), None, None),
    "shops": (tables.merchants(0), None, None),
    "few columns": (tables.few_columns(0), None, None),
    "an age that decides": (
        CLEAN.assign(age=(age := CLEAN.index * 37 % 70), rare=age > 55),
        None,
        None,
    ),
}


@pytest.mark.parametrize(("table", "time", "group"), FOUND.values(), ids=FOUND)
def test_time_and_groups_are_found_and_their_look_alikes_are_not(table, time, group):
    cv = planned(table)
    assert cv.training_set.dependence.columns == {"time": time, "group": group}
    assert cv.training_set.dependence.copies is None
    assert group not in cv.dataset.features
    for fold in cv.folding.folds:
        if time:
            assert cv.dataset.times[fold.train].max() < cv.dataset.times[fold.held_out].min()
        if group:
            assert not {*table[group].iloc[fold.train]} & {*table[group].iloc[fold.held_out]}


def test_flags_decide_and_random_overrules():
    assert planned(CASES, "random").training_set.dependence.independent
    assert fitted(SCANS, split="random").model_.info.split == {"time": None, "group": None}
    dataset = rbfflow.load(CASES, target="rare", group="region")
    info = RBFClassifier(**CHEAP).fit(dataset, dataset.y).model_.info
    assert info.split == {"time": None, "group": "region"}
    with pytest.raises(InputError, match="'auto' or 'random'"):
        fitted(CLEAN, split="time")


@pytest.mark.parametrize("table", [CASES, SCANS], ids=["time", "group"])
def test_the_classifier_settles_as_a_training_does(table):
    ours, theirs = fitted(table), planned(table, **CHEAP).refit().model
    assert ours.model_.info.split_reason == theirs.info.split_reason in ours.notes_
    assert ours.predict_proba(table) == pytest.approx(theirs.predict_proba(table))


@pytest.mark.parametrize(
    ("clean", "repeat"),
    [
        (CLEAN, lambda table: table.loc[table.index.repeat(2 + table.index % 3)]),
        (CLEAN, lambda table: pd.concat([table, *[table[table.rare == 1]] * 12])),
        (CLEAN[["x0", "rare"]], lambda table: pd.concat([table, table])),
    ],
    ids=["a join", "oversampling", "one column"],
)
def test_a_table_with_copies_gives_the_model_of_the_clean_one(clean, repeat):
    once, again = (fitted(t, threshold="recall:minimum=0.9") for t in (clean, repeat(clean)))
    assert f"{len(repeat(clean)) - len(clean):,} rows are copies" in again.model_.info.split_reason
    assert again.decision_function(clean) == pytest.approx(once.decision_function(clean))
    assert rbfflow.decide(again).cuts == rbfflow.decide(once).cuts


def test_a_copy_is_scored_once_and_listed_in_its_originals_fold(tmp_path):
    cv = planned(pd.concat([CLEAN, CLEAN]), folds=2, **CHEAP)
    scores = scores_of(cv)
    assert pooled(cv, scores)[0].tolist() == list(range(600))
    save_out_of_fold(cv, scores, tmp_path)
    listed = pd.read_csv(tmp_path / "out_of_fold.csv", index_col="row").sort_index().to_numpy()
    assert np.array_equal(listed[:600], listed[600:])


def test_patients_with_random_labels_are_no_better_than_chance():
    # Each has 30 equal scans but for noise, so a few lucky patients would look like many rows.
    passed = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        who = np.arange(1_200) % 40
        table = pd.DataFrame(rng.normal(size=(40, 3))[who] + 0.01 * rng.normal(size=(1_200, 3)))
        cv = planned(
            table.add_prefix("x").assign(patient=who, rare=who % 3 == 0),
            folds=2,
            designer="random:units=5",
        )
        passed += beats_chance(pooled(cv, scores_of(cv))[1])
    assert passed == 0


def test_spells_that_outlast_the_table_are_not_counted_on():
    rng, rows = np.random.default_rng(0), 4_000
    till, day = rng.integers(400, size=rows), 14 * rng.random(rows)
    start = rng.uniform(-28, 300, 400)[till]
    table = pd.DataFrame({"x": rng.normal(size=rows), "till": [f"T{k}" for k in till]})
    table = table.assign(at=pd.Timestamp("2024") + pd.to_timedelta(day, "D"))
    table = table.assign(rare=((start < day) & (day < start + 28)).astype(int))
    cv = planned(table, folds=2, **CHEAP)
    assert scores_of(cv).means["roc_auc"] < 0.6
    # The model still knows the tills, for as long as that helps.
    assert roc_auc_score(table.rare, cv.refit().model.decision_function(table)) > 0.9


def test_a_threshold_from_an_earlier_fit_flags_its_share_of_later_rows():
    readings, later = tables.disks(0, 150)
    model = RBFClassifier(threshold="budget:share=0.4", random_state=0)
    flagged = model.fit(readings.drop(columns="rare"), readings.rare).predict(later)
    assert flagged.mean() == pytest.approx(0.4, abs=0.1)


def test_intervals_allow_for_groups_and_for_periods():
    def width(table, split):
        decision = rbfflow.decide(fitted(table, split=split), threshold="recall:minimum=0.5")
        return next(np.ptp(c.intervals["precision"]) for c in decision.cuts if c.role == "chosen")

    rescanned = pd.concat(SCANS.assign(x5=SCANS.x5 + k / 100) for k in range(3))
    assert width(rescanned, "auto") > 1.5 * width(rescanned, "random")
    assert width(CASES, "auto") > 2 * width(CASES, "random")


@pytest.mark.parametrize(
    ("keys", "last"),
    [
        ({"gap": "30d"}, DAYS.max() - pd.Timedelta(days=30)),
        ({"gap": "30d", "labels_as_of": "2023-08-31"}, pd.Timestamp("2023-08-01")),
        ({"gap": "30d", "labels_as_of": "2024-01-01"}, DAYS.max()),
    ],
)
def test_rows_whose_labels_have_not_arrived_are_left_out_and_counted(keys, last):
    cv, young = planned(CASES, **keys), int((last < DAYS).sum())
    assert cv.dataset.table_rows.tolist() == np.flatnonzero(last >= DAYS).tolist()
    assert any(f"Left out {young} rows" in text for text in cv.notes) == (young > 0)
    model = RBFClassifier(**CHEAP).fit(CASES[["x0"]], CASES.rare, times=DAYS, **keys).model_
    assert sum(model.info.class_counts) == len(CASES) - young


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (CASES, {"gap": "400d"}, "No row of '0' is left.*--labels-as-of"),
        (CASES, {"labels_as_of": "01/02/2024"}, "a date such as 2024-03-31"),
        (CLEAN, {"labels_as_of": "2024-01-01"}, "--time"),
    ],
)
def test_a_wait_that_cannot_be_kept_is_refused(table, keys, message):
    with pytest.raises(InputError, match=message):
        planned(table, **keys)
