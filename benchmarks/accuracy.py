"""The default against its peers, on the same splits and one thread.

Run `python -m benchmarks.accuracy [keel] [generated] [real] [many] [seeds] [recall]
[noise]`, or name none for all.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from benchmarks.peers import PEERS
from rbfflow import RBFClassifier
from rbfflow.builtin.designers import Auto
from rbfflow.builtin.solvers import Ridge
from rbfflow.plugin import Context, Rows

OURS = "rbfflow"
METHODS: dict[str, Callable[[], Any]] = {OURS: lambda: RBFClassifier(random_state=0), **PEERS}
SECONDS = "s per fit"

# An SVC's time grows with the square of the rows. A tuned threshold needs two classes, and refuses
# the smallest KEEL sets, on whose inner folds LightGBM's predictions are constant.
SUITES = {
    "keel": (cases.keel, [name for name in METHODS if "threshold" not in name]),
    "generated": (cases.generated, [name for name in METHODS if "SVC" not in name]),
    "real": (cases.real, [name for name in METHODS if "SVC" not in name]),
    "many": (cases.many, [name for name in METHODS if "threshold" not in name]),
}


def measure(tables: Iterable[Case], methods: Mapping[str, Callable[[], Any]]) -> pd.DataFrame:
    """A row for each table and method, holding the means over that table's splits."""
    records = [
        {"table": case.name, "reserved": case.reserved, "method": method, **scores}
        for case in tables
        for method, make in methods.items()
        for scores in _split_scores(case, make)
    ]
    return pd.DataFrame(records).groupby(["table", "reserved", "method"], sort=False).mean()


def _split_scores(case: Case, make: Callable[[], Any]) -> Iterator[dict[str, float]]:
    for train, test in case.splits:
        X, y, model = case.X.iloc[train], case.y[train], make()
        began = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - began
        X, y = case.X.iloc[test], case.y[test]
        recalls = recall_score(y, model.predict(X), average=None)
        scores = {"G-mean": recalls.prod() ** (1 / len(recalls))}
        if len(recalls) == 2:
            has_margin = hasattr(model, "decision_function")
            ranking = model.decision_function(X) if has_margin else model.predict_proba(X)[:, 1]
            scores["ROC AUC"] = roc_auc_score(y, ranking)
            scores["Average precision"] = average_precision_score(y, ranking)
        else:
            scores["Balanced accuracy"] = recalls.mean()
            ranks = (
                model.predict_proba if hasattr(model, "predict_proba") else model.decision_function
            )
            scores["Average precision"] = average_precision_score(y, ranks(X))
        yield scores | {SECONDS: seconds}


def report(suite: str, results: pd.DataFrame) -> None:
    reserved = results.index.get_level_values("reserved").to_numpy(bool)
    parts = {"all": results, "development": results[~reserved], "reserved": results[reserved]}
    for name, part in parts.items():
        means = part.groupby("method", sort=False).mean()
        best = part.drop(OURS, level="method").drop(columns=SECONDS).groupby("table").max()
        if len(best):
            means.loc["Best peer for each table, with hindsight"] = best.mean()
        tables = len(part.index.unique("table"))
        print_table(f"{suite}, {name}: {tables} tables", means.astype(object).fillna(""))
    if suite != "keel":
        by_table = results["Average precision"].droplevel("reserved").unstack(sort=False)
        print_table(f"{suite}: average precision by table", by_table)


def seeds() -> None:
    """The default's means on KEEL under each of ten seeds."""
    seeded = {f"seed {seed}": partial(RBFClassifier, random_state=seed) for seed in range(10)}
    by_seed = measure(cases.keel(), seeded).drop(columns=SECONDS).groupby("method").mean()
    summary = by_seed.agg(["mean", "std", "min", "max"])
    print_table("keel, over ten seeds", summary.map("{:.4f}".format))


def recall() -> None:
    """The recall on unseen rows of a threshold that was asked for 90%."""
    chosen = ("abalone9-18", "ecoli3", "pima", "vehicle1", "winequality-red-4", "yeast3", "yeast4")
    tables = [case for case in cases.keel() if case.name in chosen]
    tables += [case for case in cases.generated() if case.name in ("clusters", "sensors")]
    found = pd.DataFrame(dtype=float)
    for case in tables:
        for resampler in ("none", "smote", "duplicate"):
            model = RBFClassifier(
                resampler=resampler, threshold="recall:minimum=0.9", random_state=0
            )
            caught = [
                model.fit(case.X.iloc[train], case.y[train]).predict(case.X.iloc[test])[
                    case.y[test] == 1
                ]
                for train, test in case.splits
            ]
            found.loc[case.name, resampler] = np.concatenate(caught).mean()
    found.loc["Mean"] = found.mean()
    print_table("Recall on unseen rows, when 0.9 was asked for", found)


def noise() -> None:
    """How far the default's own held-out outputs flatter it, where there is nothing to learn."""
    rng, found = np.random.default_rng(0), pd.DataFrame(dtype=float)

    def auc(rows: int, columns: int) -> float:
        y = (np.arange(rows) % 10 == 0).astype(int)
        design = Auto().design(Rows(rng.normal(size=(rows, columns)), y, 2), Ridge(), Context(rng))
        return float(roc_auc_score(y, design.solution.held_out.outputs @ [-1, 1]))

    for rows, columns in product((200, 1_000), (10, 100, 500)):
        found.loc[f"{rows:,} rows", f"{columns} columns"] = np.mean(
            [auc(rows, columns) for _ in range(10)]
        )
    print_table("ROC AUC of the held-out outputs on pure noise, the mean of ten tables", found)


def main() -> None:
    others = {"seeds": seeds, "recall": recall, "noise": noise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help="run only these"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each table's scores")
    options = parse_with_parts(parser, [*SUITES, *others])
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for part in options.parts:
        if part in others:
            others[part]()
            continue
        tables, methods = SUITES[part]
        chosen = {name: METHODS[name] for name in methods if name in (OURS, *options.peers)}
        results = measure(tables(), chosen)
        report(part, results)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            results.to_csv(options.save / f"{part}.csv")


if __name__ == "__main__":
    main()
