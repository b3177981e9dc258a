"""Printing the result of a training or an evaluation."""

from rich.table import Table
from rich.text import Text

from rbfflow.cli.terminal import (
    figure,
    out,
    plain,
    print_headline,
    print_json,
    print_note,
    table_of,
)
from rbfflow.jobs.results import EvaluateResult, Result, TrainResult
from rbfflow.validation.significance import Interval


def print_result(result: Result, as_json: bool, **files: str | None) -> None:
    for message in result.notes:
        print_note(message)
    for leak in result.leaks if isinstance(result, TrainResult) and as_json else ():
        print_note(f"Possible leak: {leak.reason}")
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    print_headline(result.dataset, f"{result.rows:,} rows", result.target, result.imbalance_ratio)
    if isinstance(result, TrainResult):
        out.print(plain(", ".join(f"{kind} {spec}" for kind, spec in result.recipe.items())))
        cost = f"{result.units:,} units, {result.fit_seconds:.2f} s a fit"
        out.print(f"{cost}, scored on {result.validation}")
    out.print(_metrics(result))
    out.print(_classes(result))
    for column in dict.fromkeys(segment.column for segment in result.segments):
        out.print(_segments(column, result))
    if isinstance(result, TrainResult):
        _print_findings(result)
    if isinstance(result, EvaluateResult):
        out.print(_drift(result))
    places = {"Run": place_of(result.run_id, result.run_url), "Model": result.model_uri, **files}
    for name, place in places.items():
        if place:
            out.print(plain(f"{name:<6} {place}"), soft_wrap=True)
    if isinstance(result, TrainResult) and result.promotion:
        out.print(plain(str(result.promotion)), soft_wrap=True)


def place_of(run_id: str, url: str | None) -> str:
    return url or f"{run_id} (to see it in MLflow, run: rbfflow up)"


def _metrics(result: Result) -> Table:
    std = result.std if isinstance(result, TrainResult) else {}
    table = table_of("Metric", "Mean" if std else "Score", *["± std"] * bool(std))
    for name, value in result.metrics.items():
        deviation = [Text(figure(std.get(name)), "dim")] * bool(std)
        table.add_row(plain(name), figure(value), *deviation)
    return table


def _classes(result: Result) -> Table:
    table = table_of("Class", "Recall", "Precision", "F1", "Rows")
    table.add_column(style="dim")
    for label, scores in sorted(result.per_class.items(), key=lambda pair: pair[1].support):
        figures = (figure(value) for value in (scores.recall, scores.precision, scores.f1))
        role = "← positive" if label == result.positive else ""
        table.add_row(plain(label), *figures, f"{scores.support:,}", role)
    return table


def _segments(column: str, result: Result) -> Table:
    headings = {"gmean": "G-mean", "recall": "Recall", "precision": "Precision"}
    table = table_of("", "Positive", "Rows", *headings.values())
    table.columns[0].header = plain(f"By {column}")
    for segment in (each for each in result.segments if each.column == column):
        figures = (_ranged(segment.metrics[name], segment.intervals.get(name)) for name in headings)
        table.add_row(plain(segment.segment), f"{segment.support:,}", f"{segment.rows:,}", *figures)
    return table


def _print_findings(result: TrainResult) -> None:
    if result.baselines:
        table = table_of("Baseline", "Its score", "Our lead (95%)")
        table.add_column("We are")
        for each in result.baselines:
            lead = "{:+.3f} ({:+.3f} to {:+.3f})".format(each.difference, *each.interval)
            verdict = each.verdict.replace("no clear difference", "not clearly apart")
            table.add_row(f"{each.baseline}, {each.metric}", figure(each.score), lead, verdict)
        out.print(table)
    warnings = [f"Possible leak: {leak.reason}" for leak in result.leaks]
    for line in warnings + ["The model is no better than chance."] * (not result.beats_chance):
        out.print(plain(line, "bold yellow"), soft_wrap=True)
    if not result.leaks:
        out.print("The audit found no sign of a leak.")


def _ranged(value: float | None, interval: Interval | None) -> Text:
    if interval is None:
        return Text("n/a")
    return Text.assemble(f"{value:.2f} ", ("{:.2f}–{:.2f}".format(*interval), "dim"))


def _drift(result: EvaluateResult) -> Table:
    table = table_of("Since training", "")
    table.add_column(style="dim", overflow="fold")
    shifted = [name for name, shift in result.feature_shifts.items() if shift > 0]
    for name, value in result.drift.items():
        most = f"← {shifted[0]}" if name == "feature_shift" and shifted else ""
        table.add_row(name, figure(value), plain(most))
    return table
