"""Printing what `rbfflow inspect` found."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rbfflow.cli.terminal import plain
from rbfflow.sources.inspection import Inspection

_MOST_ROWS = 60


def print_inspection(inspection: Inspection, console: Console) -> None:
    """Print the reading, the classes, the features, and last what deserves a second look."""
    summary = f": {inspection.rows:,} rows, {len(inspection.features):,} features, target "
    console.print(
        Text.assemble(
            plain(inspection.name, "bold"),
            summary,
            plain(inspection.target, "bold"),
            f", imbalance ratio {inspection.imbalance_ratio:,.1f}",
        )
    )
    options = [f"{option}={value!r}" for option, value in inspection.reading.items()]
    console.print(plain(f"Read with {', '.join(options)}", "dim"))
    if inspection.folds:
        console.print(plain(f"The source brings its own {inspection.folds} folds.", "dim"))
    if inspection.carried:
        console.print(plain(f"Not trained on: {', '.join(inspection.carried)}", "dim"))

    classes = [
        (label, f"{count:,}", f"{count / inspection.rows:.1%}")
        for label, count in inspection.classes.items()
    ]
    console.print(_table(("Class",), ("Rows", "Share"), classes))
    features = [(f.name, f.kind, f"{f.distinct:,}", f"{f.missing:,}") for f in inspection.features]
    console.print(_table(("Feature", "Kind"), ("Distinct", "Gaps"), features))

    for message in inspection.notes:
        console.print(Text.assemble(("Note: ", "cyan"), plain(message)))
    for message in inspection.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), plain(message)))


def _table(words: Sequence[str], figures: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*map(plain, row))
    if len(rows) > _MOST_ROWS:
        table.add_row(plain(f"and {len(rows) - _MOST_ROWS:,} more: see --json", "dim"))
    return table
