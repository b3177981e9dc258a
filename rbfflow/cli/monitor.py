"""rbfflow monitor"""

from rich.table import Table

from rbfflow.cli import terminal
from rbfflow.cli.flags import Direct, Json, flags_of
from rbfflow.cli.results import place_of
from rbfflow.cli.terminal import figure, out, plain, table_of
from rbfflow.flows.launching import launch, quick_to_read
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.results import LimitError, MonitorResult

_MAX_COLUMNS = 20
_MAX_CLASSES = 20


def run_monitoring(job: MonitorJob, *, direct: Direct = False, json: Json = False) -> None:
    try:
        with terminal.showing_progress("Reading"):
            result = launch("monitor", job, lambda: _check(job), direct)
    except LimitError as failure:
        _print(failure.result, json)
        raise
    _print(result, json)


def _check(job: MonitorJob) -> None:
    from rbfflow.data.errors import collected_notes
    from rbfflow.monitoring.drift import FIGURES, batches, count
    from rbfflow.tracking.finding import find_model

    job.check_names(FIGURES)
    model, _ = find_model(job.model)
    if quick_to_read([job]):
        with collected_notes():  # The flow will tell them.
            count(model, batches(job, model))


def _print(result: MonitorResult, as_json: bool) -> None:
    for message in result.notes:
        terminal.print_note(message)
    if as_json:
        terminal.print_json(result.model_dump(mode="json"))
        return
    verdict = plain(result.verdict, "bold yellow" if result.drifted else "bold green")
    out.print(plain(result.dataset, "bold") + f": {result.rows:,} rows. " + verdict)
    if any(column.drifted for column in result.columns):
        out.print(_columns(result))
    out.print(_scores(result))
    if len(result.per_class) > 2:
        out.print(_classes(result))
    out.print(plain(result.assumption, "dim"), soft_wrap=True)
    for name, place in {
        "Run": place_of(result.run_id, result.run_url),
        "Model": result.model_uri,
    }.items():
        out.print(plain(f"{name:<6} {place}"), soft_wrap=True)


def _columns(result: MonitorResult) -> Table:
    drifted = [column for column in result.columns if column.drifted]
    table = table_of("Column", "Effect", "Shift")
    table.add_column("Of the rows", overflow="fold")
    for column in drifted[:_MAX_COLUMNS]:
        figures = figure(column.effect), figure(column.shift)
        table.add_row(plain(column.name), *figures, plain(column.change))
    if len(drifted) > _MAX_COLUMNS:
        table.add_row(f"and {len(drifted) - _MAX_COLUMNS:,} more")
    return table


def _scores(result: MonitorResult) -> Table:
    table = table_of("", "Now", "In training")
    table.columns[0].header = plain(f"For {result.positive}")
    for name, now, then in result.comparison:
        table.add_row(name, figure(now), "" if then is None else figure(then))
    return table


def _classes(result: MonitorResult) -> Table:
    """Those whose share of the decisions has moved most."""
    then = {label: each.rate for label, each in result.training.items()}
    classes = sorted(result.per_class.items(), key=lambda c: -abs(c[1].rate - then.get(c[0], 0)))
    table = table_of("Class", "Rate", "In training", "Est. precision", "Est. recall")
    for label, now in classes[:_MAX_CLASSES]:
        figures = now.rate, then.get(label), now.estimated_precision, now.estimated_recall
        table.add_row(plain(label), *map(figure, figures))
    if len(classes) > _MAX_CLASSES:
        table.add_row(f"and {len(classes) - _MAX_CLASSES:,} more")
    return table


monitor = flags_of(MonitorJob, "model", "data", without=MonitorJob.unused)(run_monitoring)
