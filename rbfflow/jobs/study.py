"""A study: every recipe on every data set, each pair logged as a run, and a report on them all."""

import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

from rbfflow.data.dataset import Dataset
from rbfflow.data.display import in_markdown
from rbfflow.data.errors import InputError
from rbfflow.data.progress import Countdown, announce
from rbfflow.io.locations import expand, locate_partitions, would_read
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.jobs.keys import table_name
from rbfflow.jobs.results import CellsFailedError, Result
from rbfflow.jobs.stages import DIRECT, Stages
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.workers import WorkerDiedError, as_finished
from rbfflow.reports import study as report
from rbfflow.reports.summary import Line, Summary, Table
from rbfflow.study.cells import Cell, CellResult, Failed, Outcome, run_cell
from rbfflow.study.conclusions import main_conclusions
from rbfflow.study.findings import Findings
from rbfflow.study.grid import Grid, check_options
from rbfflow.study.statistics import Standing
from rbfflow.tracking.run import read_folds
from rbfflow.tracking.study import CellError, StudyRun

_MAX_FAILURES = 10
_MAX_NOTES = 8


class StudyResult(Result):
    """What a study found.

    Attributes:
        name: The study's name.
        rank_by: The metric that was ranked and tested.
        report: The path of the HTML report. results.csv is beside it.
        ranking: The recipes, the best first.
        conclusions: The main conclusions, in sentences. The report has more.
        cells: Each recipe on each data set.
    """

    name: str
    rank_by: str
    report: str
    ranking: list[Standing]
    conclusions: list[str]
    cells: list[CellResult]

    @classmethod
    def of(
        cls, job: StudyJob, findings: Findings, run_id: str, run_url: str | None
    ) -> "StudyResult":
        return cls(
            run_id=run_id,
            run_url=run_url,
            name=job.name,
            rank_by=job.rank_by,
            report=str(job.report_folder / report.REPORT),
            ranking=findings.scopes[0].ranking if findings.scopes else [],
            conclusions=main_conclusions(findings),
            cells=findings.results,
            notes=findings.grid.notes,
        )

    @property
    def failures(self) -> list[str]:
        """Why the first cells that failed did so, in sentences."""
        failed = [cell for cell in self.cells if cell.status == "failed"]
        lines = [f"{cell.recipe} failed on {cell.dataset}: {cell.cause}" for cell in failed]
        return _first(lines, _MAX_FAILURES, "failures")

    def summary(self) -> Summary:
        statuses = [cell.status for cell in self.cells]
        counts = (
            f"{statuses.count(s):,} {s}" for s in ("done", "reused", "failed") if s in statuses
        )
        parts: list[Table | Line] = []
        if rows := [(s.recipe, f"{s.rank:.2f}", s.score, s.verdict) for s in self.ranking]:
            header = ("Recipe", "Mean rank", self.rank_by, "Against the first")
            parts.append(Table(header, rows, remark=True))
        parts += [Line(f"• {sentence}") for sentence in self.conclusions]
        parts += map(Line.warning, self.failures)
        places = {"Report": self.report, "Run": self.run_place}
        notes = _first(self.notes, _MAX_NOTES, "notes")
        return Summary(f"{self.name}: cells {', '.join(counts)}", parts, places, notes)


def _first(lines: list[str], most: int, things: str) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"The report has {len(lines) - most:,} more {things}."]


def check(job: StudyJob) -> None:
    """Refuse what is wrong with the design, or a folder that the report cannot be written to."""
    check_options(job)
    folder = job.report_folder
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write the report under {nearest}. Set output to another folder.")
    for file in (folder / report.REPORT, folder / report.RESULTS):
        if any(would_read(entry.data, str(file)) for entry in job.data):
            raise InputError(f"{file} would lie among the study's data. Set output elsewhere.")


def check_input(job: StudyJob) -> StudyJob:
    """Also check that each table is there."""
    check(job)
    for entry in job.data:
        for data in expand(entry.data):
            locate_partitions(data)
    return job


def run(job: StudyJob, stages: Stages = DIRECT) -> StudyResult:
    """Take a study's steps in order. A failed cell raises CellsFailedError at the end."""
    loads: list[Stages] = []

    def read(source: Source) -> Dataset:
        loads.append(load := stages.branch(table_name(source)))
        return load("load", lambda: read_dataset(source, None, load.password(source)), retry=True)

    with stages.tracked(job) as parent:
        check(job)
        grid = Grid.prepare(job, read)
        stages.join(loads)
        tracked = StudyRun(parent, grid)
        tracked.log_design()

        announce("Looking for finished cells")
        results = stages("reuse", lambda: tracked.reuse(job.fresh))
        results |= _run_cells(job, tracked, [c for c in grid.cells if c not in results], stages)

        announce("Writing the report")
        in_order = [results[cell] for cell in grid.cells]
        findings = Findings(grid, in_order, partial(read_folds, parent.store))
        result = stages("report", lambda: _report(job, tracked, findings))
        stages.publish_summary("study-report", result, parent)
        if failed := len(findings.failures):
            news = (
                f"{failed:,} of {len(in_order):,} cells failed. Running the study again retries "
                "only those."
            )
            raise CellsFailedError("\n".join([news, *result.failures]), result)
        return result


def _run_cells(
    job: StudyJob, tracked: StudyRun, cells: Sequence[Cell], stages: Stages
) -> dict[Cell, CellResult]:
    """Run the cells on workers, which only fit and score. Log each outcome as it arrives."""
    results: dict[Cell, CellResult] = {}

    def log(cell: Cell, outcome: Outcome) -> None:
        results[cell] = tracked.log_cell(cell, outcome)
        if results[cell].status == "failed":
            raise CellError(results[cell].cause)

    total = len(tracked.grid.cells)
    stages.show_progress(countdown := Countdown("cells", total - len(cells), total))
    if not cells:
        return results
    # The largest go first, so that no worker is left alone with a long cell at the end.
    cells = sorted(cells, key=lambda cell: -cell.subject.dataset.features.size)
    with closing(as_finished(run_cell, cells, job.workers, job.dask)) as finishing:
        for cell, future in finishing:
            with suppress(CellError):
                stages.branch(cell.title)("cell", partial(log, cell, _outcome(future)))
            countdown.advance()
            stages.show_progress(countdown)
    return results


def _outcome(future: Future[Outcome]) -> Outcome:
    match future.exception():
        case None:
            return future.result()
        case WorkerDiedError() as fault:
            return Failed(str(fault))
        case fault:
            return Failed(
                f"A worker could not run it ({type(fault).__name__}: {fault}). A Dask scheduler "
                "and its workers need rbfflow and the same plugins as this machine."
            )


def _report(job: StudyJob, tracked: StudyRun, findings: Findings) -> StudyResult:
    parent = tracked.parent
    files = report.render(findings, parent.id)
    result = StudyResult.of(job, findings, parent.id, parent.url)
    tracked.log_report(files, result.cells)
    report.save(files, job.report_folder)
    lines = (f"- {in_markdown(line)}" for line in (*result.conclusions, *result.failures))
    parent.describe("\n".join([*lines, "", f"See {report.REPORT} under Artifacts."]))
    return result
