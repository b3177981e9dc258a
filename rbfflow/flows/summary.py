"""What Prefect's page shows of a training, an evaluation or a monitoring."""

from rbfflow.data.display import in_markdown
from rbfflow.flows.linking import link_to
from rbfflow.jobs.results import EvaluateResult, MonitorResult, Result, TrainResult
from rbfflow.tracking.run import Run


def summary_of(result: Result, run: Run) -> str:
    """In Markdown: the scores, beside the link to all the rest."""
    table = f"{result.rows:,} rows, imbalance ratio {result.imbalance_ratio:,.1f}"
    scores: dict[str, float | None] = dict(result.metrics)
    if positive := result.per_class.get(result.positive):
        scores[f"recall of {result.positive}"] = positive.recall
        scores[f"precision of {result.positive}"] = positive.precision
    rows = (f"| {in_markdown(name)} | {_figure(value)} |" for name, value in scores.items())
    return "\n\n".join(
        [
            f"### {in_markdown(result.dataset)}: {table}",
            link_to(run),
            "\n".join(["| Metric | Score |", "|---|--:|", *rows]),
            "\n".join(f"- {in_markdown(line)}" for line in _findings(result)),
        ]
    )


def summary_of_monitoring(result: MonitorResult, run: Run) -> str:
    """In Markdown: what has drifted, and the figures beside training's."""
    lines = [f"A limit is broken: {breach}." for breach in result.breaches]
    lines += [*result.findings, f"The model is {result.model_uri}.", result.assumption]
    rows = (
        f"| {name} | {_figure(now)} | {'' if then is None else _figure(then)} |"
        for name, now, then in result.comparison
    )
    header = f"| For {in_markdown(result.positive)} | Now | In training |"
    return "\n\n".join(
        [
            f"### {in_markdown(result.dataset)}: {result.rows:,} rows. {result.verdict}",
            link_to(run),
            "\n".join([header, "|---|--:|--:|", *rows]),
            "\n".join(f"- {in_markdown(line)}" for line in (*lines, *result.notes)),
        ]
    )


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _findings(result: Result) -> list[str]:
    lines = [f"The model is {result.model_uri}."]
    if isinstance(result, TrainResult):
        lines += [f"It has {result.units:,} units, and was scored on {result.validation}."]
        lines += ["It is no better than chance."] * (not result.beats_chance)
        lines += [f"Possible leak: {leak.reason}" for leak in result.leaks]
    if isinstance(result, EvaluateResult):
        lines += [f"A limit is broken: {breach}." for breach in result.breaches]
    return [*lines, *result.notes]
