"""Printing the result of a training or an evaluation."""

from rich.table import Table
from rich.text import Text

from rbfflow.cli.terminal import out, plain, print_headline, print_json, print_note, table_of
from rbfflow.jobs.results import EvaluateResult, Result, TrainResult


def print_result(result: Result, as_json: bool, saved_to: str | None = None) -> None:
    for message in result.notes:
        print_note(message)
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
    if isinstance(result, EvaluateResult):
        out.print(_drift(result))
    places = {"Run": result.run_url or result.run_id, "Model": result.model_uri, "File": saved_to}
    for name, place in places.items():
        if place:
            out.print(plain(f"{name:<6} {place}"), soft_wrap=True)
    if isinstance(result, TrainResult) and result.promotion:
        out.print(plain(str(result.promotion)), soft_wrap=True)


def _metrics(result: Result) -> Table:
    std = result.std if isinstance(result, TrainResult) else {}
    table = table_of("Metric", "Mean" if std else "Score", *["± std"] * bool(std))
    for name, value in result.metrics.items():
        deviation = [Text(_figure(std.get(name)), "dim")] * bool(std)
        table.add_row(plain(name), _figure(value), *deviation)
    return table


def _classes(result: Result) -> Table:
    table = table_of("Class", "Recall", "Precision", "F1", "Rows")
    table.add_column(style="dim")
    for label, scores in sorted(result.per_class.items(), key=lambda pair: pair[1].support):
        figures = (_figure(value) for value in (scores.recall, scores.precision, scores.f1))
        role = "← positive" if label == result.positive else ""
        table.add_row(plain(label), *figures, f"{scores.support:,}", role)
    return table


def _drift(result: EvaluateResult) -> Table:
    table = table_of("Since training", "")
    table.add_column(style="dim", overflow="fold")
    shifted = [name for name, shift in result.feature_shifts.items() if shift > 0]
    for name, value in result.drift.items():
        most = f"← {shifted[0]}" if name == "feature_shift" and shifted else ""
        table.add_row(name, _figure(value), plain(most))
    return table


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.3f}"
