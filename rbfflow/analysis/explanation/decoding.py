"""From encoded columns back to the data's own features, units and levels."""

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.features import Features, names_of
from rbfflow.model.model import Model

# A number, a level, or None for a missing value.
Value = float | str | None


def owners(model: Model) -> Ints:
    """For each encoded column, the position of the feature that it comes from."""
    kinds = np.array(list(model.schema.features.values()))
    numeric, nominal = np.flatnonzero(kinds == "numeric"), np.flatnonzero(kinds == "nominal")
    sizes = np.array([span.stop - span.start for span in model.encoding.spans], dtype=int)
    names = list(model.schema.features)
    derived = [names.index(t.inputs[0]) for t in model.encoding.terms for _ in range(t.width)]
    flags = numeric[model.encoding.scaling.flagged]
    return np.concatenate([numeric, flags, nominal.repeat(sizes), np.array(derived, int)])


def by_feature(model: Model, amounts: Floats) -> Floats:
    """Amounts of shape (rows, encoded columns), summed to (rows, features)."""
    sums = np.zeros((len(model.schema.features), len(amounts)))
    np.add.at(sums, owners(model), amounts.T)
    return sums.T


def decode(model: Model, point: Floats, precision: Floats) -> dict[str, Value]:
    """The row that an encoded point stands for. A nominal feature takes its nearest level.

    Args:
        precision: How much each column counts in that nearness; 0 where the point says nothing.
    """
    kinds, scaling = model.schema.features, model.encoding.scaling
    scaled, flags = np.split((point * (precision > 0))[: scaling.width], [len(scaling.center)])
    numbers = scaling.invert(scaled)
    # Rounding error in the scaling would make 0 read as 1e-17, and 27 as 26.999999999999996.
    digits = (10 - np.log10(scaling.scale)).astype(int).tolist()
    values: list[Value] = [round(n, d) + 0.0 for n, d in zip(numbers.tolist(), digits, strict=True)]
    for column in scaling.flagged[flags > 0.5]:
        values[column] = None
    for lookup, span in zip(model.encoding.lookups, model.encoding.spans, strict=True):
        # If training saw no missing value, its row is that of an unseen level, and no candidate.
        saw_missing = not lookup.levels or not np.array_equal(*lookup.table[-2:])
        table = lookup.table[: len(lookup.levels) + saw_missing]
        distances = (table - point[span]) ** 2 @ precision[span]
        values.append((*lookup.levels, None)[distances.argmin()])
    named = dict(zip(names_of(kinds, "numeric") + names_of(kinds, "nominal"), values, strict=True))
    return {name: named.get(name) for name in kinds}


def as_frame(features: Features) -> pd.DataFrame:
    """The features as a table, in their own order."""
    frame = features.to_frame()
    return frame.astype(dict.fromkeys(names_of(features.kinds, "date"), "string"))
