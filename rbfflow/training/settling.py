"""Settle once, from the flags and the table, how rows depend on each other and which count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds, from_seconds, is_year
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.schema import Features, names_of
from rbfflow.training import guessing
from rbfflow.training.splits import Dependence, k_folds
from rbfflow.training.training_set import TrainingSet

_CLEARLY_RARER = 1.5
# Folds by a guessed time must score this many rows of the positive class, and of the others.
_MIN_SCORED = 10


@dataclass(frozen=True, eq=False)
class Given:
    """What the user has said of the rows.

    Attributes:
        groups: Each row's group.
        times: Each row's time, as dates or numbers.
        gap: How long a label takes to arrive.
        labels_as_of: When the labels were read. By default, at the latest time.
        split: `auto` to guess what the user has not said, or `random` not to.
        positive: The positive class, if the user named one.
    """

    groups: Any = None
    times: Any = None
    gap: float | str = 0
    labels_as_of: Any = None
    split: str = "auto"
    positive: object = None


def settle_dataset(dataset: Dataset, given: Given) -> tuple[Dataset, TrainingSet]:
    """Settle a data set. Return it as if the chosen columns had been named when it was read."""
    whole = TrainingSet.from_dataset(dataset, given.positive)
    given = replace(given, groups=dataset.groups, times=dataset.times)
    training_set, rows = settle(whole, dataset.carried, given)
    dependence = training_set.dependence
    if len(rows) < len(whole):
        dataset = dataset.take(rows)
    if dataset.times is None and dependence.times is not None:
        times = pd.Series(from_seconds(dependence.times), name=dependence.time)
        dataset = replace(dataset, times=times)
    if dataset.groups is None and (name := dependence.group) is not None:
        dataset = replace(
            dataset,
            groups=pd.Series(dependence.groups, name=name),
            features=dataset.features[list(training_set.schema.rules)],
            carried=dataset.carried.assign(**{name: dataset.columns[name]}),
            schema=training_set.schema,
        )
    return dataset, training_set


def settle(whole: TrainingSet, others: pd.DataFrame, given: Given) -> tuple[TrainingSet, Ints]:
    """Return the rows whose labels have arrived, with their dependence, and their positions.

    Args:
        others: The table's columns that are no features, among which there may be an id.
    """
    if given.split not in ("auto", "random"):
        raise InputError(f"split must be 'auto' or 'random', not {given.split!r}.")
    times, waits = given.times, bool(given.gap) or given.labels_as_of is not None
    if times is None and waits and given.split == "auto":
        name = guessing.find_time(whole.features, whole.schema)
        times = name and pd.Series(from_seconds(_filled(whole.features.column(name))), name=name)
    dependence = Dependence.of(given.groups, times, given.gap)
    settled = replace(whole, dependence=dependence)
    rows: Ints = np.arange(len(whole))
    if waits:
        rows = arrived_rows(settled, times, given.labels_as_of)
        settled = settled.take(rows)
    if given.split == "auto":
        settled = _with_copies(settled)
    if given.positive is None and (len(rows) < len(whole) or settled.dependence.copies is not None):
        # Oversampling hides which class is the rare one.
        settled = replace(settled, positive=settled.without_copies().rarest)
    if given.positive is None and (doubt := _doubt_about_positive(settled)):
        note(f"{doubt} The first is taken as positive, unless --positive names the other.")
        settled = replace(settled, doubt=doubt)
    if given.split == "auto" and dependence.independent:
        others = others.drop(columns=list(whole.features.kinds), errors="ignore")
        settled, reasons = _guessed(settled, others.iloc[rows] if others.size else others)
    elif dependence.independent:
        reasons = ["at random, as asked"]
    else:
        ways = {
            "time": (dependence.times, dependence.time),
            "group": (dependence.groups, dependence.group),
        }
        named = (_by(way, name) for way, (values, name) in ways.items() if values is not None)
        reasons = [f"{' and '.join(named)}, as asked"]
    reason = f"Split {', and '.join(reasons)}."
    if copies := len(settled) - len(settled.dependence.originals(len(settled))):
        reason += f" {copies:,} rows are copies of others, and are neither trained on nor scored."
    if was_guessed := bool(copies) or dependence.independent > settled.dependence.independent:
        reason += " --split random overrules this."
    dependence = replace(settled.dependence, was_guessed=was_guessed, reason=reason)
    return replace(settled, dependence=dependence), rows


def _doubt_about_positive(training_set: TrainingSet) -> str | None:
    """Say so if the weights clearly make another class the rare one, as after undersampling."""
    totals, labels = np.bincount(training_set.y, training_set.sample_weight), training_set.labels
    positive = training_set.positive
    if training_set.sample_weight is None or totals[positive] < _CLEARLY_RARER * totals.min():
        return None
    return (
        f"{labels[positive]!r} is the rarest class by its rows, and {labels[totals.argmin()]!r} "
        "by its weights."
    )


def arrived_rows(training_set: TrainingSet, times: Any, as_of: Any) -> Ints:
    """Return the rows that are old enough for their labels to be known, and note the others."""
    dependence = training_set.dependence
    if dependence.times is None:
        raise InputError("--labels-as-of needs the rows' times. Name their column with --time.")
    dated = pd.Series(times).dtype.kind == "M"
    moment = dependence.times.max() if as_of is None else _moment(as_of, dated)
    has_arrived = dependence.times <= moment - dependence.gap
    limit = moment - dependence.gap
    shown = str(pd.Timestamp(round(limit), unit="s")).removesuffix(" 00:00:00") if dated else limit
    why = f"the labels of rows after {shown} may not have arrived"
    fix = "If the labels were read later, give that time with --labels-as-of."
    if len(lost := np.setdiff1d(training_set.y, training_set.y[has_arrived])):
        raise InputError(
            f"No row of {training_set.labels[lost[0]]!r} is left, as {why}. {fix} Or shorten --gap."
        )
    if not has_arrived.all():
        stands_for = training_set.stands_for
        count = (~has_arrived).sum() if stands_for is None else stands_for[~has_arrived].sum()
        note(f"Left out {round(count):,} rows, as {why}." + f" {fix}" * (as_of is None))
    return np.flatnonzero(has_arrived)


def _moment(as_of: Any, dated: bool) -> float:
    """Convert `labels_as_of` to the time column's units, which for dates are seconds."""
    if dated:
        date = pd.to_datetime(pd.Series([str(as_of)]), format="ISO8601", errors="coerce", utc=True)
        moment = float(as_seconds(date)[0])
    else:
        moment = float(pd.to_numeric(str(as_of), errors="coerce"))
    if not np.isfinite(moment):
        wanted = "a date such as 2024-03-31" if dated else "a number, in the column's own units"
        raise InputError(f"--labels-as-of {as_of} does not fit the time column. Give {wanted}.")
    return moment


def _with_copies(training_set: TrainingSet) -> TrainingSet:
    features, dependence = training_set.features, training_set.dependence
    copies = guessing.find_copies(features, training_set.y, dependence.times, dependence.groups)
    if training_set.stands_for is None:
        dependence = replace(dependence, copies=copies)
    elif copies is not None and dependence.independent:
        # A sample misses most copies of the common class, so dropping those found would bias it.
        dependence = replace(dependence, groups=copies)
    return replace(training_set, dependence=dependence)


def _guessed(training_set: TrainingSet, others: pd.DataFrame) -> tuple[TrainingSet, list[str]]:
    """Guess the groups and the time. Return the rows with them, and each choice with its reason."""
    dependence, reasons = training_set.dependence, []
    ids = guessing.recurring_ids(training_set.features, others)
    date = guessing.find_time(training_set.features, training_set.schema)
    rows = dependence.originals(len(training_set))
    if (group := _group(_Evidence.of(training_set, ids, rows), date)) is not None:
        dependence = replace(dependence, groups=ids.pop(group).astype(np.int64), group=group)
        training_set = _without(training_set, group)
        reasons.append(f"{_by('group', group)}, whose rows share their class, so it is no feature")
    elif dependence.groups is not None:
        reasons.append("with the copies of a row on one side")
    if dependence.groups is not None:
        # One row stands for each group, or a group's rows would pass for a burst.
        rows = np.sort(np.unique(dependence.groups, return_index=True)[1])

    unless = "no time order or groups were found"
    if date is not None:
        seconds = training_set.features.column(date)
        why, fading = _why_time(
            _Evidence.of(training_set, ids, rows[~np.isnan(seconds[rows])]), date
        )
        timed = replace(
            dependence, times=_filled(seconds), time=date, looks_ahead=True, fading=fading
        )
        if why is None:
            unless = f"no sign shows that the order of {date!r} matters"
        elif _can_validate(training_set.y == training_set.positive, timed):
            dependence = timed
            reasons.append(f"{_by('time', date)}, as {why}")
        else:
            unless = f"too few rows of each class come both early and late in {date!r}"
            note(f"The scores may be too high for later rows. Time matters, but {unless}.")
    if dependence.times is None:
        _note_years(training_set, rows)
    return replace(training_set, dependence=dependence), reasons or [f"at random, as {unless}"]


@dataclass(frozen=True, eq=False)
class _Evidence:
    """The rows that a guess is made on. `hits` marks those of the positive class."""

    features: Features
    y: Ints
    hits: Bools
    ids: dict[str, Ints]

    @classmethod
    def of(cls, training_set: TrainingSet, ids: dict[str, Ints], rows: Ints) -> "_Evidence":
        # A slice spares a large table a copy.
        index = slice(None) if len(rows) == len(training_set) else rows
        y, ids = training_set.y[index], {name: codes[index] for name, codes in ids.items()}
        return cls(training_set.features.take(index), y, y == training_set.positive, ids)


def _group(rows: _Evidence, date: str | None) -> str | None:
    group = guessing.find_group(rows.ids, rows.features, rows.y)
    if group is None or list(rows.features.kinds) == [group]:
        return None
    if date is None:
        return group
    # An entity whose class comes and goes is no group: its later rows are what is asked for.
    times = _filled(rows.features.column(date))
    return (
        None
        if any(guessing.entities_with_runs(times, rows.hits, {group: rows.ids[group]}))
        else group
    )


def _why_time(rows: _Evidence, date: str) -> tuple[str | None, tuple[str, ...]]:
    """Return why folds must follow this date, if they must, and the entities whose past fades."""
    times = rows.features.column(date)
    if fading := guessing.fading_entities(times, rows.hits, rows.features, rows.ids):
        why = (
            f"the class comes in runs for each {listing(fading)}. The table is too short to show "
            "those end, so later rows are scored without knowing them"
        )
        return why, fading
    return guessing.why_time_matters(date, times, rows.hits, rows.features, rows.ids), ()


def _can_validate(hits: Bools, dependence: Dependence) -> bool:
    """Test whether folds in time would score enough rows, after training on both classes."""
    folds = k_folds(hits.astype(int), dependence, 5, np.random.RandomState(0))
    scored = [hits[fold.held_out] for fold in folds if np.ptp(hits[fold.train].astype(int))]
    mixed = np.concatenate([hits[:0], *(each for each in scored if 0 < each.sum() < len(each))])
    return bool(np.bincount(mixed, minlength=2).min() >= _MIN_SCORED)


def _note_years(training_set: TrainingSet, rows: Ints) -> None:
    """Suggest --time for a year that the rate follows. It may as well be that of a car or birth."""
    features, hits = training_set.features, training_set.y[rows] == training_set.positive
    for name in names_of(features.kinds, "numeric"):
        years = features.column(name)
        if is_year(name, years) and guessing.rate_changes(_filled(years)[rows], hits):
            note(f"The class's rate changes over {name!r}. If that is when rows arose, use --time.")


def _without(training_set: TrainingSet, name: str) -> TrainingSet:
    """Leave a feature out. A group's id would only teach the model who was in training."""
    rules = {other: rule for other, rule in training_set.schema.rules.items() if other != name}
    schema = replace(training_set.schema, rules=rules)
    columns = {other: training_set.features.column(other) for other in rules}
    features = Features.of(schema.features, columns, len(training_set))
    return replace(training_set, schema=schema, features=features)


def _filled(seconds: Floats) -> Floats:
    """Put the rows without a time first, where they are trained on and never scored."""
    return np.nan_to_num(seconds, nan=float(np.nanmin(seconds)))


def _by(way: str, name: str | None) -> str:
    return f"by {way}" if name is None else f"by {way} ({name!r})"
