"""Summaries as HTML for a notebook, and text within Markdown. Users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

_MAX_ROWS = 30

Rows = Sequence[Sequence[object]]

_ACTIVE = re.compile(
    r"[\\`*\[\]|#~$@]|(?<![^\W_])_|_(?![^\W_])|<(?! )|^>|&(?=\S)|:(?=//)|(?<=www)\."
)


def as_html(title: str, *parts: str | Rows) -> str:
    """Return a title and its parts as HTML. A part is a line, or a table with its header first."""
    shown = [f"<p>{_text(p)}</p>" if isinstance(p, str) else _table(p) for p in parts if p]
    # These classes keep Jupyter from setting what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{_text(title)}</b>{"".join(shown)}</div>'


def _table(rows: Rows) -> str:
    header, *body = rows
    if len(body) > _MAX_ROWS:
        body = [*body[:_MAX_ROWS], [f"and {len(body) - _MAX_ROWS:,} more"]]
    lines = "".join(_row(row, "td") for row in body)
    return f"<table><thead>{_row(header, 'th')}</thead><tbody>{lines}</tbody></table>"


def _row(cells: Iterable[object], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.3f}"
    return "n/a" if value is None else escape(str(value))


def in_markdown(text: str) -> str:
    """Return the text on one line, escaping each character that Markdown or HTML would act on."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))
