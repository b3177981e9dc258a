"""The commands that work on a trained model, such as decide, explain, export and promote."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from cyclopts import Parameter
from pydantic import BaseModel, Field, model_validator

from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import out, print_json
from rbfflow.data.errors import InputError
from rbfflow.data.files import check_writable
from rbfflow.jobs.decide_keys import DecideJob
from rbfflow.jobs.keys import OnWorkers
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.reports.summary import plain

# The keys of `predict` that mean nothing to `explain` and `features`.
_UNUSED = (
    *PredictJob.unused,
    *OnWorkers.model_fields,
    *("password_secret", "experiment", "top", "per", "one_per"),
)

if TYPE_CHECKING:
    from rbfflow.tracking.registry import Registry


@flags_of(DecideJob, "model", "data", without=DecideJob.unused)
def decide(job: DecideJob, *, json: Json = False) -> None:
    from rbfflow.jobs.decide import run

    result = run(job)
    for message in result.notes:
        terminal.print_note(message)
    if json:
        terminal.print_json(result.to_json())
        return
    lines = str(result.decision).split("\n")
    if job.output is not None:
        lines.append(f"Wrote the model at the chosen threshold to {job.output}")
    if result.registered:
        lines.append(str(result.registered))
    elif job.threshold and job.output is None:
        lines.append("Nothing was written. To keep this threshold, add -o FILE or --register NAME.")
    for line in lines:
        terminal.out.print(plain(line, "bold" if line.endswith("← chosen") else ""), soft_wrap=True)


class _Arguments(PredictJob):
    data: str = Field("", description="Rows to explain. Without them, the model as a whole.")
    adverse: bool = Field(
        False, description="List only what counts against each row, under the model's reason codes."
    )

    @model_validator(mode="after")
    def _reads_only_what_is_there(self) -> Self:
        if not self.data and (given := sorted(self.model_fields_set - {"model", "data"})):
            raise ValueError(f"--{given[0].replace('_', '-')} is about DATA, and none was given")
        return self


def run_explanation(job: _Arguments, *, json: Json = False) -> None:
    from rbfflow.explanation import adverse, explain, of_rows
    from rbfflow.explanation.of_model import report_lines
    from rbfflow.tracking.finding import find_model

    model, _ = find_model(job.model)
    of_data = adverse if job.adverse else of_rows
    if json and not job.data:
        print_json(explain(model).to_json())
    elif json:
        for line in of_data.json_lines(model, job):
            print(line)
    else:
        lines = of_data.text_lines(model, job) if job.data else report_lines(explain(model))
        for line in lines:
            print(plain(line))


explain = flags_of(_Arguments, "model", "data", without=[*_UNUSED, "output"])(run_explanation)


class _Features(PredictJob):
    output: str | None = Field(
        None, description="The file to write: .csv, .tsv, .jsonl or .parquet. By default, stdout."
    )


@flags_of(_Features, "model", "data", without=_UNUSED)
def features(job: _Features) -> None:
    from rbfflow.io.predictions import write_features
    from rbfflow.io.writing import check_table_path
    from rbfflow.tracking.finding import find_model

    if job.output is not None:
        check_table_path(Path(job.output))
    rows = write_features(find_model(job.model)[0], job, job.output)
    if job.output is not None:
        terminal.err.print(plain(f"Wrote {rows:,} rows to {job.output}"), soft_wrap=True)


_Model = Annotated[str, Parameter(help="A model file, a run id, or an MLflow model URI.")]
_Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The ONNX file to write.")]


def export(model: _Model, /, *, output: _Output) -> None:
    from rbfflow.model import onnx
    from rbfflow.tracking.finding import find_model

    check_writable(output)
    if output.exists() and Path(model).exists() and output.samefile(model):
        raise InputError(f"{output} is the model itself. Name another file, such as model.onnx.")
    if output.suffix.lower() != ".onnx":
        raise InputError(f"Cannot export as {output.name}. End its name in .onnx.")
    onnx.export(find_model(model)[0], output)
    terminal.err.print(plain(f"Wrote {output}"), soft_wrap=True)


_Name = Annotated[str, Parameter(help="The registered model.")]


def promote(
    name: _Name,
    version: Annotated[
        int | None, Parameter(help="The version to promote. By default, the challenger.")
    ] = None,
    /,
    *,
    overrule: Annotated[
        bool, Parameter(help="Promote it though it did not pass the gate.", show_default=False)
    ] = False,
    json: Json = False,
) -> None:
    _print_move(_registry(name).approve(version, overrule), json)


Version = Annotated[
    int | None, Parameter(help="The version to make champion. By default, the champion before.")
]


def rollback(
    name: _Name,
    /,
    *,
    to: Version = None,
    json: Json = False,
) -> None:
    _print_move(_registry(name).roll_back(to), json)


def _registry(name: str) -> "Registry":
    from rbfflow.tracking.registry import Registry
    from rbfflow.tracking.store import Store

    return Registry(Store.open(create=False), name)


def _print_move(result: BaseModel, json: bool) -> None:
    if json:
        print_json(result.model_dump())
    else:
        out.print(plain(str(result)), soft_wrap=True)
