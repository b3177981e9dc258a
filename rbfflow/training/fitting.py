"""One fit from labeled rows to a model. The classifier and the flows both come through here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from rbfflow.data.arrays import Ints
from rbfflow.model.info import TrainingInfo
from rbfflow.model.model import Model
from rbfflow.model.network import Network
from rbfflow.plugin.arguments import Context
from rbfflow.training import stages
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.plan import Plan
from rbfflow.training.remembering import lasting
from rbfflow.training.resampling import resample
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

    A model that will last is given `keep_rows`: it keeps that many rows, which may be none, its
    held-out scores and summaries of all rows.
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
    held_out = None if keep_rows is None or scores is None else scores.compact(seed)
    counts, dependence = tuple(training_set.table_counts.tolist()), training_set.dependence
    split, reason = dependence.columns, dependence.reason
    info = TrainingInfo(
        plan.specs, seed, counts, held_out=held_out, split=split, split_reason=reason
    )
    model = Model(
        schema=training_set.schema,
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
        model = lasting(model, training_set, X, keep_rows)
    return Fit(model, rows.counts, sum(seconds), tuple(reports), scores is not None)
