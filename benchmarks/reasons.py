"""Whether a row's first reason is the column that decided, and what reasons cost.

Run `python -m benchmarks.reasons [first] [cost]`, or name none for all.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow import RBFClassifier, explain

WORDS = ["the", "claim", "was", "sent", "by", "post", "and", "a", "clerk", "read", "it", "today"]
COSTED = ["credit", "attrition", "lending_club", "caravan", "spam", "food_reviews"]

# The deciding column, and the rows that it makes rare.
DECIDERS: dict[str, tuple[str, Callable[[pd.DataFrame], Any]]] = {
    "a high number": ("x0", lambda t: t.x0 > 1.3),
    "a middling number": ("x0", lambda t: t.x0.abs() < 0.15),
    "a gap": ("x1", lambda t: t.x1.isna()),
    "the commonest level": ("shop", lambda t: t.shop == "a"),
    "some of many levels": ("town", lambda t: t.town.str.endswith("7")),
    "a weekday": ("opened", lambda t: t.opened.dt.day_of_week == 6),
    "a period": ("opened", lambda t: t.opened > "2024-03-01"),
    "a word": ("remark", lambda t: t.remark.str.contains("stolen")),
}


def decided(by: str, rows: int, seed: int) -> tuple[pd.DataFrame, Any]:
    """Eight correlated numbers, two levels, two dates and a text. 1% of the labels are wrong."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(0.8 * rng.normal(size=(rows, 8)) + 0.6 * rng.normal(size=(rows, 1)))
    table = table.add_prefix("x")
    table.loc[rng.random(rows) < 0.1, "x1"] = np.nan
    table["shop"] = rng.choice(list("abcdefghi"), rows, p=[0.2] + [0.1] * 8)
    table["town"] = [f"town {k}" for k in rng.integers(60, size=rows)]
    for name in ("opened", "born"):
        table[name] = pd.Timestamp("2022-01-01") + pd.to_timedelta(
            rng.integers(900, size=rows), "D"
        )
    words = rng.choice([*WORDS, "stolen"], (rows, 9), p=[0.0825] * 12 + [0.01])
    table["remark"] = [" ".join(some) for some in words]
    return table, np.where(DECIDERS[by][1](table) ^ (rng.random(rows) < 0.01), "rare", "usual")


def _first() -> None:
    table = {}
    for by, (column, _) in DECIDERS.items():
        model = RBFClassifier(random_state=0).fit(*decided(by, 2_000, seed=0))
        fresh, _ = decided(by, 2_000, seed=1)
        reasons = explain(model, fresh[model.predict(fresh) == "rare"]).features
        first = (reasons.abs().idxmax(axis=1) == column).mean()
        table[by] = {"Flagged rows": str(len(reasons)), "First reason": first}
    print_table("The share of flagged rows whose first reason decides", pd.DataFrame(table).T)


def _cost() -> None:
    from benchmarks.raw_tables import REAL_20

    table = {}
    for name in COSTED:
        raw = REAL_20[name].load()
        X, start = raw.features, time.process_time()
        model = RBFClassifier(random_state=0).fit(X, raw.y)
        fitted = time.process_time()
        explain(model, X[:1_000])
        fit, explained = fitted - start, time.process_time() - fitted
        shape = "{:,} × {}".format(*X.shape)
        table[name] = {"Table": shape, "Fit, s": fit, "Reasons / fit": explained / fit}
    print_table("CPU time of explaining 1,000 rows", pd.DataFrame(table).T)


if __name__ == "__main__":
    parts = {"first": _first, "cost": _cost}
    warnings.simplefilter("ignore", rbfflow.Note)
    with threadpool_limits(1):
        for part in parse_with_parts(argparse.ArgumentParser(description=__doc__), parts).parts:
            parts[part]()
