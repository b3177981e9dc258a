"""Compare a challenger with the champion, on rows that neither has seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from rbfflow.data.arrays import Floats
from rbfflow.model.model import Model
from rbfflow.plugin.arguments import Predictions
from rbfflow.promotion.criteria import criterion
from rbfflow.promotion.keys import Gate
from rbfflow.promotion.outcomes import Verdict
from rbfflow.training.fitting import fit
from rbfflow.training.splits import Fold
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.scores import CVScores, Scored, predict, score
from rbfflow.validation.significance import (
    chance_p_value,
    lead_over_chance,
    paired_auc,
    paired_gains,
)

# On rows with scrambled labels both models score alike, so "no worse" would let noise through.
# The test is strict because a nightly job takes it again and again.
_CHANCE_SIGNIFICANCE = 0.001
ADDING_UP = "The rows stay new, and add up."


@dataclass(frozen=True)
class Anchor:
    """The last champion that was clearly the best so far. Losses are counted from it."""

    version: int
    model: Model


class Contest:
    """The challenger against the champion, on the folds' held-out rows.

    Attributes:
        old: The champion's predictions.
        new: The challenger's, each from a fit of its recipe that never saw the row.
        refitted: Those of the challenger's fit on all rows.
        gains: The challenger's gain in each bootstrap resample.
        margin: The largest loss that is tolerated.
    """

    def __init__(
        self, gate: Gate, cv: CrossValidation, model: Model, champion: Model, folds: list[Fold]
    ) -> None:
        rows, positive = np.concatenate([fold.held_out for fold in folds]), cv.training_set.positive
        classes = tuple(dict.fromkeys((*cv.training_set.labels, *champion.labels)))
        self.gate = gate
        self.cv, self.rows, self.champion = cv, rows, champion
        self.old = old = predict(champion, cv.dataset, rows, classes, positive)
        self.new = new = _cross_fitted(cv, folds, old)
        self.refitted = predict(model, cv.dataset, rows, classes, positive)
        self.name, self.metric = (
            criterion(cv.plan.threshold, champion.costs, cv.metrics)
            if gate.compare is None
            else (gate.compare, cv.metrics[gate.compare])
        )
        metrics = {**cv.metrics, self.name: self.metric}
        self.ours, self.theirs = (CVScores((Scored.of(p, metrics),)).figures for p in (new, old))
        self.gains = paired_gains(new, old, self.metric, cv.seed)
        self.margin = gate.tolerance * lead_over_chance(old, self.metric, cv.seed)
        self.p_value = chance_p_value(new)
        self.thresholds = cv.plan.threshold.spec, champion.info.recipe["threshold"]

    def verdict(self) -> Verdict:
        ours, theirs, faults = self.ours[self.name], self.theirs[self.name], self._breaches()
        rows = f"On {len(self.new.truth):,} rows that neither model saw"
        if ours is None or theirs is None or not len(self.gains):
            faults.append(f"{self.name} is undefined")
            return Verdict(False, f"{rows}, {'; '.join(faults)}.", self._figures())
        reason = f"{rows}, {self.name} is {ours:.3f} against the champion's {theirs:.3f}."
        faults += self._losses(theirs)
        if faults:
            reason = f"It fails: {'; '.join(faults)}. {reason}"
        elif doubt := self._possible_loss(self.old, self.gains, self.margin):
            reason = f"The evidence is too thin to rule out {doubt}. {reason} {ADDING_UP}"
            faults.append(doubt)
        elif self._is_gain(self.gains):
            reason = f"It is clearly better than the champion. {reason}"
        else:
            reason = f"It is no worse than the champion, within the tolerance. {reason}"
        if self.thresholds[0] != self.thresholds[1]:
            reason += " Its threshold is {}, and the champion's {}.".format(*self.thresholds)
        return Verdict(not faults, reason, self._figures())

    def against_anchor(self, verdict: Verdict, anchor: Anchor) -> Verdict:
        """Hold a challenger that passed to the anchor too, so that small losses cannot add up."""
        if anchor.model is self.champion:
            return replace(verdict, anchor=None if self._is_gain(self.gains) else anchor.version)
        cv, new = self.cv, self.new
        old = predict(anchor.model, cv.dataset, self.rows, new.classes, new.positive)
        gains, theirs = (
            paired_gains(new, old, self.metric, cv.seed),
            score(old, self.metric),
        )
        if theirs is None or not len(gains):
            return replace(verdict, anchor=anchor.version)
        verdict = replace(
            verdict,
            figures=verdict.figures | {f"anchor/{self.name}": theirs},
            anchor=None if self._is_gain(gains) else anchor.version,
        )
        margin = self.gate.tolerance * lead_over_chance(old, self.metric, cv.seed)
        # A gain adds no loss. It must be beyond doubt, since every night has a try at it.
        improves = np.mean(self.gains <= 0) <= (1 - self.gate.confidence) / 10
        if improves or not (doubt := self._possible_loss(old, gains, margin)):
            return verdict
        reason = (
            f"Small losses would add up: against version {anchor.version}, an earlier champion, "
            f"the rows cannot rule out {doubt}. On {len(new.truth):,} new rows, {self.name} is "
            f"{self.ours[self.name]:.3f} against that version's {theirs:.3f}. {ADDING_UP}"
        )
        return replace(verdict, passed=False, reason=reason)

    def _is_gain(self, gains: Floats) -> bool:
        return bool(np.mean(gains > 0) >= self.gate.confidence)

    def _breaches(self) -> list[str]:
        breaches = self.gate.breaches(self.ours)
        if self.p_value >= _CHANCE_SIGNIFICANCE:
            breaches.append(f"it is not clearly better than chance (p = {self.p_value:.2g})")
        return breaches

    def _losses(self, theirs: float) -> list[str]:
        """Describe the evidence that the challenger is worse, if there is any."""
        if (share := np.mean(self.gains < 0)) >= self.gate.confidence:
            return [f"it is worse in {share:.0%} of bootstrap resamples"]
        # A model's training rows overestimate it, so they can count against it but never for it.
        own = score(self.refitted, self.metric)
        sign = 1 if self.metric.instance.higher_is_better else -1
        if own is not None and sign * (own - theirs) < -self.margin:
            return [f"its fit on all rows has only {own:.3f} there, though it has seen them"]
        return []

    def _possible_loss(self, old: Predictions, gains: Floats, margin: float) -> str | None:
        """Describe a loss that the rows cannot rule out. None if the model is clearly better."""
        confidence = self.gate.confidence
        if self._is_gain(gains):
            return None
        if np.mean(gains >= -margin) < confidence:
            return f"a loss of over {margin:.2g}"
        # Two thresholds may agree on a few rows by luck. The ranking draws on every row.
        ours, theirs, error = paired_auc(self.new, old)
        margin = self.gate.tolerance * max(theirs - 0.5, 0)
        if ours - theirs - ndtri(confidence) * error < -margin:
            return f"a worse ranking, with a ROC AUC of {ours:.3f} against {theirs:.3f}"
        return None

    def _figures(self) -> dict[str, float | None]:
        gains, truth = self.gains, self.new.truth
        return {
            "judged_rows": len(truth),
            "judged_positive_rows": int(np.count_nonzero(truth == self.new.positive)),
            "loss_share": float(np.mean(gains < 0)) if len(gains) else None,
            "margin": self.margin,
            "within_margin_share": float(np.mean(gains >= -self.margin)) if len(gains) else None,
            "chance_p_value": self.p_value,
            **{f"challenger/{name}": value for name, value in self.ours.items()},
            **{f"champion/{name}": value for name, value in self.theirs.items()},
        }


def _cross_fitted(cv: CrossValidation, folds: list[Fold], like: Predictions) -> Predictions:
    """Predict the rows of `like`, each by a fit of the recipe that never saw the row."""
    parts = []
    for number, fold in enumerate(folds, start=1):
        fitted = fit(cv.training_set.take(fold.train), cv.plan, cv.seed + number).model
        parts.append(predict(fitted, cv.dataset, fold.held_out, like.classes, like.positive))
    answers: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("predicted", "scores", "probabilities")
    }
    return replace(like, **answers)
