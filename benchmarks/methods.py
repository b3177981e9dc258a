"""The papers' methods: what a fit costs, how well CO²RBFN scores, and what overlap does.

Run `python -m benchmarks.methods [speed] [co2rbfn] [overlap]`; all three by default.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.builtin.designers.purity import cover
from rbfflow.plugin import Rows

DESIGNERS = ("random", "kmeans", "incremental", "purity", "ols", "co2rbfn", "genetic")
SOLVERS = ("lms", "svd", "weighted")
SIX_SETS = ("glass1", "haberman", "ecoli3", "yeast-2_vs_4", "glass2", "yeast-1_vs_7")
ATTRIBUTES = {"three": ",columns=salary+age+loan", "nine": ""}
RUNS = 5


def speed() -> None:
    """The median over five training folds of yeast4."""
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
    times = {s: {d: seconds(_model(d, s, 0)) for d in DESIGNERS} for s in SOLVERS}
    print_table(
        f"CPU time of a fit, and as a multiple of a balanced SVC's {peer:.3f} s",
        pd.DataFrame(times).map(lambda each: f"{each:.3f} s ({each / peer:.1f}×)"),
    )


def co2rbfn() -> None:
    table = pd.DataFrame(
        {solver: {name: _gmean(name, solver) for name in SIX_SETS} for solver in SOLVERS}
    )
    table.loc["mean"] = table.mean()
    print_table("Held-out G-mean of CO²RBFN over five repeats of five folds", table)


def overlap() -> None:
    cases = {
        f"{attributes} attributes, θ = {theta}": {
            kind: _balls(attributes, theta, kind) for kind in ("small", "large")
        }
        for attributes in ATTRIBUTES
        for theta in (1.0, 0.95)
    }
    print_table("Balls by overlap, and those of more than one row", pd.DataFrame(cases).T)


def _model(designer: str, solver: str, seed: int) -> Any:
    return rbfflow.RBFClassifier(designer=designer, solver=solver, random_state=seed)


def _gmean(name: str, solver: str) -> float:
    data = rbfflow.load(f"keel:{name}")
    X, y = data.X, np.asarray(data.y)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=RUNS, random_state=0).split(X, y)
    scores = []
    for seed, (train, held_out) in enumerate(folds):
        model = _model("co2rbfn", solver, seed).fit(X.iloc[train], y[train])
        recalls = recall_score(y[held_out], model.predict(X.iloc[held_out]), average=None)
        scores.append(np.sqrt(recalls.prod()))
    return float(np.mean(scores))


def _balls(attributes: str, theta: float, overlap: str) -> str:
    counts = []
    for run in range(RUNS):
        data = rbfflow.load(f"agrawal:rows=4000,seed={run}{ATTRIBUTES[attributes]}")
        rows = Rows(minmax_scale(data.X), np.unique(data.y, return_inverse=True)[1], 2)
        balls = list(cover(rows, theta, overlap, np.random.default_rng(run)))
        counts.append((len(balls), sum(len(ball.members) > 1 for ball in balls)))
    every, wide = np.mean(counts, axis=0)
    return f"{every:.0f} ({wide:.0f})"


def main() -> None:
    parts = {part.__name__: part for part in (speed, co2rbfn, overlap)}
    names = parse_with_parts(argparse.ArgumentParser(description=__doc__), parts).parts
    warnings.simplefilter("ignore", rbfflow.Note)
    with threadpool_limits(1):
        for name in names:
            parts[name]()


if __name__ == "__main__":
    main()
