"""The short version of the report, as a result and as Markdown."""

import re

from rbfflow.jobs.results import StudyResult
from rbfflow.study.conclusions import main_conclusions
from rbfflow.study.findings import Findings
from rbfflow.study.grid import report_folder
from rbfflow.study.report import REPORT

_MAX_FAILURES = 10
_ACTIVE = re.compile(
    r"[\\`*\[\]|#~$@]|(?<![^\W_])_|_(?![^\W_])|<(?! )|^>|&(?=\S)|:(?=//)|(?<=www)\."
)


def summarize(findings: Findings, run_id: str, run_url: str | None) -> StudyResult:
    job = findings.grid.job
    return StudyResult(
        run_id=run_id,
        run_url=run_url,
        name=job.name,
        rank_by=job.rank_by,
        report=str(report_folder(job) / REPORT),
        ranking=findings.scopes[0].ranking if findings.scopes else [],
        conclusions=main_conclusions(findings),
        cells=findings.results,
        notes=findings.grid.notes,
    )


def failure_lines(result: StudyResult) -> list[str]:
    failed = [cell for cell in result.cells if cell.status == "failed"]
    lines = [f"{c.recipe} failed on {c.dataset}: {c.cause}" for c in failed[:_MAX_FAILURES]]
    if len(failed) > _MAX_FAILURES:
        lines.append(f"The report has {len(failed) - _MAX_FAILURES:,} more failures.")
    return lines


def markdown(result: StudyResult) -> str:
    return "\n".join(
        [
            f"# {_text(result.name)}",
            "",
            *(f"- {_text(line)}" for line in (*result.conclusions, *failure_lines(result))),
            "",
            f"| Recipe | Mean rank | {_text(result.rank_by)} | Against the first |",
            "|---|--:|--:|---|",
            *(
                f"| {_text(s.recipe)} | {s.rank:.2f} | {s.score:.3f} | {s.verdict} |"
                for s in result.ranking
            ),
            "",
            f"The full report is on the MLflow run, and at {_text(result.report)}",
        ]
    )


def _text(text: str) -> str:
    """On one line, with each sign escaped that Markdown or HTML could act on where it stands."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))
