"""The keys of `decide`."""

from typing import Self

from pydantic import (
    model_validator,
)

from rbfflow.io.source import Source
from rbfflow.jobs.keys import TRAINING_KEYS, Experiment, UsesModel, check_model_output
from rbfflow.promotion.keys import RegisteredName


class DecideJob(UsesModel):
    """Show what each threshold would flag, catch and cost, and keep the model at a new one."""

    unused = ("id", "password_secret", *TRAINING_KEYS)

    data: str = ""
    """Labeled rows that the model has not seen. By default, the held-out scores that it keeps."""
    threshold: str | None = None
    """The new threshold: any that train takes, such as recall:minimum=0.9. Or cost with a column,
    as in cost:column=amount,review=25 to flag a row when its probability times its amount exceeds
    the 25 that a review costs."""
    cost: str | None = None
    """What the table counts as cost: ratio=20 if a miss costs 20 false alarms, or
    column=amount,review=25. By default the threshold's costs, or else the odds against the
    positive class."""
    one_per: str | None = None
    """A column of DATA, such as a card, whose rows of one day make one review."""
    output: str | None = None
    """The model file to write."""
    registered_name: RegisteredName = None
    """The registered model to add a version to. If MODEL is its champion, the new version becomes
    @champion, if it keeps the floors and ceilings of its training."""
    experiment: Experiment = "rbfflow"
    """The MLflow experiment in which a registered threshold is recorded."""

    @model_validator(mode="after")
    def _ignores_no_flag(self) -> Self:
        reading = sorted(
            self.model_fields_set & {*Source.model_fields, "history", "one_per"} - {"data"}
        )
        if reading and not self.data:
            raise ValueError(f"--{reading[0].replace('_', '-')} is about DATA, and none was given")
        if self.threshold is None and (self.output or self.registered_name):
            raise ValueError("Name the new threshold, as in --threshold recall:minimum=0.9")
        check_model_output(self.output, *self.inputs)
        return self
