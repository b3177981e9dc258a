"""Radial basis function networks for imbalanced tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rbfflow.cuts.decision import Decision, decide
    from rbfflow.data.dataset import Dataset
    from rbfflow.data.errors import InputError, Note, PluginError
    from rbfflow.explanation import explain
    from rbfflow.explanation.of_model import ModelExplanation
    from rbfflow.explanation.of_rows import RowExplanations
    from rbfflow.io.reading import load
    from rbfflow.model.model import Model
    from rbfflow.model.onnx import export
    from rbfflow.tracking.finding import load_model
    from rbfflow.training.classifier import RBFClassifier

__all__ = [
    "Dataset",
    "Decision",
    "InputError",
    "Model",
    "ModelExplanation",
    "Note",
    "PluginError",
    "RBFClassifier",
    "RowExplanations",
    "decide",
    "explain",
    "export",
    "load",
    "load_model",
]

# Names load on first use, so that the command line answers --help without importing numpy.
_HOMES = {
    "Dataset": "rbfflow.data.dataset",
    "Decision": "rbfflow.cuts.decision",
    "InputError": "rbfflow.data.errors",
    "Model": "rbfflow.model.model",
    "ModelExplanation": "rbfflow.explanation.of_model",
    "Note": "rbfflow.data.errors",
    "PluginError": "rbfflow.data.errors",
    "RBFClassifier": "rbfflow.training.classifier",
    "RowExplanations": "rbfflow.explanation.of_rows",
    "decide": "rbfflow.cuts.decision",
    "explain": "rbfflow.explanation",
    "export": "rbfflow.model.onnx",
    "load": "rbfflow.io.reading",
    "load_model": "rbfflow.tracking.finding",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rbfflow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
