"""The built-in designers, which choose a network's centers and widths."""

from collections.abc import Callable

from rbfflow.builtin.designers.auto import Auto
from rbfflow.builtin.designers.kmeans import KMeans
from rbfflow.builtin.designers.random import Random
from rbfflow.plugin import Designer, hookimpl

__all__ = ["Auto", "KMeans", "Random"]


@hookimpl
def rbfflow_designers() -> dict[str, Callable[..., Designer]]:
    return {
        "auto": Auto,
        "random": Random,
        "kmeans": KMeans,
    }
