"""What Prefect's page shows of a training or an evaluation."""

from rbfflow.data.display import in_markdown
from rbfflow.flows.linking import link_to
from rbfflow.jobs.results import EvaluateResult, Result, TrainResult
from rbfflow.tracking.run import Run


def summary_of(result: Result, run: Run) -> str:
    """In Markdown: the scores, beside the link to all the rest."""
    table = f"{result.rows:,} rows, imbalance ratio {result.imbalance_ratio:,.1f}"
    scores: dict[str, float | None] = dict(result.metrics)
    if positive := result.per_class.get(result.positive):
        scores[f"recall of {result.positive}"] = positive.recall
        scores[f"precision of {result.positive}"] = positive.precision
    rows = (
        f"| {in_markdown(name)} | {'n/a' if value is None else format(value, '.3f')} |"
        for name, value in scores.items()
    )
    return "\n\n".join(
        [
            f"### {in_markdown(result.dataset)}: {table}",
            link_to(run),
            "\n".join(["| Metric | Score |", "|---|--:|", *rows]),
            "\n".join(f"- {in_markdown(line)}" for line in _findings(result)),
        ]
    )


def _findings(result: Result) -> list[str]:
    lines = [f"The model is {result.model_uri}."]
    if isinstance(result, TrainResult):
        lines += [f"It has {result.units:,} units, and was scored on {result.validation}."]
        lines += ["It is no better than chance."] * (not result.beats_chance)
        lines += [f"Possible leak: {leak.reason}" for leak in result.leaks]
    if isinstance(result, EvaluateResult):
        lines += [f"A limit is broken: {breach}." for breach in result.breaches]
    return [*lines, *result.notes]
