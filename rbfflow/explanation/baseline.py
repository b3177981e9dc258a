"""The typical row that each row's score is compared with."""

import numpy as np
import pandas as pd

from rbfflow.explanation.decoding import Value, decode
from rbfflow.learning.features import names_of
from rbfflow.learning.model import Model


def typical_row(model: Model) -> dict[str, Value]:
    """Each numeric feature's training median, and each nominal feature's commonest level.

    For a model that kept no rows, the level is the one nearest to the mean of the centers.
    """
    kinds = model.schema.features
    row = decode(model, model.network.units.centers.mean(axis=0), np.ones(model.encoding.width))
    row |= zip(names_of(kinds, "numeric"), model.encoding.scaling.fill.tolist(), strict=True)
    if (kept := model.origin.kept) is not None:
        weights = pd.Series((model.origin.class_counts / np.bincount(kept.y))[kept.y])
        for name, column in zip(names_of(kinds, "nominal"), kept.features.nominal, strict=True):
            level = weights.groupby(column.astype(object), dropna=False).sum().idxmax()
            row[name] = None if pd.isna(level) else level
    return row
