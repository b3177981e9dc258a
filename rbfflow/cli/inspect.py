"""rbfflow inspect"""

from typing import TYPE_CHECKING

from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import out, print_json, showing_progress
from rbfflow.io.source import BoundedSource
from rbfflow.reports.summary import Line, Summary, Table

if TYPE_CHECKING:
    from rbfflow.validation.inspection import Inspection


@flags_of(BoundedSource, "data", without=["password_secret"])
def inspect(source: BoundedSource, *, json: Json = False) -> None:
    from rbfflow.io.reading import read_dataset
    from rbfflow.validation.inspection import Inspection

    with showing_progress("Reading"):
        inspection = Inspection.of(read_dataset(source))
    if json:
        print_json(inspection.to_json())
    else:
        _summary(inspection).print_to(out)


def _summary(found: "Inspection") -> Summary:
    """List the reading, the classes, the features, and last what deserves a second look."""
    options = [f"{option}={value!r}" for option, value in found.reading.items()]
    parts: list[Table | Line] = [Line(f"Read with {', '.join(options)}", "dim")]
    if found.folds:
        parts.append(Line(f"The source brings its own {found.folds} folds.", "dim"))
    if found.carried:
        parts.append(Line(f"Not trained on: {', '.join(found.carried)}", "dim"))
    classes = [(label, rows, f"{rows / found.rows:.1%}") for label, rows in found.classes.items()]
    features = [(each.name, each.kind, each.distinct, each.missing) for each in found.features]
    parts += [
        Table(("Class", "Rows", "Share"), classes),
        Table(("Feature", "Kind", "Distinct", "Missing"), features),
        *(Line(f"Note: {message}") for message in found.notes),
        *(Line(f"Warning: {message}", "yellow") for message in found.warnings),
    ]
    title = (
        f"{found.dataset}: {found.rows:,} rows, {len(features):,} features, "
        f"target {found.target}, imbalance ratio {found.imbalance_ratio:,.1f}"
    )
    return Summary(title, parts)
