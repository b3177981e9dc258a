"""The keys of a study's design: its data sets, its recipes and its statistics."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rbfflow.io.source import Source
from rbfflow.training.recipe import Recipe, list_choices
from rbfflow.validation.keys import Label, Scoring, Validation

Name = Annotated[str, Field(min_length=1, max_length=200)]


class Entry(Source):
    """An entry of `data`: a source, a glob or a collection, with the keys that read it."""

    name: Name | None = None
    """What the report calls the data set. By default its own name."""
    family: Name | None = None
    """The table that it was cut from, where several data sets share their rows."""
    positive: Label | None = None
    """The positive class of this data set, in place of the study's."""


class NamedRecipe(Recipe):
    """An entry of `recipes`."""

    name: Name | None = None
    """What the report calls the recipe. By default its components."""


def _as_entries(data: Any) -> Any:
    entries = data if isinstance(data, list) else [data]
    return [{"data": entry} if isinstance(entry, str) else entry for entry in entries]


class Design(Scoring, Validation, BaseModel):
    """What a study compares, on which data sets, and how."""

    model_config = ConfigDict(json_schema_extra=list_choices)

    name: Name = "study"
    """Names the study's run, its report's folder and, by default, its experiment. A study reuses
    the finished cells of earlier ones of its name and experiment."""
    data: Annotated[list[Entry], BeforeValidator(_as_entries), Field(min_length=1)]
    """Sources, globs and collections such as keel:classic, each as text or as a table with its own
    keys."""
    target: str | None = None
    """The column of labels, for entries that name none."""

    designers: list[str] = []
    """The designers of a grid, in which every combination is a recipe. By default, auto."""
    solvers: list[str] = []
    """The grid's solvers. By default, ridge."""
    resamplers: list[str] = []
    """The grid's resamplers. By default, none."""
    encoding: str | None = None
    """The encoding of the whole grid. By default, the one that each designer prefers."""
    threshold: str = "none"
    """The threshold rule of the whole grid, so that no rule is mistaken for a solver's effect."""
    recipes: list[NamedRecipe] = []
    """Recipes beside the grid or in its place, each with the defaults of a training."""
    baselines: list[str] = []
    """Other classifiers to compare with: logistic_regression, svc, tuned_svc,
    balanced_random_forest, gradient_boosting or lightgbm."""

    rank_by: str = "gmean"
    """The metric that is ranked and tested."""
    high_ir: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 9
    """The imbalance ratio from which a data set counts as highly imbalanced."""
    by_family: bool = False
    """Whether data sets of one family count as one in every test."""

    models: bool = True
    """Whether each recipe is refitted on all rows of each data set, and logged as a model."""
