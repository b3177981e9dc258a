"""The short account of a result, and how it looks in a terminal, in Markdown and in a notebook.

A result says once what it shows, as a `Summary`. Users' text stays text in all three forms.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from rbfflow.data.display import as_html, in_markdown

_MAX_ROWS = 60

Cell = str | int | float | None


def plain(text: str, style: str = "") -> Text:
    """Return users' text for a terminal, with any control codes in it made visible."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)


@dataclass(frozen=True)
class Table:
    """Rows under a header. The first column names the row.

    Attributes:
        remark: Whether the last column holds words, where the others hold figures.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    remark: bool = False

    @property
    def texts(self) -> list[list[str]]:
        """The header and the first rows, as text."""
        rows = [[_text(cell) for cell in row] for row in self.rows[:_MAX_ROWS]]
        if (more := len(self.rows) - _MAX_ROWS) > 0:
            rows.append([f"and {more:,} more: see --json", *[""] * (len(self.header) - 1)])
        return [list(self.header), *rows]

    def has_words(self, column: int) -> bool:
        return column == 0 or (self.remark and column == len(self.header) - 1)


@dataclass(frozen=True)
class Line:
    """A sentence with the terminal style of a warning or an aside, such as "dim"."""

    text: str
    style: str = ""

    @classmethod
    def warning(cls, text: str) -> "Line":
        return cls(text, "bold yellow")


@dataclass(frozen=True)
class Summary:
    """A title, then tables and sentences.

    Attributes:
        places: Where the run, the model and any files are, by name.
        notes: What was assumed or worked around. A terminal shows them apart, on stderr.
    """

    title: str
    parts: Sequence[Table | Line]
    places: Mapping[str, str | None] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def print_to(self, console: Console) -> None:
        console.print(plain(self.title, "bold"), soft_wrap=True)
        for part in self.parts:
            if isinstance(part, Table):
                console.print(_for_terminal(part))
            else:
                console.print(plain(part.text, part.style), soft_wrap=True)
        for name, place in self.places.items():
            if place:
                console.print(plain(f"{name:<6} {place}"), soft_wrap=True)

    def markdown(self) -> str:
        parts = (
            _in_markdown(part) if isinstance(part, Table) else in_markdown(part.text)
            for part in self._with_notes()
        )
        return "\n\n".join([f"### {in_markdown(self.title)}", *parts])

    def html(self) -> str:
        parts = (p.texts if isinstance(p, Table) else p.text for p in self._with_notes())
        return as_html(self.title, *parts)

    def _with_notes(self) -> list[Table | Line]:
        places = (f"{name}: {place}" for name, place in self.places.items() if place)
        return [*self.parts, *map(Line, (*self.notes, *places))]


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.3f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return "n/a" if cell is None else cell


def _for_terminal(table: Table) -> RichTable:
    header, *rows = table.texts
    shown = RichTable(box=box.SIMPLE_HEAD)
    for column, heading in enumerate(header):
        if table.has_words(column):
            shown.add_column(plain(heading), overflow="fold")
        else:
            shown.add_column(plain(heading), justify="right", no_wrap=True)
    for row in rows:
        shown.add_row(*map(plain, row))
    return shown


def _in_markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(map(in_markdown, row))} |" for row in table.texts)
    sides = ("---" if table.has_words(column) else "--:" for column in range(len(table.header)))
    return "\n".join([header, f"|{'|'.join(sides)}|", *rows])
