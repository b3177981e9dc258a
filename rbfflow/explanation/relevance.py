"""Which features a model's decisions depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features
from rbfflow.model.background import Players, column_widths
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.model.shapley import Shapley, stand_in_rows
from rbfflow.training.training_set import TrainingSet

MAX_ROWS = 1_500
_SHAPLEY_ROWS = 128
# Rows × features for all folds together, and the fewest and most rows for each.
_PERMUTED_CELLS, _PERMUTED_ROWS = 30_000, (40, 1_000)
_CACHED_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Reference:
    """Some of a model's kept rows, encoded and shuffled. If it kept none, its centers stand in.

    Attributes:
        y: Each row's class; for a center, the one that the model gives it.
    """

    X: Floats
    y: Ints

    @classmethod
    def of(cls, model: Model) -> "Reference":
        (X, y), rng = stand_in_rows(model), np.random.default_rng(0)
        chosen = rng.permutation(balanced_sample(y, MAX_ROWS, rng))
        return cls(X[chosen], y[chosen])

    @property
    def weights(self) -> Floats:
        return _balancing(self.y)


def shapley_importance(shapley: Shapley, reference: Reference) -> dict[str, float]:
    """Each feature's mean absolute Shapley value, with every class counting the same."""
    rows = balanced_sample(reference.y, _SHAPLEY_ROWS, np.random.default_rng(0))
    amounts = _balancing(reference.y[rows]) @ np.abs(shapley.reasons(reference.X[rows]).values)
    return dict(zip(shapley.model.schema.features, amounts, strict=True))


def relevance(model: Model, importance: Mapping[str, float]) -> pd.Series:
    """Each feature's share, the largest first."""
    features = pd.Index(list(model.schema.features), name="feature")
    amounts = np.array([max(0.0, importance[name]) for name in features])
    shares = pd.Series(amounts / (amounts.sum() or 1), features, name="relevance")
    return shares.sort_values(ascending=False, kind="stable")


def relevance_method(model: Model) -> str:
    if model.info.importance:
        return "permutation of held-out rows"
    return f"Shapley values of {'centers' if model.info.kept is None else 'training rows'}"


def permutation_importance(
    model: Model, training_set: TrainingSet, held_out: Ints, folds: int
) -> dict[str, float]:
    """How much the class-balanced Brier score rises when each feature is shuffled.

    Args:
        held_out: Rows that the model has not seen, of which a sample is used.
        folds: How many such calls will be averaged, and so share the work.
    """
    rng, features = np.random.default_rng(0), training_set.features
    y = pd.Index(model.labels).get_indexer(pd.Index(training_set.labels))[training_set.y]
    known = held_out[y[held_out] >= 0]
    if len(np.unique(y[known])) < 2:
        return {}
    size = np.clip(_PERMUTED_CELLS // folds // len(features.kinds), *_PERMUTED_ROWS)
    rows = rng.permutation(known[balanced_sample(y[known], size, rng)])
    # The rows are in random order, so each takes the value of the one before it.
    order, names = np.roll(np.arange(len(rows)), 1), features.kinds
    with SERIAL_BLAS:
        shuffler = _Shuffler(model, features.take(rows), order)
        before = _brier(model, shuffler.outputs, y[rows])
        return {n: _brier(model, shuffler.outputs_with(n), y[rows]) - before for n in names}


def mean_importance(of_folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {str(name): float(mean) for name, mean in pd.DataFrame(of_folds).mean().items()}


class _Shuffler:
    """A network's outputs with one feature shuffled, which changes few terms of few exponents."""

    def __init__(self, model: Model, features: Features, order: Ints) -> None:
        self.model, self.features, self.order = model, features, order
        network, players = model.network, Players.of(model.encoding, features.kinds)
        self.derived = dict(zip(features.kinds, players.shares[players.of_columns].T, strict=True))
        self.precision = column_widths(network.units) ** -2.0
        self.pull = 2 * self.precision * network.units.centers
        self.X = model.encoding.transform(features)
        constant = (self.pull * network.units.centers).sum(axis=1, keepdims=True) / 2
        self.exponents = self.pull @ self.X.T - self.precision @ self.X.T**2 - constant
        self.weights = network.weights.astype(np.float32)
        self.activations = _activations(self.exponents)
        self.outputs = self.activations.T @ network.weights + network.bias

    def outputs_with(self, shuffled: str) -> Floats:
        columns = np.flatnonzero(self.derived[shuffled])
        units = np.flatnonzero(self.precision[:, columns].any(axis=1))
        old, new = self.X[:, columns].T, self._encoded(shuffled)[:, columns].T
        slopes = np.hstack([self.pull[:, columns], -self.precision[:, columns]])
        shifts, outputs = np.vstack([new - old, new**2 - old**2]), self.outputs.copy()
        for some in np.array_split(units, len(units) * len(outputs) // _CACHED_CELLS + 1):
            exponents = slopes[some] @ shifts
            exponents += self.exponents[some]
            change = _activations(exponents)
            change -= self.activations[some]
            outputs += change.T @ self.weights[some]
        return outputs

    def _encoded(self, shuffled: str) -> Floats:
        """Right in the columns that derive from the shuffled feature."""
        features, encoding, X = self.features, self.model.encoding, self.X[self.order]
        for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
            if shuffled in term.inputs and len(term.inputs) > 1:
                columns = {name: features.column(name) for name in features.kinds}
                columns[shuffled] = columns[shuffled][self.order]
                X[:, span] = term.transform(Features.of(features.kinds, columns, len(X)))
        return X


def _activations(exponents: Floats) -> Floats:
    """In float32, whose exponential is several times as quick. The sums before it need float64."""
    single = exponents.clip(-60, 0, out=np.empty(exponents.shape, np.float32))
    return np.exp(single, out=single)


def _brier(model: Model, outputs: Floats, y: Ints) -> float:
    """Of the probabilities as they would be if the classes were equally frequent."""
    odds = model.calibration.probabilities(outputs) / model.info.class_counts
    errors = odds / odds.sum(axis=1, keepdims=True) - (y[:, None] == np.arange(odds.shape[1]))
    return float(_balancing(y) @ (errors**2).sum(axis=1))


def _balancing(y: Ints) -> Floats:
    """Row weights that sum to 1, under which every class counts the same."""
    weights = 1 / np.bincount(y)[y]
    return weights / weights.sum()
