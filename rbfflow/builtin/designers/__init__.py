"""The built-in designers, which choose a network's centers and widths."""

from collections.abc import Callable

from rbfflow.builtin.designers.auto import Auto
from rbfflow.builtin.designers.co2rbfn import CO2RBFN
from rbfflow.builtin.designers.genetic import Genetic
from rbfflow.builtin.designers.incremental import Incremental
from rbfflow.builtin.designers.kmeans import KMeans
from rbfflow.builtin.designers.ols import OLS
from rbfflow.builtin.designers.purity import Purity
from rbfflow.builtin.designers.random import Random
from rbfflow.plugin import Designer, hookimpl

__all__ = ["CO2RBFN", "OLS", "Auto", "Genetic", "Incremental", "KMeans", "Purity", "Random"]


@hookimpl
def rbfflow_designers() -> dict[str, Callable[..., Designer]]:
    return {
        "auto": Auto,
        "random": Random,
        "kmeans": KMeans,
        "incremental": Incremental,
        "genetic": Genetic,
        "co2rbfn": CO2RBFN,
        "purity": Purity,
        "ols": OLS,
    }
