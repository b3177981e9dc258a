"""A command's flags, derived from its job, so that flags and job keys cannot drift apart."""

import inspect
from collections.abc import Callable, Collection
from functools import reduce
from operator import or_
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rbfflow.io.source import validated

M = TypeVar("M", bound=BaseModel)

Json = Annotated[bool, Parameter(help="Print the result as JSON.", show_default=False)]
Direct = Annotated[
    bool,
    Parameter(
        help="Run without Prefect, which is quicker. MLflow still records the run.",
        show_default=False,
    ),
]

# The groups of --help in order, each with its keys in order. A key that none names is in the last.
_GROUPS = {
    "Start here": "target positive drop id threshold cost adverse output report",
    "Columns": "nominal numeric date text weight",
    "Validation": "folds holdout repeats time group gap labels_as_of split seed",
    "History features": "entity features history history_table history_query",
    "Review queue": "top per one_per",
    "Model": "designer solver resampler encoding increasing decreasing keep_rows",
    "Checks": "metric baseline against by protected trust",
    "Registry": "register approval compare min_positive confidence tolerance",
    "Limits": "floor ceiling",
    "Reading the table": "separator decimal header skip_rows totals_row charset missing "
    "date_format sheet table query password_env password_secret",
    "Running": "experiment memory workers dask",
}
_GROUP_OF = {
    key: group
    for group in (Group(title, sort_key=place) for place, title in enumerate(_GROUPS))
    for key in _GROUPS[group.name].split()
}
_RUNNING = _GROUP_OF["experiment"]


def flags_of(
    job: type[M], *arguments: str, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn `command(job, *, extra)` into one that takes the job's keys as arguments and flags."""
    fields = {field.alias or name: field for name, field in job.model_fields.items()}
    ordered = dict.fromkeys([*_GROUP_OF, *fields])
    flags = [key for key in ordered if key in fields and key not in (*arguments, *without)]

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
                p.replace(annotation=Annotated[p.annotation, Parameter(group=_RUNNING)])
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
        group=_GROUP_OF.get(key, _RUNNING),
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
