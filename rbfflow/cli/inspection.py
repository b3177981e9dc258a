"""Printing what `rbfflow inspect` found."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rbfflow.sources.inspection import Inspection

_MOST_ROWS = 60


def print_inspection(inspection: Inspection, console: Console) -> None:
    """Print the reading, the classes, the features, and last what deserves a second look."""
    summary = f": {inspection.rows:,} rows, {len(inspection.features):,} features, target "
    console.print(
        Text.assemble(
            _text(inspection.name, "bold"),
            summary,
            _text(inspection.target, "bold"),
            f", imbalance ratio {inspection.imbalance_ratio:,.1f}",
        )
    )
    options = [f"{option}={value!r}" for option, value in inspection.reading.items()]
    console.print(_text(f"Read with {', '.join(options)}", "dim"))
    if inspection.folds:
        console.print(_text(f"The source brings its own {inspection.folds} folds.", "dim"))
    if inspection.carried:
        console.print(_text(f"Not trained on: {', '.join(inspection.carried)}", "dim"))

    classes = [
        (label, f"{count:,}", f"{count / inspection.rows:.1%}")
        for label, count in inspection.classes.items()
    ]
    console.print(_table(("Class",), ("Rows", "Share"), classes))
    features = [(f.name, f.kind, f"{f.distinct:,}", f"{f.missing:,}") for f in inspection.features]
    console.print(_table(("Feature", "Kind"), ("Distinct", "Gaps"), features))

    for message in inspection.notes:
        console.print(Text.assemble(("Note: ", "cyan"), _text(message)))
    for message in inspection.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), _text(message)))


def _table(words: tuple[str, ...], figures: tuple[str, ...], rows: list[tuple[str, ...]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*map(_text, row))
    if len(rows) > _MOST_ROWS:
        table.add_row(_text(f"and {len(rows) - _MOST_ROWS:,} more: see --json", "dim"))
    return table


def _text(text: str, style: str = "") -> Text:
    """Users' text is neither markup nor terminal codes."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)
