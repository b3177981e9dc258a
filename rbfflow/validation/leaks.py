"""Find leaks: columns that give the target away, and rows with copies on both sides of a fold."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import BaseModel
from sklearn.metrics import average_precision_score

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds, is_year
from rbfflow.data.errors import InputError, collected_notes, listing
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import names_of
from rbfflow.plugin.arguments import Predictions
from rbfflow.training.fitting import fit
from rbfflow.training.guessing import find_copies
from rbfflow.training.splits import Fold
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.scores import CVScores, predict, score
from rbfflow.validation.screening import CERTAIN, MIN_CLASS_ROWS, STRONG, ScreenedRows

_REFITTED_ROWS = 8_000
# The balanced accuracy from which a counter is a leak.
_INFORMATIVE = 0.6
_MAX_STRONG_COLUMNS = 3
_MIN_COPIED_SHARE = 0.05
# It does not depend on the class frequencies, which change when rows are left out.
_METRIC = "roc_auc"
# An average precision that honest columns seldom reach, on a class so many times rarer.
_NEAR_PERFECT, _RARE = 0.95, 4
# Such a score rests on the columns with this share of the importance. Less has to be trusted, so
# that a shift in the shares does not bring the finding back the next night.
_NAMED_SHARE, _TRUSTED_SHARE = 0.9, 0.8
_DROP = (
    "If it is not known at the time of prediction, leave it out with --drop. If it is, say so with "
    "--trust."
)


class Leak(BaseModel):
    """Something that may make a training's scores too high.

    Attributes:
        column: The suspected column. None for rows that are on both sides of a fold.
        reason: What was found, the fix and the effect on the score, in sentences.
        score: One fold's ROC AUC.
        score_without: The same fold's, fitted without all that was flagged, if enough is left.
    """

    column: str | None
    reason: str
    score: float | None = None
    score_without: float | None = None


@dataclass(frozen=True)
class _Finding:
    """A way in which a column predicts the target. It is `certain` if it all but never fails."""

    column: str
    reason: str
    certain: bool


def audit(
    cv: CrossValidation,
    cv_scores: CVScores,
    importance: Mapping[str, float],
    trusted: Collection[str] = (),
) -> list[Leak]:
    """Find the leaks. If there are any, refit one fold without them to measure their effect.

    Args:
        importance: Each feature's permutation importance on the held-out rows.
        trusted: The columns that the user vouches for, which are never flagged.
    """
    # A built column cannot see the future. A column that it is built from is screened itself.
    trusted = [*trusted, *cv.dataset.schema.built]
    leaks = [leak for leak in screen(cv) if leak.column not in trusted]
    leaks = leaks or _joint_leaks(cv, cv_scores, importance, trusted)
    columns = [leak.column for leak in leaks if leak.column is not None]
    copies = len(columns) < len(leaks)
    scored = [n for n, fold in enumerate(cv_scores.folds) if fold.scores[_METRIC] is not None]
    if not leaks or not scored:
        return leaks
    fold, before = cv.folding.folds[scored[-1]], cv_scores.folds[scored[-1]].scores[_METRIC]
    if copies and (codes := _copies(cv)) is not None:
        fold = replace(fold, train=fold.train[~_has_copy(codes, fold.train, fold.held_out)])
    refitted = _predict_without(cv, fold, columns)
    after = refitted and score(refitted, cv.metrics[_METRIC])
    parts = [listing(columns)] if columns else []
    if copies:
        parts.append("the copies")
    removed = " and ".join(parts)
    effect = (
        f"Without {removed}, too little is left to fit."
        if after is None
        else f"Without {removed}, one fold's ROC AUC goes from {before:.3f} to {after:.3f}."
    )
    scores = {"score": before, "score_without": after}
    return [Leak(column=leak.column, reason=f"{leak.reason} {effect}", **scores) for leak in leaks]


def screen(cv: CrossValidation) -> list[Leak]:
    """Find the leaks, without measuring their effect."""
    once = cv.training_set.dependence.originals(len(cv.training_set))
    leaks = suspect_columns(cv.dataset if len(once) == len(cv.dataset.y) else cv.dataset.take(once))
    if copies := _copy_leak(cv):
        leaks.append(copies)
    return leaks


def suspect_columns(dataset: Dataset) -> list[Leak]:
    """Find the columns that give the target away: by value, by being missing, or by order."""
    if (sample := ScreenedRows.of(dataset)) is None:
        return []
    findings = [_single_column_leaks(sample, name) for name in dataset.schema.unbuilt.rules]
    # Where many columns are strong, the task is easy. A leak stands out.
    most = np.clip(len(findings) // 3, 1, _MAX_STRONG_COLUMNS)
    strong = [found for found in findings if found]
    kept = strong if len(strong) <= most else [[f for f in of if f.certain] for of in strong]
    reasons = {found[0].column: found[0].reason for found in kept if found}
    reasons |= _counter_leaks(sample)
    return [Leak(column=name, reason=reason) for name, reason in reasons.items()]


def _joint_leaks(
    cv: CrossValidation,
    cv_scores: CVScores,
    importance: Mapping[str, float],
    trusted: Collection[str],
) -> list[Leak]:
    """Flag the columns behind a near-perfect score on a rare class, which no one of them gives."""
    counts, positive = cv.training_set.table_counts, cv.training_set.positive
    pairs = zip(cv.folding.folds, cv_scores.folds, strict=True)
    scored = {fold: each.predictions for fold, each in pairs if positive in each.predictions.truth}
    hits = sum(np.count_nonzero(each.truth == positive) for each in scored.values())
    if _RARE * counts[positive] > counts.max() or hits < 2 * MIN_CLASS_ROWS * cv.folding.repeats:
        return []
    if (precision := np.mean([_average_precision(p) for p in scored.values()])) < _NEAR_PERFECT:
        return []
    # Columns that repeat each other may all seem to have no importance.
    shares = pd.Series(importance, list(cv.dataset.features), float).fillna(0).clip(lower=1e-12)
    shares = shares.sort_values(ascending=False, kind="stable") / shares.sum()
    is_trusted = shares.index.isin(trusted)
    if shares[is_trusted].sum() >= _TRUSTED_SHARE:
        return []
    others = shares[~is_trusted]
    alone = _predict_without(cv, [*scored][-1], list(others.index))
    if alone and _average_precision(alone) >= _NEAR_PERFECT:
        return []
    columns = others.index[shares[is_trusted].sum() + others.cumsum() - others < _NAMED_SHARE]
    reason = (
        f"The average precision of the rare class {cv.training_set.labels[positive]!r} is "
        f"{precision:.3f}, which is near perfect. It rests on {listing(columns, len(columns))}. "
        "Leave out with --drop those that are not known at the time of prediction, and name the "
        "others with --trust."
    )
    return [Leak(column=name, reason=reason) for name in columns]


def _average_precision(predictions: Predictions) -> float:
    positive, weights = predictions.positive, predictions.sample_weight
    hits, scores = predictions.truth == positive, predictions.scores[:, positive]
    return float(average_precision_score(hits, scores, sample_weight=weights))


def _single_column_leaks(sample: ScreenedRows, name: str) -> list[_Finding]:
    """List the ways in which a column alone predicts the class, the most specific first."""
    kind, values = sample.features.kinds[name], sample.features.column(name)
    missing = (values == "" if kind == "text" else pd.isna(values)).astype(int)
    bins, words = sample.bins(name)
    subject = f"{name!r}, by holding {listing(words)} or not," if words else repr(name)
    # Each test has the accuracy at which setting one class of many apart is suspect. A legitimate
    # measurement often does that well, so values are suspect only if they all but never fail.
    tests = [(bins, subject, CERTAIN)]
    if np.ptp(missing):
        tests.insert(0, (missing, f"Whether {name!r} is missing", STRONG))
    singled = range(len(sample.labels)) if len(sample.labels) > 2 else ()
    findings = []
    for codes, what, level in tests:
        for only in (None, *singled):
            accuracy = sample.accuracy(codes, only)
            if accuracy.reaches(STRONG if only is None else level):
                revealed = "the target" if only is None else f"the class {sample.labels[only]!r}"
                reason = (
                    f"{what} gives {revealed} away on its own, with a balanced accuracy of "
                    f"{accuracy.value:.0%}. {_DROP}"
                )
                findings.append(_Finding(name, reason, only is None and accuracy.reaches(CERTAIN)))
    return findings


def _counter_leaks(sample: ScreenedRows) -> Iterator[tuple[str, str]]:
    """Yield the numeric columns that count rows or time, and predict the class by that.

    Dates and years are left out, since the split itself looks at those.
    """
    features, times = sample.features, sample.dataset.times
    orderings = {"the order of the rows": sample.rows.astype(float)}
    orderings |= {repr(name): features.column(name) for name in names_of(features.kinds, "date")}
    if times is not None:
        orderings["time"] = as_seconds(times.iloc[sample.rows])
    for name in names_of(features.kinds, "numeric"):
        values = features.column(name)
        if is_year(name, values) or (times is not None and name == times.name):
            continue
        followed = [what for what, order in orderings.items() if _follows(values, order)]
        if not followed:
            continue
        accuracy = sample.accuracy(sample.quantile_bins(values))
        if accuracy.reaches(_INFORMATIVE):
            reason = (
                f"{name!r} follows {followed[0]}, and predicts the target with a balanced "
                f"accuracy of {accuracy.value:.0%}. Later rows will lie beyond its range. Leave "
                "it out with --drop, or validate with --time."
            )
            yield name, reason


def _follows(values: Floats, ordering: Floats) -> bool:
    """Test whether the values rise or fall steadily with the ordering.

    A table that is merely sorted by a measurement does not pass: a measurement has ties, and thin
    tails.
    """
    known = ~np.isnan(values + ordering)
    values, ordering = values[known], ordering[known]
    if known.mean() < 0.5 or not np.ptp(values) or not np.ptp(ordering):
        return False
    evenness = abs(np.corrcoef(values / np.abs(values).max(), ordering)[0, 1])
    return bool(evenness > 0.99 or (evenness > 0.9 and len(np.unique(values)) > len(values) / 2))


def _has_copy(codes: Ints, rows: Ints, among: Ints) -> Bools:
    return np.isin(codes[rows], codes[among])


def _copies(cv: CrossValidation) -> Ints | None:
    """Find the copies that the split has not left out, as with `--split random`."""
    rows = cv.training_set
    return None if rows.dependence.copies is not None else find_copies(rows.features, rows.y)


def _copy_leak(cv: CrossValidation) -> Leak | None:
    """Report held-out rows that have a copy among the training rows, if a class has many."""
    if (codes := _copies(cv)) is None:
        return None
    y, folds = cv.training_set.y, cv.folding.folds[: len(cv.folding.folds) // cv.folding.repeats]
    rows = np.concatenate([fold.held_out for fold in folds])
    has_copy = np.concatenate([_has_copy(codes, fold.held_out, fold.train) for fold in folds])
    held_out, copied = np.bincount(y[rows]), np.bincount(y[rows], has_copy)
    shares = (copied >= 2 * MIN_CLASS_ROWS) * copied / held_out.clip(min=1)
    if shares.max() < _MIN_COPIED_SHARE:
        return None
    reason = (
        f"{has_copy.sum():,} of {len(rows):,} held-out rows have a copy among their fold's "
        f"training rows, as do {shares.max():.0%} of the class "
        f"{cv.training_set.labels[shares.argmax()]!r}. Remove the copies, or let rbfflow make the "
        "folds, with --split auto and --folds."
    )
    return Leak(column=None, reason=reason)


def _predict_without(cv: CrossValidation, fold: Fold, columns: list[str]) -> Predictions | None:
    """Refit the fold without these columns, and predict. None if too little is left to fit."""
    whole, schema = cv.training_set, cv.dataset.schema
    built = schema.built.items()
    columns = [*columns, *(n for n, each in built if set(columns) & {*each.numbers, *each.keys})]
    rules = {name: rule for name, rule in schema.rules.items() if name not in columns}
    if not rules or len(np.unique(whole.y[fold.train])) < 2:
        return None
    features = cv.as_scored.features.drop(columns=columns)
    dataset = replace(cv.dataset, features=features, schema=replace(schema, rules=rules))
    rest = replace(whole, features=dataset.typed, schema=dataset.schema)
    rng = np.random.default_rng(cv.seed)
    rows = fold.train[balanced_sample(whole.y[fold.train], _REFITTED_ROWS, rng)]
    try:
        with collected_notes():  # The folds have already reported them.
            model = fit(rest.take(rows), cv.plan, cv.seed).model
    except InputError:  # The recipe may need more rows than are left.
        return None
    return predict(model, dataset, fold.held_out, whole.labels, whole.positive)
