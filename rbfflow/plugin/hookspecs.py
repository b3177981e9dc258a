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

    Three methods are optional. `batches(request)` yields Tables, for files larger than memory.
    `expand(location)` lists the locations in a collection. `relative_to(location, folder)`
    anchors a location that holds a relative path.

    A loader may set `streams = True` if its batches hold all that `load` gives, and so no folds.
    It is then always read in batches.
    """

    def load(self, request: Request) -> Table: ...


@runtime_checkable
class FeatureBuilder(Protocol):
    """Defines features of each row's past. rbfflow builds them, and the model stores them."""

    def define(self, log: Log) -> Sequence[BuiltFeature]: ...


@runtime_checkable
class Resampler(Protocol):
    """Changes the class balance of encoded training rows, as imbalanced-learn's samplers do.

    An option `random_state` that is left at None is set from the run's seed.
    """

    def fit_resample(self, X: Floats, y: Ints) -> tuple[Floats, Ints]: ...


@runtime_checkable
class Solver(Protocol):
    """Fits output weights for given units. An iterative one may go on from `start`.

    Three attributes are optional. `threshold` names the rule that suits it (default "none").
    `defers` (default False) may be True to let a designer fit the weights in its own way and
    never call `solve`, under the solver's ridge `penalty` if it has one.
    `keeps_constraints` (default False) may be True if, given `rows.directions`, each unit's weight
    for class 1 less that for class 0 is within `units.weight_bounds(rows.column_directions)`.
    """

    def solve(
        self, problem: Problem, context: Context, start: Solution | None = None
    ) -> Solution: ...


@runtime_checkable
class Designer(Protocol):
    """Chooses the units. It may call the solver, and return the weights that it selected.

    Four attributes are optional. `encoding` names the one that suits it (default "minmax").
    `reads_labels` (default True) may be False if the units do not depend on the classes, so
    that a solver's leave-one-out scores are honest for the whole network. `holds_rows_out`
    (default False) may be True if the held-out outputs that it returns are.
    `keeps_constraints` (default False) may be True if, given `rows.directions`, it reads those
    columns through one-sided units, and any weights that it returns are bounded as a solver's.
    """

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design: ...


@runtime_checkable
class Metric(Protocol):
    """Scores predictions, or returns None where the score is undefined for those rows."""

    @property
    def higher_is_better(self) -> bool: ...

    def score(self, predictions: Predictions) -> float | None: ...


@runtime_checkable
class Threshold(Protocol):
    """Fits an offset for each class, which is added to its output before the largest wins."""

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
