"""A command's flags, derived from its job, so that flags and job keys cannot drift apart."""

import inspect
from collections.abc import Callable, Collection
from functools import reduce
from operator import or_
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rbfflow.io.source import BoundedSource, validated
from rbfflow.promotion.keys import Gate
from rbfflow.training.recipe import Recipe
from rbfflow.validation.keys import Validation

M = TypeVar("M", bound=BaseModel)

Json = Annotated[bool, Parameter(help="Print the result as JSON.", show_default=False)]
Direct = Annotated[
    bool,
    Parameter(
        help="Run without Prefect, which is quicker. MLflow still records the run.",
        show_default=False,
    ),
]

_COLUMNS = (
    "target",
    "positive",
    "drop",
    "trust",
    "id",
    "nominal",
    "numeric",
    "date",
    "text",
    "weight",
)
_GROUPS = {
    Group("Columns", sort_key=1): _COLUMNS,
    Group("History", sort_key=1): (
        "entity",
        "features",
        "history",
        "history_table",
        "history_query",
    ),
    Group("Recipe", sort_key=2): (*Recipe.model_fields, "increasing", "decreasing"),
    Group("Validation", sort_key=3): (
        *Validation.model_fields,
        "group",
        "time",
        "metric",
        "by",
        "protected",
        "baseline",
        "against",
    ),
    Group("Gate", sort_key=4): tuple(f.alias or key for key, f in Gate.model_fields.items()),
    Group("Reading", sort_key=6): tuple(BoundedSource.model_fields),
}
_OUTPUT = Group("Output", sort_key=5)


def flags_of(
    job: type[M], *arguments: str, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn `command(job, *, extra)` into one that takes the job's keys as arguments and flags."""
    fields = {field.alias or name: field for name, field in job.model_fields.items()}
    flags = [key for key in fields if key not in (*arguments, *without)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def from_flags(*values: str, **keywords: Any) -> None:
            given = {key: keywords.pop(key) for key in flags if key in keywords}
            given |= dict(zip(arguments, values, strict=False))
            command(validated(job, given, spell), **keywords)

        def spell(key: str) -> str:
            return key.upper() if key in arguments else f"--{key.replace('_', '-')}"

        extras = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            *(_argument(key, fields[key]) for key in arguments),
            *(_flag(key, fields[key]) for key in flags),
            *(
                p.replace(annotation=Annotated[p.annotation, Parameter(group=_OUTPUT)])
                for p in extras
            ),
        ]
        from_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        from_flags.__annotations__ = {p.name: p.annotation for p in parameters}
        return from_flags

    return decorate


def _argument(key: str, field: FieldInfo) -> inspect.Parameter:
    parameter = Parameter(help=field.description, show_default=False)
    annotation: Any = Annotated[field.annotation, parameter]
    default = inspect.Parameter.empty if field.is_required() else field.default
    return inspect.Parameter(
        key, inspect.Parameter.POSITIONAL_ONLY, default=default, annotation=annotation
    )


def _flag(key: str, field: FieldInfo) -> inspect.Parameter:
    flag = key.replace("_", "-")
    annotation = _unconstrained(field.annotation)
    is_switch = annotation in (bool, bool | None)
    is_list = annotation in (list[str], list[str] | None)
    parameter = Parameter(
        name=["--output", "-o"] if key == "output" else f"--{flag}",
        negative=f"--no-{flag}" if is_switch else (),
        help=" ".join((field.description or "").split()) + " Repeat the flag for each." * is_list,
        group=next((group for group, keys in _GROUPS.items() if key in keys), _OUTPUT),
        show_default=field.default not in (None, [], {}),
        show_choices=False,
    )
    return inspect.Parameter(
        key,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[annotation, parameter],
    )


def _unconstrained(annotation: Any) -> Any:
    """Strip a type of its bounds. The job checks those, as it words its refusals for users."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[0]
    if get_origin(annotation) is Union:
        return reduce(or_, map(_unconstrained, get_args(annotation)))
    return annotation
