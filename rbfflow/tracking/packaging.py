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


def write_environment(model: Model, folder: Path, with_code: bool) -> None:
    """Write the model's requirements and its environment files.

    rbfflow is never a requirement. It is not on PyPI, where its name could be anyone's.
    """
    advice = f"# First install rbfflow {version('rbfflow')} from its repository.\n"
    python = platform.python_version()
    pins = _pins(_PINNED) + (_history_pins() if model.schema.history else "")
    (folder / "requirements.txt").write_text(pins + ("" if with_code else advice))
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
def _pins(names: tuple[str, ...]) -> str:
    return "".join(f"{name}=={version(name)}\n" for name in names)


def _history_pins() -> str:
    """Return what looks up a request's history and builds its features."""
    return _pins(("duckdb", "sqlalchemy")) + "psycopg[binary]>=3.2\n"


@cache
def _sources() -> dict[str, bytes]:
    root = Path(rbfflow.__file__).parent
    files = [
        *root.glob("data/**/*.py"),
        *root.glob("model/**/*.py"),
        root / "tracking/pyfunc.py",
        root / "tracking/lookup.py",
    ]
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
    required = [*schema.unbuilt.rules, *(schema.history.columns if schema.history else ())]
    names = dict.fromkeys([*required, *schema.ids])
    label = ColSpec(_LABEL_TYPES.get(model.classes_.dtype.kind, "string"), "prediction")
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=name in required) for name in names]),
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
    row = {name: _made_up(rule) for name, rule in rules.items()}
    if history := model.schema.history:
        # With its built columns, the example can be scored where there is no database.
        time = history.clock.moment(history.start) if history.clock.dates else history.start
        row = dict.fromkeys(history.keys, "some id") | row | {history.clock.column: time}
    table = {"columns": list(row), "data": [list(row.values())]}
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
