"""What the leak audit catches, what it says of honest tables, and what it costs.

Run `python -m benchmarks.leaks [planted] [real20] [cost]`, or name none for all.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.leaks import audit, screen

SIZES = {1_000: 20, 50_000: 2}
WORDS = "the claim was sent by post and a clerk read it on monday with two photos".split()  # noqa: SIM905


def honest(rows: int, rng: np.random.Generator, classes: int = 2) -> pd.DataFrame:
    """Six numbers, a level and a date. Of two classes, about 8% of the rows are in the rare one."""
    X = rng.normal(size=(6, rows))
    rare = rng.random(rows) < expit(X[0] + 0.7 * X[1] * X[2] - 3)
    y = np.where(rare, 0, rng.integers(1, classes, rows))
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(900, size=rows), unit="D")
    frame = pd.DataFrame(X.T).add_prefix("x")
    return frame.assign(shop=rng.choice(list("abcde"), rows), day=days, y=y)


def _told(table: pd.DataFrame, rng: np.random.Generator) -> Any:
    """The class on 90% of the rows, and another on the rest."""
    classes, rows = table.y.max() + 1, len(table)
    return (table.y + (rng.random(rows) < 0.1) * rng.integers(1, classes, rows)) % classes


def _remarks(table: pd.DataFrame, rng: np.random.Generator) -> list[str]:
    endings = np.where(_told(table, rng) == 0, " refused", "")
    words = rng.choice(WORDS, (len(table), 9))
    return [" ".join(some) + ending for some, ending in zip(words, endings, strict=True)]


def _counted(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The rare rows come late, and a number grows from row to row."""
    order = np.argsort(rng.random(len(table)) + 0.4 * (table.y == 0))
    return table.iloc[order].assign(leak=rng.exponential(size=len(table)).cumsum())


def _clocked(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    table = _counted(table, rng).assign(day=np.sort(table.day))
    return table.sample(frac=1, random_state=0)


Plant = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
PLANTS: dict[str, Plant] = {
    "level": lambda t, rng: t.assign(leak=[f"code {k}" for k in _told(t, rng)]),
    "number": lambda t, rng: t.assign(leak=_told(t, rng) + rng.random(len(t))),
    "date": lambda t, rng: t.assign(leak=t.day + pd.to_timedelta(1_000 * _told(t, rng), unit="D")),
    "word": lambda t, rng: t.assign(leak=_remarks(t, rng)),
    "gaps": lambda t, rng: t.assign(leak=np.where(_told(t, rng), np.nan, rng.random(len(t)))),
    "row order": _counted,
    "time": _clocked,
    "copies": lambda t, rng: pd.concat([t, t.sample(frac=0.1, random_state=0)]),
    "copies of rare rows": lambda t, rng: pd.concat([t, t[t.y == 0]]),
    "nothing": lambda t, rng: t,
}
CASES = [(kind, 2) for kind in PLANTS] + [(k, 5) for k in ("level", "number", "gaps", "nothing")]


def planted(kind: str, rows: int, seed: int, classes: int = 2, **job: Any) -> CrossValidation:
    rng = np.random.default_rng(seed)
    return prepared(PLANTS[kind](honest(rows, rng, classes), rng), **job)


def prepared(table: pd.DataFrame, **job: Any) -> CrossValidation:
    dataset = rbfflow.load(table.reset_index(drop=True), target="y")
    return plan_training(TrainJob(data="table.csv", split="random", **job), dataset)


def expected(kind: str) -> list[str | None]:
    """The columns that should be flagged."""
    return [] if kind == "nothing" else [None if kind.startswith("copies") else "leak"]


def _planted() -> None:
    def found(kind: str, classes: int, rows: int) -> str:
        flagged = (screen(planted(kind, rows, seed, classes)) for seed in range(SIZES[rows]))
        right = sum([leak.column for leak in leaks] == expected(kind) for leaks in flagged)
        return f"{right} of {SIZES[rows]}"

    table = {
        f"{kind}, {classes} classes": {f"{n:,} rows": found(kind, classes, n) for n in SIZES}
        for kind, classes in CASES
    }
    print_table("Tables in which just what was planted is flagged", pd.DataFrame(table).T)


def _real20() -> None:
    from benchmarks.raw_tables import REAL_20

    for name, source in REAL_20.items():
        table = source.load()
        leaks = screen(prepared(table.features.assign(y=table.y)))
        print(f"{name}: {' '.join(leak.reason for leak in leaks) or 'nothing'}", flush=True)


def _cost() -> None:
    table = {}
    for rows in SIZES:
        for kind in ("nothing", "level"):
            cv, start = planted(kind, rows, seed=0), time.process_time()
            cv_scores = cv.score_folds([cv.run_fold(n) for n in range(len(cv.folding.folds))])
            cv.refit()
            trained = time.process_time()
            audit(cv, cv_scores)
            fits, audited = trained - start, time.process_time() - trained
            table[f"{kind}, {rows:,} rows"] = {"Fits, s": fits, "Audit / fits": audited / fits}
    print_table("CPU time beside the six fits of a training", pd.DataFrame(table).T)


if __name__ == "__main__":
    parts = {"planted": _planted, "real20": _real20, "cost": _cost}
    warnings.simplefilter("ignore", rbfflow.Note)
    with threadpool_limits(1):
        for part in parse_with_parts(argparse.ArgumentParser(description=__doc__), parts).parts:
            parts[part]()
