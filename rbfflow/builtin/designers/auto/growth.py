"""Logistic networks that grow units, each on a few features, for sharp boundaries.

A bump is a Gaussian in one feature, and a new unit is an existing one times a bump. A round of
growth is `extend`, which adds the most promising such products, and then `descend`.

A constrained feature is read only through ramps: bumps that are flat on one side. Each binds the
sign of its unit's weight, so that the unit moves the output the one way that is allowed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rbfflow.builtin.designers.auto import loops
from rbfflow.plugin import Bools, Floats, Ints, Network, Units

_BINS = 32

# Each bump's center as a quantile of its feature, and its width as a share of the rows.
# The bells come first, then the rising ramps, then the falling ones.
_BELLS = np.concatenate([np.linspace(0, 1, count) for count in (2, 5, 9)])
_CENTERS = np.concatenate([_BELLS, _BELLS[_BELLS > 0], _BELLS[_BELLS < 1]])
_REACHES = np.repeat([0.5, 0.22, 0.08] * 3, (2, 5, 9, 1, 4, 8, 1, 4, 8))
_SIDES = np.repeat(np.array([0, 1, -1], np.int8), (16, 13, 13))
# What each bump's gain counts for. Narrow ones more often look good by chance.
_FAVOR = ((2 * _REACHES) ** 0.1).astype(np.float32)

# Bounds on a bump's reach, in encoded units, and the rows whose quantiles place the bumps.
_FARTHEST = 20.0
_NARROWEST = 0.01
_SAMPLE_ROWS = 2_048

# The penalty on the squared weights, against a loss that is summed over the rows.
PENALTY = 1.5
# Adam's batch, and the rows that are scored at once.
_BATCH_ROWS = 256
_BLOCK_ROWS = 1024
# Adam's highest rate. A longer descent slows sooner, not to end on the noise of its last batches.
_RATE, _QUICK_STEPS = 0.07, 50

# The rows on which new units are sought, and the candidates for each that is added.
_SEARCHED_ROWS = 8_192
_SHORTLISTED_PER_UNIT = 2
# Each round looks at this share of the features, so that networks on the same rows differ.
_FEATURE_SHARE = 0.8
# A feature that has helped is likelier to help again: gains count by this power of its use so far.
_HABIT = 0.4
# A unit is dropped once the loss would rise by less than about half of this without it.
_LEAST_WORTH = 0.2


@dataclass(frozen=True, eq=False)
class Bumps:
    """A few bumps for each feature, narrow where its values are dense.

    Attributes:
        edges: Of shape (features, _BINS − 1). A value's bin is the number of edges below it.
        usual: Each feature's fullest bin.
        centers: Of shape (features, bumps).
        precisions: 1/d², of the same shape.
        values: Each bump in the middle of each bin, of shape (features, bumps, _BINS).
        directions: 1 for each feature that the output may only rise with, −1 for one that it may
            only fall with, and else 0.
    """

    edges: Floats
    usual: Ints
    centers: Floats
    precisions: Floats
    values: Floats
    directions: Ints

    @classmethod
    def covering(cls, X: Floats, directions: Ints | None = None) -> "Bumps":
        """Place the bumps for X, of shape (features, rows), whose rows are in random order."""
        directions = np.zeros(len(X), np.int8) if directions is None else directions
        count = len(_SIDES) if directions.any() else len(_BELLS)
        ordered = np.sort(X[:, :_SAMPLE_ROWS], axis=1)
        ordered[:, 0], ordered[:, -1] = X.min(axis=1), X.max(axis=1)
        edges = _edges(ordered)
        places = (_bins(ordered, edges) + _BINS * np.arange(len(X))[:, None]).ravel()
        counts = np.bincount(places, minlength=_BINS * len(X)).reshape(-1, _BINS)
        sums = np.bincount(places, ordered.ravel(), _BINS * len(X)).reshape(-1, _BINS)
        centers, widths = (array[:, :count] for array in _centers_and_widths(ordered))
        gaps = (sums / np.maximum(counts, 1))[:, None] - centers[..., None]
        gaps = np.where(gaps * _SIDES[:count, None] > 0, 0, abs(gaps))
        # Among tied values a bump reaches halfway to the next one.
        nearest = gaps.min(axis=2, where=(counts[:, None] > 0) & (gaps > 1e-5), initial=_FARTHEST)
        precisions = np.maximum(widths, nearest / 2).clip(_NARROWEST) ** -2
        values = np.exp(-np.minimum(precisions[..., None] * gaps**2, 18))
        centers, precisions, values = (a.astype(np.float32) for a in (centers, precisions, values))
        return cls(edges, counts.argmax(axis=1), centers, precisions, values, directions)

    def bins(self, X: Floats) -> Ints:
        """Return each value's bin, in the shape of X: (features, rows)."""
        return _bins(X, self.edges)


def _quantiles(ordered: Floats, shares: Floats) -> Floats:
    return ordered.take(np.rint(shares * (ordered.shape[1] - 1)).astype(int), axis=1)


def _edges(ordered: Floats) -> Floats:
    """Return quantiles. The first of tied ones moves just below, to give that value its own bin."""
    edges = _quantiles(ordered, np.arange(1, _BINS) / _BINS)
    tied = np.diff(edges, append=np.inf) == 0
    first = tied & (np.diff(edges, prepend=-np.inf) > 0)
    return np.where(first, edges - np.float32(1e-6) * (1 + abs(edges)), edges)


def _bins(X: Floats, edges: Floats) -> Ints:
    loops.digitize(X, edges, bins := np.zeros(X.shape, np.uint8))
    return bins


def _centers_and_widths(ordered: Floats) -> tuple[Floats, Floats]:
    below, middle, above = ((_CENTERS + side * _REACHES).clip(0.01, 0.99) for side in (-1, 0, 1))
    centers = _quantiles(ordered, middle)
    # Where nearly all values are alike, the few others get the widest bump on their side.
    alike = centers[:, 0] == centers[:, 1]
    widest = np.flatnonzero(_REACHES.max() == _REACHES)
    centers[np.ix_(alike, widest)] = ordered[alike][:, -_CENTERS[widest].astype(int)]
    spans = _quantiles(ordered, above) - _quantiles(ordered, below)
    return centers, spans * _REACHES / (above - below)


@dataclass(frozen=True, eq=False)
class GrowthRows:
    """Rows as the compiled loops read them: in random order, in float32 and on the last axis.

    Attributes:
        X: Of shape (features, rows).
        bins: Each value's bin among the bumps', of the same shape.
        targets: One-hot, of shape (outputs, rows). Two classes need only the second's output.
    """

    X: Floats
    bins: Ints
    targets: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: Ints) -> "GrowthRows":
        X, targets, weights = (a.take(index, -1) for a in (self.X, self.targets, self.weights))
        return GrowthRows(X, self.bins.take(index, -1), targets, weights)


@dataclass(frozen=True, eq=False)
class Grown:
    """A network whose first unit ignores every feature, and so is the bias. `len` counts it.

    Attributes:
        centers: Of shape (units, features).
        precisions: 1/d², of the same shape, and zero for the features that a unit ignores.
        sides: Of the same shape, as in `Units`.
        weights: Of shape (units, outputs).
        signs: The sign that each unit's weight must keep, or 0 if it is free.
    """

    centers: Floats
    precisions: Floats
    sides: Ints
    weights: Floats
    signs: Ints

    @classmethod
    def seed(cls, sample: GrowthRows) -> "Grown":
        """Make the network of the bias alone."""
        hits, blank = sample.targets @ sample.weights + 1, np.zeros((1, len(sample.X)), np.float32)
        rest = sample.weights.sum() + 2 - hits if len(hits) == 1 else hits.mean()
        return cls(
            blank, blank, blank.astype(np.int8), np.log(hits / rest)[None], np.zeros(1, np.int8)
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def cells(self) -> loops.Cells:
        places = np.flatnonzero(self.precisions > 0)
        units, width = self.centers.shape
        starts = places.searchsorted(width * np.arange(units + 1))
        centers, precisions = self.centers.take(places), self.precisions.take(places)
        return starts, places % width, centers, precisions, self.sides.take(places)

    def activations(self, X: Floats, first: int, rows: int) -> Floats:
        """Compute φ as (units, rows), for `rows` rows of X from `first` on."""
        activations = np.empty((len(self), rows), np.float32)
        loops.activate(X, first, self.cells, activations)
        return activations

    def logits(self, X: Floats) -> Floats:
        """Compute the logits, of shape (outputs, rows)."""
        logits = np.empty((self.weights.shape[1], X.shape[1]), np.float32)
        for first in range(0, X.shape[1], _BLOCK_ROWS):
            block = logits[:, first : first + _BLOCK_ROWS]
            block[:] = self.weights.T @ self.activations(X, first, block.shape[1])
        return logits

    def loss(self, sample: GrowthRows) -> float:
        """Return the weighted sum of the rows' log losses."""
        p = self.logits(sample.X)
        loops.softmax(p)
        right = (
            abs(1 - sample.targets[0] - p[0]) if len(p) == 1 else (p * sample.targets).sum(axis=0)
        )
        return -float(np.log(right + 1e-7) @ sample.weights)

    def take(self, units: Ints) -> "Grown":
        return Grown(*(array[units] for array in self._arrays))

    def joined(self, other: "Grown") -> "Grown":
        return Grown(*map(np.concatenate, zip(self._arrays, other._arrays, strict=True)))

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self.centers, self.precisions, self.sides, self.weights, self.signs

    def after(self, units: int) -> "Grown":
        """Return the network of the units after this many, with a bias of zero."""
        rest = self.take(np.append(0, np.arange(units, len(self))))
        rest.weights[0] = 0
        return rest

    def network(self, columns: Ints, n_features: int) -> Network:
        """Convert to an ordinary network, on a table in which this one's features are `columns`."""
        shape = len(self.centers) - 1, n_features
        sides = np.zeros(shape, np.int8)
        sides[:, columns] = self.sides[1:]
        units = Units(np.zeros(shape), np.full(shape, np.inf), sides if sides.any() else None)
        units.centers[:, columns] = self.centers[1:]
        with np.errstate(divide="ignore"):
            units.widths[:, columns] = self.precisions[1:] ** -0.5
        weights = per_class(self.weights.astype(float))
        return Network(units, weights[1:], weights[0])


def per_class(outputs: Floats) -> Floats:
    """Give each class a column of outputs, where two classes shared one."""
    return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs


def descend(
    grown: Grown,
    sample: GrowthRows,
    steps: int,
    fixed: int,
    rng: np.random.Generator,
    batch: int = _BATCH_ROWS,
    penalty: float = PENALTY,
) -> Grown:
    """Move centers, widths and weights by Adam, at a falling rate.

    The first `fixed` units stay as they are.
    """
    batch = min(batch, len(sample))
    batches = -(-len(sample) // batch)
    turns = (rng.integers(batches) + np.arange(steps)) % batches
    firsts = turns * (len(sample) - batch) // max(batches - 1, 1)
    halves = 2 * np.arange(1, steps + 1) / (steps + 1)
    rates = _RATE * np.minimum(1, 2 - halves) * min(1, _QUICK_STEPS / steps) ** (halves / 2)
    moved, read = grown.take(np.arange(len(grown))), grown.precisions > 0
    room = np.empty((len(moved), batch), np.float32)
    arrays = sample.X, sample.targets, sample.weights
    loops.descend(
        arrays, firsts, rates, moved.cells, moved.weights, moved.signs, room, penalty, fixed
    )
    moved.centers[read], moved.precisions[read] = moved.cells[2:4]
    return moved


@dataclass(frozen=True, eq=False)
class Stage:
    """What a stage of growth may change.

    Attributes:
        allowed: Which features new units may read.
        required: Which features they must read one of.
        fixed: How many of the first units stay as they are.
        product_favor: What a product's gain counts for, beside a single bump's.
        penalty: On the squared weights.
    """

    allowed: Bools
    required: Bools
    fixed: int = 0
    product_favor: float = 1.0
    penalty: float = PENALTY

    def favor(self, parents: Ints) -> Floats:
        return np.where(parents > 0, self.product_favor, 1.0)


def extend(
    grown: Grown,
    sample: GrowthRows,
    bumps: Bumps,
    count: int,
    stage: Stage,
    rng: np.random.Generator,
) -> Grown:
    """Drop the units that hardly lower the loss, and add the best products at zero weight."""
    fit = _LocalLoss.of(grown, sample, stage.penalty, rng)
    parents, features, shapes = _shortlist(fit, bumps, stage, _SHORTLISTED_PER_UNIT * count, rng)
    new = _products(grown.take(parents), features, bumps, shapes)
    favor = stage.favor(parents) * _FAVOR[shapes] * fit.habit[features]
    new = new.take(_select(fit, new, parents, favor, min(count, len(parents))))
    pays = np.append(True, fit.worth >= _LEAST_WORTH)
    pays[: stage.fixed] = True
    return grown.take(np.flatnonzero(pays)).joined(new)


@dataclass(frozen=True, eq=False)
class _LocalLoss:
    """The quadratic approximation of a network's loss, on a run of rows from `first` on.

    Attributes:
        activations: Of shape (units, rows).
        residuals: The loss's downhill slope in each output, of shape (outputs, rows).
        curvature: Each row's largest second derivative.
    """

    grown: Grown
    sample: GrowthRows
    first: int
    activations: Floats
    residuals: Floats
    curvature: Floats
    penalty: float

    @classmethod
    def of(
        cls, grown: Grown, sample: GrowthRows, penalty: float, rng: np.random.Generator
    ) -> "_LocalLoss":
        rows = min(len(sample), _SEARCHED_ROWS)
        first = int(rng.integers(len(sample) - rows + 1))
        activations = grown.activations(sample.X, first, rows)
        p, weights = grown.weights.T @ activations, sample.weights[first : first + rows]
        loops.softmax(p)
        residuals = weights * (sample.targets[:, first : first + rows] - p)
        curvature = weights * (p * (1 - p)).max(axis=0)
        return cls(grown, sample, first, activations, residuals, curvature, penalty)

    @cached_property
    def worth(self) -> Floats:
        """Twice what the whole sample's loss would rise by without each unit but the bias."""
        masses = loops.masses(self.activations, self.curvature)[1:] * (
            len(self.sample) / len(self.curvature)
        )
        return np.square(self.grown.weights[1:]).sum(axis=1) * masses

    @cached_property
    def habit(self) -> Floats:
        """What each feature's gains count for."""
        use = np.sqrt(self.worth) @ (self.grown.precisions[1:] > 0)
        return (1 + use / (use.mean() + 1e-9)) ** _HABIT


def _shortlist(
    fit: _LocalLoss, bumps: Bumps, stage: Stage, size: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """Return the unit, feature and bump of the products that gain most beside that unit alone."""
    parents, outputs = _draw_parents(fit, rng)
    allowed = rng.permutation(np.flatnonzero(stage.allowed))
    features = allowed[: max(2, round(_FEATURE_SHARE * len(allowed)))]
    if stage.fixed:
        features = np.union1d(features, np.flatnonzero(stage.required))
    steps = _steps(fit, bumps, features, parents, outputs)
    gains = steps**2 * _FAVOR[: steps.shape[1], None]
    if bumps.directions.any():
        signs = fit.grown.signs[parents]
        gains = _within_constraints(gains, steps, bumps.directions[features], signs, stage)
    best = gains.max(axis=1) * stage.favor(parents) * fit.habit[features, None]
    valid = stage.required[features, None] | ((fit.grown.precisions[parents] > 0) @ stage.required)
    ranked = np.argsort(-best, axis=None, kind="stable")
    feature, parent = np.divmod(ranked[(valid & (best >= 0)).ravel()[ranked]][:size], len(parents))
    return parents[parent], features[feature], gains[feature, :, parent].argmax(axis=1)


def _within_constraints(
    gains: Floats, steps: Floats, directions: Ints, signs: Ints, stage: Stage
) -> Floats:
    """Set the gain to −1 for products that would break a constraint, and to 0 where one binds.

    Args:
        directions: Of the features.
        signs: Of the parents.
    """
    own = (directions[:, None] * _SIDES)[..., None]
    banned = (own * signs < 0) | ((own == 0) & (directions != 0)[:, None, None])
    needed = np.sign(own + signs)
    if stage.fixed:
        # These units read time, and so get a twin for forecasts whose weight may have either sign.
        banned |= needed != 0
    return np.where(banned, -1, gains * (steps * needed >= 0))


def _draw_parents(fit: _LocalLoss, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw units to try, each for one output: the bias first, then the worthier more often."""
    outputs = len(fit.residuals)
    odds = np.sqrt(np.repeat(fit.worth, outputs) + 1e-6)
    others = outputs + np.argsort(rng.exponential(size=len(odds)) / odds)
    pairs = np.append(rng.permutation(outputs)[: loops.PARENTS // 2], others)
    return np.divmod(pairs[: loops.PARENTS], outputs)


def _steps(fit: _LocalLoss, bumps: Bumps, features: Ints, parents: Ints, outputs: Ints) -> Floats:
    """Return the root of a Newton step's gain on each product, given its parent, with its sign.

    The shape is (features, bumps, parents).
    """
    sums = np.zeros((len(features), _BINS, 2 * loops.PARENTS), np.float32)
    arrays = fit.activations, fit.residuals, fit.curvature
    totals = loops.histograms(
        fit.sample.bins, fit.first, features, bumps.usual, arrays, parents, outputs, sums
    )
    sums[np.arange(len(features)), bumps.usual[features]] = totals - sums.sum(axis=1)
    pulls, masses = slice(len(parents)), slice(loops.PARENTS, loops.PARENTS + len(parents))
    values = bumps.values[features]
    moments, own = values @ sums, totals[masses] + fit.penalty
    overlap = moments[..., masses]
    slope = moments[..., pulls] - totals[pulls] / own * overlap
    bend = (values * values) @ sums[..., masses] - overlap**2 / own
    return slope / np.sqrt(np.maximum(bend, 0) + fit.penalty)


def _products(parents: Grown, features: Ints, bumps: Bumps, shapes: Ints) -> Grown:
    """Multiply each of these units by a bump, at zero weight."""
    centers, precisions = parents.centers.copy(), parents.precisions.copy()
    cells, factors = (np.arange(len(features)), features), (features, shapes)
    sides, side = parents.sides.copy(), _SIDES[shapes]
    # Two ramps that face the same way are about one ramp, and any other pair about one bell.
    sides[cells] = side * ((precisions[cells] == 0) | (sides[cells] == side))
    signs = np.sign(parents.signs + side * bumps.directions[features])
    precisions[cells] += bumps.precisions[factors]
    pull = bumps.precisions[factors] / precisions[cells]
    centers[cells] += pull * (bumps.centers[factors] - centers[cells])
    return Grown(centers, precisions, sides, np.zeros_like(parents.weights), signs)


def _select(fit: _LocalLoss, candidates: Grown, parents: Ints, favor: Floats, count: int) -> Ints:
    """Select candidates forward under the quadratic loss, given the bias and all the parents."""
    present = np.union1d(0, parents)
    n, rows = len(present), len(fit.curvature)
    both = np.empty((n + len(parents), rows), np.float32)
    fit.activations.take(present, axis=0, out=both[:n], mode="clip")
    loops.activate(fit.sample.X, fit.first, candidates.cells, both[n:])
    pulls = both[n:] @ fit.residuals.T
    both *= np.sqrt(fit.curvature)
    gram = both @ both.T
    fitted = np.linalg.solve(gram[:n, :n] + fit.penalty * np.eye(n), gram[:n, n:])
    rest = (gram[n:, n:] - gram[n:, :n] @ fitted).astype(np.float32)
    return loops.select(rest, pulls, favor, candidates.signs, fit.penalty, count, 0.0)
