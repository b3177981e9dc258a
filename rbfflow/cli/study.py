"""Running a study, and printing the short version of its report."""

import sys

from rich.table import Table
from rich.text import Text

from rbfflow.cli import terminal
from rbfflow.cli.results import place_of
from rbfflow.cli.terminal import out, plain, table_of
from rbfflow.flows.launching import launch, quick_to_read
from rbfflow.jobs.results import CellsFailedError, StudyResult
from rbfflow.jobs.study_keys import StudyJob

_MAX_NOTES = 8


def run_study(job: StudyJob, *, direct: bool = False, json: bool = False) -> None:
    try:
        _print(_run(job, direct), json)
    except CellsFailedError as fault:
        from rbfflow.study.summary import failure_lines

        _print(fault.result, json)
        terminal.print_error("\n".join([str(fault), *failure_lines(fault.result)]))
        sys.exit(1)


def _run(job: StudyJob, direct: bool) -> StudyResult:
    with terminal.showing_progress("Reading", lasting=True):
        return launch("study", job, lambda: _check(job), direct)


def _check(job: StudyJob) -> None:
    from rbfflow.io.reading import read_dataset
    from rbfflow.study.grid import Grid, check_options

    check_options(job)
    if quick_to_read(job.data):
        Grid.prepare(job, read_dataset)


def _print(result: StudyResult, as_json: bool) -> None:
    for message in result.notes[:_MAX_NOTES]:
        terminal.print_note(message)
    if len(result.notes) > _MAX_NOTES:
        terminal.print_note(f"The report has {len(result.notes) - _MAX_NOTES:,} more notes.")
    if as_json:
        terminal.print_json(result.model_dump(mode="json"))
        return
    statuses = [cell.status for cell in result.cells]
    counts = (f"{statuses.count(s):,} {s}" for s in ("done", "reused", "failed") if s in statuses)
    out.print(Text.assemble(plain(result.name, "bold"), f": cells {', '.join(counts)}"))
    if result.ranking:
        out.print(_ranking(result))
    for sentence in result.conclusions:
        out.print(plain(f"• {sentence}"), soft_wrap=True)
    out.print()
    out.print(plain(f"Report {result.report}"), soft_wrap=True)
    out.print(plain(f"Run    {place_of(result.run_id, result.run_url)}"), soft_wrap=True)


def _ranking(result: StudyResult) -> Table:
    table = table_of("Recipe", "Mean rank", result.rank_by)
    table.add_column("Against the first", style="dim")
    for s in result.ranking:
        table.add_row(plain(s.recipe), f"{s.rank:.2f}", f"{s.score:.3f}", s.verdict)
    return table
