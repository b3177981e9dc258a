"""Measure what each threshold between the positive class and the rest flags, catches and costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy.stats import norm

from rbfflow.data.arrays import Bools, Floats
from rbfflow.model.held_out import ValidationScores
from rbfflow.training.plan import choose
from rbfflow.training.stages import fit_offsets
from rbfflow.validation.significance import (
    CONFIDENCE,
    Interval,
    draws_around,
    effective_size,
    interval,
    shared_variance,
)

# The alert budgets and the recalls that every table shows, as far as its rows allow.
_BUDGETS = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2)
_RECALLS = (0.5, 0.8, 0.9, 0.95, 0.99)
_MIN_ALERTS = 5


class Cut(BaseModel):
    """One row of the table: the figures of one threshold.

    Attributes:
        threshold: The rule that sets it.
        role: `current` for the model's own threshold, `chosen` for the one that was asked for, or
            `cheapest single cut`.
        alert_rate: The share of all rows that are flagged.
        recall: The share of the positive rows that are flagged.
        precision: The share of the flagged rows that are positive. None if no row is flagged.
        cost: The cost per thousand rows.
        intervals: The 95% interval of each figure.
    """

    threshold: str
    role: str | None
    alert_rate: float
    recall: float
    precision: float | None
    cost: float
    intervals: dict[str, Interval]

    @property
    def cells(self) -> list[tuple[str, str]]:
        """Alerts per thousand, recall, precision and cost as text, each with its interval."""

        def cell(name: str, scale: int, unit: str = "") -> tuple[str, str]:
            if (value := getattr(self, name)) is None:
                return "n/a", ""
            form = ",.0f" if scale * value >= 10 or not value else ".1f"
            figure, low, high = (format(scale * v, form) for v in (value, *self.intervals[name]))
            return figure + unit, f"{low}–{high}"

        shares = (cell(name, 100, "%") for name in ("recall", "precision"))
        return [cell("alert_rate", 1000), *shares, cell("cost", 1)]


@dataclass(frozen=True, eq=False)
class Prices:
    """The costs of misses and of alerts.

    Attributes:
        miss: The cost of a missed row: one ratio to a false alarm, or each row's amount of money.
        review: The cost of any alert, right or wrong. Used only with amounts of money.
        description: The same in words.
    """

    miss: float | Floats
    description: str
    review: float = 0.0

    @classmethod
    def of_ratio(cls, ratio: float) -> "Prices":
        return cls(ratio, f"in false alarms, where a miss costs as much as {ratio:,g} of them")

    @classmethod
    def balanced(cls, scores: ValidationScores, positive: int) -> "Prices":
        """Choose the ratio at which flagging no row costs as much as flagging every row."""
        share = np.average(scores.y == positive, weights=scores.weights)
        return cls.of_ratio(float(f"{(1 - share) / share:.2g}"))


@dataclass(frozen=True, eq=False)
class CutTable:
    """Measures thresholds on scored rows, each of which may stand for several."""

    scores: ValidationScores
    positive: int
    prices: Prices

    def cuts(self, marked: list[Cut]) -> list[Cut]:
        """Add the standard thresholds to the marked ones, and sort them by their alert rate."""
        roles = dict.fromkeys(self._standard_thresholds()) | {
            self._cheapest(): "cheapest single cut"
        }
        standard = (self.measure(spec, self._flagged(spec), role) for spec, role in roles.items())
        distinct = {(cut.alert_rate, cut.recall): cut for cut in standard}
        for cut in marked:
            distinct.pop((cut.alert_rate, cut.recall), None)
        return sorted([*marked, *distinct.values()], key=lambda cut: cut.alert_rate)

    def measure(self, spec: str, flagged: Bools, role: str | None = None) -> Cut:
        """Measure the threshold that flags these rows."""
        actual, rng = self.scores.y == self.positive, np.random.default_rng(0)
        recall = self._share(flagged, actual, rng)
        alarms = self._share(flagged, ~actual, rng)
        rate = self._base_rate
        alerts = rate * recall + (1 - rate) * alarms
        figures = {"alert_rate": alerts, "recall": recall}
        if flagged.any():
            figures["precision"] = rate * recall / alerts
        if isinstance(self.prices.miss, np.ndarray):
            cost, bounds = self._cost_in_money(flagged)
        else:
            costs = 1000 * (self.prices.miss * rate * (1 - recall) + (1 - rate) * alarms)
            cost, bounds = costs[0], interval(costs)
        return Cut(
            threshold=spec,
            role=role,
            alert_rate=alerts[0],
            recall=recall[0],
            precision=figures["precision"][0] if flagged.any() else None,
            cost=cost,
            intervals={name: interval(draws) for name, draws in figures.items()} | {"cost": bounds},
        )

    def _share(self, hits: Bools, among: Bools, rng: np.random.Generator) -> Floats:
        weights = self.scores.weights[among]
        share = float(np.average(hits[among], weights=weights))
        return draws_around(share, effective_size(weights), rng, self._shared(hits, among, rng))

    def _shared(
        self, values: Bools | Floats, among: Bools | slice, rng: np.random.Generator
    ) -> Floats | float:
        """Return draws of the variance that groups, or a next period, add to a mean of values."""
        if self.scores.clusters is None:
            return 0.0
        clusters = self.scores.clusters[among]
        shared = shared_variance(values[among], self.scores.weights[among], clusters, rng)
        # One period varies as many times more than the mean as there are periods.
        return shared * (1 + self.scores.in_time * len(np.unique(clusters)))

    @cached_property
    def _base_rate(self) -> Floats:
        """Draws of the positive class's share. It is known from all rows, not only the sample."""
        scores, rows = self.scores, float(self.scores.counts.sum())
        if scores.sample_weight is not None:
            rows *= effective_size(scores.sample_weight) / len(scores.y)
        actual, rng = scores.y == self.positive, np.random.default_rng(1)
        share = float(np.average(actual, weights=scores.weights))
        return draws_around(share, rows, rng, self._shared(actual, slice(None), rng))

    def _cost_in_money(self, flagged: Bools) -> tuple[float, tuple[float, float]]:
        missed = (self.scores.y == self.positive) * self.prices.miss
        costs = 1000 * np.where(flagged, self.prices.review, missed)
        shares = self.scores.weights / self.scores.weights.sum()
        mean = float(shares @ costs)
        shared = np.mean(self._shared(costs, slice(None), np.random.default_rng(2)))
        error = float(np.sqrt(np.square(shares * (costs - mean)).sum() + shared))
        half_width = norm.isf((1 - CONFIDENCE) / 2) * error
        return mean, (max(mean - half_width, 0.0), mean + half_width)

    def _standard_thresholds(self) -> list[str]:
        """Return the standard thresholds that there are enough rows to set."""
        positives, rows = self.scores.sampled[self.positive], len(self.scores.y)
        budgets = [f"budget:share={s}" for s in _BUDGETS if s * rows >= _MIN_ALERTS]
        recalls = [f"recall:minimum={r}" for r in _RECALLS if r <= positives / (positives + 1)]
        return [*budgets, *recalls]

    def _flagged(self, spec: str) -> Bools:
        offsets = fit_offsets(choose("threshold", spec), self.scores, self.positive)
        return (self.scores.outputs + offsets).argmax(axis=1) == self.positive

    def _cheapest(self) -> str:
        """Return the single threshold with the lowest cost on these rows."""
        if not isinstance(self.prices.miss, np.ndarray):
            return f"cost:ratio={self.prices.miss:g}"
        order = np.argsort(-self.scores.leads[:, self.positive])
        weights = self.scores.weights[order]
        gains = ((self.scores.y == self.positive) * self.prices.miss - self.prices.review)[order]
        flagged = (weights * gains).cumsum().argmax() + 1
        return f"budget:share={weights[:flagged].sum() / weights.sum():.3g}"
