"""Everything that a plugin imports. The built-in components use nothing else of rbfflow's."""

from rbfflow.arrays import Bools, Floats, Ints
from rbfflow.errors import InputError, listing, note, unknown
from rbfflow.hookspecs import hookimpl
from rbfflow.network import Network, Units
from rbfflow.parallel import parallel_map
from rbfflow.predictions import Predictions
from rbfflow.protocols import Designer, Loader, Metric, Resampler, Solver
from rbfflow.tables import Request, Table
from rbfflow.training import Context, Design, HeldOut, InnerFold, Problem, Rows, Solution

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
