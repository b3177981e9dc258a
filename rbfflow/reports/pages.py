"""What the HTML reports share: templates in which users' text stays text, and SVG pictures."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.metadata import version
from typing import Any, ParamSpec

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from rbfflow.data.errors import without_cells

P = ParamSpec("P")

_STYLE: dict[Any, object] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "rbfflow",
}


def render_page(template: str, **values: object) -> str:
    """Fill in a template, which is a path inside the package and may extend page.html.jinja."""
    pages = Environment(
        loader=PackageLoader("rbfflow", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"base64": _base64, "figure": _figure, "p": _p, "without_cells": without_cells}
    return pages.get_template(template).render(version=version("rbfflow"), **values)


@contextmanager
def drawing(style: dict[Any, object]) -> Iterator[None]:
    """Draw in this style. A label with $ signs stays text, and any script is accepted."""
    with matplotlib.rc_context({"text.parse_math": False, **style}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def svg(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    """Turn a function that draws a figure into one that returns the bytes of an SVG file."""

    @wraps(draw)
    def drawn(*arguments: P.args, **keywords: P.kwargs) -> bytes:
        with drawing(_STYLE):
            file = io.BytesIO()
            draw(*arguments, **keywords).savefig(file, format="svg", metadata={"Date": None})
        return file.getvalue()

    return drawn


def short_label(label: str, most: int = 24) -> str:
    """Shorten a long name in the middle, as such names often differ only at their ends."""
    end = 3 * most // 8
    return label if len(label) <= most else f"{label[: most - end - 1]}…{label[-end:]}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _figure(value: float | None, form: str = ",.3f") -> str:
    return "" if value is None or math.isnan(value) else format(value, form)


def _p(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else _figure(p)
