"""Which components to train with, as plain data."""

from typing import Any

from pydantic import BaseModel, ConfigDict

# How many training rows a model keeps by default, to measure its explanations on.


def list_choices(schema: dict[str, Any]) -> None:
    """Add the installed components to a job's JSON schema, of which Prefect makes its run form.

    They go in the descriptions, since a drop-down list would leave no place for options.
    """
    from rbfflow.plugin.catalogue import installed

    for key, field in schema["properties"].items():
        if (kind := key.removesuffix("s")) in ("resampler", "designer", "solver", "metric"):
            field["description"] += f" Installed: {', '.join(installed().of_kind(kind))}."


class Recipe(BaseModel):
    """Each component is `name` or `name:option=value,option=value`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, json_schema_extra=list_choices
    )

    encoding: str | None = None
    """minmax, standard, robust or hvdm. By default, the one that the designer prefers."""
    resampler: str = "none"
    """What re-balances the training rows."""
    designer: str = "auto"
    """What chooses the units, such as kmeans:units=20."""
    solver: str = "ridge"
    """What fits their weights."""
    threshold: str | None = None
    """none, gmean, f1, cost:ratio=R, recall:minimum=M, precision:minimum=M or budget:share=S.
    By default gmean with ridge, and none with other solvers."""
