"""The folds' predictions as one table: each row by a model that never saw it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.analysis.cross_validation import CrossValidation
from rbfflow.analysis.scores import CVScores
from rbfflow.data.arrays import Ints
from rbfflow.data.frames import as_ids
from rbfflow.plugin.arguments import Predictions
from rbfflow.sources.writing import write_long_csv

OUT_OF_FOLD = "out_of_fold.csv"


def pooled(cv: CrossValidation, cv_scores: CVScores) -> tuple[Ints, Predictions]:
    """The rows that were held out, and the first prediction of each. Repeats add no rows."""
    held_out = np.concatenate([fold.held_out for fold in cv.folding.folds])
    rows, first = np.unique(held_out, return_index=True)
    folds = [fold.predictions for fold in cv_scores.folds]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds])[first]
        for name in ("truth", "predicted", "scores", "probabilities", "sample_weight", "stands_for")
        if getattr(folds[0], name) is not None
    }
    return rows, replace(folds[0], **arrays)


def save_out_of_fold(cv: CrossValidation, cv_scores: CVScores, folder: Path) -> None:
    """Fold by fold. `row` counts the table's labeled rows from 1, and ids come last."""
    labels, ids = cv_scores.classes, as_ids(cv.dataset.carried[[*cv.dataset.schema.ids]])
    sample = cv.dataset.sample

    def table(index: int) -> pd.DataFrame:
        rows, predictions = cv.folding.folds[index].held_out, cv_scores.folds[index].predictions
        own = {
            "row": (rows if sample is None else sample.rows[rows]) + 1,
            "fold": index + 1,
            "actual": pd.Categorical.from_codes(predictions.truth, labels),
            "prediction": pd.Categorical.from_codes(predictions.predicted, labels),
        }
        own |= {f"probability_{k}": predictions.probabilities[:, n] for n, k in enumerate(labels)}
        own |= {} if sample is None else {"stands_for": sample.stands_for[rows]}
        theirs = {f"{n}_id" if n in own else n: ids[n].array[rows] for n in ids}
        return pd.DataFrame(own | theirs)

    write_long_csv(map(table, range(len(cv_scores.folds))), folder / OUT_OF_FOLD)
