"""What a model must reach: to pass an evaluation, and to become the champion."""

from collections.abc import Collection, Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from rbfflow.data.errors import unknown


class Limits(BaseModel):
    """The floors and ceilings of a run's figures."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    floor: dict[str, FiniteFloat] = {}
    """The least that a figure may be, as in --floor.recall 0.8, or floor.recall = 0.8 in a job.
    A figure of fairness, such as impact_ratio, must reach it in every protected group."""
    ceiling: dict[str, FiniteFloat] = {}
    """The most that a figure may be, as in --ceiling.brier 0.1."""

    def check_names(self, figures: Collection[str]) -> None:
        for kind, limits in (("floor", self.floor), ("ceiling", self.ceiling)):
            for name in limits.keys() - set(figures):
                raise unknown(f"figure in the {kind}:", name, figures)

    def breaches(self, figures: Mapping[str, float | dict[str, float] | None]) -> list[str]:
        """Describe each limit on these figures that is not met. An undefined figure meets none.

        A figure that has a value for each group must meet its limits in every group.
        """
        found = []
        for kind, side, sign, limits in (
            ("floor", "below", 1, self.floor),
            ("ceiling", "above", -1, self.ceiling),
        ):
            for name in (name for name in limits if name in figures):
                figure, limit = figures[name], limits[name]
                if figure is None or figure == {}:
                    found.append(f"{name} has a {kind}, but is undefined on these rows")
                    continue
                for group, value in figure.items() if isinstance(figure, dict) else [("", figure)]:
                    if sign * value < sign * limit:
                        what = f"{name} of {group}" if group else name
                        found.append(f"{what} is {value:.4g}, {side} its {kind} of {limit:g}")
        return found


class VersionLimits(Limits):
    """The limits that a registered version was judged by, with the keys that measure them."""

    # They are picked out of a training's keys.
    model_config = ConfigDict(extra="ignore")

    metric: list[str] = []
    protected: list[str] = []


def _fits_a_uri(name: str | None) -> str | None:
    if name is not None and (
        not 0 < len(name) <= 250 or name != name.strip() or set(name) & set("/:@?#%\\")
    ):
        raise ValueError("It should be a name of up to 250 characters, with none of /:@?#%\\")
    return name


# A field named `register` would shadow the method that every abstract class has.
RegisteredName = Annotated[
    str | None, Field(alias="register", title="Register"), AfterValidator(_fits_a_uri)
]


class Gate(Limits):
    """Where a trained model is registered, and what makes it the champion there."""

    model_config = ConfigDict(serialize_by_alias=True)

    registered_name: RegisteredName = None
    """The registered model to add a version to. It becomes @champion if it passes the gate."""
    approval: bool = False
    """A model that passes the gate becomes @challenger, and waits for `rbfflow promote`. This
    stays with the registered model, whatever later jobs say."""
    compare: str | None = None
    """The metric on which the model must be no worse than the champion. By default, what its
    threshold optimizes."""
    min_positive: Annotated[int, Field(ge=1)] = 10
    """The fewest new rows of the positive class on which the champion may be replaced."""
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9
    """The model counts as worse if it loses in this share of bootstrap resamples, and as good
    enough if it is within the tolerance in as many."""
    tolerance: Annotated[float, Field(ge=0, le=1)] = 0.08
    """The loss that the new rows must rule out, as a share of the champion's lead over chance."""

    @model_validator(mode="after")
    def _guards_something(self) -> Self:
        given = [
            key for key, field in Gate.model_fields.items() if getattr(self, key) != field.default
        ]
        if self.registered_name is None and given:
            raise ValueError(f"{given[0]} guards a registered model. Give register too")
        return self
