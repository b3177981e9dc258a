"""The short version of the report, as a result and as Markdown."""

from rbfflow.data.display import in_markdown
from rbfflow.jobs.results import StudyResult
from rbfflow.reports.study import REPORT
from rbfflow.study.conclusions import main_conclusions
from rbfflow.study.findings import Findings
from rbfflow.study.grid import report_folder

_MAX_FAILURES = 10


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


def conclusions(result: StudyResult) -> str:
    """As a list in Markdown."""
    lines = (*result.conclusions, *failure_lines(result))
    return "\n".join(f"- {in_markdown(line)}" for line in lines)


def markdown(result: StudyResult) -> str:
    return "\n".join(
        [
            f"### {in_markdown(result.name)}",
            "",
            conclusions(result),
            "",
            f"| Recipe | Mean rank | {in_markdown(result.rank_by)} | Against the first |",
            "|---|--:|--:|---|",
            *(
                f"| {in_markdown(s.recipe)} | {s.rank:.2f} | {s.score:.3f} | {s.verdict} |"
                for s in result.ranking
            ),
            "",
            f"The full report is on the MLflow run, and at {in_markdown(result.report)}",
        ]
    )
