"""The papers' methods: what a fit costs, how well CO²RBFN scores, and what overlap does.

Run `python -m benchmarks.methods [speed] [co2rbfn] [overlap]`; all three by default.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import recall_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import rbfflow
from rbfflow.builtin.designers.purity import cover
from rbfflow.core.errors import Note
from rbfflow.plugin import Rows

DESIGNERS = ("random", "kmeans", "incremental", "purity", "ols", "co2rbfn", "genetic")
SOLVERS = ("lms", "svd", "weighted")
SIX_SETS = ("glass1", "haberman", "ecoli3", "yeast-2_vs_4", "glass2", "yeast-1_vs_7")
ATTRIBUTES = {"three": ",columns=salary+age+loan", "nine": ""}
RUNS = range(5)


def speed() -> None:
    """Median CPU seconds to fit a training fold of yeast4, and as a multiple of a balanced SVC."""
    data = rbfflow.load("keel:yeast4")
    X, y = data.X, np.asarray(data.y)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))

    def seconds(model: Any) -> float:
        model.fit(X, y)  # Compiling and importing are left out.
        spent = []
        for train, _ in folds:
            began = time.process_time()
            model.fit(X.iloc[train], y[train])
            spent.append(time.process_time() - began)
        return float(np.median(spent))

    peer = seconds(make_pipeline(StandardScaler(), SVC(class_weight="balanced")))
    print(f"A balanced SVC takes {peer:.3f} s.\n")
    _header("Designer", *SOLVERS)
    for designer in DESIGNERS:
        times = [seconds(_model(designer, solver, 0)) for solver in SOLVERS]
        _row(designer, *(f"{each:.3f} s ({each / peer:.1f}×)" for each in times))


def co2rbfn() -> None:
    """Held-out G-mean of CO²RBFN over five repeats of five folds."""
    _header("Data set", *SOLVERS)
    table = []
    for name in SIX_SETS:
        data = rbfflow.load(f"keel:{name}")
        table.append([_cross_validated(data.X, np.asarray(data.y), solver) for solver in SOLVERS])
        _row(name, *(f"{score:.3f}" for score in table[-1]))
    _row("mean", *(f"{score:.3f}" for score in np.mean(table, axis=0)))


def overlap() -> None:
    """Balls that cover Agrawal's data, and in brackets those of more than one row."""
    _header("Attributes", "θ", "Small overlap", "Large overlap")
    for attributes in ATTRIBUTES:
        for theta in (1.0, 0.95):
            counts = [
                np.mean([_balls(attributes, theta, kind, run) for run in RUNS], axis=0)
                for kind in ("small", "large")
            ]
            _row(attributes, theta, *(f"{balls:.0f} ({wide:.0f})" for balls, wide in counts))


def _model(designer: str, solver: str, seed: int) -> Any:
    return rbfflow.RBFClassifier(designer=designer, solver=solver, random_state=seed)


def _cross_validated(X: Any, y: Any, solver: str) -> float:
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=len(RUNS), random_state=0).split(X, y)
    scores = []
    for seed, (train, test) in enumerate(folds):
        predicted = (
            _model("co2rbfn", solver, seed).fit(X.iloc[train], y[train]).predict(X.iloc[test])
        )
        scores.append(np.sqrt(recall_score(y[test], predicted, average=None).prod()))
    return float(np.mean(scores))


def _agrawal(attributes: str, rows: int, seed: int) -> Any:
    return rbfflow.load(f"agrawal:rows={rows},seed={seed}{ATTRIBUTES[attributes]}")


def _balls(attributes: str, theta: float, overlap: str, run: int) -> tuple[int, int]:
    data = _agrawal(attributes, 4000, run)
    rows = Rows(minmax_scale(data.X), np.unique(data.y, return_inverse=True)[1], 2)
    balls = list(cover(rows, theta, overlap, np.random.default_rng(run)))
    return len(balls), sum(len(ball.members) > 1 for ball in balls)


def _header(*names: str) -> None:
    _row(*names)
    print("|---" * len(names) + "|")


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        part.__name__: part for part in (speed, co2rbfn, overlap)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    names = parser.parse_args().parts or list(parts)
    if strays := set(names) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(strays))}")
    warnings.simplefilter("ignore", Note)
    with threadpool_limits(1):
        for name in names:
            print(f"\n{parts[name].__doc__}\n")
            parts[name]()


if __name__ == "__main__":
    main()
