"""A study's stages, which are tasks in the study flow."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import cast
from uuid import UUID

from rbfflow.data.dataset import Dataset
from rbfflow.data.progress import Countdown, announce
from rbfflow.flows.chain import Chain, in_flow
from rbfflow.flows.linking import link_to, linked_run, publish, title_of
from rbfflow.flows.loading import load
from rbfflow.flows.study_cluster import on_cluster
from rbfflow.io.source import Source
from rbfflow.jobs.results import CellsFailedError, StudyResult
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.reports import study
from rbfflow.study import summary
from rbfflow.study.cells import Cell, CellResult, Outcome
from rbfflow.study.findings import Findings
from rbfflow.study.grid import Grid, report_folder
from rbfflow.study.workers import in_processes
from rbfflow.tracking.run import read_folds
from rbfflow.tracking.study import CellError, StudyRun

_PROGRESS_SECONDS = 5


def run_study(job: StudyJob) -> StudyResult:
    chain = Chain()
    loads: list[Chain] = []

    def read(source: Source) -> Dataset:
        loads.append(chain.branch(title_of(source)))
        return load(loads[-1], source)

    with linked_run("study", job) as parent:
        grid = Grid.prepare(job, read)
        chain.join(loads)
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
    show_progress = _progress_bar(countdown)
    # The largest go first, so that no worker is left alone with a long cell at the end.
    cells = sorted(cells, key=lambda cell: -cell.subject.dataset.features.size)
    outcomes = on_cluster(job.dask, cells) if job.dask else in_processes(job.workers, cells)
    with closing(outcomes):
        for cell, outcome in outcomes:
            with suppress(CellError):
                chain.branch(cell.title)("cell", partial(log, cell, outcome))
            countdown.advance()
            show_progress()
    return results


def _progress_bar(countdown: Countdown) -> Callable[[], None]:
    """In a flow, an artifact. Returns what brings it up to date."""
    if not in_flow():
        return lambda: None
    from prefect.artifacts import create_progress_artifact, update_progress_artifact

    bar = cast(UUID, create_progress_artifact(countdown.percent, description=str(countdown)))
    shown = time.monotonic()

    def show() -> None:
        nonlocal shown
        if countdown.done == countdown.total or time.monotonic() - shown > _PROGRESS_SECONDS:
            update_progress_artifact(bar, countdown.percent, str(countdown))
            shown = time.monotonic()

    return show


def _report(run: StudyRun, findings: Findings) -> StudyResult:
    files = study.render(findings, run.parent.id)
    result = summary.summarize(findings, run.parent.id, run.parent.url)
    run.log_report(files, result)
    study.save(files, report_folder(findings.grid.job))
    run.parent.describe(f"{summary.conclusions(result)}\n\nSee {study.REPORT} under Artifacts.")
    publish("study-report", f"{summary.markdown(result)}\n\n{link_to(run.parent)}")
    return result
