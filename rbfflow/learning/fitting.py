"""One fit from labeled rows to a model. The classifier and the flows both come through here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from rbfflow.core.arrays import Ints
from rbfflow.core.network import Network
from rbfflow.core.training import Context
from rbfflow.learning import stages
from rbfflow.learning.deciding import decide
from rbfflow.learning.encoders import ENCODERS
from rbfflow.learning.examples import Examples
from rbfflow.learning.inner_folds import InnerFolds
from rbfflow.learning.model import Model
from rbfflow.learning.origin import KeptRows, Origin
from rbfflow.learning.plan import Plan
from rbfflow.learning.profile import profile_of

T = TypeVar("T")


class Runner(Protocol):
    """Runs one named stage. A flow passes one that makes a task of each."""

    def __call__(self, stage: str, work: Callable[[], T], /) -> T: ...


def run_directly(stage: str, work: Callable[[], T], /) -> T:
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
    """

    model: Model
    resampled_counts: Ints
    seconds: float
    reports: tuple[Report, ...]


def fit(
    examples: Examples,
    plan: Plan,
    seed: int,
    runner: Runner = run_directly,
    keep_rows: int | None = None,
) -> Fit:
    """Encode, resample, design, solve and decide.

    A model that will last is given `keep_rows`: it keeps that many rows, and a profile of all.
    """
    rng = np.random.default_rng(seed)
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

    encoding, X = run("encode", ENCODERS[plan.encoding].fit_transform, examples, seed)
    folds = InnerFolds(examples, encoding, plan, seed)
    original = folds.rows(X)
    rows = run("resample", stages.resample, original, plan, seed)
    design = run("design", stages.design, rows, plan, context("design"))
    solution = run("solve", stages.solve, rows, design, plan, context("solve"))
    network = Network(design.units, solution.weights, solution.bias)
    offsets, calibration = run(
        "decide",
        decide,
        original,
        network,
        solution.held_out,
        folds,
        plan,
        examples.positive,
        Context(rng),
    )
    kept = KeptRows.draw(examples, keep_rows or 0, seed)
    profile = {} if keep_rows is None else profile_of(examples.features, seed)
    model = Model(
        schema=examples.schema,
        encoding=encoding,
        network=network,
        classes_=examples.classes,
        positive=examples.positive,
        offsets=offsets,
        calibration=calibration,
        origin=Origin(plan.specs, seed, tuple(examples.counts.tolist()), kept, profile),
    )
    return Fit(model, rows.counts, sum(seconds), tuple(reports))
