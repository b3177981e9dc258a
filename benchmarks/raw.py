"""The default on raw tables, against LightGBM and CatBoost on the same splits and one thread.

A table with a date is scored on its next period, and the others on stratified folds.
Run `python -m benchmarks.raw [real20] [seeds] [next] [noise]`, or name none for all.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks import raw_tables
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from benchmarks.raw_tables import DRIFTS, REAL_20, RESERVED, RawTable
from benchmarks.sizes import megabytes
from rbfflow import RBFClassifier
from rbfflow.data.arrays import Ints

OURS, PRECISION, SECONDS = "rbfflow", "Average precision", "Fit, s"
COSTS = [SECONDS, "Scoring, s", "Model, MB", "One row, ms"]


@dataclass(frozen=True)
class Method:
    """Which of a table's columns a classifier takes, how it is fitted, and how it is saved."""

    columns: Callable[[RawTable], pd.DataFrame]
    fit: Callable[..., Any]
    save: Callable[[Any, str], object]


def _fit_rbfflow(X: pd.DataFrame, y: Ints, seed: int = 0) -> RBFClassifier:
    return RBFClassifier(random_state=seed).fit(X, y)


def _fit_lightgbm(X: pd.DataFrame, y: Ints, seed: int = 0) -> LGBMClassifier:
    X, watched, y, truth = train_test_split(X, y, test_size=0.15, stratify=y, random_state=seed)
    model = LGBMClassifier(
        n_estimators=2_000,
        learning_rate=0.04,
        colsample_bytree=0.6,
        n_jobs=1,
        random_state=seed,
        verbose=-1,
    )
    stop = early_stopping(50, verbose=False)
    return model.fit(X, y, eval_set=[(watched, truth)], callbacks=[stop])


def _fit_catboost(X: pd.DataFrame, y: Ints, seed: int = 0) -> CatBoostClassifier:
    model = CatBoostClassifier(
        thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False
    )
    levels = list(X.select_dtypes("category"))
    texts = list(X.select_dtypes(exclude=["number", "category"]))
    return model.fit(X, y, cat_features=levels, text_features=texts or None)


METHODS = {
    OURS: Method(lambda table: table.features, _fit_rbfflow, RBFClassifier.save),
    "LightGBM": Method(
        lambda table: table.prepared.drop(columns=list(table.texts)),
        _fit_lightgbm,
        lambda model, path: model.booster_.save_model(path),
    ),
    "CatBoost": Method(lambda table: table.prepared, _fit_catboost, CatBoostClassifier.save_model),
}


def real20(names: list[str], methods: list[str], folder: Path) -> None:
    """Score the tables into `folder`, and report on all that it holds, from other runs too."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        table = REAL_20[name].load()
        for method in methods:
            means = pd.DataFrame(_fold_scores(table, METHODS[method])).mean().to_frame().T
            means.assign(table=name, method=method).to_csv(
                folder / f"{name}-{method}.csv", index=False
            )
    paths = [folder / f"{name}-{method}.csv" for name in REAL_20 for method in METHODS]
    saved = pd.concat(pd.read_csv(path) for path in paths if path.exists())
    _report(saved.set_index(["table", "method"]))


def _fold_scores(table: RawTable, method: Method) -> Iterator[dict[str, float]]:
    X, y = method.columns(table), table.y
    for train, test in table.splits:
        rows, fresh = X.iloc[train], X.iloc[test]
        began = time.process_time()
        model = method.fit(rows, y[train])
        seconds = time.process_time() - began
        ranking = model.predict_proba(fresh)[:, 1]
        scoring = time.process_time() - began - seconds
        labels = _labels(model, fresh, y[train].mean())
        costs = seconds, scoring, megabytes(partial(method.save, model)), _latency(model, fresh)
        yield {
            PRECISION: average_precision_score(y[test], ranking),
            "ROC AUC": roc_auc_score(y[test], ranking),
            "G-mean": recall_score(y[test], labels, average=None).prod() ** 0.5,
            **dict(zip(COSTS, costs, strict=True)),
        }


def _labels(model: Any, X: pd.DataFrame, prevalence: float) -> Ints:
    """Our own labels, and for a peer whether the probability is above the rare class's share."""
    if isinstance(model, RBFClassifier):
        return model.predict(X)
    return (model.predict_proba(X)[:, 1] > prevalence).astype(int)


def _latency(model: Any, X: pd.DataFrame) -> float:
    """The median milliseconds to score a frame of one row."""
    seconds = []
    for row in (X.iloc[[position]] for position in range(50)):
        began = time.process_time()
        model.predict_proba(row)
        seconds.append(time.process_time() - began)
    return 1e3 * float(np.median(seconds))


def _report(results: pd.DataFrame) -> None:
    reserved = results.index.get_level_values("table").isin(RESERVED)
    parts = {"all": results, "development": results[~reserved], "reserved": results[reserved]}
    for name, part in parts.items():
        tables = len(part.index.unique("table"))
        by_method = part.drop(columns=COSTS).groupby("method", sort=False)
        # A mean over only some of the tables would not compare with the others.
        print_table(
            f"REAL-20, {name}: {tables} tables", by_method.mean()[by_method.size() == tables]
        )
    for measure in (PRECISION, *COSTS):
        by_table = results[measure].unstack(sort=False)
        if measure in COSTS and OURS in by_table:
            for peer in by_table.columns.drop(OURS):
                by_table[f"Ratio to {peer}"] = by_table[OURS] / by_table[peer]
            by_table.loc["Median"] = by_table.median()
        print_table(f"REAL-20 by table: {measure}", by_table)


def seeds(methods: list[str]) -> None:
    """The share of decisions that differ between two seeds, over the pairs of three."""
    found = pd.DataFrame(dtype=float)
    for name, method in product(("credit", "lending_club"), methods):
        table = REAL_20[name].load()
        X, (train, test) = METHODS[method].columns(table), table.splits[0]
        models = (METHODS[method].fit(X.iloc[train], table.y[train], seed) for seed in range(3))
        labels = [_labels(model, X.iloc[test], table.y[train].mean()) for model in models]
        found.loc[name, method] = np.mean([a != b for a, b in combinations(labels, 2)])
    print_table("Decisions that a change of seed flips", found)


def next_period(names: list[str]) -> None:
    """Train on the first two thirds of the rows in time, and score the last third."""
    tables = {name: REAL_20[name].load() for name in names if REAL_20[name].dates}
    tables |= {name: raw_tables.drifting(name) for name in DRIFTS}
    found = {name: _with_and_without(table, *table.splits[0]) for name, table in tables.items()}
    print_table("Scored on the next period, with the dates and without", pd.DataFrame(found).T)


def noise() -> None:
    """What random dates and random text add where there is nothing to learn."""
    tables = [raw_tables.noise(seed) for seed in range(40)]
    found = pd.DataFrame(_with_and_without(t, *np.split(np.arange(len(t.y)), 2)) for t in tables)
    print_table("40 tables of noise, with dates and text and without", found.agg(["mean", "sem"]))


def _with_and_without(table: RawTable, train: Ints, test: Ints) -> dict[str, float]:
    plain = table.features.drop(columns=[*table.dates, *table.texts])
    found = {}
    for name, X in {"with": table.features, "without": plain}.items():
        model = _fit_rbfflow(X.iloc[train], table.y[train])
        ranking, own = model.decision_function(X.iloc[test]), model.model_.info.held_out
        # A label that leaked into an encoding would show here, and not on fresh rows.
        found[f"ROC AUC held out in training, {name}"] = roc_auc_score(own.y, own.outputs @ [-1, 1])
        found[f"{PRECISION}, {name}"] = average_precision_score(table.y[test], ranking)
        found[f"ROC AUC, {name}"] = roc_auc_score(table.y[test], ranking)
    return dict(sorted(found.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tables",
        nargs="*",
        choices=REAL_20,
        default=list(REAL_20),
        metavar="NAME",
        help="only these of REAL-20; with none, report on what is saved",
    )
    parser.add_argument(
        "--without",
        nargs="+",
        choices=METHODS,
        default=[],
        help="leave these out; CatBoost takes half an hour",
    )
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="keep each table's scores; runs may share it"
    )
    options = parse_with_parts(parser, ["real20", "seeds", "next", "noise"])
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    methods = [name for name in METHODS if name not in options.without]
    if "real20" in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            real20(options.tables, methods, options.save or Path(folder))
    if "seeds" in options.parts:
        seeds(methods)
    if "next" in options.parts:
        next_period(options.tables)
    if "noise" in options.parts:
        noise()


if __name__ == "__main__":
    main()
