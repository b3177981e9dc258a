"""The clustering of Fu, Wang, Chua and Chu (2002), section 4."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.geometry import NEGLIGIBLE, average_width, within_limit
from rbfflow.plugin import Bools, Context, Design, Floats, Ints, Rows, Solver, Units, note


@dataclass(frozen=True, eq=False)
class _Ball:
    """A cluster: the row it grew from, and the rows of that row's class that it holds."""

    seed: int
    members: Ints


@dataclass
class Purity(BaseEstimator):
    """Cover each class with balls that hold few or no rows of another; each becomes a unit.

    The paper leaves the rest open. Here the center is the members' mean, σ their root mean square
    distance from it, and a ball of one row makes a unit only if its class has no other.

    Args:
        theta: A ball grows while at least this share of its rows is of its seed's class.
        overlap: With "small", covered rows leave the data. With "large", they only stop being
            seeds, so later balls may hold them again.
        units: The most units; the balls with the most members are kept, and one for each class.
        sample: The most rows to cover, as the cost is quadratic in them.
    """

    theta: Annotated[float, Field(gt=0, le=1)] = 1.0
    overlap: Literal["small", "large"] = "small"
    units: PositiveInt = 1000
    sample: PositiveInt = 10_000

    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        rows = within_limit(rows, self.sample, "purity", context.rng)
        balls = self._largest(list(cover(rows, self.theta, self.overlap, context.rng)), rows)
        centers = np.array([rows.X[ball.members].mean(axis=0) for ball in balls])
        widths = np.array([np.sqrt(2 * rows.X[ball.members].var(axis=0).sum()) for ball in balls])
        average = average_width(centers, rows.X)
        spread = widths > NEGLIGIBLE * average
        widths[~spread] = widths[spread].mean() if spread.any() else average
        return Design(Units(centers, widths))

    def _largest(self, balls: list[_Ball], rows: Rows) -> list[_Ball]:
        balls = sorted(balls, key=lambda ball: -len(ball.members))
        leaders = {rows.y[ball.seed]: ball for ball in reversed(balls)}
        others = [b for b in balls if len(b.members) > 1 and b is not leaders[rows.y[b.seed]]]
        room = max(self.units - len(leaders), 0)
        if len(others) > room:
            note(
                f"The designer 'purity' left out its smallest balls to keep to units={self.units}."
            )
        return [*leaders.values(), *others[:room]]


def cover(rows: Rows, theta: float, overlap: str, rng: np.random.Generator) -> Iterator[_Ball]:
    """Yield balls around random uncovered rows, until every row is covered."""
    covered = np.zeros(len(rows), dtype=bool)
    everyone = np.arange(len(rows))
    for seed in rng.permutation(len(rows)):
        if covered[seed]:
            continue
        present = everyone if overlap == "large" else everyone[~covered]
        distances = cdist(rows.X[[seed]], rows.X)[0, present]
        own = rows.y[present] == rows.y[seed]
        # The seed always belongs, even where a twin of another class leaves no room for a ball.
        inside = (distances < _radius(distances, own, theta)) | (present == seed)
        members = present[inside & own]
        covered[members] = True
        yield _Ball(int(seed), members)


def _radius(distances: Floats, own: Bools, theta: float) -> float:
    """Find the least distance at which the share of own rows, ties included, falls under theta."""
    strangers = np.sort(distances[~own])
    own_within = np.searchsorted(np.sort(distances[own]), strangers, side="right")
    impure = own_within / (own_within + np.arange(1, len(strangers) + 1)) < theta
    return float(strangers[impure.argmax()]) if impure.any() else np.inf
