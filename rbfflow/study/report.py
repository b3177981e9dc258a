"""The report: one HTML file that needs nothing else, and the tidy results as CSV."""

import base64
import io
import math
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rbfflow.data.files import replacing
from rbfflow.sources.writing import write_csv
from rbfflow.study import conclusions, figures
from rbfflow.study.findings import Findings
from rbfflow.study.statistics import ALPHA

REPORT = "report.html"
RESULTS = "results.csv"


def render(findings: Findings, run_id: str) -> dict[str, str]:
    """The text of each file, by its name."""
    table = io.StringIO()
    write_csv([findings.table], table)
    pages = Environment(
        loader=PackageLoader("rbfflow.study", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"base64": _base64, "figure": _figure, "p": _p}
    page = pages.get_template("report.html.jinja").render(
        findings=findings,
        job=findings.grid.job,
        conclusions=conclusions,
        figures=figures,
        csv=table.getvalue().encode(),
        run_id=run_id,
        alpha=ALPHA,
        version=version("rbfflow"),
    )
    return {REPORT: page, RESULTS: table.getvalue()}


def save(files: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _figure(value: float | None, form: str = ",.3f") -> str:
    return "" if value is None or math.isnan(value) else format(value, form)


def _p(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else _figure(p)
