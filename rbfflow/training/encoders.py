"""The ways to fit an encoding: minmax, standard, robust and hvdm."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.preprocessing import TargetEncoder

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.errors import InputError, listing, note
from rbfflow.model.encoding import Encoding, Lookup, Scaling
from rbfflow.model.features import names_of
from rbfflow.training.splits import Dependence, inner_splits
from rbfflow.training.training_set import TrainingSet

MAX_ONE_HOT_LEVELS = 32
MAX_ENCODED_CELLS = 10**9
_SAMPLE_ROWS = 20_000
_STACKED_ROWS = 256
_NO_SPREAD = 1e-100


@dataclass(frozen=True)
class Encoder:
    """How to fit an encoding.

    Attributes:
        locate: The center and scale of each numeric column, from all rows or from a sample.
        spread: A typical encoded column's standard deviation, which target encoding matches.
        tamed: Whether asinh follows the scaling.
        frequencies: Whether a level becomes its class frequencies in place of a one-hot.
    """

    locate: Callable[[Floats, Floats], tuple[Floats, Floats]]
    spread: float
    tamed: bool = False
    frequencies: bool = False

    def fit_transform(self, training_set: TrainingSet, seed: int) -> tuple[Encoding, Floats]:
        """The encoding of these rows, and the rows encoded for training."""
        features = training_set.features
        lookups = tuple(self._lookup(column, training_set) for column in features.nominal)
        encoding = Encoding(self._scaling(features.numeric, seed), lookups)
        if len(features) * encoding.width > MAX_ENCODED_CELLS:
            raise InputError(
                f"{len(features):,} rows × {encoding.width:,} encoded columns is past the limit of "
                f"{MAX_ENCODED_CELLS:,} cells. Drop some columns or train on a sample."
            )
        named = zip(names_of(features.kinds, "nominal"), lookups, strict=True)
        if wide := [name for name, lookup in named if len(lookup.levels) > MAX_ONE_HOT_LEVELS]:
            note(f"Target-encoded {listing(wide)}: more than {MAX_ONE_HOT_LEVELS} levels.")
        return self.relearn(encoding, training_set, seed)

    def relearn(
        self, encoding: Encoding, training_set: TrainingSet, seed: int
    ) -> tuple[Encoding, Floats]:
        """As `fit_transform`, keeping all of `encoding` that does not come from the labels."""
        X = encoding.transform(training_set.features)
        lookups = []
        nominal = zip(encoding.lookups, encoding.spans, training_set.features.nominal, strict=True)
        for lookup, span, column in nominal:
            if lookup.learned:
                codes = lookup.codes(column)
                if len(lookup.levels) > MAX_ONE_HOT_LEVELS:
                    table, X[:, span] = self._target_encode(lookup, codes, training_set, seed)
                else:
                    table = _class_frequencies(lookup, codes, training_set)
                    X[:, span] = table[codes]
                lookup = replace(lookup, table=table)
            lookups.append(lookup)
        return replace(encoding, lookups=tuple(lookups)), X

    def _scaling(self, numeric: Floats, seed: int) -> Scaling:
        sample = numeric
        if len(numeric) > _SAMPLE_ROWS:
            sample = numeric[np.random.default_rng(seed).choice(len(numeric), _SAMPLE_ROWS, False)]
        sample = sample.astype(np.float64)
        # A column with no value in the sample takes one from the rest, or 0 if it is empty.
        empty = np.isnan(sample).all(axis=0)
        sample[:, empty] = np.nan_to_num(np.fmax.reduce(numeric[:, empty], axis=0))
        center, scale = self.locate(numeric, sample)
        fill = np.nanmedian(sample, axis=0)
        flat = ~(scale > np.maximum(_NO_SPREAD, 1e-13 * np.abs(fill)))
        flagged = np.flatnonzero(np.isnan(_by_column(np.maximum, numeric)))
        return Scaling(np.nan_to_num(center), np.where(flat, 1, scale), fill, flagged, self.tamed)

    def _lookup(self, column: pd.Categorical, training_set: TrainingSet) -> Lookup:
        """A one-hot table, or a blank one of the right shape for `relearn` to fill."""
        levels = tuple(sorted(column.remove_unused_categories().categories))
        rows, classes = len(levels) + 2, len(training_set.classes)
        if len(levels) > MAX_ONE_HOT_LEVELS:
            return Lookup(levels, np.zeros((rows, 1 if classes == 2 else classes)), learned=True)
        if self.frequencies:
            return Lookup(levels, np.zeros((rows, classes)), learned=True)
        return Lookup(levels, np.eye(rows, len(levels) + column.isna().any()), learned=False)

    def _target_encode(
        self, lookup: Lookup, codes: Ints, training_set: TrainingSet, seed: int
    ) -> tuple[Floats, Floats]:
        """The log-odds of each class by level, and the training rows' own, cross-fitted."""
        # Time folds would leave the earliest rows without a value, so only groups are kept to.
        folds = inner_splits(
            training_set.y, Dependence(training_set.dependence.groups), seed, every=True
        )
        if not folds:
            return lookup.table, lookup.table[codes]
        every = np.arange(len(lookup.table))
        encoder = TargetEncoder(
            categories=[every],
            target_type="binary" if len(training_set.classes) == 2 else "multiclass",
            # A level is believed once it is large enough to expect a row of the rarest class.
            smooth=max(10.0, len(codes) / training_set.counts.min()),
            cv=[(fold.train, fold.held_out) for fold in folds],
        )
        crossed = encoder.fit_transform(codes[:, None], training_set.y)

        def log_odds(shares: Floats) -> Floats:
            return self.spread * (logit(shares.clip(1e-9, 1 - 1e-9)) - logit(encoder.target_mean_))

        return log_odds(encoder.transform(every[:, None])), log_odds(crossed)


def _class_frequencies(lookup: Lookup, codes: Ints, training_set: TrainingSet) -> Floats:
    counts = np.zeros_like(lookup.table)
    np.add.at(counts, (codes, training_set.y), 1)
    counts[counts.sum(axis=1) == 0] = training_set.counts
    return counts / counts.sum(axis=1, keepdims=True)


def _by_column(reduction: np.ufunc, numeric: Floats) -> Floats:
    """Reduce each column. numpy is slow along short rows, so it is given many of them as one."""
    stacks, rest = divmod(len(numeric), _STACKED_ROWS)
    stacked = numeric[rest:].reshape(stacks, _STACKED_ROWS, numeric.shape[1])
    reduced = reduction.reduce(stacked) if stacks else numeric[:0]
    return reduction.reduce(np.vstack([numeric[:rest], reduced]))


def _range(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    lowest = _by_column(np.fmin, numeric).astype(np.float64)
    return lowest, _by_column(np.fmax, numeric) - lowest


def _deviation(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    return np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)


def _four_deviations(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    mean, deviation = _deviation(numeric, sample)
    return mean, 4 * deviation


def _deciles(numeric: Floats, sample: Floats) -> tuple[Floats, Floats]:
    quantile = np.nanquantile if np.isnan(sample).any() else np.quantile
    low, median, high = quantile(sample, [0.1, 0.5, 0.9], axis=0).reshape(3, -1)
    return median, np.where(high > low, (high - low) / 2, np.nanstd(sample, axis=0))


ENCODERS = {
    "minmax": Encoder(_range, spread=0.25),
    "standard": Encoder(_deviation, spread=1.0),
    "robust": Encoder(_deciles, spread=0.7, tamed=True),
    "hvdm": Encoder(_four_deviations, spread=0.25, frequencies=True),
}
