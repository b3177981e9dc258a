"""The stage before the split: have the builders define history features, and build them."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.categories import TRUTHS
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import as_seconds, from_seconds
from rbfflow.data.errors import InputError, collected_notes, listing, note
from rbfflow.data.frames import find, match
from rbfflow.data.history import BuiltFeature, Clock, History
from rbfflow.data.inference import ID_NAME
from rbfflow.data.numbers import NumberRule
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Schema, names_of
from rbfflow.data.windows import as_log, building
from rbfflow.io.history import log_frames
from rbfflow.io.source import Source
from rbfflow.plugin.contracts import check_features, wrap_plugin_errors
from rbfflow.plugin.hookspecs import FeatureBuilder
from rbfflow.plugin.log import Log
from rbfflow.training import guessing
from rbfflow.training.plan import Choice
from rbfflow.training.settling import Given, arrived_rows
from rbfflow.training.splits import Dependence
from rbfflow.training.training_set import TrainingSet

# Builders see the labels of this share of the rows, the earliest. Folds score the others.
CHOOSING_SHARE = 0.5
_CHOOSING_ROWS = 12_000
_BATCH_ROWS = 2**18
# What is suggested as an entity has this many rows each, and either such a name or many values.
_MIN_EVENTS, _MIN_UNNAMED = 4, 100
_ENTITY_NAME = re.compile(
    r"(?i)^(card|cc|customer|client|user|member|account|patient|terminal|merchant|shop|store|device"
    r"|machine|sensor|meter|asset|unit|vehicle|engine|pump|turbine|host|ip|serial)"
    r"[\W_]?(no|nr|num|number|code|key|ref|name)?$"
)


@dataclass(frozen=True)
class Building:
    """What a training asks of the stage.

    Attributes:
        source: The log. All of its rows are history, also those that are not trained on.
        holdout: The share of the rows that is scored, if that is not left to the folds.
        constrained: Numbers that the score must be monotone in. No formula may read the row's own.
    """

    source: Source
    builders: Sequence[Choice[FeatureBuilder]]
    given: Given
    holdout: float | None = None
    constrained: Collection[str] = ()
    password: str | None = None


def build_features(dataset: Dataset, asked: Building) -> Dataset:
    """Return the data set with its history features, if the source names any entity."""
    if dataset.schema.history is not None or not asked.source.entities:
        return dataset
    with collected_notes() as notes:
        built = _with_features(dataset, asked)

    # The gate compares this table's model with a champion, which may have other definitions.
    @cache
    def build(schema: Schema) -> pd.DataFrame:
        return _build(dataset, asked, None, schema).set_axis(dataset.table_rows)

    return replace(built, notes=tuple(dict.fromkeys([*dataset.notes, *notes])), build=build)


def _with_features(dataset: Dataset, asked: Building) -> Dataset:
    entities = tuple(dict.fromkeys(find(n, list(dataset.columns)) for n in asked.source.entities))
    dataset, clock = _as_log(dataset, entities, asked.source)
    training_set = TrainingSet.from_dataset(dataset, asked.given.positive)
    dependence = Dependence.of(None, dataset.times, asked.given.gap)
    times = as_seconds(dataset.times)
    paces = {name: _pace(dataset, name, times) for name in entities}
    history = History(
        features=(),
        clock=clock,
        entities=entities,
        builders=tuple(builder.spec for builder in asked.builders),
        positive=training_set.labels[training_set.positive],
        gap=dependence.gap,
        start=float(times.min()),
    )
    with collected_notes():  # The split reports the rows that it leaves out.
        timed = replace(training_set, dependence=dependence)
        known = times[arrived_rows(timed, dataset.times, asked.given.labels_as_of)]
    share = min(CHOOSING_SHARE, 1 - (asked.holdout or 0))
    early = times < np.quantile(known, share, method="lower") - history.gap
    rows = _sample(training_set.y == training_set.positive, early, times)

    def build(features: Sequence[BuiltFeature], rows: Ints | None = rows) -> pd.DataFrame:
        check_features(features, log)
        schema = replace(dataset.schema, history=replace(history, features=tuple(features)))
        return _build(dataset, asked, rows, schema)

    log = Log(
        clock=clock,
        paces=paces,
        numbers=tuple(names_of(dataset.schema.features, "numeric")),
        categories=tuple(names_of(dataset.schema.features, "nominal")),
        event=_event(str(dataset.y.name), str(history.positive)),
        gap=history.gap,
        span=float(np.ptp(times)),
        rows=dataset.features.iloc[rows].reset_index(drop=True),
        positive=training_set.y[rows] == training_set.positive,
        build=build,
    )
    features = _define(log, asked, taken=[*dataset.columns, str(dataset.y.name)])
    if not history.gap:
        note("No label was used as history. To use them, say with --gap how late they arrive.")
    built, history = build(features, None), replace(history, features=features)
    # A history may stop for as long as this log ever did, or for a small part of its windows.
    slight = min([history.reach / 25, *(past.window for past in history.pasts)])
    pause = max(1.5 * float(np.diff(np.unique(times)).max()), slight)
    schema = replace(
        dataset.schema,
        rules={**dataset.schema.rules, **dict.fromkeys(built, NumberRule(unit=""))},
        # Rounded, so that it is no row's own time.
        history=replace(history, pause=pause, start=history.start - history.start % (pause / 4)),
    )
    return replace(dataset, features=pd.concat([dataset.features, built], axis=1), schema=schema)


def _define(log: Log, asked: Building, taken: list[str]) -> tuple[BuiltFeature, ...]:
    """Ask each builder for its features, and leave out those that would break a constraint."""
    features: list[BuiltFeature] = []
    for builder in asked.builders:
        with wrap_plugin_errors(builder, "features"):
            check_features(defined := builder.instance.define(log), log)
        features += defined
    names = pd.Index([*taken, *(feature.name for feature in features)])
    if names.has_duplicates:
        raise InputError(
            f"A built feature would have the name of another column: "
            f"{listing(names[names.duplicated()])}. Rename that column, or name each builder once."
        )
    constrained = set(match(asked.constrained, taken).values())
    free = [each for each in features if not constrained & set(each.inputs.values())]
    if len(free) < len(features):
        dropped = listing(each.name for each in features if each not in free)
        note(f"Left out, as they could break a monotonic constraint: {dropped}.")
    if not free:
        raise InputError("No history feature was defined. Check --features, or leave --entity out.")
    return tuple(free)


def _build(dataset: Dataset, asked: Building, rows: Ints | None, schema: Schema) -> pd.DataFrame:
    """Build a schema's history features for some of the data set's rows, from the whole log."""
    table = as_log(dataset) if rows is None else as_log(dataset).iloc[rows]
    starts = range(0, max(len(table), 1), _BATCH_ROWS)
    batches = (table.iloc[start : start + _BATCH_ROWS] for start in starts)
    history = log_frames(asked.source, schema, asked.password)
    with building(schema, batches, history, asked.source.budget, span=(-np.inf, np.inf)) as built:
        return pd.concat([built(at, at + _BATCH_ROWS) for at in starts], ignore_index=True)


def _as_log(dataset: Dataset, entities: tuple[str, ...], source: Source) -> tuple[Dataset, Clock]:
    """Find the time. It and the entities are no features, unless the user gave them a kind."""
    schema, clock = dataset.schema, dataset.schema.clock
    if clock is None:
        if (time := guessing.find_time(dataset.typed, schema)) is None:
            raise InputError("History needs each row's time. Name its column with --time.")
        note(f"History follows the time in {time!r}. If that is the wrong column, use --time.")
        clock = Clock.of(dataset.columns[time], source.date_format)
        if np.isnan(seconds := clock.read(dataset.columns[time])).any():
            raise InputError(f"Some rows have no time in {time!r}. Fill it in, or remove them.")
        dataset = replace(dataset, times=pd.Series(from_seconds(seconds), name=time))
    if clock.column in entities:
        raise InputError(f"{clock.column!r} is the time, so it cannot be given to --entity.")
    wanted = {*source.nominal, *source.numeric, *source.date}
    aside = [
        name for name in (clock.column, *entities) if name in schema.rules and name not in wanted
    ]
    rules = {name: rule for name, rule in schema.rules.items() if name not in aside}
    return replace(
        dataset,
        features=dataset.features.drop(columns=aside),
        carried=dataset.carried.assign(**{name: dataset.columns[name] for name in aside}),
        schema=replace(schema, rules=rules, clock=clock),
    ), clock


def _pace(dataset: Dataset, entity: str, times: Floats) -> tuple[float, float]:
    """Return the lower quartile and the mean of the times between an entity's rows."""
    codes = pd.factorize(dataset.columns[entity])[0]
    order = np.lexsort((times, codes))
    steps = np.diff(times[order])[(np.diff(codes[order]) == 0) & (codes[order][1:] >= 0)]
    if not len(steps := steps[steps > 0]):
        raise InputError(
            f"No {entity!r} has rows at two different times, so none has a history. Give --entity "
            "a column whose values recur, such as a card or a machine."
        )
    # A sample's rows lie further apart than the log's.
    paces = np.array([np.quantile(steps, 0.25), steps.mean()]) * len(times) / dataset.rows
    short, mean = paces.clip(steps.min()).tolist()
    return short, mean


def _sample(positive: Bools, early: Bools, times: Floats) -> Ints:
    """Draw early rows, the rare class first, and return them in time order."""
    rows = np.flatnonzero(early)
    if len(rows):
        rng = np.random.default_rng(0)
        rows = rows[balanced_sample(positive[rows].astype(int), _CHOOSING_ROWS, rng)]
    return rows[np.argsort(times[rows], kind="stable")]


def _event(target: str, positive: str) -> str:
    """Return a word for the positive class: the target's name if the label is only yes or 1."""
    truth = TRUTHS.get(positive.casefold(), positive)
    if truth == "1":
        return target
    return f"{target} {positive}" if truth.isdigit() else positive


def suggest_entities(dataset: Dataset) -> Iterator[str]:
    """Yield advice to try --entity, if the table looks like a log in which some id recurs."""
    schema, features = dataset.schema, dataset.typed
    date = guessing.find_time(features, schema)
    if schema.history is not None or (dataset.times is None and date is None):
        return
    time = str(date if dataset.times is None else dataset.times.name)
    times = features.column(time) if dataset.times is None else as_seconds(dataset.times)
    others = dataset.carried.drop(columns=time, errors="ignore")
    ids = {
        name: codes
        for name, codes in guessing.recurring_ids(features, others).items()
        # Ids share out the rows, several to each. A measurement or a status has its usual value.
        if len(codes) >= _MIN_EVENTS * (codes.max() + 1)
        and np.bincount(codes).max() < len(codes) / 5
    }
    named = [name for name in ids if ID_NAME.search(name) or _ENTITY_NAME.search(name)]
    many = {name: codes for name, codes in ids.items() if codes.max() >= _MIN_UNNAMED}
    hits = (dataset.y == dataset.minority).to_numpy()
    if found := named or list(guessing.entities_with_runs(np.nan_to_num(times), hits, many)):
        flags = shlex.join(["--time", time, *(w for name in found[:3] for w in ("--entity", name))])
        yield (
            f"The values of {listing(found[:3])} recur over time. For features of each one's "
            f"past, train with {flags}, and with --gap to use its known labels too."
        )
