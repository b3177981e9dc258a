"""The gate: a challenger against the job's limits, against chance and against the champion."""

from dataclasses import replace

import numpy as np

from rbfflow.core.errors import InputError, collected_notes, listing
from rbfflow.core.predictions import Predictions
from rbfflow.evaluation.assessment import Assessment, Scored
from rbfflow.evaluation.scoring import predict
from rbfflow.evaluation.trial import Trial
from rbfflow.jobs.gate import Gate
from rbfflow.learning.fitting import fit
from rbfflow.learning.model import Model
from rbfflow.learning.splits import Fold
from rbfflow.promotion.new_rows import new_rows, split_for_judging
from rbfflow.promotion.noise import chance_p_value, paired_gains
from rbfflow.promotion.verdict import Verdict

# On rows with scrambled labels both models score alike, so "no worse" would let noise through.
# The bar is high because a nightly job draws against it again and again.
_CHANCE = 0.001
_BY_HAND = "To replace it all the same, move the alias in MLflow."


def judge_first(gate: Gate, assessment: Assessment) -> Verdict:
    """With no champion there are only the limits, and the folds' held-out rows to judge them."""
    figures = assessment.figures
    recorded = {f"challenger/{name}": figures[name] for name in (*gate.floor, *gate.ceiling)}
    if breaches := gate.breaches(figures):
        return Verdict(False, f"On held-out rows, {'; '.join(breaches)}.", recorded)
    met = ", and it is within its limits on held-out rows" if recorded else ""
    return Verdict(True, f"There was no champion{met}.", recorded)


def judge(gate: Gate, trial: Trial, champion: Model) -> Verdict:
    """Fit the recipe without some of the rows that the champion never saw, and score both there."""
    examples = trial.examples
    if obstacle := _why_incomparable(champion, trial):
        return Verdict(False, f"The champion {obstacle}, so the two cannot be compared. {_BY_HAND}")
    assert champion.origin.seen is not None
    try:
        new = new_rows(champion, trial.dataset, examples)
    except InputError as fault:
        return Verdict(False, f"The champion cannot read this table: {fault} {_BY_HAND}")
    positives = int(np.count_nonzero(examples.y[new] == examples.positive))
    counts: dict[str, float | None] = {"new_rows": len(new), "new_positive_rows": positives}
    twins_leak = champion.origin.seen.features_identify
    fold = split_for_judging(examples, new, gate.min_positive, trial.seed, twins_leak)
    if fold is None:
        reason = (
            f"Too few rows are new to the champion: {len(new):,}, with {positives:,} of "
            f"{examples.labels[examples.positive]!r}. A comparison needs {gate.min_positive:,} of "
            "that class and as many others."
        )
        return Verdict(False, reason, counts)
    if len(np.unique(examples.y[fold.train])) < 2:
        return Verdict(False, "Without the judged rows, no two classes are left to learn.", counts)
    try:
        with collected_notes():
            challenger = fit(examples.take(fold.train), trial.plan, trial.seed).model
        verdict = _compare(gate, trial, fold, challenger, champion)
    except InputError as fault:
        # The model of all rows is still worth having.
        verdict = Verdict(False, f"The two could not be compared: {fault}")
    return replace(verdict, figures=counts | verdict.figures)


def _why_incomparable(champion: Model, trial: Trial) -> str | None:
    if champion.origin.seen is None:
        return "does not remember its training rows"
    columns = list(trial.dataset.columns)
    if missing := [name for name in champion.schema.features if name not in columns]:
        return f"needs the columns {listing(missing)}, which this job does not have"
    if not set(champion.labels) & set(trial.examples.labels):
        return f"has other classes, {listing(champion.labels)}"
    return None


def _compare(gate: Gate, trial: Trial, fold: Fold, challenger: Model, champion: Model) -> Verdict:
    new, old = (_predict(model, champion, trial, fold) for model in (challenger, champion))
    ours, theirs = (Assessment((Scored.of(p, trial.metrics),)).figures for p in (new, old))
    groups = trial.examples.dependence.take(fold.held_out).groups
    gains = paired_gains(new, old, trial.metrics[gate.compare], groups, trial.seed)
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


def _predict(model: Model, champion: Model, trial: Trial, fold: Fold) -> Predictions:
    examples = trial.examples
    columns = trial.dataset.columns.iloc[fold.held_out]
    classes = tuple(dict.fromkeys((*examples.labels, *champion.labels)))
    return predict(model, columns, examples.y[fold.held_out], classes, examples.positive)
