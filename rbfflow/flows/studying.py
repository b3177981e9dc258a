"""The study flow."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import cast
from uuid import UUID

from prefect import flow
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from rbfflow.data.progress import Countdown, announce
from rbfflow.flows.chain import Chain
from rbfflow.flows.handover import handed_over
from rbfflow.flows.linking import flow_run_name, linked_run
from rbfflow.flows.loading import load
from rbfflow.flows.study_cluster import on_cluster
from rbfflow.jobs.results import CellResult, CellsFailedError, StudyResult
from rbfflow.jobs.study import StudyJob
from rbfflow.study import report, summary
from rbfflow.study.cells import Cell, Outcome
from rbfflow.study.findings import Findings
from rbfflow.study.grid import Grid, report_folder
from rbfflow.study.workers import in_processes
from rbfflow.tracking.folds import read_folds
from rbfflow.tracking.study import CellError, StudyRun

_PROGRESS_SECONDS = 5


@flow(name="study", flow_run_name=flow_run_name, persist_result=False)
def study(job: StudyJob) -> StudyResult:
    """Cross-validate recipes on data sets, log each pair to MLflow, and report how they compare.

    If any cell fails, the rest are finished and reported, and then CellsFailedError is raised.
    """
    chain = Chain()
    with linked_run("study", job.experiment) as parent:
        parent.rename(job.name)
        grid = handed_over(Grid) or Grid.prepare(job, lambda source: load(Chain(), source))
        run = StudyRun(parent, grid)
        run.log_design()
        announce("Looking for finished cells")
        results = chain("reuse", run.reuse)
        results |= _run_cells(run, [cell for cell in grid.cells if cell not in results], chain)
        announce("Writing the report")
        in_order = [results[cell] for cell in grid.cells]
        findings = Findings(grid, in_order, partial(read_folds, parent.store))
        result = chain("report", lambda: _report(run, findings))
        if findings.failures:
            raise CellsFailedError(result)
        return result


def _run_cells(run: StudyRun, cells: Sequence[Cell], chain: Chain) -> dict[Cell, CellResult]:
    """Workers only fit and score. Each outcome is logged here, as a task, when it arrives."""
    job, total = run.grid.job, len(run.grid.cells)
    results: dict[Cell, CellResult] = {}

    def log(cell: Cell, outcome: Outcome) -> None:
        results[cell] = run.log_cell(cell, outcome)
        if results[cell].status == "failed":
            raise CellError(results[cell].cause)

    countdown = Countdown("cells", total - len(cells), total)
    bar = cast(UUID, create_progress_artifact(countdown.percent, description=str(countdown)))
    shown = time.monotonic()
    # The largest go first, so that no worker is left alone with a long cell at the end.
    cells = sorted(cells, key=lambda cell: -cell.subject.dataset.features.size)
    outcomes = on_cluster(job.dask, cells) if job.dask else in_processes(job.workers, cells)
    with closing(outcomes):
        for cell, outcome in outcomes:
            with suppress(CellError):
                chain.branch(cell.title)("cell", partial(log, cell, outcome))
            countdown.advance()
            if countdown.done == total or time.monotonic() - shown > _PROGRESS_SECONDS:
                update_progress_artifact(bar, countdown.percent, str(countdown))
                shown = time.monotonic()
    return results


def _report(run: StudyRun, findings: Findings) -> StudyResult:
    files = report.render(findings, run.parent.id)
    result = summary.summarize(findings, run.parent.id, run.parent.url)
    run.log_report(files, result)
    report.save(files, report_folder(findings.grid.job))
    create_markdown_artifact(summary.markdown(result), key="study-report")
    return result
