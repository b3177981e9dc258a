"""The one-feature Gaussians that grown units are products of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.builtin.designers.auto.committee import LOWEST_EXPONENT
from rbfflow.plugin import Floats, Ints

# Each bump's center as a quantile of its feature, and its width as a share of the rows.
_QUANTILES = np.array([0.01, 0.01, 0.2, 0.5, 0.8, 0.99, 0.99])
_REACHES = np.array([0.5, 0.2, 0.15, 0.25, 0.15, 0.2, 0.5])
_NARROWEST = 0.01


@dataclass(frozen=True, eq=False)
class Bumps:
    """Each bump's feature, center and 1/d², and its values, of shape (bumps, rows)."""

    features: Ints
    centers: Floats
    precisions: Floats
    values: Floats

    @classmethod
    def covering(cls, X: Floats) -> "Bumps":
        """A few for each feature, narrow where its values are dense. X is (features, rows)."""
        ordered = np.sort(X, axis=1)
        lowest, highest = ordered[:, :1], ordered[:, -1:]
        below, above = (np.clip(_QUANTILES + side * _REACHES, 0.01, 0.99) for side in (-1, 1))
        left, centers, right = (
            ordered[:, (share * X.shape[1]).astype(int)] for share in (below, _QUANTILES, above)
        )
        nearly_constant = centers[:, 0] == centers[:, -1]
        centers[nearly_constant, :1] = lowest[nearly_constant]
        centers[nearly_constant, -1:] = highest[nearly_constant]
        spans = np.where(
            right > left, (right - left) / (above - below), np.ptp(centers, axis=1, keepdims=True)
        )
        widths = np.maximum(spans * _REACHES, _NARROWEST)
        # A feature of two values needs only a bump on each.
        two_valued = ((ordered == lowest) | (ordered == highest)).all(axis=1)
        widths[two_valued] = np.maximum((highest - lowest)[two_valued] / 2, _NARROWEST)
        useful = np.ones(centers.shape, bool)
        useful[two_valued, 1:-1] = False
        features, centers = np.nonzero(useful)[0], centers[useful]
        precisions = (widths[useful] ** -2).astype(np.float32)
        exponents = -precisions[:, None] * (X[features] - centers[:, None]) ** 2
        return cls(features, centers, precisions, np.exp(exponents.clip(LOWEST_EXPONENT / 2)))

    @cached_property
    def squares(self) -> Floats:
        return np.square(self.values)
