"""Decide whether a new model, the challenger, may replace the champion.

Any model, even the first, must beat chance, catch something, show no leak and keep the job's
limits. A challenger must also be no worse than the champion, on rows that neither has seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rbfflow.data.arrays import Ints
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, listing, without_cells
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_rows
from rbfflow.plugin.provenance import code_digest
from rbfflow.promotion.contest import ADDING_UP, Anchor, Contest
from rbfflow.promotion.keys import Gate
from rbfflow.promotion.new_rows import cross_fitting_folds, new_rows
from rbfflow.promotion.outcomes import Verdict
from rbfflow.validation.comparison import beats_chance
from rbfflow.validation.cross_validation import CrossValidation, pooled
from rbfflow.validation.fairness import GroupFairness, figures_by_group
from rbfflow.validation.leaks import Leak
from rbfflow.validation.scores import CVScores

# Until this share of the table is new to a version that was rolled back, its recipe gives the
# same model over again.
_RENEWED_SHARE = 0.1
_TRIED_ROWS = 10_000
_BY_HAND = "To replace it all the same, move the alias with rbfflow rollback --to."


def objections(
    gate: Gate,
    cv: CrossValidation,
    cv_scores: CVScores,
    model: Model,
    leaks: Sequence[Leak],
    fairness: Sequence[GroupFairness],
) -> list[str]:
    """List, in sentences, what bars a model from being champion whatever it is compared with."""
    found, (_, predictions) = [], pooled(cv, cv_scores)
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
            if _why_unreadable(withdrawn, cv):
                continue
            if withdrawn.info.seen is None:
                return Verdict(False, _rolled_back_and_forgotten(version), counts)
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
        training_set.dependence.columns,
        training_set.dependence.was_guessed,
        dict(training_set.constraints),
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


def _rolled_back_and_forgotten(version: int) -> str:
    return (
        f"Version {version} was rolled back, and this is its recipe. Its run is gone from the "
        "store, so nothing tells which rows are new to it. To lift the hold, give this version to "
        f"rbfflow promote with --overrule, or delete version {version} in MLflow."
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
            f"{gate.min_positive:,} of that class and as many others. {ADDING_UP}"
        )
        return Verdict(False, reason)
    folds = cross_fitting_folds(training_set, new, cv.seed, seen.features_identify)
    if not folds or not suffice(np.concatenate([fold.held_out for fold in folds])):
        return Verdict(False, "Too few of the new rows can be held out with two classes to learn.")
    with collected_notes():
        contest = Contest(gate, cv, model, champion, folds)
        verdict = contest.verdict()
        if not verdict.passed or anchor is None or _why_unreadable(anchor.model, cv):
            return verdict
        return contest.against_anchor(verdict, anchor)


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


def _without_size(fields: list[tuple[str, object]]) -> dict[str, object]:
    """Leave out a number rule's `size`, which is sampled and so depends on the rows' order."""
    return {name: value for name, value in fields if name != "size"}
