"""pydantic's findings as messages in the user's own terms."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rbfflow.data.errors import InputError, unknown

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: Mapping[str, Any], spell: Callable[[str], str] = str) -> M:
    """The values as a model. `spell` turns a key into what the user typed, such as a flag."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, and is the more useful to hear of.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(_explain(error, model, spell)) from None


def _explain(error: ErrorDetails, model: type[BaseModel], spell: Callable[[str], str]) -> str:
    """Never quotes the value, which may be a URL with a password in it."""
    path, keys = [], _keys(model)
    for part in error["loc"]:
        if part in keys:
            path.append(str(part))
            keys = _keys(keys[str(part)])
    key = spell(".".join(path)) if path else ""
    if error["type"] == "extra_forbidden":
        place = f"key in [{key}]:" if key else "key"
        return str(unknown(place, str(error["loc"][-1]), keys))
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    if error["type"] == "list_type":
        message = 'It should be a list, such as ["a", "b"]'
    return f"{key}: {message}." if key else f"{message}."


def _keys(annotation: Any) -> dict[str, Any]:
    """The keys of the models anywhere in an annotation, each with its own annotation."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return {field.alias or name: field.annotation for name, field in fields}
    return {key: inner for part in get_args(annotation) for key, inner in _keys(part).items()}
