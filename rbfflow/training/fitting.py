"""One fit from labeled rows to a model. The classifier and the flows both come through here."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from rbfflow.data.arrays import Ints
from rbfflow.data.sampling import typical_rows
from rbfflow.data.schema import Schema, names_of
from rbfflow.model.background import Background, Players, ordinary_rows
from rbfflow.model.encoding import Encoding
from rbfflow.model.info import KeptRows, TrainingInfo, ranges_of
from rbfflow.model.model import Model
from rbfflow.model.network import Network
from rbfflow.model.profile import profile_of
from rbfflow.plugin.arguments import Context
from rbfflow.training import stages
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.plan import Plan
from rbfflow.training.resampling import resample
from rbfflow.training.shuffling import measure_reliance
from rbfflow.training.stages import InnerFolds, decide
from rbfflow.training.training_set import TrainingSet

T = TypeVar("T")


class Runner(Protocol):
    """Runs one named stage. A flow passes one that makes a task of each."""

    def __call__(self, stage: str, work: Callable[[], T], /) -> T: ...


def run_directly(stage: str, work: Callable[[], T], /) -> T:
    """Run a stage in place: the `Runner` of a fit outside a flow."""
    return work()


@dataclass(frozen=True)
class Report:
    """What a designer or solver reported at one step."""

    stage: str
    step: int
    values: dict[str, float]


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and how its fitting went.

    Attributes:
        resampled_counts: The rows of each of the model's classes after resampling.
        seconds: The time spent in the stages.
        held_rows_out: Whether the threshold and the probabilities were fitted on held-out rows.
    """

    model: Model
    resampled_counts: Ints
    seconds: float
    reports: tuple[Report, ...]
    held_rows_out: bool


def fit(
    training_set: TrainingSet,
    plan: Plan,
    seed: int,
    runner: Runner = run_directly,
    keep_rows: int | None = None,
) -> Fit:
    """Encode, resample, design, solve and decide.

    A model that will last is given `keep_rows`: it keeps that many rows, a profile of all, its
    held-out scores and a background for its reasons.
    """
    training_set, rng = training_set.without_copies(), np.random.default_rng(seed)
    reports: list[Report] = []
    seconds: list[float] = []

    def run(stage: str, function: Callable[..., T], *arguments: Any) -> T:
        def timed() -> T:
            start = time.perf_counter()
            result = function(*arguments)
            seconds.append(time.perf_counter() - start)
            return result

        return runner(stage, timed)

    def context(stage: str) -> Context:
        return Context(rng, lambda step, values: reports.append(Report(stage, step, values)))

    encoding, X = run("encode", ENCODERS[plan.encoding].fit_transform, training_set, seed)
    folds = InnerFolds(training_set, encoding, plan, seed)
    original = folds.rows(X)
    rows = run("resample", resample, original, plan, seed, training_set)
    design = run("design", stages.design, rows, plan, context("design"))
    solution = run("solve", stages.solve, rows, design, plan, context("solve"))
    network = Network(design.units, solution.weights, solution.bias)
    offsets, calibration, scores = run(
        "decide",
        decide,
        original,
        network,
        solution.held_out,
        folds,
        plan,
        training_set.positive,
        Context(rng),
    )
    kept = KeptRows.draw(training_set.features, training_set.y, keep_rows or 0, seed, (encoding, X))
    held_out = None if keep_rows is None or scores is None else scores.compact(seed)
    counts = tuple(training_set.table_counts.tolist())
    info = TrainingInfo(plan.specs, seed, counts, kept, held_out=held_out)
    if keep_rows is not None:
        typical = typical_rows(training_set.stands_for)
        ordinary = ordinary_rows(training_set.y[typical], len(counts), training_set.positive)
        ordinary = np.arange(len(X))[typical][ordinary]
        players = Players.of(encoding, training_set.schema.features)
        background = Background.draw(X, ordinary, players, network.units)
        profile = profile_of(
            training_set.features.take(_warm(training_set, typical)), training_set.schema, seed
        )
        ranges = ranges_of(training_set.features)
        info = replace(info, profile=profile, background=background, ranges=ranges)
    dependence = training_set.dependence
    info = replace(info, split=dependence.columns, split_reason=dependence.reason)
    model = Model(
        schema=training_set.schema if keep_rows is None else _named_only(training_set, encoding),
        encoding=encoding,
        network=network,
        classes_=training_set.classes,
        positive=training_set.positive,
        offsets=offsets,
        calibration=calibration,
        info=info,
        constraints=training_set.constraints,
    )
    if keep_rows is not None:
        model = replace(model, reliance=measure_reliance(model, training_set, X))
    return Fit(model, rows.counts, sum(seconds), tuple(reports), scores is not None)


def _warm(training_set: TrainingSet, rows: Ints | slice) -> Ints | slice:
    """Leave out a log's first rows, whose windows are not full, or later rows seem to drift."""
    history, times = training_set.schema.history, training_set.dependence.times
    if history is None or times is None:
        return rows
    rows = np.arange(len(times))[rows]
    return rows[times[rows] >= min(history.start + history.reach, np.median(times[rows]))]


def _named_only(training_set: TrainingSet, encoding: Encoding) -> Schema:
    """Return the schema without its rare categories, which the encoding matches by hash."""
    schema, rules = training_set.schema, dict(training_set.schema.rules)
    for name, lookup in zip(names_of(schema.features, "nominal"), encoding.lookups, strict=True):
        rule, column, named = rules[name], training_set.features.column(name), lookup.named
        if rule.kind == "nominal" and named != rule.levels:
            share = 1 - column.isin(named).sum() / max(1, column.notna().sum())
            rules[name] = replace(rule, levels=named, rare_share=float(share))
    return schema if rules == schema.rules else replace(schema, rules=rules)
