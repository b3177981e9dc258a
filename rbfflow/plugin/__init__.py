"""Everything that a plugin imports. The built-in components use nothing else of rbfflow's."""

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.errors import InputError, listing, note, quoted_cell, unknown
from rbfflow.data.frames import Request, Table, check_shape, from_arrow, join_tables
from rbfflow.data.history import BuiltFeature, Clock, Past
from rbfflow.data.queue import judged_cases, periods_of
from rbfflow.data.sampling import balanced_sample, equal_shares
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.network import Network, Units
from rbfflow.model.parallel import parallel_map
from rbfflow.plugin.arguments import (
    Context,
    Design,
    HeldOut,
    InnerFold,
    Predictions,
    Problem,
    Rows,
    Solution,
    balanced_weights,
)
from rbfflow.plugin.hookspecs import (
    Designer,
    FeatureBuilder,
    Loader,
    Metric,
    Resampler,
    Solver,
    Threshold,
    hookimpl,
)
from rbfflow.plugin.log import Log

__all__ = [
    "Bools",
    "BuiltFeature",
    "Clock",
    "Context",
    "Design",
    "Designer",
    "FeatureBuilder",
    "Floats",
    "HeldOut",
    "InnerFold",
    "InputError",
    "Ints",
    "Loader",
    "Log",
    "Metric",
    "Network",
    "Past",
    "Predictions",
    "Problem",
    "Request",
    "Resampler",
    "Rows",
    "Solution",
    "Solver",
    "Table",
    "Threshold",
    "Units",
    "ValidationScores",
    "balanced_sample",
    "balanced_weights",
    "check_shape",
    "equal_shares",
    "from_arrow",
    "hookimpl",
    "join_tables",
    "judged_cases",
    "listing",
    "note",
    "parallel_map",
    "periods_of",
    "quoted_cell",
    "unknown",
]
