"""Accuracy and cost under monotonic constraints, against monotone LightGBM.

Run `python -m benchmarks.monotone FOLDER [TABLE]...`. The folder holds TabArena's tables as Parquet
files, with the label in `rare` and the benchmark's three folds in `fold`.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.data.arrays import Ints

# What a lender or a doctor would require of the rare class's probability.
TABLES: dict[str, dict[str, int]] = {
    "GiveMeSomeCredit": {
        "RevolvingUtilizationOfUnsecuredLines": 1,
        "NumberOfTime30-59DaysPastDueNotWorse": 1,
        "NumberOfTime60-89DaysPastDueNotWorse": 1,
        "NumberOfTimes90DaysLate": 1,
        "DebtRatio": 1,
        "MonthlyIncome": -1,
    },
    "credit-g": {"duration_months": 1, "credit_amount": 1, "installment_rate_percent": 1},
    "Is-this-a-good-customer": {"credit_amount": 1, "credit_term": 1, "income": -1},
    "diabetes": {
        "Plasma glucose concentration a 2 hours in an oral glucose tolerance test": 1,
        "Body mass index (weight in kg/(height in m)^2)": 1,
        "Diabetes pedigree function": 1,
        "Number of times pregnant": 1,
    },
    "blood-transfusion-service-center": {
        "MonthsSinceLastDonation": -1,
        "NumberOfDonations": 1,
        "TotalBloodDonated": 1,
    },
}
OURS, FREE = "rbfflow, monotone", "rbfflow, free"
_CHECKED_ROWS, _CHECKED_VALUES = 200, 30


def _rbfflow(X: pd.DataFrame, y: Ints, constraints: Mapping[str, int]) -> Any:
    return rbfflow.RBFClassifier(monotonic_cst=constraints, random_state=0).fit(X, y)


def _lightgbm(X: pd.DataFrame, y: Ints, constraints: Mapping[str, int], method: str) -> Any:
    X, watched, y, truth = train_test_split(X, y, test_size=0.15, stratify=y, random_state=0)
    model = LGBMClassifier(
        n_estimators=2_000,
        learning_rate=0.04,
        colsample_bytree=0.6,
        monotone_constraints=[constraints.get(name, 0) for name in X],
        monotone_constraints_method=method,
        n_jobs=1,
        random_state=0,
        verbose=-1,
    )
    stop = early_stopping(50, verbose=False)
    return model.fit(X, y, eval_set=[(watched, truth)], callbacks=[stop])


METHODS: dict[str, Callable[[pd.DataFrame, Ints, Mapping[str, int]], Any]] = {
    OURS: _rbfflow,
    FREE: lambda X, y, _: _rbfflow(X, y, {}),
    "LightGBM, basic": partial(_lightgbm, method="basic"),
    "LightGBM, advanced": partial(_lightgbm, method="advanced"),
}


def _reversed_share(model: Any, X: pd.DataFrame, constraints: Mapping[str, int]) -> float:
    """Return the share of some rows whose probability goes the wrong way along any constraint."""
    rows, wrong = X[:_CHECKED_ROWS], []
    for name, way in constraints.items():
        values = X[name].quantile(np.linspace(0, 1, _CHECKED_VALUES)).to_numpy()
        varied = rows.loc[rows.index.repeat(len(values))]
        varied[name] = np.tile(values, len(rows))
        curves = model.predict_proba(varied)[:, 1].reshape(len(rows), -1)
        wrong.append((way * np.diff(curves) < -1e-12).any(axis=1))
    return float(np.any(wrong, axis=0).mean())


def _measure(path: Path, constraints: Mapping[str, int]) -> pd.DataFrame:
    """Return each method's mean ROC AUC, CPU seconds and share of reversals over the folds."""
    X, found = pd.read_parquet(path), []
    y, folds = X.pop("rare").to_numpy(), X.pop("fold").to_numpy()
    # LightGBM refuses names with punctuation.
    short = {name: f"x{place}" for place, name in enumerate(X)}
    X, constraints = X.rename(columns=short), {short[n]: way for n, way in constraints.items()}
    for held in (folds == fold for fold in np.unique(folds)):
        for method, fit in METHODS.items():
            start = time.process_time()
            model = fit(X[~held], y[~held], constraints)
            seconds = time.process_time() - start
            auc = roc_auc_score(y[held], model.predict_proba(X[held])[:, 1])
            found.append((method, auc, seconds, _reversed_share(model, X[held], constraints)))
    table = pd.DataFrame(found, columns=["method", "auc", "seconds", "reversed"])
    return table.groupby("method", sort=False).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parse_with_parts(parser, TABLES)
    warnings.simplefilter("ignore")
    # The first fit loads compiled code, which is no part of a fit's cost.
    warm = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    _rbfflow(warm, (warm.x > 1).to_numpy(int), {"x": 1})
    with threadpool_limits(1):
        results = {
            n: _measure(arguments.folder / f"{n}.parquet", TABLES[n]) for n in arguments.parts
        }
    auc, seconds, reversals = (
        pd.DataFrame({name: table[column] for name, table in results.items()}).T
        for column in ("auc", "seconds", "reversed")
    )
    print_table("ROC AUC", auc.map("{:.4f}".format))
    print_table("CPU seconds a fit", seconds.assign(Ratio=seconds[OURS] / seconds[FREE]))
    print_table("Share of rows with a reversal", reversals)


if __name__ == "__main__":
    main()
