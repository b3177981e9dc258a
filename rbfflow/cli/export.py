"""rbfflow export"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli import terminal
from rbfflow.data.errors import InputError
from rbfflow.data.files import check_writable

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
    terminal.err.print(terminal.plain(f"Wrote {output}"), soft_wrap=True)
