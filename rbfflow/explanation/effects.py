"""Effect curves: how the positive class's probability moves with one feature.

Each is a partial dependence (Friedman, 2001): the mean probability if every row had one value in
that feature, and kept its others. The rows are the model's stand-ins, or those that it kept.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.schema import Features, names_of
from rbfflow.explanation.relevance import Reference
from rbfflow.model.background import column_widths
from rbfflow.model.model import Model
from rbfflow.model.network import Units

_MAX_CURVES = 6
_MAX_STEPS = 24
_MAX_CATEGORIES = 8
# Rows × classes.
_MAX_OUTPUTS = 3_000
_ROUND_NUMBERS = np.outer(10.0 ** np.arange(-20, 21), [1, 2, 5]).ravel()
# A number has a long tail if its top is this many times its median above zero.
_LONG_TAIL = 12


@dataclass(frozen=True)
class Effect:
    """One feature's effect curve.

    Attributes:
        feature: The feature's name.
        label: The class whose probability it shows: the positive one.
        constraint: 1 if the probability can only rise with the feature, −1 if it can only fall, and
            else 0.
        values: Round numbers that cover all but the outermost rows, or the commonest categories.
        probabilities: The mean probability if every row had each value.
        shares: The share of training rows that have each category, or are nearest each number.
    """

    feature: str
    label: str
    constraint: int
    values: list[float] | list[str]
    probabilities: list[float]
    shares: list[float]


def effects_of(model: Model, reference: Reference, relevance: pd.Series) -> list[Effect]:
    """Compute the curves of the most relevant numbers and categories.

    A feature that is encoded together with another gets none, as it cannot be varied alone.
    """
    kinds, effects = model.schema.features, list[Effect]()
    inputs = model.encoding.inputs(kinds)
    paired = {name for names in inputs if len(names) > 1 for name in names}
    for name in relevance.index[relevance > 0]:
        if kinds[name] in ("numeric", "nominal") and name not in paired:
            numeric = kinds[name] == "numeric"
            values, shares = _numbers(model, reference, name) if numeric else _common(model, name)
            if len(values) > 1:
                own = np.flatnonzero([names == (name,) for names in inputs])
                curve = _partial_dependence(model, reference, own, _encoded(model, name, values))
                label, way = model.labels[model.positive], model.constraints.get(name, 0)
                effects.append(Effect(name, label, way, values, curve.tolist(), shares.tolist()))
        if len(effects) == _MAX_CURVES:
            break
    return effects


def _numbers(model: Model, reference: Reference, name: str) -> tuple[list[float], Floats]:
    """Choose a number's grid, and return it with the share of rows nearest each point."""
    scaling = model.encoding.scaling
    column, count = names_of(model.schema.features, "numeric").index(name), len(scaling.center)
    known = ~reference.X[:, count : scaling.width][:, scaling.flagged == column].any(axis=1)
    if not known.any():
        return [], np.empty(0)
    values = scaling.invert(reference.X[known, :count])[:, column]
    grid = _grid(values)
    # A value that lies halfway goes down, whichever way its decoding was rounded.
    nearest = np.searchsorted(grid[:-1] + 0.5001 * np.diff(grid), values)
    shares = np.bincount(nearest, _weights(model, reference.y)[known], len(grid))
    return grid.tolist(), shares.astype(np.float64)


def _grid(values: Floats) -> Floats:
    """Return round numbers in equal steps, or as 1, 2, 5, 10 and so on where the tail is long."""
    low, high = np.quantile(values, [0.01, 0.99])
    low, high = (low, high) if low < high else (values.min(), values.max())
    if not high - low > 1e-9 * abs(high):
        return np.array([low])
    # Among stand-in rows, a rare whole number may have become a mean.
    whole = np.mean(abs(values - values.round()) < 1e-3) > 0.9 and high - low > 0.99
    step = _ROUND_NUMBERS[:-1].searchsorted(max((high - low) / _MAX_STEPS, 0.99 * whole))
    step = _ROUND_NUMBERS[step]
    above = values[values > 1e-6 * high]
    if low > -1e-6 * high and high > _LONG_TAIL * np.median(above):
        first, last = _ROUND_NUMBERS.searchsorted([0.999 * np.quantile(above, 0.1), 0.999 * high])
        grid = np.append(0, _ROUND_NUMBERS[first : last + 1][-_MAX_STEPS:])
    else:
        grid = step * np.arange(round(low / step), round(high / step) + 1)
    return np.array([float(f"{number:.12g}") for number in grid])


def _common(model: Model, name: str) -> tuple[list[str], Floats]:
    """Return the commonest categories, and the share of rows that each has."""
    if (histogram := model.info.profile.get(name)) is None:
        return [], np.empty(0)
    levels, shares = histogram.levels or (), np.array(histogram.counts) / sum(histogram.counts)
    order = np.argsort(-shares[: len(levels)], kind="stable")[:_MAX_CATEGORIES]
    return [levels[place] for place in order], shares[order]


def _weights(model: Model, y: Ints) -> Floats:
    """Weigh a sample of each class back to training's class frequencies, at a sum of 1."""
    weights = np.array(model.info.class_counts)[y] / np.bincount(y)[y]
    return weights / weights.sum()


def _encoded(model: Model, name: str, values: list[float] | list[str]) -> Floats:
    """Encode a row for each value, with every other feature missing."""
    kinds, rows = model.schema.features, len(values)
    blanks: dict[str, Any] = dict.fromkeys(("numeric", "date"), np.full(rows, np.nan))
    blanks |= {"nominal": pd.Categorical([None] * rows), "text": np.full(rows, "", object)}
    columns = {other: blanks[kind] for other, kind in kinds.items()}
    columns[name] = np.array(values) if kinds[name] == "numeric" else pd.Categorical(values)
    return model.encoding.transform(Features.of(kinds, columns, rows))


def _partial_dependence(model: Model, reference: Reference, own: Ints, grid: Floats) -> Floats:
    """Average the probability over the reference rows, with their `own` columns from each of grid.

    A unit is a product over columns, so the factors of all the others are computed once.
    """
    network, size = model.network, max(_MAX_OUTPUTS // len(model.labels), 100)
    units, widths = network.units, column_widths(network.units)
    is_own = np.isin(np.arange(grid.shape[1]), own)
    rest = Units(units.centers, np.where(is_own, np.inf, widths), units.sides)
    varied = Units(units.centers, np.where(is_own, widths, np.inf), units.sides)
    activations, weights = rest.activations(reference.X[:size]), _weights(model, reference.y[:size])
    outputs = (activations @ (f[:, None] * network.weights) for f in varied.activations(grid))
    probabilities = (model.calibration.probabilities(each + network.bias) for each in outputs)
    return np.array([weights @ each[:, model.positive] for each in probabilities])
