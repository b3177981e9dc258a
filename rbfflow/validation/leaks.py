"""The leak audit: columns that tell more than they could in use, and rows on both sides of a fold.

Screening fits no network. Each column is cut into bins, and a row is given the class that leads in
its bin among other rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds, is_year
from rbfflow.data.errors import InputError, collected_notes, listing
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features, Texts, names_of
from rbfflow.model.text import words_of
from rbfflow.training.fitting import fit
from rbfflow.training.splits import Fold
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.scores import CVScores, predict, score


class Leak(BaseModel):
    """Something that may flatter a training's scores.

    Attributes:
        column: None for rows that are on both sides of a fold.
        reason: What was found, the fix and the effect on the score, in sentences.
        score: One fold's ROC AUC.
        score_without: The same fold's, fitted without all that was flagged, if enough is left.
    """

    column: str | None
    reason: str
    score: float | None = None
    score_without: float | None = None


MIN_CLASS_ROWS = 5
_SCREENED_ROWS = 6_000
_REFITTED_ROWS = 8_000
_FOLDS = 5
_BINS_PER_CLASS = 6
# Balanced accuracies. A leak that is right on 90% of rows measures 85% in a small table.
_STRONG, _CERTAIN, _INFORMATIVE = 0.85, 0.98, 0.6
_MAX_STRONG_COLUMNS = 3
_MIN_COPIED_SHARE = 0.05
# It does not move with the class frequencies, which leaving rows out changes.
_METRIC = "roc_auc"
_DROP = "If it is not known at the time of prediction, leave it out with --drop."


def audit(cv: CrossValidation, cv_scores: CVScores) -> list[Leak]:
    """What may flatter the scores. If anything does, one fold is fitted again without all of it."""
    leaks = screen(cv)
    columns = [leak.column for leak in leaks if leak.column is not None]
    copies = len(columns) < len(leaks)
    scored = [n for n, fold in enumerate(cv_scores.folds) if fold.scores[_METRIC] is not None]
    if not leaks or not scored:
        return leaks
    fold, before = cv.folding.folds[scored[-1]], cv_scores.folds[scored[-1]].scores[_METRIC]
    if copies:
        originals = _originals(cv.dataset.features)
        fold = replace(fold, train=fold.train[~_has_twin(originals, fold.train, fold.held_out)])
    after = _score_without(cv, fold, columns)
    removed = " and ".join([listing(columns)] * bool(columns) + ["the copies"] * copies)
    effect = (
        f"Without {removed}, too little is left to fit."
        if after is None
        else f"Without {removed}, one fold's ROC AUC goes from {before:.3f} to {after:.3f}."
    )
    scores = {"score": before, "score_without": after}
    return [Leak(column=leak.column, reason=f"{leak.reason} {effect}", **scores) for leak in leaks]


def screen(cv: CrossValidation) -> list[Leak]:
    """What the audit flags, without the scores."""
    return suspect_columns(cv.dataset) + ([copies] if (copies := _copies(cv)) else [])


def suspect_columns(dataset: Dataset) -> list[Leak]:
    """The columns that give the target away, by their values, their gaps or their order."""
    if (sample := _Sample.of(dataset)) is None:
        return []
    findings = [_giveaways(sample, name) for name in sample.features.kinds]
    # Where many columns are strong, the task is easy. A leak stands out.
    most = np.clip(len(findings) // 3, 1, _MAX_STRONG_COLUMNS)
    strong = [found for found in findings if found]
    kept = strong if len(strong) <= most else [[f for f in of if f.certain] for of in strong]
    reasons = {found[0].column: found[0].reason for found in kept if found}
    reasons |= _counters(sample)
    return [Leak(column=name, reason=reason) for name, reason in reasons.items()]


@dataclass(frozen=True)
class _Accuracy:
    """A balanced accuracy with its standard error."""

    value: float
    error: float

    def reaches(self, level: float) -> bool:
        """With a dozen rows in a class, one column of many would reach it by chance."""
        return self.value >= level and self.value - 2 * self.error >= max(level - 0.1, 0.55)


@dataclass(frozen=True)
class _Finding:
    column: str
    reason: str
    certain: bool


@dataclass(frozen=True, eq=False)
class _Sample:
    """Equally many rows of each class where possible, without the classes too small to judge.

    Attributes:
        rows: Their positions in the data set.
        folds: Each row's fold. A group's rows share one.
    """

    dataset: Dataset
    rows: Ints
    y: Ints
    labels: list[str]
    folds: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> "_Sample | None":
        rng, y = np.random.default_rng(0), pd.factorize(dataset.y)[0]
        judged = np.flatnonzero(np.bincount(y)[y] >= MIN_CLASS_ROWS)
        rows = judged[balanced_sample(y[judged], _SCREENED_ROWS, rng)]
        y, labels = pd.factorize(dataset.y.iloc[rows], sort=True)
        groups = pd.factorize(rows if dataset.groups is None else dataset.groups.iloc[rows])[0]
        folds = rng.permutation(len(rows))[groups] % _FOLDS
        return cls(dataset, rows, y, list(labels), folds) if len(labels) > 1 else None

    @cached_property
    def features(self) -> Features:
        return self.dataset.typed.take(self.rows)

    def accuracy(self, bins: Ints, only: int | None = None) -> _Accuracy:
        """How well the bins tell the classes apart, or `only` that class from the rest."""
        y = self.y if only is None else (self.y == only).astype(int)
        sizes = np.bincount(y)
        # Only the pairs of a bin and a class that occur, since all pairs could be millions.
        pairs, pair = np.unique(bins * len(sizes) + y, return_inverse=True)
        _, starts, bin_of = np.unique(pairs // len(sizes), return_index=True, return_inverse=True)
        totals = self._in_other_folds(y).clip(min=1)[:, pairs % len(sizes)]
        shares = self._in_other_folds(pair) / totals
        best = np.maximum.reduceat(shares, starts, axis=1)[:, bin_of]
        leaders = np.add.reduceat(shares == best, starts, axis=1, dtype=int)[:, bin_of]
        credit = (shares == best) / np.where(best > 0, leaders, len(sizes))
        right = np.bincount(y, credit[self.folds, pair])
        cautious = (right + 1) / (sizes + 2)
        error = np.sqrt((cautious * (1 - cautious) / sizes).sum()) / len(sizes)
        return _Accuracy(float((right / sizes).mean()), float(error))

    def _in_other_folds(self, codes: Ints) -> Ints:
        """How many rows outside each fold have each code, as (folds, codes)."""
        width = codes.max() + 1
        counts = np.bincount(self.folds * width + codes, minlength=_FOLDS * width)
        return np.bincount(codes) - counts.reshape(_FOLDS, width)

    def ranges(self, values: Floats) -> Ints:
        """Bins of equal weight with the classes counting alike, and one for missing values."""
        distinct, codes = np.unique(values, return_inverse=True)
        weights = np.bincount(codes, 1 / np.bincount(self.y)[self.y])
        bins = ((weights.cumsum() - weights / 2) * _BINS_PER_CLASS).astype(int)
        return np.where(np.isnan(distinct), 0, bins + 1)[codes]

    def sharpest(self, values: Floats) -> Ints:
        """Those bins or, where they come close, the class by cuts fitted to the other folds."""
        bins = self.ranges(values)
        if not _STRONG - 0.1 <= (coarse := self.accuracy(bins).value) < _CERTAIN:
            return bins
        ranks, told = np.unique(values, return_inverse=True)[1][:, None], np.empty_like(self.y)
        tree = DecisionTreeClassifier(max_leaf_nodes=len(self.labels), class_weight="balanced")
        for held in (self.folds == fold for fold in np.unique(self.folds)):
            told[held] = tree.fit(ranks[~held], self.y[~held]).predict(ranks[held])
        return told if self.accuracy(told).value > coarse else bins


def _giveaways(sample: _Sample, name: str) -> list[_Finding]:
    """The ways in which a column alone tells the class, the most specific first."""
    kind, values = sample.features.kinds[name], sample.features.column(name)
    gaps = (values == "" if kind == "text" else pd.isna(values)).astype(int)
    if kind == "text":
        bins, words = _telling_words(values, sample.y)
        subject = f"{name!r}, by holding {listing(words)} or not,"
    else:
        bins = pd.factorize(values.codes)[0] if kind == "nominal" else sample.sharpest(values)
        subject = repr(name)
    # An honest measurement often sets one class of many apart, so it must do so without fail.
    tests = [(gaps, f"Whether {name!r} is missing", _STRONG)] * int(np.ptp(gaps))
    tests += [(bins, subject, _CERTAIN)]
    singled = range(len(sample.labels)) if len(sample.labels) > 2 else ()
    findings = []
    for codes, what, level in tests:
        for only in (None, *singled):
            accuracy = sample.accuracy(codes, only)
            if accuracy.reaches(_STRONG if only is None else level):
                told = "the target" if only is None else f"the class {sample.labels[only]!r}"
                reason = (
                    f"{what} gives {told} away on its own, with a balanced accuracy of "
                    f"{accuracy.value:.0%}. {_DROP}"
                )
                findings.append(_Finding(name, reason, only is None and accuracy.reaches(_CERTAIN)))
    return findings


def _telling_words(texts: Texts, y: Ints) -> tuple[Ints, list[str]]:
    """Bins by the one word that best marks each class. An honest text needs many words to tell."""
    documents = [sorted(set(words_of(text))) or [""] for text in texts]
    codes, words = pd.factorize(np.array(list(chain.from_iterable(documents)), dtype=object))
    rows = np.repeat(np.arange(len(texts)), [len(document) for document in documents])
    shares = csr_array((1 / np.bincount(y)[y[rows]], (y[rows], codes))).toarray()
    leads = shares - shares.mean(axis=0)
    marks = np.abs(leads[:1]).argmax(axis=1) if len(shares) == 2 else leads.argmax(axis=1)
    held = [np.bincount(rows[codes == mark], minlength=len(texts)) for mark in marks]
    return np.unique(held, axis=1, return_inverse=True)[1].ravel(), list(words[np.unique(marks)])


def _counters(sample: _Sample) -> Iterator[tuple[str, str]]:
    """Numbers that count rows or time, where the class depends on that.

    Dates and years are left out: a fit notes a rate that changes over those.
    """
    features, times = sample.features, sample.dataset.times
    clocks = {"the order of the rows": sample.rows.astype(float)}
    clocks |= {repr(name): features.column(name) for name in names_of(features.kinds, "date")}
    if times is not None:
        clocks["time"] = as_seconds(times.iloc[sample.rows])
    for name in names_of(features.kinds, "numeric"):
        values = features.column(name)
        if is_year(name, values) or (times is not None and name == times.name):
            continue
        clock = next((clock for clock in clocks if _follows(values, clocks[clock])), None)
        if clock and (accuracy := sample.accuracy(sample.ranges(values))).reaches(_INFORMATIVE):
            reason = (
                f"{name!r} follows {clock}, and tells the target with a balanced accuracy of "
                f"{accuracy.value:.0%}. Later rows will lie beyond its range. Leave it out with "
                "--drop, or validate with --time."
            )
            yield name, reason


def _follows(values: Floats, clock: Floats) -> bool:
    """Whether the values rise or fall steadily with the clock.

    A table may just be sorted by a measurement, but that has both ties and thin tails.
    """
    known = ~np.isnan(values + clock)
    values, clock = values[known], clock[known]
    if known.mean() < 0.5 or not np.ptp(values) or not np.ptp(clock):
        return False
    evenness = abs(np.corrcoef(values / np.abs(values).max(), clock)[0, 1])
    return bool(evenness > 0.99 or (evenness > 0.9 and len(np.unique(values)) > len(values) / 2))


def _originals(features: pd.DataFrame) -> Ints:
    """One number for all the rows with the same features."""
    return pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]


def _has_twin(originals: Ints, rows: Ints, among: Ints) -> Bools:
    return np.bincount(originals[among], minlength=len(originals))[originals[rows]] > 0


def _copies(cv: CrossValidation) -> Leak | None:
    """Held-out rows that training has too.

    Rows of few distinct values repeat by chance, and will in use as well. Copies are far more
    frequent than that, and agree on their class.
    """
    y, folds = cv.training_set.y, cv.folding.folds[: len(cv.folding.folds) // cv.folding.repeats]

    def twinned(numbers: Ints) -> Ints:
        rows = [fold.held_out[_has_twin(numbers, fold.held_out, fold.train)] for fold in folds]
        return np.bincount(y[np.concatenate(rows)], minlength=y.max() + 1)

    originals = _originals(cv.dataset.features)
    held_out, twins = twinned(np.zeros_like(y)), twinned(originals)
    many = twins >= np.maximum(_MIN_COPIED_SHARE * held_out, 2 * MIN_CLASS_ROWS)
    if not many.any():
        return None
    mixed = pd.Series(y).groupby(originals).transform("nunique").to_numpy() > 1
    agreeing = twinned(np.where(mixed, np.arange(len(y)), _firsts(originals)))
    by_chance = twinned(_originals(_shuffled(cv.dataset.features, y)))
    if (agreeing < 0.9 * twins).any() or not (many & (twins > 3 * by_chance)).any():
        return None
    most = int((many * twins / held_out.clip(min=1)).argmax())
    reason = (
        f"{twins.sum():,} of {held_out.sum():,} held-out rows have a copy among their fold's "
        f"training rows, as do {twins[most] / held_out[most]:.0%} of the class "
        f"{cv.training_set.labels[most]!r}. Remove the copies, or keep them together with --group."
    )
    return Leak(column=None, reason=reason)


def _firsts(originals: Ints) -> Ints:
    return np.unique(originals, return_index=True)[1][originals]


def _shuffled(features: pd.DataFrame, y: Ints) -> pd.DataFrame:
    """With each column in an order of its own within each class."""
    rng, places = np.random.default_rng(0), np.argsort(np.argsort(y, kind="stable"))
    orders = (np.argsort(y + rng.random(len(y)))[places] for _ in features)
    return pd.DataFrame({n: features[n].array[o] for n, o in zip(features, orders, strict=True)})


def _score_without(cv: CrossValidation, fold: Fold, columns: list[str]) -> float | None:
    whole, schema = cv.training_set, cv.dataset.schema
    rules = {name: rule for name, rule in schema.rules.items() if name not in columns}
    if not rules or len(np.unique(whole.y[fold.train])) < 2:
        return None
    features = cv.dataset.features.drop(columns=columns)
    dataset = replace(cv.dataset, features=features, schema=replace(schema, rules=rules))
    rest = replace(whole, features=dataset.typed, schema=dataset.schema)
    rng = np.random.default_rng(cv.seed)
    rows = fold.train[balanced_sample(whole.y[fold.train], _REFITTED_ROWS, rng)]
    try:
        with collected_notes():  # The folds have told them.
            model = fit(rest.take(rows), cv.plan, cv.seed).model
    except InputError:  # The recipe may need more rows than are left.
        return None
    predictions = predict(model, dataset, fold.held_out, whole.labels, whole.positive)
    return score(predictions, cv.metrics[_METRIC])
