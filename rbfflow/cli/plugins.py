"""rbfflow plugins"""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from rich import box
from rich.table import Table

from rbfflow.cli.flags import Json
from rbfflow.cli.terminal import out, print_json
from rbfflow.data.errors import unknown
from rbfflow.reports.summary import plain

if TYPE_CHECKING:
    from rbfflow.plugin.components import Component


def plugins(
    name: Annotated[str | None, Parameter(help="A component, or a kind such as solver.")] = None,
    /,
    *,
    json: Json = False,
) -> None:
    from rbfflow.plugin import catalogue

    installed = list(catalogue.installed())
    named = [c for c in installed if c.name == name]
    components = named or [c for c in installed if name in (None, c.kind, f"{c.kind}s")]
    if name is not None and not components:
        raise unknown("component", name, [*(c.name for c in installed), *catalogue.KINDS])
    if json:
        print_json([describe(component) for component in components])
    elif named:
        for component in named:
            _print_options(component)
    else:
        _print_list(components)


def describe(component: "Component") -> dict[str, Any]:
    """Describe a component.

    Keys:
        kind: loader, feature, resampler, designer, solver, metric or threshold.
        name: The name by which it is chosen.
        package: The package that offers it.
        version: That package's version.
        description: What it does, in a line.
        options: Its options, each with `name`, `required`, `default` and `help`.
    """

    def simple(value: object) -> object:
        return value if isinstance(value, str | int | float | None) else repr(value)

    return {
        "kind": component.kind,
        "name": component.name,
        "package": component.package,
        "version": component.version,
        "description": component.description,
        "options": [
            {
                "name": option.name,
                "required": option.required,
                "default": None if option.required else simple(option.default),
                "help": option.help,
            }
            for option in component.options.values()
        ],
    }


def _print_list(components: list["Component"]) -> None:
    table = Table("Kind", "Name", "Package", "Description", box=box.SIMPLE_HEAD)
    for column in table.columns[:3]:
        column.no_wrap = True
    kind = None
    for component in components:
        table.add_row(
            "" if component.kind == kind else component.kind,
            plain(component.name, "bold"),
            plain(f"{component.package} {component.version}", "dim"),
            plain(component.description),
        )
        kind = component.kind
    out.print(table)
    out.print("rbfflow plugins NAME shows a component's options.")


def _print_options(component: "Component") -> None:
    origin = f"{component.package} {component.version}".strip()
    out.print(plain(component.name, "bold"), plain(f"({component.kind}, from {origin})"))
    out.print(plain(component.description))
    if not component.options:
        out.print("It has no options.\n")
        return
    table = Table("Option", "Default", "Meaning", box=box.SIMPLE_HEAD)
    for option in component.options.values():
        default = "(required)" if option.required else str(option.default)
        table.add_row(plain(option.name, "bold"), plain(default), plain(option.help))
    out.print(table)
