"""Grown networks, one for each fold, averaged. Each is judged on rows that it has not yet seen."""

from dataclasses import dataclass, replace

import numpy as np

from rbfflow.builtin.designers.auto.blending import Member
from rbfflow.builtin.designers.auto.growth import (
    PENALTY,
    Bumps,
    Grown,
    GrowthRows,
    Stage,
    descend,
    extend,
    per_class,
)
from rbfflow.builtin.designers.auto.merging import mean_of, merged
from rbfflow.builtin.designers.auto.sampling import (
    FEW_RARE_ROWS,
    FOLDS,
    difficult_sample,
    difficulty,
    held_out_rows,
    rare_rows,
)
from rbfflow.builtin.solvers.ridge import held_out_classes
from rbfflow.plugin import Bools, Context, Floats, InnerFold, Ints, Network, Rows, parallel_map

_MAX_FEATURES = 256
_MAX_CELLS = 10_000_000
# The loss is summed over at most this many rows for each rare one, which scales the penalty.
_ROWS_PER_RARE_ROW = 30
# From this many rows on, the folds grow on threads.
_MANY_ROWS = 3_000
# A round is stale if it gains less than this share of the held-out loss, and counts once more for
# each time that it loses the second share.
_LEAST_GAIN, _CLEAR_LOSS = 0.002, 0.01
# A mean of networks gains from rounds that each alone no longer does. So growth may give back this
# share of what it has gained in held-out loss.
_SLACK = 0.025
# Until growth has gained this share of the held-out loss, it is still searching, as for features
# that act only together. Its units then fit noise, so they are held back, and losses are forgiven.
_FOUND, _SEARCHING_PENALTY = 0.01, 4 * PENALTY


@dataclass(frozen=True)
class Effort:
    """The most rows and rounds to grow on, and each round's new units and steps of descent.

    Attributes:
        patience: How many stale rounds in a row end growth.
        product_favor: What a product's gain counts for, beside a single bump's.
    """

    rows: int
    rounds: int
    units: int
    steps: int
    patience: int = 3
    product_favor: float = 1.0

    @classmethod
    def for_rare_rows(cls, rare: int) -> "Effort":
        effort = cls(
            rows=min(750 + 10 * rare, 150_000),
            rounds=int(np.clip(np.sqrt(rare), 3, 40)),
            units=int(min(np.sqrt(rare), 24)),
            steps=int(np.clip(3.3 * np.sqrt(rare), 20, 400)),
        )
        if rare >= FEW_RARE_ROWS:
            return effort
        # There are many more products than bumps, so on few rows more of them look good by chance.
        return replace(effort, units=6, patience=4, product_favor=0.8)


def grown_members(
    rows: Rows, sample: Rows, sampled: Ints, guide: Network, ranking: Ints, context: Context
) -> list[Member]:
    """Return the mean of networks grown without time columns, then of what those add, if any.

    Both are judged on the rows that `sample` holds out.

    Args:
        sample: The rows at the positions `sampled`, with a sample of each of their inner folds.
        guide: A ridge network, whose errors mark the difficult rows.
        ranking: The features, the most relevant first.
    """
    rng, timed = context.rng, np.array(list(rows.horizons), int)
    columns = np.union1d(ranking[:_MAX_FEATURES], timed)
    drawer = _Drawer(
        guide, columns, rows.column_directions[columns], rare_rows(held_out_classes(rows))
    )
    drawn, whole, bumps = drawer.whole(rows, rng)
    fold_of, order = np.empty(len(rows), int), rng.permutation(len(rows))
    fold_of[order[np.argsort(rows.y[order], kind="stable")]] = np.arange(len(rows)) % FOLDS
    is_timed, effort = np.isin(columns, timed), drawer.effort

    def grown_on_fifths() -> list[list[Grown]]:
        folds = [GrowthFold.holding_out(fold_of[drawn] == k, whole, bumps) for k in range(FOLDS)]
        return grow(folds, is_timed, effort, context)

    if rows.inner_folds is None:
        kept = committees = grown_on_fifths()
        judge_of = fold_of[sampled]
    else:
        folds = [drawer.inner_fold(fold, rng) for fold in rows.inner_folds]
        kept = committees = grow(folds, is_timed, effort, context)
        sizes = [len(fold.held_out) for fold in sample.inner_folds or ()]
        judge_of = np.repeat(np.arange(len(sizes)), sizes)
        # Folds in time order train on the early rows alone. They judge well, but learn too little.
        if len(rows.inner_folds[0].train) < len(rows) / 2:
            kept = grown_on_fifths()
    judged = held_out_rows(sample)
    # Networks that have all seen each of a few rare rows miss more of the next ones.
    if drawer.rare >= FEW_RARE_ROWS:
        kept = _refit(kept, whole, effort.steps, rng)
    means = [mean_of(committee) for committee in kept]
    # Few rare rows give few units, and merging could turn a constrained unit's sign.
    if drawer.rare >= FEW_RARE_ROWS and not rows.directions:
        means = merged(means, whole)
    networks = (mean.network(columns, rows.X.shape[1]) for mean in means)
    return [
        Member.judged_on(judged, network, _unseen_outputs(committee, columns, judged, judge_of))
        for committee, network in zip(committees, networks, strict=True)
    ]


def _unseen_outputs(committee: list[Grown], columns: Ints, judged: Rows, judge_of: Ints) -> Floats:
    """Compute each judged row's outputs with the network that did not see it."""
    outputs = np.empty((len(judged), judged.n_classes))
    for fold, grown in enumerate(committee):
        X = _table(judged.X[judge_of == fold], columns)
        outputs[judge_of == fold] = per_class(grown.logits(X).T)
    return outputs


def _table(X: Floats, columns: Ints) -> Floats:
    """Convert these columns to the layout of `GrowthRows.X`."""
    return np.ascontiguousarray(X.take(columns, axis=1).T, np.float32)


@dataclass(frozen=True, eq=False)
class GrowthFold:
    """The rows that one network is fitted on, with their bumps, and those that it is judged on."""

    train: GrowthRows
    bumps: Bumps
    held_out: GrowthRows

    @classmethod
    def holding_out(cls, held: Bools, sample: GrowthRows, bumps: Bumps) -> "GrowthFold":
        return cls(sample.take(np.flatnonzero(~held)), bumps, sample.take(np.flatnonzero(held)))


def grow(
    folds: list[GrowthFold], timed: Bools, effort: Effort, context: Context
) -> list[list[Grown]]:
    """Grow a network for each fold without the `timed` features, then the units that those add.

    The first units stay fixed meanwhile, so what holds at all times is not put down to one period.
    """
    lasting, favor = [Grown.seed(fold.train) for fold in folds], effort.product_favor
    losses: list[float] = []
    if not timed.all():
        stages = [Stage(~timed, ~timed, 0, favor)] * len(folds)
        lasting, losses = _grow_on(lasting, folds, stages, effort, context.rng)
    committees = [lasting]
    if timed.any():
        stages = [Stage(np.ones_like(timed), timed, len(g), favor) for g in lasting]
        whole, later = _grow_on(lasting, folds, stages, effort, context.rng)
        committees.append([grown.after(s.fixed) for grown, s in zip(whole, stages, strict=True)])
        losses += later
    for step, loss in enumerate(losses):
        context.report(step, growth_loss=loss)
    return committees


def _refit(
    committees: list[list[Grown]], whole: GrowthRows, steps: int, rng: np.random.Generator
) -> list[list[Grown]]:
    """Continue the descent of what `grow` gave, on the rows of all folds and in larger batches."""
    batch = int(np.clip(len(whole) // 16, 256, 1_024))
    lasting = [descend(grown, whole, steps, 0, rng, batch) for grown in committees[0]]

    def added(grown: Grown, addition: Grown) -> Grown:
        both = grown.joined(addition.take(np.arange(1, len(addition))))
        return descend(both, whole, steps, len(grown), rng, batch).after(len(grown))

    return [lasting, *(list(map(added, lasting, additions)) for additions in committees[1:])]


def _grow_on(
    committee: list[Grown],
    folds: list[GrowthFold],
    stages: list[Stage],
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[list[Grown], list[float]]:
    """Grow until the held-out loss stalls. Return the last good networks and each round's loss."""
    rngs = [np.random.default_rng(seed) for seed in rng.integers(2**32, size=len(folds))]
    total = sum(float(fold.held_out.weights.sum()) for fold in folds)

    def one_round(k: int) -> tuple[Grown, float]:
        fold, stage = folds[k], replace(stages[k], penalty=penalty)
        grown = extend(committee[k], fold.train, fold.bumps, effort.units, stage, rngs[k])
        grown = descend(grown, fold.train, effort.steps, stage.fixed, rngs[k], penalty=penalty)
        return grown, grown.loss(fold.held_out) / total

    start = sum(Grown.seed(fold.train).loss(fold.held_out) for fold in folds) / total
    best, losses, stale, penalty = committee, [np.inf], 0, PENALTY
    with parallel_map(len(folds[0].train) >= _MANY_ROWS) as mapped:
        while len(losses) <= effort.rounds and stale < effort.patience:
            results = list(mapped(one_round, range(len(folds))))
            committee, loss = [grown for grown, _ in results], sum(loss for _, loss in results)
            stale = 0 if loss < min(losses) * (1 - _LEAST_GAIN) else stale + 1
            losses.append(loss)
            gained, lost = max(1 - min(losses) / start, 0), loss / min(losses) - 1
            if lost <= _SLACK * gained:
                best = committee
            if gained > _FOUND:
                stale += int(lost / _CLEAR_LOSS)
            penalty = PENALTY if gained > _FOUND else _SEARCHING_PENALTY
    return best, losses[1:]


@dataclass(frozen=True, eq=False)
class _Drawer:
    """Draws the rows to grow on, favoring those that the `guide` network finds difficult."""

    guide: Network
    columns: Ints
    directions: Ints
    rare: int

    @property
    def effort(self) -> Effort:
        effort = Effort.for_rare_rows(self.rare)
        return replace(effort, rows=min(effort.rows, _MAX_CELLS // len(self.columns)))

    def whole(self, rows: Rows, rng: np.random.Generator) -> tuple[Ints, GrowthRows, Bumps]:
        """Return the positions of the rows to grow on, those rows, and their bumps."""
        drawn, weights = self._draw(rows, self.effort.rows, rng)
        return drawn, *self._sample(rows.take(drawn), weights)

    def inner_fold(self, fold: InnerFold, rng: np.random.Generator) -> GrowthFold:
        """Draw a fold's rows, with the held-out classes weighted as the training ones are."""
        train, weights = self._draw(fold.train, self.effort.rows, rng)
        held, judging = self._draw(fold.held_out, self.effort.rows // 4, rng)
        y, held_y = fold.train.y[train], fold.held_out.y[held]
        judging *= np.bincount(y, weights)[held_y] / np.bincount(held_y, judging)[held_y]
        sample, bumps = self._sample(fold.train.take(train), weights)
        return GrowthFold(sample, bumps, self._sample(fold.held_out.take(held), judging, bumps)[0])

    def _draw(self, rows: Rows, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Draw some of the rows, the difficult ones above all, in random order with weights."""
        # The classes keep their frequencies, as balancing them costs precision at the top.
        weights, size = rows.weights * rows.counts[rows.y], max(size, 10 * rows.n_classes)
        drawn: Ints = np.arange(len(rows))
        if len(rows) > size:
            odds = weights * difficulty(rows, self.guide)
            drawn, stands_for = difficult_sample(rows, odds, size, rng)
            weights = weights[drawn] * stands_for
        weights *= min(len(rows), _ROWS_PER_RARE_ROW * self.rare) / weights.sum()
        order = rng.permutation(len(drawn))
        return drawn[order], weights[order]

    def _sample(
        self, rows: Rows, weights: Floats, bumps: Bumps | None = None
    ) -> tuple[GrowthRows, Bumps]:
        X, targets = _table(rows.X, self.columns), rows.targets.T[int(rows.n_classes == 2) :]
        bumps = bumps or Bumps.covering(X, self.directions)
        targets = np.ascontiguousarray(targets, np.float32)
        return GrowthRows(X, bumps.bins(X), targets, weights.astype(np.float32)), bumps
