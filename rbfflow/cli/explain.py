"""rbfflow explain"""

from pydantic import Field

from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import plain, print_json
from rbfflow.jobs.kinds import PredictJob


class _Arguments(PredictJob):
    data: str = Field("", description="Rows to explain. Without them, the model as a whole.")


def run_explanation(job: _Arguments, *, json: Json = False) -> None:
    from rbfflow.explanation import explain, streaming
    from rbfflow.explanation.of_model import report_lines
    from rbfflow.tracking.finding import find_model

    model, _ = find_model(job.model)
    has_rows = "data" in job.model_fields_set
    if json and not has_rows:
        print_json(explain(model).to_json())
    elif json:
        for line in streaming.json_lines(model, job):
            print(line)
    else:
        for line in streaming.text_lines(model, job) if has_rows else report_lines(explain(model)):
            print(plain(line))


explain = flags_of(
    _Arguments,
    "model",
    "data",
    without=[*PredictJob.unused, "password_secret", "experiment", "output"],
)(run_explanation)
