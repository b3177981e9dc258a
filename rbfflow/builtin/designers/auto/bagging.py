"""Grown networks, one for each fold, averaged. Each is judged on rows that it did not see."""

from dataclasses import dataclass

import numpy as np

from rbfflow.builtin.designers.auto.blending import Member, union
from rbfflow.builtin.designers.auto.committee import Sample
from rbfflow.builtin.designers.auto.growth import Effort, grow
from rbfflow.builtin.designers.auto.sampling import difficult_sample, difficulty, rare_rows
from rbfflow.builtin.solvers.ridge import held_out_classes
from rbfflow.plugin import (
    Bools,
    Context,
    Floats,
    HeldOut,
    InnerFold,
    Ints,
    Network,
    Rows,
    parallel_map,
)

FOLDS = 5

_MAX_FEATURES = 256
# A row of class i weighs Nᵢ^−¼: full balance costs precision among the highest scores.
_BALANCE = 0.25
# The loss is summed over at most this many rows for each rare one, which scales the penalty.
_ROWS_PER_RARE_ROW = 10
# From here on, the folds grow in two committees, which can run at once.
_MANY_ROWS = 3_000

_Grown = tuple[list[Network], list[float]]


def grown_member(
    rows: Rows, sample: Rows, sampled: Ints, guide: Network, ranking: Ints, context: Context
) -> Member:
    """The mean of the grown networks, judged on the rows that `sample` holds out.

    Args:
        sample: The rows at the positions `sampled`, with a sample of each of their inner folds.
        guide: A ridge network, which tells the difficult rows.
        ranking: The features, the most relevant first.
    """
    y, rng = held_out_classes(sample), context.rng
    grower = _Grower(guide, np.sort(ranking[:_MAX_FEATURES]), rare_rows(y))
    outputs = np.empty((len(y), rows.n_classes))
    if rows.inner_folds is None:
        fold_of = np.empty(len(rows), int)
        shuffled = rng.permutation(len(rows))
        fold_of[shuffled[np.argsort(rows.y[shuffled], kind="stable")]] = (
            np.arange(len(rows)) % FOLDS
        )
        results = grower.on_parts(rows, fold_of, rng)
        X, judge_of = sample.X, fold_of[sampled]
    else:
        results = [grower.on_fold(fold, rng) for fold in rows.inner_folds]
        held_out = [fold.held_out for fold in sample.inner_folds or ()]
        X = np.vstack([part.X for part in held_out])
        judge_of = np.repeat(np.arange(len(held_out)), [len(part) for part in held_out])
    networks = [network for committee, _ in results for network in committee]
    for fold, network in enumerate(networks):
        outputs[judge_of == fold] = network.outputs(X[judge_of == fold])
    for step, loss in enumerate(results[0][1]):
        context.report(step, growth_loss=loss)
    return Member(union(networks, np.full(len(networks), 1 / len(networks))), HeldOut(y, outputs))


@dataclass(frozen=True, eq=False)
class _Grower:
    guide: Network
    columns: Ints
    rare: int

    @property
    def effort(self) -> Effort:
        return Effort.for_rare_rows(self.rare)

    def on_parts(self, rows: Rows, fold_of: Ints, rng: np.random.Generator) -> list[_Grown]:
        """A network for each part of independent rows, fitted on the other parts."""
        drawn, weights = self._draw(rows, self.effort.rows, rng)
        many = len(drawn) >= _MANY_ROWS
        groups = np.array_split(np.arange(FOLDS), 2 if many else 1)

        def committee(job: tuple[Ints, np.random.Generator]) -> _Grown:
            folds, own_rng = job
            return self._grow(rows.take(drawn), weights, fold_of[drawn] == folds[:, None], own_rng)

        jobs = zip(groups, map(np.random.default_rng, rng.integers(2**32, size=2)), strict=False)
        with parallel_map(many) as mapped:
            return list(mapped(committee, jobs))

    def on_fold(self, fold: InnerFold, rng: np.random.Generator) -> _Grown:
        """One network, with the held-out classes weighted as the (resampled) training ones are."""
        train, weights = self._draw(fold.train, self.effort.rows, rng)
        held, judging = self._draw(fold.held_out, self.effort.rows // 4, rng)
        y, held_y = fold.train.y[train], fold.held_out.y[held]
        judging *= np.bincount(y, weights)[held_y] / np.bincount(held_y, judging)[held_y]
        X = np.vstack([fold.train.X[train], fold.held_out.X[held]])
        both, order = Rows(X, np.append(y, held_y), fold.train.n_classes), rng.permutation(len(X))
        weights = np.append(weights, judging)
        return self._grow(both.take(order), weights[order], order[None] >= len(train), rng)

    def _draw(self, rows: Rows, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Some of the rows, the difficult ones above all, in random order and with weights."""
        odds = difficulty(rows.y, self.guide.outputs(rows.X))
        drawn, stands_for = difficult_sample(rows, odds, max(size, 10 * rows.n_classes), rng)
        weights = stands_for * rows.counts[rows.y[drawn]] ** -_BALANCE
        weights *= min(len(rows), _ROWS_PER_RARE_ROW * self.rare) / weights.sum()
        order = rng.permutation(len(drawn))
        return drawn[order], weights[order]

    def _grow(self, rows: Rows, weights: Floats, held: Bools, rng: np.random.Generator) -> _Grown:
        """A network for each row of `held`, which marks the rows that it must not be fitted on."""
        X = rows.X[:, self.columns].T
        powers, targets, fitting, judging = (
            np.ascontiguousarray(array, np.float32)
            for array in (
                np.vstack([X, X * X, np.ones(len(rows))]),
                rows.targets.T[1:] if rows.n_classes == 2 else rows.targets.T,
                weights * ~held[:, None],
                weights * held[:, None],
            )
        )
        committee, losses = grow(Sample(powers, targets, fitting), judging, self.effort, rng)
        return committee.networks(self.columns, rows.X.shape[1]), losses
