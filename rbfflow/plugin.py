"""Everything that a plugin imports. The built-in components use nothing else of rbfflow's."""

from rbfflow.core.arrays import Bools, Floats, Ints
from rbfflow.core.errors import InputError, listing, note, unknown
from rbfflow.core.network import Network, Units
from rbfflow.core.parallel import parallel_map
from rbfflow.core.predictions import Predictions
from rbfflow.core.tables import Request, Table
from rbfflow.core.training import Context, Design, HeldOut, InnerFold, Problem, Rows, Solution
from rbfflow.hooks.hookspecs import hookimpl
from rbfflow.hooks.protocols import Designer, Loader, Metric, Resampler, Solver

__all__ = [
    "Bools",
    "Context",
    "Design",
    "Designer",
    "Floats",
    "HeldOut",
    "InnerFold",
    "InputError",
    "Ints",
    "Loader",
    "Metric",
    "Network",
    "Predictions",
    "Problem",
    "Request",
    "Resampler",
    "Rows",
    "Solution",
    "Solver",
    "Table",
    "Units",
    "hookimpl",
    "listing",
    "note",
    "parallel_map",
    "unknown",
]
