"""The report: one HTML file that needs nothing else, and the tidy results as CSV."""

import io
from pathlib import Path

from rbfflow.analysis.pages import render_page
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
    page = render_page(
        "study/report.html.jinja",
        findings=findings,
        job=findings.grid.job,
        conclusions=conclusions,
        figures=figures,
        csv=table.getvalue().encode(),
        run_id=run_id,
        alpha=ALPHA,
    )
    return {REPORT: page, RESULTS: table.getvalue()}


def save(files: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
