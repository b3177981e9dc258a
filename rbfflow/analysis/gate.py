"""The gate: a challenger against the job's limits, against chance and against the champion."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from rbfflow.analysis.cross_validation import CrossValidation
from rbfflow.analysis.new_rows import new_rows, split_for_judging
from rbfflow.analysis.scores import CVScores, Scored, predict
from rbfflow.analysis.significance import chance_p_value, paired_gains
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, listing
from rbfflow.jobs.gate import Gate
from rbfflow.model.model import Model
from rbfflow.model.seen import hash_rows
from rbfflow.plugin.arguments import Predictions
from rbfflow.plugin.provenance import code_digest
from rbfflow.training.fitting import fit
from rbfflow.training.splits import Fold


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
_BY_HAND = "To replace it all the same, move the alias in MLflow."


def judge_first(gate: Gate, cv_scores: CVScores) -> Verdict:
    """With no champion there are only the limits, and the folds' held-out rows to judge them."""
    figures = cv_scores.figures
    recorded = {f"challenger/{name}": figures[name] for name in (*gate.floor, *gate.ceiling)}
    if breaches := gate.breaches(figures):
        return Verdict(False, f"On held-out rows, {'; '.join(breaches)}.", recorded)
    met = ", and it is within its limits on held-out rows" if recorded else ""
    return Verdict(True, f"There was no champion{met}.", recorded)


def judge(gate: Gate, cv: CrossValidation, champion: Model) -> Verdict:
    """Fit the recipe without some of the rows that the champion never saw, and score both there."""
    training_set = cv.training_set
    if obstacle := _why_incomparable(champion, cv):
        return Verdict(False, f"The champion {obstacle}, so the two cannot be compared. {_BY_HAND}")
    assert champion.info.seen is not None
    try:
        new = new_rows(champion, cv.dataset, training_set)
    except InputError as fault:
        return Verdict(False, f"The champion cannot read this table: {fault} {_BY_HAND}")
    positives = int(np.count_nonzero(training_set.y[new] == training_set.positive))
    counts: dict[str, float | None] = {"new_rows": len(new), "new_positive_rows": positives}
    twins_leak = champion.info.seen.features_identify
    fold = split_for_judging(training_set, new, gate.min_positive, cv.seed, twins_leak)
    if fold is None:
        reason = (
            f"Too few rows are new to the champion: {len(new):,}, with {positives:,} of "
            f"{training_set.labels[training_set.positive]!r}. A comparison needs "
            f"{gate.min_positive:,} of that class and as many others."
        )
        return Verdict(False, reason, counts)
    if len(np.unique(training_set.y[fold.train])) < 2:
        return Verdict(False, "Without the judged rows, no two classes are left to learn.", counts)
    try:
        with collected_notes():
            challenger = fit(training_set.take(fold.train), cv.plan, cv.seed).model
        verdict = _compare(gate, cv, fold, challenger, champion)
    except InputError as fault:
        # The model of all rows is still worth having.
        verdict = Verdict(False, f"The two could not be compared: {fault}")
    return replace(verdict, figures=counts | verdict.figures)


def _why_incomparable(champion: Model, cv: CrossValidation) -> str | None:
    if champion.info.seen is None:
        return "does not remember its training rows"
    if missing := champion.schema.lacking(list(cv.dataset.columns)):
        return f"needs the columns {listing(missing)}, which this job does not have"
    if not set(champion.labels) & set(cv.training_set.labels):
        return f"has other classes, {listing(champion.labels)}"
    return None


def _compare(
    gate: Gate, cv: CrossValidation, fold: Fold, challenger: Model, champion: Model
) -> Verdict:
    new, old = (_predict(model, champion, cv, fold) for model in (challenger, champion))
    ours, theirs = (CVScores((Scored.of(p, cv.metrics),)).figures for p in (new, old))
    groups = cv.training_set.dependence.take(fold.held_out).groups
    gains = paired_gains(new, old, cv.metrics[gate.compare], groups, cv.seed)
    loss_share = float(np.mean(gains < 0)) if len(gains) else None
    p_value = chance_p_value(new)
    figures = {
        "judged_rows": len(new.truth),
        "judged_positive_rows": int(np.count_nonzero(new.truth == new.positive)),
        "loss_share": loss_share,
        "chance_p_value": p_value,
        **{f"challenger/{name}": value for name, value in ours.items()},
        **{f"champion/{name}": value for name, value in theirs.items()},
    }

    faults = gate.breaches(ours)
    if p_value >= _CHANCE:
        faults.append(f"it is not clearly better than chance (p = {p_value:.2g})")
    rows = f"On {len(new.truth):,} rows that neither model saw"
    if loss_share is None or ours[gate.compare] is None or theirs[gate.compare] is None:
        faults.append(f"{gate.compare} is undefined")
        return Verdict(False, f"{rows}, {'; '.join(faults)}.", figures)
    if loss_share >= gate.confidence:
        faults.append(f"it is worse in {loss_share:.0%} of bootstrap resamples")
    scores = (
        f"{rows}, {gate.compare} is {ours[gate.compare]:.3f} against the champion's "
        f"{theirs[gate.compare]:.3f}."
    )
    why = f" It fails: {'; '.join(faults)}." if faults else ""
    return Verdict(not faults, scores + why, figures)


def _predict(model: Model, champion: Model, cv: CrossValidation, fold: Fold) -> Predictions:
    training_set = cv.training_set
    classes = tuple(dict.fromkeys((*training_set.labels, *champion.labels)))
    return predict(model, cv.dataset, fold.held_out, classes, training_set.positive)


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
