"""Radial basis function networks for imbalanced tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rbfflow.classifier import RBFClassifier
    from rbfflow.core.dataset import Dataset
    from rbfflow.core.errors import InputError, Note, PluginError
    from rbfflow.explanation import explain
    from rbfflow.learning.model_file import load_model
    from rbfflow.sources.reading import load

__all__ = [
    "Dataset",
    "InputError",
    "Note",
    "PluginError",
    "RBFClassifier",
    "explain",
    "load",
    "load_model",
]

# Names load on first use, so that the command line answers --help without importing numpy.
_HOMES = {
    "Dataset": "core.dataset",
    "InputError": "core.errors",
    "Note": "core.errors",
    "PluginError": "core.errors",
    "RBFClassifier": "classifier",
    "explain": "explanation",
    "load": "sources.reading",
    "load_model": "learning.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rbfflow' has no attribute {name!r}")
    return getattr(import_module(f"rbfflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
