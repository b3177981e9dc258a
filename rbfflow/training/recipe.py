"""Which components to train with, as plain data."""

from typing import Any

from pydantic import BaseModel, ConfigDict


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
    """How columns become numbers: minmax, standard, robust or hvdm. By default, the one that the
    designer prefers."""
    resampler: str = "none"
    """The method that re-balances the classes of the training rows, such as smote."""
    designer: str = "auto"
    """The method that places the network's units, such as kmeans:units=20. `rbfflow plugins` lists
    all methods."""
    solver: str = "ridge"
    """The method that fits the network's output weights."""
    threshold: str | None = None
    """The rule that decides which rows are flagged: gmean, f1, recall:minimum=0.9,
    precision:minimum=0.5, budget:share=0.02, cost:ratio=20 or none. By default gmean, or none with
    a solver other than ridge."""
