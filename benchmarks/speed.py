"""Time and memory on a million rows, against the peers in the same run.

Run `python -m benchmarks.speed [fixed] [default] [cores] [command]`; all four by default.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import average_precision_score, recall_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from benchmarks.sizes import megabytes
from rbfflow import RBFClassifier
from rbfflow.data.arrays import Floats, Ints

ROWS, FRESH_ROWS = 1_000_000, 200_000
UNITS, PENALTY = 256, 0.001


@cache
def table() -> tuple[Floats, Ints, Floats, Ints]:
    """The training rows and their classes, then fresh rows and theirs."""
    X, y = make_classification(
        ROWS + FRESH_ROWS, n_features=30, n_informative=10, weights=[0.99], random_state=0
    )
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


def fixed() -> None:
    """A network of a given size and penalty, against scikit-learn's nearest equivalent."""
    X, y, _, _ = table()
    ours = _fixed_network()
    peer = make_pipeline(
        Nystroem(n_components=UNITS, random_state=0), RidgeClassifier(class_weight="balanced")
    )
    results = pd.DataFrame(
        {"rbfflow": _costs(ours, X, y), "Nystroem + RidgeClassifier": _costs(peer, X, y)}
    )
    results["Ratio"] = results.iloc[:, 1] / results.iloc[:, 0]
    print_table(f"{ROWS:,} rows, {UNITS} units, one thread", results)
    print(f"\nLargest difference from a plain float64 fit and scoring: {_error(ours, X, y):.1e}")


def default() -> None:
    """The default recipe against LightGBM, on a tenth of the rows and on all of them."""
    X, y, fresh, truth = table()
    results = {}
    for rows in (ROWS // 10, ROWS):
        models = {
            "rbfflow": RBFClassifier(random_state=0),
            "LightGBM, balanced": LGBMClassifier(class_weight="balanced", n_jobs=1, verbose=-1),
        }
        for name, model in models.items():
            fit = _seconds(model.fit, X[:rows], y[:rows])
            save = model.save if isinstance(model, RBFClassifier) else model.booster_.save_model
            began = time.process_time()
            ranking = model.predict_proba(fresh)[:, 1]
            results[f"{name}, {rows:,} rows"] = {
                "Fit, s": fit,
                f"Scoring {FRESH_ROWS:,} rows, s": time.process_time() - began,
                "G-mean": recall_score(truth, model.predict(fresh), average=None).prod() ** 0.5,
                "Average precision": average_precision_score(truth, ranking),
                "Model, MB": megabytes(save),
            }
    print_table("The default, one thread, scored on fresh rows", pd.DataFrame(results).T)


def cores() -> None:
    """Wall time on one thread and on two. It needs an idle machine."""
    X, y, _, _ = table()
    results = pd.DataFrame(dtype=float)
    for threads in (1, 2):
        models = {f"{UNITS} units": _fixed_network(), "default": RBFClassifier(random_state=0)}
        with threadpool_limits(threads):
            for name, model in models.items():
                seconds = _seconds(model.fit, X, y, clock=time.perf_counter)
                results.loc[f"Fit, {name}", f"Threads: {threads}"] = seconds
    print_table(f"{ROWS:,} rows, wall seconds", results)


def command() -> None:
    """All of `rbfflow train` on a Parquet file: five folds, the refit, Prefect and MLflow."""
    X, y, _, _ = table()
    program = Path(sys.executable).with_name("rbfflow")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for server in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
        environment.pop(server, None)
    results = {}
    for rows in (ROWS // 10, ROWS):
        with tempfile.TemporaryDirectory() as folder:
            frame = pd.DataFrame(X[:rows]).add_prefix("x").assign(label=y[:rows])
            frame.to_parquet(Path(folder) / "table.parquet")
            before = os.times()
            subprocess.run(
                [program, "train", "table.parquet", "--target", "label"],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )
            spent = np.subtract(os.times(), before)
            results[f"{rows:,} rows"] = {"CPU, s": spent[2] + spent[3], "Wall, s": spent[4]}
    times = pd.DataFrame(results)
    print_table("rbfflow train", times.assign(Growth=times.iloc[:, 1] / times.iloc[:, 0]))


def _fixed_network() -> RBFClassifier:
    return RBFClassifier(
        designer=f"random:units={UNITS}", solver=f"ridge:penalty={PENALTY}", random_state=0
    )


def _costs(model: Any, X: Floats, y: Ints) -> dict[str, float]:
    costs = {
        # It pays for imports, for compiling, and for memory that the process has never touched.
        "First fit, s": _seconds(model.fit, X, y),
        "Fit, s": np.median([_seconds(model.fit, X, y) for _ in range(3)]),
        "decision_function, s": np.median([_seconds(model.decision_function, X) for _ in range(3)]),
        "One row, ms": 1e3
        * np.median([_seconds(model.decision_function, X[:1]) for _ in range(500)]),
    }
    # Tracing slows allocation, so memory is measured on a fit of its own.
    tracemalloc.start()
    model.fit(X, y).decision_function(X)
    costs["Peak memory beyond the data, MB"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return costs


def _error(classifier: RBFClassifier, X: Floats, y: Ints) -> float:
    """How far the raw outputs are from the normal equations' on the same units, by `cdist`."""
    model = classifier.model_
    units, encoded = model.network.units, model.encoding.transform(model.schema.read(X))

    def design(rows: Floats) -> Floats:
        phi = np.exp(-cdist(rows, units.centers, "sqeuclidean") / units.widths**2)
        return np.column_stack([phi, np.ones(len(rows))])

    weights = (0.5 / np.bincount(y))[y]
    left, right = np.zeros((UNITS + 1, UNITS + 1)), np.zeros(UNITS + 1)
    left[:UNITS, :UNITS] = PENALTY * design(units.centers)[:, :UNITS]
    for block in np.array_split(np.arange(len(X)), 250):
        phi = design(encoded[block])
        left += (phi.T * weights[block]) @ phi
        right += (weights * y)[block] @ phi
    expected = design(encoded[:FRESH_ROWS]) @ np.linalg.solve(left, right)
    return float(np.abs(model.outputs(X[:FRESH_ROWS])[:, 1] - expected).max())


def _seconds(
    work: Callable[..., object], *arguments: Any, clock: Callable[[], float] = time.process_time
) -> float:
    began = clock()
    work(*arguments)
    return clock() - began


def main() -> None:
    parts = {part.__name__: part for part in (fixed, default, cores, command)}
    chosen = parse_with_parts(argparse.ArgumentParser(description=__doc__), parts).parts
    with threadpool_limits(1):
        for name in chosen:
            parts[name]()


if __name__ == "__main__":
    main()
