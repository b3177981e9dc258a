"""Decide whether a new model, the challenger, may replace the champion.

Any model, even the first, must beat chance, catch something, show no leak and keep the job's
limits. A challenger must also be no worse than the champion, on rows that neither has seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, listing, without_cells
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_rows
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.provenance import code_digest
from rbfflow.promotion.criteria import criterion
from rbfflow.promotion.keys import Gate
from rbfflow.promotion.new_rows import cross_fitting_folds, new_rows
from rbfflow.training.fitting import fit
from rbfflow.training.splits import Fold
from rbfflow.validation.comparison import beats_chance
from rbfflow.validation.cross_validation import CrossValidation, pooled
from rbfflow.validation.fairness import figures_by_group, measure_fairness
from rbfflow.validation.leaks import Leak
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
# Until this share of the table is new to a version that was rolled back, its recipe gives the
# same model over again.
_RENEWED_SHARE = 0.1
_TRIED_ROWS = 10_000
_BY_HAND = "To replace it all the same, move the alias with rbfflow rollback --to."
AWAITING = "Awaiting approval."
_ADDING_UP = "The rows stay new, and add up."


class Rollback(BaseModel):
    """The result of moving the champion's alias by hand.

    Attributes:
        name: The registered model.
        champion: The version that has the alias now.
        replaced: The version that had it.
    """

    name: str
    champion: int
    replaced: int | None

    @property
    def goes_back(self) -> bool:
        return self.replaced is not None and self.replaced > self.champion

    def __str__(self) -> str:
        news = f"Version {self.champion} of {self.name} is the champion"
        if not self.goes_back:
            return f"{news}."
        return (
            f"{news} again. The gate holds back the recipe of version {self.replaced} until it is "
            "clearly better on new rows. Restart whatever serves the model."
        )


class Approval(BaseModel):
    """The result of promoting a version by hand.

    Attributes:
        name: The registered model.
        champion: The version that has the alias now.
        replaced: The version that had it.
        approved_by: The user who promoted it.
        approved_at: When.
    """

    name: str
    champion: int
    replaced: int | None
    approved_by: str
    approved_at: str

    def __str__(self) -> str:
        return (
            f"Version {self.champion} of {self.name} is the new champion, approved by "
            f"{self.approved_by} at {self.approved_at}. Restart whatever serves the model."
        )


class Promotion(BaseModel):
    """What became of a model in the registry.

    Attributes:
        name: The registered model.
        version: Its version. If the decision is `unchanged`, the earlier one that it repeats.
        decision: What the gate decided.
        reason: The decision, and then why it was taken.
        champion: The version that has the alias now.
        figures: What the decision rests on.
    """

    name: str
    version: int
    decision: Literal["promoted", "challenger", "rejected", "unchanged"]
    reason: str
    champion: int | None
    figures: dict[str, float | None]

    def __str__(self) -> str:
        if self.decision == "promoted":
            return f"{self.reason} Version {self.version} of {self.name} is the new champion."
        if self.decision == "challenger":
            news = f"Version {self.version} of {self.name} waits for rbfflow promote"
        elif self.decision == "rejected":
            news = f"Version {self.version} of {self.name} is not promoted"
        else:
            news = f"No new version of {self.name}"
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return f"{self.reason} {news}; {stays}."


@dataclass(frozen=True)
class Verdict:
    """Whether the challenger may become the champion.

    Attributes:
        reason: Why, in whole sentences.
        figures: What it rests on.
        anchor: The version that later challengers must also stay within the tolerance of. None
            if that is this model, as when it is the first or clearly the best so far.
        needs_approval: Whether a person must still promote it, if it passed.
    """

    passed: bool
    reason: str
    figures: dict[str, float | None] = field(default_factory=dict)
    anchor: int | None = None
    needs_approval: bool = False

    @property
    def decision(self) -> Literal["promoted", "challenger", "rejected"]:
        if not self.passed:
            return "rejected"
        return "challenger" if self.needs_approval else "promoted"

    def __str__(self) -> str:
        opening = AWAITING if self.decision == "challenger" else f"{self.decision.capitalize()}."
        return f"{opening} {self.reason}"


@dataclass(frozen=True)
class Anchor:
    """The last champion that was clearly the best so far. Losses are counted from it."""

    version: int
    model: Model


def objections(
    gate: Gate, cv: CrossValidation, cv_scores: CVScores, model: Model, leaks: Sequence[Leak]
) -> list[str]:
    """List, in sentences, what bars a model from being champion whatever it is compared with."""
    found, (held_out, predictions) = [], pooled(cv, cv_scores)
    if not beats_chance(predictions):
        found.append("It is no better than chance on held-out rows.")
    training_set, positive = cv.training_set, cv.training_set.positive
    label, actual = training_set.labels[positive], predictions.truth == positive
    # The fit on all rows has a threshold of its own, which may differ from the folds'.
    rows = balanced_sample(training_set.y, _TRIED_ROWS, np.random.default_rng(cv.seed))
    own = model.winners(model.outputs(training_set.features.take(rows))) == positive
    flagged = predictions.predicted == positive
    if not own.any() or not flagged.any():
        found.append(f"It flags nothing as {label!r}. Choose another --threshold.")
    elif actual.any() and not flagged[actual].any():
        found.append(f"It catches no held-out row of {label!r}. Choose another --threshold.")
    elif own.all():
        found.append(f"It flags every row as {label!r}. Choose another --threshold.")
    fairness = measure_fairness(cv.protected, held_out, predictions)
    if breaches := gate.breaches(figures_by_group(fairness)):
        found.append(f"On held-out rows, {'; '.join(breaches)}.")
    reasons = dict.fromkeys(leak.reason for leak in leaks)
    return found + [f"It may have a leak: {reason}" for reason in reasons]


def refuse(gate: Gate, cv_scores: CVScores, barred: list[str]) -> Verdict:
    """Reject a model for these objections, and name any limits that it breaks besides."""
    limits = judge_first(gate, cv_scores)
    reasons = barred if limits.passed else [*barred, limits.reason]
    return Verdict(False, " ".join(reasons), limits.figures)


def judge_first(gate: Gate, cv_scores: CVScores) -> Verdict:
    """Judge a model that has no champion to beat: by the limits, on the folds' held-out rows."""
    return _within_limits(gate, cv_scores, "There was no champion")


def judge_new_cut(gate: Gate, cv_scores: CVScores) -> Verdict:
    """Judge the champion's own network with a new threshold, which needs no new rows."""
    return _within_limits(
        gate, cv_scores, "It is the champion's network with a new threshold or new reason codes"
    )


def judge(
    gate: Gate,
    cv: CrossValidation,
    model: Model,
    champion: Model,
    rolled_back: Mapping[int, Model] | None = None,
    anchor: Anchor | None = None,
) -> Verdict:
    """Compare the recipe with the champion, by cross-fitting on rows the champion never saw.

    Args:
        model: The recipe's fit on all rows, which is what would be promoted.
        rolled_back: The versions of this same recipe that a person has withdrawn.
        anchor: The champion's anchor, which may be the champion itself.
    """
    if obstacle := _why_incomparable(champion, cv):
        return Verdict(False, f"The champion {obstacle}, so the two cannot be compared. {_BY_HAND}")
    training_set = cv.training_set
    try:
        new = new_rows(champion, cv.dataset, training_set)
    except InputError as fault:
        return Verdict(
            False, f"The champion cannot read this table: {without_cells(str(fault))} {_BY_HAND}"
        )
    counts: dict[str, float | None] = {
        "new_rows": len(new),
        "new_positive_rows": _positives(cv, new),
    }
    try:
        for version, withdrawn in (rolled_back or {}).items():
            if _why_incomparable(withdrawn, cv):
                continue
            unseen = new_rows(withdrawn, cv.dataset, training_set)
            if len(unseen) < _RENEWED_SHARE * len(training_set):
                return Verdict(False, _still_rolled_back(version, len(unseen), cv), counts)
            # The evidence on which it was promoted has been overruled, and a tie will not do.
            new, gate = np.intersect1d(new, unseen), gate.model_copy(update={"tolerance": 0.0})
        verdict = _judge_on(new, gate, cv, model, champion, anchor)
    except InputError as fault:
        # The model of all rows is still worth having.
        verdict = Verdict(False, f"The two could not be compared: {fault}")
    return replace(verdict, figures=counts | verdict.figures)


def is_new_cut(model: Model, champion: Model) -> bool:
    """Test whether the two models share a network, and differ in threshold or reason codes."""

    def parts(of: Model) -> list[Any]:
        network, encoding = of.network, of.encoding
        names = [of.labels, list(of.schema.rules), *(lookup.levels for lookup in encoding.lookups)]
        arrays = [network.units.centers, network.units.widths, network.weights, network.bias]
        return [*names, *arrays, encoding.scaling.center, encoding.scaling.scale]

    ours, theirs = parts(model), parts(champion)
    same_answers = (
        np.array_equal(model.offsets, champion.offsets)
        and model.costs == champion.costs
        and model.info.reason_codes == champion.info.reason_codes
    )
    return not same_answers and len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def fingerprint(cv: CrossValidation) -> str:
    """Hash all that determines a model: rows in any order, column rules, recipe and code."""
    training_set = cv.training_set
    return digest(
        int(hash_rows(cv.dataset, training_set.features).sum()),
        asdict(cv.dataset.schema, dict_factory=_without_size),
        cv.plan.encoding,
        [(choice.name, dict(choice.options)) for choice in cv.plan.choices],
        code_digest(choice.component for choice in cv.plan.choices),
        training_set.labels[training_set.positive],
        training_set.dependence.gap,
        cv.seed,
        cv.keep_rows,
        [asdict(code) for code in cv.reason_codes],
    )


def terms(gate: Gate, champion_version: int | None, barred: bool) -> str:
    """Hash what a decision depends on. A model is judged again only if that changes.

    Args:
        barred: Whether there are objections to the model, which `--trust` can lift.
    """
    return digest(gate.model_dump(include=set(Gate.model_fields)), champion_version, barred)


def _within_limits(gate: Gate, cv_scores: CVScores, ground: str) -> Verdict:
    figures = cv_scores.figures
    limited = figures.keys() & {*gate.floor, *gate.ceiling}
    recorded = {f"challenger/{name}": figures[name] for name in sorted(limited)}
    if breaches := gate.breaches(figures):
        return Verdict(False, f"On held-out rows, {'; '.join(breaches)}.", recorded)
    met = ", and it is within its limits on held-out rows" if recorded else ""
    return Verdict(True, f"{ground}{met}.", recorded)


def _still_rolled_back(version: int, unseen: int, cv: CrossValidation) -> str:
    return (
        f"Version {version} was rolled back, and this is its recipe on nearly the same rows: "
        f"{unseen:,} of {len(cv.training_set):,} are new to it. The recipe is judged again once "
        f"{_RENEWED_SHARE:.0%} are. To lift that, run rbfflow rollback with --to {version}."
    )


def _positives(cv: CrossValidation, rows: Ints) -> int:
    return int(np.count_nonzero(cv.training_set.y[rows] == cv.training_set.positive))


def _judge_on(
    new: Ints, gate: Gate, cv: CrossValidation, model: Model, champion: Model, anchor: Anchor | None
) -> Verdict:
    def suffice(rows: Ints) -> bool:
        return min(_positives(cv, rows), len(rows) - _positives(cv, rows)) >= gate.min_positive

    training_set, seen = cv.training_set, champion.info.seen
    assert seen is not None
    if not suffice(new):
        reason = (
            f"Too few rows are new to the champion: {len(new):,}, with {_positives(cv, new):,} of "
            f"{training_set.labels[training_set.positive]!r}. A comparison needs "
            f"{gate.min_positive:,} of that class and as many others. {_ADDING_UP}"
        )
        return Verdict(False, reason)
    folds = cross_fitting_folds(training_set, new, cv.seed, seen.features_identify)
    if not folds or not suffice(np.concatenate([fold.held_out for fold in folds])):
        return Verdict(False, "Too few of the new rows can be held out with two classes to learn.")
    with collected_notes():
        comparison = _Comparison(gate, cv, model, champion, folds)
        verdict = comparison.verdict()
        if not verdict.passed or anchor is None or _why_unreadable(anchor.model, cv):
            return verdict
        return comparison.against_anchor(verdict, anchor)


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


def _why_incomparable(champion: Model, cv: CrossValidation) -> str | None:
    if champion.info.seen is None:
        gone = ", since its run is gone from the store" if champion.info.seen_digest else ""
        return f"does not remember its training rows{gone}"
    return _why_unreadable(champion, cv)


def _why_unreadable(champion: Model, cv: CrossValidation) -> str | None:
    if missing := champion.schema.lacking(list(cv.dataset.columns)):
        return f"needs the columns {listing(missing)}, which this job does not have"
    if not set(champion.labels) & set(cv.training_set.labels):
        return f"has other classes, {listing(champion.labels)}"
    return None


class _Comparison:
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
            reason = f"The evidence is too thin to rule out {doubt}. {reason} {_ADDING_UP}"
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
            f"{self.ours[self.name]:.3f} against that version's {theirs:.3f}. {_ADDING_UP}"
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


def _without_size(fields: list[tuple[str, object]]) -> dict[str, object]:
    """Leave out a number rule's `size`, which is sampled and so depends on the rows' order."""
    return {name: value for name, value in fields if name != "size"}
