import numpy as np
import pandas as pd
import pytest

import rbfflow
from benchmarks.leaks import CASES, expected, honest, planted, prepared
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.leaks import audit, screen, suspect_columns

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")


def audited(cv):
    return audit(cv, cv.score_folds([cv.run_fold(n) for n in range(len(cv.folding.folds))]))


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
