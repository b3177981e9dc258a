"""The default and LightGBM on TabArena's two-class tasks, with the benchmark's own folds.

Run `python -m benchmarks.arena FOLDER [--folds 1 2] [--seeds N] [--published FILE]`. FOLDER holds a
Parquet file for each task: its features, the 0/1 label `rare`, and each row's `fold`, from 0 to 2.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_table
from benchmarks.raw import METHODS, OURS

AUC, FIT, SCORING = "ROC AUC", "Fit, s", "Scoring, s"


def measure(path: Path, folds: list[int], seeds: int) -> Iterator[dict[str, str | float]]:
    """Train on all but one fold and score that one, for each fold, seed and method."""
    X = pd.read_parquet(path)
    y, fold_of = X.pop("rare").to_numpy(), X.pop("fold").to_numpy()
    for fold, seed in product(folds, range(seeds)):
        train, test = X[fold_of != fold], X[fold_of == fold]
        for method in (OURS, "LightGBM"):
            began = time.process_time()
            model = METHODS[method].fit(train, y[fold_of != fold], seed)
            fitted = time.process_time()
            ranking = model.predict_proba(test)[:, 1]
            costs = {FIT: fitted - began, SCORING: time.process_time() - fitted}
            score = roc_auc_score(y[fold_of == fold], ranking)
            yield {"table": path.stem, "method": method, "seed": seed, AUC: score, **costs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--folds",
        nargs="+",
        type=int,
        choices=range(3),
        default=[0],
        help="develop on 1 and 2; the published scores are of 0",
    )
    parser.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="average over the seeds from 0 to N - 1"
    )
    parser.add_argument(
        "--published", type=Path, metavar="FILE", help="a CSV of scores, by table and peer"
    )
    options = parser.parse_args()
    if not (paths := sorted(options.folder.glob("*.parquet"))):
        parser.error(f"{options.folder} holds no Parquet files")
    if options.published and options.folds != [0]:
        parser.error("the published scores are of fold 0 alone")
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    fits = pd.DataFrame(
        record for path in paths for record in measure(path, options.folds, options.seeds)
    )
    results = fits.groupby(["table", "method"], sort=False).mean()
    scores = results[AUC].unstack(sort=False)
    if options.published:
        scores = scores.join(pd.read_csv(options.published, index_col=0).select_dtypes(float))
    scores.loc["Mean"] = scores.mean(skipna=False)
    print_table(f"TabArena, folds {options.folds}: {AUC}", scores.map("{:.4f}".format))
    if options.seeds > 1:
        by_seed = fits.pivot_table(AUC, index="seed", columns="method", sort=False)
        by_seed.loc["Standard deviation"] = by_seed.std()
        print_table(f"Mean {AUC}, by seed", by_seed.map("{:.4f}".format))
    for cost in (FIT, SCORING):
        print_table(cost, results[cost].unstack(sort=False))


if __name__ == "__main__":
    main()
