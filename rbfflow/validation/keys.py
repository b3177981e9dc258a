"""The job keys that say how rows are held out and scored."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

# In TOML, people write the label 1 or true without quotes.
Label = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]


class Validation(BaseModel):
    """How rows are held out."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """The number of folds. By default the source's own, or else 5."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of rows to hold out, in place of folds."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many times to draw the split. More repeats give steadier scores."""
    split: Literal["auto", "random"] = "auto"
    """auto finds from the table whether rows come in time order, in groups or as copies, and holds
    rows out accordingly. random takes them as independent. --time and --group decide either way."""
    gap: str | float = 0.0
    """How long labels take to arrive: a duration such as 7d, or with numbers for times a number.
    Folds leave this long between training and scored rows, and younger rows are left out."""
    labels_as_of: Annotated[str, BeforeValidator(str)] | None = None
    """When the labels were read, such as 2024-03-31. Rows within the gap of it are left out. By
    default, the table's latest time."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The seed of the splits and the fits."""

    @model_validator(mode="after")
    def _splits_one_way(self) -> Self:
        if self.folds is not None and self.holdout is not None:
            raise ValueError("Give either folds or holdout, not both")
        return self


class Scoring(BaseModel):
    """What is scored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    positive: Label | None = None
    """The class that you want to catch, such as fraud. By default the rarest, or in an evaluation
    the model's."""
    metric: list[str] = []
    """Metrics to add to the standard ones, such as precision_at."""
