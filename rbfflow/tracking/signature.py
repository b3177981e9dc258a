"""What a logged model tells of its input and its answer: a signature and an example."""

import json
from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from rbfflow.data.features import names_of
from rbfflow.data.schema import Rule
from rbfflow.model.model import Model

_LABEL_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_EXAMPLE, _REQUEST = "input_example.json", "serving_input_example.json"


def signature_of(model: Model) -> ModelSignature:
    """Inputs are of any type, since a number may come as 7, 7.0, "$7.00" or "n/a"."""
    schema = model.input_schema
    required = set(names_of(schema.features, "numeric") + names_of(schema.features, "nominal"))
    names = dict.fromkeys([*schema.rules, *schema.ids])
    label = ColSpec(_LABEL_TYPES.get(model.classes_.dtype.kind, "string"), "prediction")
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=name in required) for name in names]),
        Schema([label, *(ColSpec("double", f"probability_{each}") for each in model.labels)]),
        ParamSchema([ParamSpec("ids", "boolean", False), ParamSpec("reasons", "long", 0)]),
    )


def write_example(model: Model, folder: Path) -> dict[str, str]:
    """One row, made up from the column rules alone. Returns the entry for the MLmodel file."""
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
        return next(iter(rule.levels), None)
    if rule.kind == "date":
        return "01:30:00" if rule.duration else "2024-01-31T09:30:00"
    return "some words"
