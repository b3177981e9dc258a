"""The job that compares recipes across data sets."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rbfflow.io.source import Source
from rbfflow.jobs.keys import Tracking, anchor
from rbfflow.training.recipe import Recipe, list_choices
from rbfflow.validation.keys import Label, Validation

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


class StudyJob(Tracking, Validation, BaseModel):
    """Cross-validate recipes on data sets, all on the same folds, and compare them."""

    model_config = ConfigDict(json_schema_extra=list_choices)

    name: Name = "study"
    """A study reuses the finished cells of earlier ones of its name and experiment."""
    data: Annotated[list[Entry], BeforeValidator(_as_entries), Field(min_length=1)]
    """Sources, globs and collections, each as text or as a table with its own keys."""
    target: str | None = None
    """The column of labels, for entries that name none."""

    designers: list[str] = []
    """One side of the grid. By default, auto."""
    solvers: list[str] = []
    """One side of the grid. By default, ridge."""
    resamplers: list[str] = []
    """One side of the grid. By default, none."""
    encoding: str | None = None
    """The encoding of the whole grid. By default, the one that each designer prefers."""
    threshold: str = "none"
    """The threshold rule of the whole grid."""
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
    output: str | None = None
    """The folder for the report. By default reports/NAME under the current folder."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many processes of this machine run cells."""
    dask: str | None = None
    """The address of a Dask scheduler, whose workers then run the cells."""
    fresh: bool = False
    """Whether to run even the cells that are finished."""

    @model_validator(mode="before")
    @classmethod
    def _has_an_experiment_of_its_name(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(name := values.get("name", "study"), str):
            return {"experiment": name, **values}
        return values

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.dask is not None and self.workers > 1:
            raise ValueError("Give either workers or dask. A cluster brings its own workers")
        return self

    def anchored(self, folder: Path) -> Self:
        """The job with its relative paths taken from `folder`."""
        data = [entry.anchored(folder) for entry in self.data]
        return self.model_copy(update={"data": data, "output": anchor(self.output, folder)})
