"""rbfflow explain"""

from typing import Self

from pydantic import Field, model_validator

from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import plain, print_json
from rbfflow.jobs.predict_keys import PredictJob


class _Arguments(PredictJob):
    data: str = Field("", description="Rows to explain. Without them, the model as a whole.")

    @model_validator(mode="after")
    def _reads_only_what_is_there(self) -> Self:
        if not self.data and (given := sorted(self.model_fields_set - {"model", "data"})):
            raise ValueError(f"--{given[0].replace('_', '-')} is about DATA, and none was given")
        return self


def run_explanation(job: _Arguments, *, json: Json = False) -> None:
    from rbfflow.explanation import explain, of_rows
    from rbfflow.explanation.of_model import report_lines
    from rbfflow.tracking.finding import find_model

    model, _ = find_model(job.model)
    if json and not job.data:
        print_json(explain(model).to_json())
    elif json:
        for line in of_rows.json_lines(model, job):
            print(line)
    else:
        lines = of_rows.text_lines(model, job) if job.data else report_lines(explain(model))
        for line in lines:
            print(plain(line))


explain = flags_of(
    _Arguments,
    "model",
    "data",
    without=[*PredictJob.unused, "password_secret", "experiment", "output"],
)(run_explanation)
