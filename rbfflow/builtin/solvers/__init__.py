"""The built-in solvers, which fit the output weights of given units."""

from collections.abc import Callable

from rbfflow.builtin.solvers.lms import LMS
from rbfflow.builtin.solvers.ridge import Ridge
from rbfflow.builtin.solvers.snowball import Snowball
from rbfflow.builtin.solvers.svd import SVD
from rbfflow.builtin.solvers.weighted import Weighted
from rbfflow.plugin import Solver, hookimpl

__all__ = ["LMS", "SVD", "Ridge", "Snowball", "Weighted"]


@hookimpl
def rbfflow_solvers() -> dict[str, Callable[..., Solver]]:
    return {"ridge": Ridge, "svd": SVD, "weighted": Weighted, "lms": LMS, "snowball": Snowball}
