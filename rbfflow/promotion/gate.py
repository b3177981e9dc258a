"""The gate: a challenger against the job's limits, against chance and against the champion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri

from rbfflow.data.arrays import Ints
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, listing
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_rows
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.catalogue import code_digest
from rbfflow.promotion.criteria import criterion
from rbfflow.promotion.keys import Gate
from rbfflow.promotion.new_rows import cross_fitting_folds, new_rows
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


class Rollback(BaseModel):
    """A move of the alias by hand.

    Attributes:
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


class Promotion(BaseModel):
    """What became of a model in the registry.

    Attributes:
        version: Its version. If the decision is `unchanged`, the earlier one that it repeats.
        champion: The version that has the alias now.
        figures: What the decision rests on.
    """

    name: str
    version: int
    decision: Literal["promoted", "rejected", "unchanged"]
    reason: str
    champion: int | None
    figures: dict[str, float | None]

    def __str__(self) -> str:
        if self.decision == "promoted":
            return f"Version {self.version} of {self.name} is the new champion. {self.reason}"
        news = f"Version {self.version} of {self.name} is not promoted"
        news = news if self.decision == "rejected" else f"No new version of {self.name}"
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return f"{news}; {stays}. {self.reason}"


@dataclass(frozen=True)
class Verdict:
    """Whether the challenger may become the champion.

    Attributes:
        reason: Why, in whole sentences.
        figures: What it rests on.
    """

    passed: bool
    reason: str
    figures: dict[str, float | None] = field(default_factory=dict)


# On rows with scrambled labels both models score alike, so "no worse" would let noise through.
# The bar is high because a nightly job draws against it again and again.
_CHANCE = 0.001
# Until this share of the table is new to a version that was rolled back, its recipe gives the
# same model over again.
_RENEWED_SHARE = 0.1
_BY_HAND = "To replace it all the same, move the alias with rbfflow rollback --to."
_ADDING_UP = "The rows stay new, and add up."


def judge_first(gate: Gate, cv_scores: CVScores) -> Verdict:
    """With no champion there are only the limits, and the folds' held-out rows to judge them."""
    return _within_limits(gate, cv_scores, "There was no champion")


def judge_new_cut(gate: Gate, cv_scores: CVScores) -> Verdict:
    """The champion's own network needs no new rows: its cut is the best by the job's rule."""
    return _within_limits(gate, cv_scores, "It is the champion's network at a new cut")


def _within_limits(gate: Gate, cv_scores: CVScores, ground: str) -> Verdict:
    figures = cv_scores.figures
    recorded = {f"challenger/{name}": figures[name] for name in (*gate.floor, *gate.ceiling)}
    if breaches := gate.breaches(figures):
        return Verdict(False, f"On held-out rows, {'; '.join(breaches)}.", recorded)
    met = ", and it is within its limits on held-out rows" if recorded else ""
    return Verdict(True, f"{ground}{met}.", recorded)


def is_new_cut(model: Model, champion: Model) -> bool:
    """Whether the two give every row the same outputs, and differ in how they decide on them."""

    def parts(of: Model) -> list[Any]:
        network, encoding = of.network, of.encoding
        names = [of.labels, list(of.schema.rules), *(lookup.levels for lookup in encoding.lookups)]
        arrays = [network.units.centers, network.units.widths, network.weights, network.bias]
        return [*names, *arrays, encoding.scaling.center, encoding.scaling.scale]

    ours, theirs = parts(model), parts(champion)
    same_cut = np.array_equal(model.offsets, champion.offsets) and model.costs == champion.costs
    return not same_cut and len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def judge(
    gate: Gate,
    cv: CrossValidation,
    model: Model,
    champion: Model,
    rolled_back: Mapping[int, Model] | None = None,
) -> Verdict:
    """Score the champion, and the recipe by cross-fitting, on the rows that the champion never saw.

    Args:
        model: The recipe's fit on all rows, which is what would be promoted.
        rolled_back: The versions of this same recipe that a person has withdrawn.
    """
    if obstacle := _why_incomparable(champion, cv):
        return Verdict(False, f"The champion {obstacle}, so the two cannot be compared. {_BY_HAND}")
    training_set = cv.training_set
    try:
        new = new_rows(champion, cv.dataset, training_set)
    except InputError as fault:
        return Verdict(False, f"The champion cannot read this table: {fault} {_BY_HAND}")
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
        verdict = _judge_on(new, gate, cv, model, champion)
    except InputError as fault:
        # The model of all rows is still worth having.
        verdict = Verdict(False, f"The two could not be compared: {fault}")
    return replace(verdict, figures=counts | verdict.figures)


def _still_rolled_back(version: int, unseen: int, cv: CrossValidation) -> str:
    return (
        f"Version {version} was rolled back, and this is its recipe on nearly the same rows: "
        f"{unseen:,} of {len(cv.training_set):,} are new to it. The recipe is judged again once "
        f"{_RENEWED_SHARE:.0%} are. To lift that, run rbfflow rollback with --to {version}."
    )


def _positives(cv: CrossValidation, rows: Ints) -> int:
    return int(np.count_nonzero(cv.training_set.y[rows] == cv.training_set.positive))


def _judge_on(new: Ints, gate: Gate, cv: CrossValidation, model: Model, champion: Model) -> Verdict:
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
    if not folds or not suffice(rows := np.concatenate([fold.held_out for fold in folds])):
        return Verdict(False, "Too few of the new rows can be held out with two classes to learn.")
    classes = tuple(dict.fromkeys((*training_set.labels, *champion.labels)))
    with collected_notes():
        old, refitted = (
            predict(each, cv.dataset, rows, classes, training_set.positive)
            for each in (champion, model)
        )
        groups = training_set.dependence.take(rows).groups
        contest = _Contest(gate, cv, champion, _cross_fitted(cv, folds, old), old, refitted, groups)
        return contest.verdict()


def _cross_fitted(cv: CrossValidation, folds: list[Fold], like: Predictions) -> Predictions:
    """The recipe's answers for the rows of `like`, each from a fit that never saw the row."""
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
        return "does not remember its training rows"
    if missing := champion.schema.lacking(list(cv.dataset.columns)):
        return f"needs the columns {listing(missing)}, which this job does not have"
    if not set(champion.labels) & set(cv.training_set.labels):
        return f"has other classes, {listing(champion.labels)}"
    return None


class _Contest:
    """Three sets of answers for the same rows: cross-fitted, the champion's and the refit's."""

    def __init__(
        self,
        gate: Gate,
        cv: CrossValidation,
        champion: Model,
        new: Predictions,
        old: Predictions,
        refitted: Predictions,
        groups: Ints | None,
    ) -> None:
        self.gate, self.new, self.old, self.refitted, self.groups = gate, new, old, refitted, groups
        self.name, self.metric = (
            criterion(cv.plan.threshold, champion.costs, cv.metrics)
            if gate.compare is None
            else (gate.compare, cv.metrics[gate.compare])
        )
        metrics = {**cv.metrics, self.name: self.metric}
        self.ours, self.theirs = (CVScores((Scored.of(p, metrics),)).figures for p in (new, old))
        self.gains = paired_gains(new, old, self.metric, groups, cv.seed)
        self.margin = gate.tolerance * lead_over_chance(old, self.metric, cv.seed)
        self.p_value = chance_p_value(new)
        self.cuts = cv.plan.threshold.spec, champion.info.recipe["threshold"]

    def verdict(self) -> Verdict:
        ours, theirs, faults = self.ours[self.name], self.theirs[self.name], self._breaches()
        rows = f"On {len(self.new.truth):,} rows that neither model saw"
        if ours is None or theirs is None or not len(self.gains):
            faults.append(f"{self.name} is undefined")
            return Verdict(False, f"{rows}, {'; '.join(faults)}.", self._figures())
        reason = f"{rows}, {self.name} is {ours:.3f} against the champion's {theirs:.3f}."
        faults += self._losses(theirs)
        if faults:
            reason += f" It fails: {'; '.join(faults)}."
        elif doubt := self._doubt():
            reason += f" The evidence is too thin to rule out {doubt}. {_ADDING_UP}"
            faults.append(doubt)
        if self.cuts[0] != self.cuts[1]:
            reason += " Its threshold is {}, and the champion's {}.".format(*self.cuts)
        return Verdict(not faults, reason, self._figures())

    def _breaches(self) -> list[str]:
        lucky = f"it is not clearly better than chance (p = {self.p_value:.2g})"
        return self.gate.breaches(self.ours) + [lucky] * (self.p_value >= _CHANCE)

    def _losses(self, theirs: float) -> list[str]:
        if (share := np.mean(self.gains < 0)) >= self.gate.confidence:
            return [f"it is worse in {share:.0%} of bootstrap resamples"]
        # Its own training rows flatter a model, so they can tell against it but never for it.
        own = score(self.refitted, self.metric)
        sign = 1 if self.metric.instance.higher_is_better else -1
        if own is not None and sign * (own - theirs) < -self.margin:
            return [f"its fit on all rows has only {own:.3f} there, though it has seen them"]
        return []

    def _doubt(self) -> str | None:
        """The loss that these rows leave open, unless the challenger is clearly better."""
        confidence = self.gate.confidence
        if np.mean(self.gains > 0) >= confidence:
            return None
        if np.mean(self.gains >= -self.margin) < confidence:
            return f"a loss of over {self.margin:.2g}"
        # Two cuts may agree on a few rows by luck. The ranking draws on every row.
        ours, theirs, error = paired_auc(self.new, self.old, self.groups)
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


def fingerprint(cv: CrossValidation) -> str:
    """Of the rows, their columns' rules, the recipe and the code. A query may reorder the rows."""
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
    )


def _without_size(fields: list[tuple[str, object]]) -> dict[str, object]:
    """A number rule's size comes from a sample of the rows, so it would follow their order."""
    return {name: value for name, value in fields if name != "size"}


def terms(gate: Gate, champion_version: int | None) -> str:
    """Of what a model was judged against. Only under other terms is it judged again."""
    return digest(gate.model_dump(include=set(Gate.model_fields)), champion_version)
