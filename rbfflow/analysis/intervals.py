"""Intervals for shares of rows, and for any figure that is made of such shares."""

import numpy as np

from rbfflow.data.arrays import Bools, Floats

LEVEL = 0.95
_DRAWS = 4_000


def effective_size(weights: Floats) -> float:
    """The number of equal rows that tell as much as these (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def share_draws(hits: Bools, weights: Floats, rng: np.random.Generator) -> Floats:
    """The weighted share of hits, followed by draws from its posterior under Jeffreys' prior.

    Arithmetic on such arrays gives a derived figure, followed by its own draws.
    """
    share = float(np.average(hits, weights=weights))
    return draws_around(share, effective_size(weights), rng)


def draws_around(share: float, size: float, rng: np.random.Generator) -> Floats:
    return np.append(share, rng.beta(share * size + 0.5, (1 - share) * size + 0.5, _DRAWS))


def interval(draws: Floats) -> tuple[float, float]:
    """It always holds the figure itself, which at 0 or 1 is beyond every draw."""
    low, high = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(min(low, draws[0])), float(max(high, draws[0]))
