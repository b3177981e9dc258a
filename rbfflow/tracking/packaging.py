"""What a logged model carries beside its file: code, requirements, signature and example."""

import hashlib
import json
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

import rbfflow
from rbfflow.data.schema import Rule
from rbfflow.model.model import Model

CODE = "code"
PYTHON_ENV = "python_env.yaml"
CONDA_ENV = "conda.yaml"
_PINNED = ("mlflow-skinny", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl", "tzdata")
_OWN_IMPORT = re.compile(rb"^(\s*from )rbfflow\b", re.MULTILINE)


def write_environment(folder: Path, with_code: bool) -> None:
    """Write the model's requirements and its environment files.

    rbfflow is never a requirement. It is not on PyPI, where its name could be anyone's.
    """
    advice = f"# First install rbfflow {version('rbfflow')} from its repository.\n"
    python = platform.python_version()
    (folder / "requirements.txt").write_text(_pins() + ("" if with_code else advice))
    (folder / PYTHON_ENV).write_text(
        f"python: {python}\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n"
    )
    (folder / CONDA_ENV).write_text(
        "name: rbfflow-model\nchannels: [conda-forge]\n"
        f"dependencies: [python={python}, pip, {{pip: [-r requirements.txt]}}]\n"
    )


def write_code(folder: Path) -> str:
    """Copy the scoring modules, as a package that is named for its content. Returns that name.

    MLflow puts a model's code first on `sys.path`. Under our own name it would hide the installed
    rbfflow, and the code of any model of another version.
    """
    sources = _sources()
    package = "rbfflow_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    for name, source in sources.items():
        path = folder / CODE / package / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_OWN_IMPORT.sub(rb"\1" + package.encode(), source))
    return package


@cache
def _pins() -> str:
    return "".join(f"{name}=={version(name)}\n" for name in _PINNED)


@cache
def _sources() -> dict[str, bytes]:
    root = Path(rbfflow.__file__).parent
    files = [*root.glob("data/**/*.py"), *root.glob("model/**/*.py"), root / "tracking/pyfunc.py"]
    return {"__init__.py": b"", "tracking/__init__.py": b""} | {
        file.relative_to(root).as_posix(): file.read_bytes()
        for file in sorted(files)
        if not file.name.startswith("onnx")
    }


_LABEL_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_EXAMPLE, _REQUEST = "input_example.json", "serving_input_example.json"


def signature_of(model: Model) -> ModelSignature:
    """Describe the model's input, answer and parameters.

    Inputs are of any type, since a number may come as 7, 7.0, "$7.00" or "n/a".
    """
    schema = model.input_schema
    names = dict.fromkeys([*schema.rules, *schema.ids])
    label = ColSpec(_LABEL_TYPES.get(model.classes_.dtype.kind, "string"), "prediction")
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=name in schema.rules) for name in names]),
        Schema([label, *(ColSpec("double", f"probability_{each}") for each in model.labels)]),
        ParamSchema(
            [
                ParamSpec("ids", "boolean", False),
                ParamSpec("reasons", "long", 0),
                ParamSpec("adverse", "boolean", False),
            ]
        ),
    )


def write_example(model: Model, folder: Path) -> dict[str, str]:
    """Write one row, made up from the column rules. Return its entry for the MLmodel file."""
    rules = model.input_schema.rules
    table = {"columns": list(rules), "data": [[_made_up(rule) for rule in rules.values()]]}
    (folder / _EXAMPLE).write_text(json.dumps(table))
    (folder / _REQUEST).write_text(json.dumps({"dataframe_split": table}))
    return {
        "artifact_path": _EXAMPLE,
        "serving_input_path": _REQUEST,
        "type": "dataframe",
        "pandas_orient": "split",
    }


def _made_up(rule: Rule) -> float | str | None:
    if rule.kind == "numeric":
        return "10%" if rule.unit == "%" else float(f"{rule.size or 1:.1g}")
    if rule.kind == "nominal":
        return next(iter(rule.levels), "some category")
    if rule.kind == "date":
        return "01:30:00" if rule.duration else "2024-01-31T09:30:00"
    return "some words"
