"""The keys of `train`."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rbfflow.io.source import BoundedSource
from rbfflow.jobs.keys import (
    Job,
    Segmented,
    TakesFrames,
    anchor,
    check_apart,
    check_model_output,
    table_name,
)
from rbfflow.promotion.keys import Gate
from rbfflow.training.recipe import Recipe
from rbfflow.validation.keys import Scoring, Validation

# They say where results go or where a password is, and change no figure.
_NOT_REPRODUCED = {"data", "output", "report", "experiment", "password_env", "password_secret"}
# What people vary from one training on a table to the next, beside its stages.
_IN_TITLE = (
    *("encoding", "threshold", "drop", "nominal", "numeric", "date", "text", "weight"),
    *("entity", "features", "increasing", "decreasing", "seed"),
)
_HOW_TO_RUN = "# Save this as job.toml, and run: rbfflow run job.toml"
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_URL_SECRETS = re.compile(r"(?<=://)[^/?]*@|\?.*", re.DOTALL)


class Reason(BaseModel):
    """Columns that are reported as one adverse reason."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    wording: Annotated[str, Field(min_length=1)]
    """What the applicant is told."""
    columns: Annotated[list[str], Field(min_length=1)]
    """The features whose Shapley values are added up."""


class TrainJob(Gate, Segmented, Job, Scoring, Validation, Recipe, TakesFrames, BoundedSource):
    """Cross-validate a recipe on a table, refit it on all rows, and log the run."""

    kind = "train"

    increasing: list[str] = Field(default=[])
    """Numeric columns that the positive class's probability may only rise with. It then holds
    for every row, whatever its other values. For two classes only."""
    decreasing: list[str] = Field(default=[])
    """Numeric columns that the positive class's probability may only fall with."""
    entity: list[str] = Field(default=[])
    """Columns whose values recur, such as a card or a machine. Each row gets features of that
    entity's earlier rows. With --gap, those include its known labels."""
    features: list[str] = Field(default=[])
    """What defines those features, such as history:windows=1d+7d+30d. By default, history."""
    output: str | None = None
    """A file to save the model in, such as claims.rbf. MLflow keeps a copy in any case."""
    keep_rows: Annotated[int, Field(ge=0)] = 0
    """Keep this many raw training rows in the model, to measure its explanations on. Anyone with
    the model can read them. With 0, it keeps summaries instead."""
    baseline: list[str] = Field(default=[])
    """Other classifiers to compare with on the same folds: logistic_regression, svc, tuned_svc,
    balanced_random_forest, gradient_boosting or lightgbm."""
    trust: list[str] = Field(default=[])
    """Columns that really are known at the time of prediction, though the audit takes them for a
    leak. The gate promotes no model while a leak is flagged."""
    report: str | None = None
    """An HTML file to write and log: one page on the model, for a manager or an auditor."""
    reasons: dict[str, Reason] = Field(default={})
    """Reason codes for `explain --adverse`, each with its `wording` and `columns`. The model
    carries them. They are given in a job file, and have no flag."""

    @model_validator(mode="after")
    def _can_write(self) -> Self:
        check_model_output(self.output, self.data)
        check_apart(self.report, self.data)
        if self.report is not None and not self.report.lower().endswith((".html", ".htm")):
            raise ValueError(
                "A report is a web page, so end its name in .html. A browser prints it"
            )
        if (
            self.report
            and self.output
            and Path(self.report).resolve() == Path(self.output).resolve()
        ):
            raise ValueError("The report would replace the model file. Name another")
        return self

    @model_validator(mode="after")
    def _has_one_direction(self) -> Self:
        if both := [name for name in self.increasing if name in self.decreasing]:
            raise ValueError(
                f"{both[0]!r} is both increasing and decreasing. Choose one, or drop it"
            )
        return self

    @property
    def constraints(self) -> dict[str, int]:
        """1 for each increasing column, and −1 for each decreasing one."""
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    @model_validator(mode="after")
    def _has_entities(self) -> Self:
        if self.features and not self.entity:
            raise ValueError("Features are built for each entity. Name its column with --entity")
        for name in {self.target, *super().withheld}.intersection(self.entity):
            raise ValueError(f"{name!r} is the target or protected, so it cannot be an entity")
        return self

    @property
    def entities(self) -> list[str]:
        return self.entity

    @property
    def reported(self) -> list[str]:
        return [*super().reported, *self.entity]

    @property
    def withheld(self) -> list[str]:
        # An id is no measurement, and a model that knew each one would hold persons.
        declared = (*self.nominal, *self.numeric)
        return [*super().withheld, *(name for name in self.entity if name not in declared)]

    @property
    def title(self) -> str:
        return f"{table_name(self)}: {self.recipe_title}"

    @property
    def recipe_title(self) -> str:
        """Such as "smote + auto + ridge, threshold f1, drop age", which tells trainings apart."""
        stages = [self.designer, self.solver]
        if self.resampler != "none":
            stages.insert(0, self.resampler)
        parts, given = [" + ".join(stages)], self.model_dump(exclude_defaults=True)
        for key in filter(given.__contains__, _IN_TITLE):
            values = given[key] if isinstance(given[key], list) else [given[key]]
            parts.append(" ".join([key, *map(str, values)]))
        return ", ".join(parts)

    @property
    def reproduction(self) -> str:
        """The command that trains the same model, without what could hold a secret.

        It is a job file if no flag can give one of the keys: reason codes, or an empty list.
        """
        data = _URL_SECRETS.sub("", self.data) if "://" in self.data else self.data
        keys = self.model_dump(
            exclude_defaults=True, exclude={*_NOT_REPRODUCED, *Gate.model_fields}
        )
        if "query" in keys:
            keys["query"] = "QUERY"
        if "reasons" in keys or [] in keys.values():
            return "\n".join([_HOW_TO_RUN, *_as_toml("train", {"data": data} | keys)])
        flags = (word for key, value in keys.items() for word in _as_flags(key, value))
        return shlex.join(["rbfflow", "train", data, *flags])

    def anchored(self, folder: Path) -> Self:
        paths = {"output": anchor(self.output, folder), "report": anchor(self.report, folder)}
        return super().anchored(folder).model_copy(update=paths)


def _as_flags(key: str, value: object) -> Iterator[str]:
    flag = key.replace("_", "-")
    if isinstance(value, bool):
        yield f"--{flag}" if value else f"--no-{flag}"
        return
    for item in map(str, value if isinstance(value, list) else [value]):
        # After a space, a value with a leading dash would be taken for a flag.
        yield from [f"--{flag}={item}"] if item.startswith("-") else [f"--{flag}", item]


def _as_toml(table: str, keys: Mapping[str, object]) -> Iterator[str]:
    """Yield the lines of a table. TOML reads text, numbers and lists as JSON writes them."""
    spell = partial(json.dumps, ensure_ascii=False)
    inner = {key: value for key, value in keys.items() if isinstance(value, dict)}
    if own := [f"{key} = {spell(value)}" for key, value in keys.items() if key not in inner]:
        yield from ["", f"[{table}]", *own]
    for key, value in inner.items():
        yield from _as_toml(f"{table}.{key if _BARE_KEY.fullmatch(key) else spell(key)}", value)
