"""The hooks, and what the components that they name must offer. None needs a base class.

Each hook returns components by name: classes whose keywords are their options. A class may set
`thread_safe = True` to let one instance serve several folds at once.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import pluggy

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.frames import Request, Table
from rbfflow.data.history import BuiltFeature
from rbfflow.model.held_out import ValidationScores
from rbfflow.plugin.arguments import (
    Context,
    Design,
    Predictions,
    Problem,
    Rows,
    Solution,
)
from rbfflow.plugin.log import Log

_hookspec = pluggy.HookspecMarker("rbfflow")
hookimpl = pluggy.HookimplMarker("rbfflow")


@runtime_checkable
class Loader(Protocol):
    """Reads a table from `name:location`, or from a file that ends in one of its `suffixes`.

    One with suffixes is handed a path that exists. One without them may be given its options in
    place of a location, as in `agrawal:rows=4000`. Otherwise it gets only the options that are
    reading flags: `separator`, `header`, `skip_rows`, `totals_row`, `charset`, `sheet`, `table` and
    `query`.

    Attributes:
        suffixes: Optional. The endings of its files, such as `(".jsonl",)`.
        batches: Optional. `batches(request)` yields Tables, so that `predict`, and a command that
            is given `--memory`, can read more than fits in memory.
        streams: Optional. True declares that the batches hold all that `load` gives, and so no
            folds. It is then always read in batches.
        expand: Optional. `expand(location)` lists the locations in a collection, for a study.
        relative_to: Optional. `relative_to(location, folder)` anchors a relative path inside a
            location to a job file's folder.
    """

    def load(self, request: Request) -> Table: ...


@runtime_checkable
class FeatureBuilder(Protocol):
    """Defines features of each row's past. rbfflow builds them, and the model stores them.

    A definition reaches other rows only through `Past`, so it cannot see the future.
    """

    def define(self, log: Log) -> Sequence[BuiltFeature]: ...


@runtime_checkable
class Resampler(Protocol):
    """Changes the class balance of encoded training rows, as imbalanced-learn's samplers do.

    Classes are numbered from 0, and each must be left with a row. An option `random_state` that is
    left at None is set from the run's seed. It is not handed row weights: rbfflow gives them to the
    rows that it returns.
    """

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]: ...


@runtime_checkable
class Solver(Protocol):
    """Fits output weights for given units. An iterative one may go on from `start`.

    Attributes:
        threshold: Optional, by default "none". The threshold rule to use unless the recipe names
            one.
        defers: Optional, by default False. True lets a designer fit the weights in its own way and
            never call `solve`, under the solver's ridge `penalty` if it has one. `auto` needs it
            for its blend. It is true of `Ridge`, and of a subclass that keeps its `solve`.
        keeps_constraints: Optional, by default False. True promises that, given `rows.directions`,
            each unit's weight for class 1 less that for class 0 is within
            `units.weight_bounds(rows.column_directions)`. Every fit checks it.
    """

    def solve(
        self, problem: Problem, context: Context, start: Solution | None = None
    ) -> Solution: ...


@runtime_checkable
class Designer(Protocol):
    """Chooses the units. If it returns no solution, the user's solver then fits the weights.

    It may call the solver in its own loop, with an earlier solution as `start`, and return the
    solution that it selected.

    Attributes:
        encoding: Optional, by default "minmax". The encoding to use unless the recipe names one.
        reads_labels: Optional, by default True. False promises that the units do not depend on the
            classes, so that a solver's held-out outputs are honest for the whole network.
        holds_rows_out: Optional, by default False. True promises that the held-out outputs of a
            solution that it returns are honest for the units too. Otherwise they count as a
            solver's.
        keeps_constraints: Optional, by default False. True promises that, given `rows.directions`,
            it reads those columns through one-sided units, and that any weights it returns are
            bounded as a solver's.
    """

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design: ...


@runtime_checkable
class Metric(Protocol):
    """Scores predictions. Where the score is undefined it returns None, and never NaN.

    It may have any name. Where a table or an MLflow run has a figure of its own by that name, such
    as `units`, the metric goes under `metric/units` there.

    Attributes:
        higher_is_better: Required: True or False.
    """

    @property
    def higher_is_better(self) -> bool: ...

    def score(self, predictions: Predictions) -> float | None: ...


@runtime_checkable
class Threshold(Protocol):
    """Fits a finite offset for each class, which is added to its output before the largest wins.

    `positive` is the index of the positive class.

    Attributes:
        symmetric: Optional, by default False. True declares that the rule treats all classes alike,
            so that it works even where it is unclear which class is the rare one.
    """

    def offsets(self, validation: ValidationScores, positive: int) -> Floats: ...


@_hookspec
def rbfflow_loaders() -> Mapping[str, Callable[..., Loader]]:
    """Loaders by name, which is also their scheme in `name:location`."""
    raise NotImplementedError


@_hookspec
def rbfflow_features() -> Mapping[str, Callable[..., FeatureBuilder]]:
    """Feature builders by name."""
    raise NotImplementedError


@_hookspec
def rbfflow_resamplers() -> Mapping[str, Callable[..., Resampler]]:
    """Resamplers by name."""
    raise NotImplementedError


@_hookspec
def rbfflow_designers() -> Mapping[str, Callable[..., Designer]]:
    """Designers by name."""
    raise NotImplementedError


@_hookspec
def rbfflow_solvers() -> Mapping[str, Callable[..., Solver]]:
    """Solvers by name."""
    raise NotImplementedError


@_hookspec
def rbfflow_metrics() -> Mapping[str, Callable[..., Metric]]:
    """Metrics by name."""
    raise NotImplementedError


@_hookspec
def rbfflow_thresholds() -> Mapping[str, Callable[..., Threshold]]:
    """Decision rules by name."""
    raise NotImplementedError
