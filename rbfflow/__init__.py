"""Radial basis function networks for imbalanced tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rbfflow.classifier import RBFClassifier
    from rbfflow.core.dataset import Dataset
    from rbfflow.core.errors import InputError, Note, PluginError
    from rbfflow.explanation import explain
    from rbfflow.explanation.of_model import ModelExplanation
    from rbfflow.explanation.of_rows import RowExplanations
    from rbfflow.learning.model import Model
    from rbfflow.learning.model_file import load_model
    from rbfflow.sources.reading import load

__all__ = [
    "Dataset",
    "InputError",
    "Model",
    "ModelExplanation",
    "Note",
    "PluginError",
    "RBFClassifier",
    "RowExplanations",
    "explain",
    "load",
    "load_model",
]

# Names load on first use, so that the command line answers --help without importing numpy.
_HOMES = {
    "Dataset": "core.dataset",
    "InputError": "core.errors",
    "Model": "learning.model",
    "ModelExplanation": "explanation.of_model",
    "Note": "core.errors",
    "PluginError": "core.errors",
    "RBFClassifier": "classifier",
    "RowExplanations": "explanation.of_rows",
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
