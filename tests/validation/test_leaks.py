import numpy as np
import pandas as pd
import pytest

import rbfflow
from benchmarks.leaks import CASES, expected, honest, planted, prepared
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.importance import mean_importance
from rbfflow.validation.leaks import audit, screen, suspect_columns

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")


def auditor(cv):
    """Returns a function that audits these folds, trusting the columns that it is given."""
    folds = [cv.run_fold(n, permute=True) for n in range(len(cv.folding.folds))]
    importance = mean_importance([fold.importance for fold in folds])
    return lambda *trusted: audit(cv, cv.score_folds(folds), importance, trusted)


def audited(cv):
    return auditor(cv)()


@pytest.mark.parametrize(("kind", "classes"), CASES)
def test_just_what_was_planted_is_flagged(kind, classes):
    leaks = screen(planted(kind, 1000, seed=0, classes=classes))
    assert [leak.column for leak in leaks] == expected(kind)
    said = {"gaps": "is missing", "word": "'refused'", "row order": "order", "time": "'day'"}
    assert all(said.get(kind, "") in leak.reason for leak in leaks)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_an_easy_table_is_no_leak(name):
    assert suspect_columns(rbfflow.load(f"sklearn:{name}")) == []


def test_rows_that_repeat_by_chance_are_no_copies():
    table = pd.DataFrame(np.random.default_rng(0).integers(4, size=(1000, 4))).add_prefix("x")
    assert screen(prepared(table.assign(y=table.sum(axis=1) > 8))) == []


def test_copies_that_are_kept_together_are_not_flagged():
    table = honest(500, np.random.default_rng(0)).assign(person=range(500))
    dataset = rbfflow.load(pd.concat([table, table], ignore_index=True), target="y", group="person")
    assert screen(plan_training(TrainJob(data="t.csv"), dataset)) == []


def test_the_score_without_a_column_is_that_of_the_honest_table():
    job = {"designer": "kmeans:units=20", "folds": 2}
    [leak] = audited(planted("level", 2000, seed=0, **job))
    clean = planted("nothing", 2000, seed=0, **job).run_fold(1).scored.scores["roc_auc"]
    assert leak.score_without == pytest.approx(clean, abs=0.05)
    assert leak.score > clean + 0.1
    assert f"from {leak.score:.3f} to {leak.score_without:.3f}" in leak.reason


def test_without_their_copies_random_labels_score_as_chance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 8))).add_prefix("x").assign(y=rng.random(200) < 0.4)
    [leak] = audited(prepared(pd.concat([table] * 2), designer="random:units=140"))
    assert leak.score > 0.75
    assert leak.score_without == pytest.approx(0.5, abs=0.17)


def test_a_lone_column_leaves_nothing_to_fit():
    table = pd.DataFrame({"x": ["a", "b"] * 50, "y": [0, 1] * 50})
    [leak] = audited(prepared(table, designer="random:units=2"))
    assert (leak.column, leak.score_without) == ("x", None)


def billed(share):
    """A row is positive if it paid less than it was billed, which neither column shows alone."""
    rng = np.random.default_rng(0)
    y, bill = rng.random(600) < share, rng.uniform(0, 100, 600)
    table = pd.DataFrame({"billed": bill, "paid": bill - 40 * y, "age": rng.normal(size=600)})
    return prepared(table.assign(y=y), designer="kmeans:units=60", folds=3)


def test_a_near_perfect_score_on_a_rare_class_names_its_columns_until_they_are_trusted():
    trusting = auditor(billed(0.08))
    leaks = trusting()
    assert {leak.column for leak in leaks} == {"billed", "paid"}
    assert leaks[0].score_without < 0.7
    assert [leak.column for leak in trusting("billed", "age")] == ["paid"]
    assert trusting("billed", "paid") == []


def test_an_easy_task_with_even_classes_is_no_leak():
    assert audited(billed(0.5)) == []


def test_a_trusted_column_is_not_flagged_and_explains_a_perfect_score():
    table = honest(400, np.random.default_rng(0))
    trusting = auditor(prepared(table.assign(test=table.y), designer="kmeans:units=20", folds=2))
    assert ([leak.column for leak in trusting()], trusting("test")) == (["test"], [])
