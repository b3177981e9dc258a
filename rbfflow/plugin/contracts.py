"""Checks on what a component returns, so that an error names the component at fault."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.data.errors import InputError, PluginError
from rbfflow.data.frames import Table
from rbfflow.data.history import BuiltFeature
from rbfflow.model.network import Units
from rbfflow.plugin.arguments import Context, Design, Problem, Rows, Solution
from rbfflow.plugin.hookspecs import Solver
from rbfflow.plugin.log import Log

# A width below this is as good as zero: its inverse square overflows.
_NARROWEST = 1e-150


class BreachError(Exception):
    """What was wrong with a component's result, as the end of a sentence about that component."""


@contextmanager
def wrap_plugin_errors(culprit: object, stage: str) -> Iterator[None]:
    """Turn a failed check or a crash in the block into a `PluginError` that names `culprit`."""
    try:
        yield
    except (InputError, PluginError, MemoryError):
        raise
    except BreachError as breach:
        raise PluginError(f"At the {stage} stage, the {culprit} {breach}.") from None
    except (Exception, SystemExit) as fault:
        # A source that cannot be reached is not its loader's fault, and is worth another try.
        if stage == "load" and isinstance(fault, ConnectionError | TimeoutError):
            raise
        cause = f"{type(fault).__name__}: {fault}"
        raise PluginError(f"At the {stage} stage, the {culprit} failed with {cause}") from fault


@dataclass(frozen=True)
class CheckedSolver:
    """A solver whose faults are attributed to it, and not to the designer that calls it."""

    solver: Solver
    culprit: object

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        with wrap_plugin_errors(self.culprit, "solve"):
            solution = self.solver.solve(problem, context, start)
            check_solution(solution, problem.units, problem.rows)
        return solution

    def __getattr__(self, name: str) -> Any:
        """Pass on the solver's own attributes, by which a designer asks what it can do."""
        # A copy that is being made has no solver yet.
        if name == "solver":
            raise AttributeError(name)
        return getattr(self.solver, name)


def check_table(table: Any) -> None:
    if not isinstance(table, Table):
        raise BreachError(f"returned {type(table).__name__} in place of a Table")
    if not isinstance(table.frame, pd.DataFrame):
        raise BreachError(f"returned {type(table.frame).__name__} in place of a Table's DataFrame")
    if table.target is not None and table.target not in table.frame.columns:
        raise BreachError(f"names the target {table.target!r}, which is not one of its columns")
    for name in table.coded:
        if not isinstance(getattr(table.frame.get(name), "dtype", None), pd.CategoricalDtype):
            raise BreachError(f"says that {name!r} is coded, but has no such column of categories")
    if table.folds:
        rows = np.concatenate(table.folds)
        if rows.dtype.kind not in "iu" or not np.isin(rows, np.arange(len(table.frame))).all():
            raise BreachError("returned folds that are not positions of its rows")
    if table.reading.get("header") is False and any(name != "" for name in table.frame.columns):
        raise BreachError('says that it read no header, but its columns are not all named ""')
    try:
        json.dumps(dict(table.reading))
    except (TypeError, ValueError):
        raise BreachError("returned reading options that are not JSON values") from None


def check_features(features: Any, log: Log) -> None:
    if not isinstance(features, list | tuple) or any(type(f) is not BuiltFeature for f in features):
        raise BreachError("returned something other than a list of BuiltFeature")
    if len({feature.name for feature in features}) < len(features):
        raise BreachError("defined two features of one name")
    for feature in features:
        defined = f"defined {feature.name!r} from"
        for name in set(feature.numbers).difference(log.numbers):
            raise BreachError(f"{defined} {name!r}, which is not one of the log's numbers")
        for name in set(feature.keys).difference(log.entities, log.categories):
            raise BreachError(f"{defined} {name!r}, which is no entity or category of the log")
        for past in feature.pasts:
            if past.by[0] not in log.entities:
                raise BreachError(f"{defined} rows by {past.by[0]!r}. Put an entity first")
            if past.among != "all" and not log.gap:
                raise BreachError(f"{defined} labels, which may not be used without a gap")


def check_resampled(result: Any, rows: Rows) -> None:
    if not isinstance(result, tuple) or len(result) != 2:
        raise BreachError(f"returned {type(result).__name__} in place of the pair (X, y)")
    X, y = result
    _check_array("labels", y, (None,))
    _check_array("features", X, (len(y), rows.X.shape[1]))
    if y.dtype.kind not in "iu" or not np.array_equal(np.unique(y), np.arange(rows.n_classes)):
        raise BreachError(
            f"returned labels other than each of the integers 0 to {rows.n_classes - 1}"
        )


def check_design(design: Any, rows: Rows) -> None:
    if not isinstance(design, Design):
        raise BreachError(f"returned {type(design).__name__} in place of a Design")
    if not isinstance(design.units, Units):
        raise BreachError(f"returned {type(design.units).__name__} in place of a Design's Units")
    centers, widths = design.units.centers, design.units.widths
    _check_array("centers", centers, (None, rows.X.shape[1]))
    if not len(centers):
        raise BreachError("returned no units")
    if (sides := design.units.sides) is not None:
        _check_array("sides", sides, centers.shape)
        if not np.isin(sides, (-1, 0, 1)).all():
            raise BreachError("returned sides other than -1, 0 and 1")
    shape = centers.shape if np.ndim(widths) == 2 or sides is not None else (len(centers),)
    _check_array("widths", widths, shape, finite=False)
    if not (widths > _NARROWEST).all():
        raise BreachError("returned widths that are zero, negative or NaN")
    if design.solution is not None:
        check_solution(design.solution, design.units, rows)


def check_solution(solution: Any, units: Units, rows: Rows) -> None:
    if not isinstance(solution, Solution):
        raise BreachError(f"returned {type(solution).__name__} in place of a Solution")
    _check_array("weights", solution.weights, (len(units), rows.n_classes))
    _check_array("biases", solution.bias, (rows.n_classes,))
    if rows.directions:
        least, most = units.weight_bounds(rows.column_directions)
        leads = solution.weights[:, 1] - solution.weights[:, 0]
        if ((leads < least) | (leads > most)).any():
            raise BreachError(
                "returned weights that could break a monotonic constraint. Class 1's weight less "
                "class 0's must be within Units.weight_bounds"
            )
    if (held_out := solution.held_out) is not None:
        _check_array("held-out classes", held_out.y, (None,))
        if held_out.y.dtype.kind == "f" or not np.isin(held_out.y, range(rows.n_classes)).all():
            raise BreachError(f"returned held-out classes other than 0 to {rows.n_classes - 1}")
        _check_array("held-out outputs", held_out.outputs, (len(held_out.y), rows.n_classes))
        if held_out.sample_weight is not None:
            _check_array("held-out weights", held_out.sample_weight, (len(held_out.y),))
            if not (held_out.sample_weight > 0).all():
                raise BreachError("returned held-out weights that are zero or negative")


def check_offsets(offsets: Any, classes: int) -> None:
    _check_array("offsets", offsets, (classes,))


def check_metric(metric: Any) -> None:
    if not isinstance(getattr(metric, "higher_is_better", None), bool):
        raise BreachError("does not set higher_is_better to True or False")


def check_score(score: Any) -> None:
    if score is not None and not (
        isinstance(score, int | float | np.number) and np.isfinite(score)
    ):
        raise BreachError(f"returned {score!r} in place of a finite number, or None for no score")


def _check_array(what: str, array: Any, shape: tuple[int | None, ...], finite: bool = True) -> None:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise BreachError(f"returned {what} that are not a numpy array of numbers")
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        expected = str(shape).replace("None", "any")
        raise BreachError(f"returned {what} of shape {array.shape} in place of {expected}")
    if finite and not np.isfinite(array).all():
        raise BreachError(f"returned {what} with NaN or infinity")
