"""rbfflow inspect"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.terminal import out, plain, print_headline, print_json, showing_progress, table_of
from rbfflow.io.source import BoundedSource

if TYPE_CHECKING:
    from rbfflow.validation.inspection import Inspection

_MAX_ROWS = 60


@flags_of(BoundedSource, "data", without=["password_secret"])
def inspect(source: BoundedSource, *, json: Json = False) -> None:
    from rbfflow.io.reading import read_dataset
    from rbfflow.validation.inspection import Inspection

    with showing_progress("Reading"):
        inspection = Inspection.of(read_dataset(source))
    if json:
        print_json(inspection.to_json())
    else:
        _print(inspection)


def _print(inspection: "Inspection") -> None:
    """The reading, the classes, the features, and last what deserves a second look."""
    size = f"{inspection.rows:,} rows, {len(inspection.features):,} features"
    print_headline(inspection.dataset, size, inspection.target, inspection.imbalance_ratio)
    options = [f"{option}={value!r}" for option, value in inspection.reading.items()]
    out.print(plain(f"Read with {', '.join(options)}", "dim"))
    if inspection.folds:
        out.print(plain(f"The source brings its own {inspection.folds} folds.", "dim"))
    if inspection.carried:
        out.print(plain(f"Not trained on: {', '.join(inspection.carried)}", "dim"))

    classes = [
        (label, f"{count:,}", f"{count / inspection.rows:.1%}")
        for label, count in inspection.classes.items()
    ]
    out.print(_filled(table_of("Class", "Rows", "Share"), classes))
    features = [(f.name, f.kind, f"{f.distinct:,}", f"{f.missing:,}") for f in inspection.features]
    out.print(_filled(table_of("Feature", "Kind", "Distinct", "Missing"), features))

    for message in inspection.notes:
        out.print(Text.assemble(("Note: ", "cyan"), plain(message)))
    for message in inspection.warnings:
        out.print(Text.assemble(("Warning: ", "yellow"), plain(message)))


def _filled(table: Table, rows: Sequence[Sequence[str]]) -> Table:
    for row in rows[:_MAX_ROWS]:
        table.add_row(*map(plain, row))
    if len(rows) > _MAX_ROWS:
        table.add_row(plain(f"and {len(rows) - _MAX_ROWS:,} more: see --json", "dim"))
    return table
