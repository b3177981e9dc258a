"""A training's report: one HTML page for a manager or an auditor, which needs nothing else."""

import re
import shlex
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbfflow.cuts.table import Cut, CutTable, Prices
from rbfflow.jobs.results import TrainResult
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.model import Model
from rbfflow.plugin.arguments import Predictions, ValidationScores
from rbfflow.plugin.hookspecs import Threshold
from rbfflow.reports import plots
from rbfflow.reports.pages import render_page, svg
from rbfflow.training.plan import Choice
from rbfflow.validation.comparison import Comparison, chance_note
from rbfflow.validation.cross_validation import CrossValidation, pooled
from rbfflow.validation.scores import CVScores

REPORT = "report.html"
# As wide as a phone's page, so that a chart's text is never scaled down.
_INCHES = 3.4
# They say where results go or where a password is, and change no figure.
_NOT_REPRODUCED = {"data", "output", "report", "experiment", "password_env", "password_secret"}
_GATE = {"register", "compare", "min_positive", "confidence", "floor", "ceiling"}
_URL_SECRETS = re.compile(r"(?<=://)[^/?]*@|\?.*", re.DOTALL)


def render_report(
    job: TrainJob, cv: CrossValidation, cv_scores: CVScores, result: TrainResult, model: Model
) -> str:
    _, predictions = pooled(cv, cv_scores)
    is_positive = predictions.truth == predictions.positive
    cuts, costs = _cuts(predictions, cv.plan.threshold) if is_positive.any() else ([], "")
    return render_page(
        "reports/training.html.jinja",
        result=result,
        dataset=cv.dataset,
        kinds=pd.Series(cv.dataset.schema.features).value_counts().to_dict(),
        base_rate=np.average(is_positive, weights=predictions.sample_weight),
        current=next((cut for cut in cuts if cut.role == "current"), None),
        cuts=cuts,
        costs=costs,
        verdicts=_verdicts(result.baselines),
        charts={name: _chart(draw, cv_scores) for name, draw in plots.curves(cv_scores).items()},
        drivers=_drivers(model),
        command=command_of(job),
        remarks=[text for text in result.notes if text != chance_note(cv_scores)],
        seed=job.seed,
        today=datetime.now(UTC).date(),
    )


def _cuts(predictions: Predictions, threshold: Choice[Threshold]) -> tuple[list[Cut], str]:
    """With their costs in words. Folds are pooled by probability, which means the same in all."""
    y, weights = predictions.truth, predictions.sample_weight
    counts = np.bincount(y, weights, len(predictions.classes))
    outputs = np.log(predictions.probabilities.clip(1e-300))
    scores = ValidationScores(y, outputs, counts, weights)
    if threshold.name == "cost" and isinstance(ratio := threshold.options["ratio"], float):
        prices = Prices.of_ratio(ratio)
    else:
        prices = Prices.balanced(scores, predictions.positive)
    table = CutTable(scores, predictions.positive, prices)
    flagged = predictions.predicted == predictions.positive
    return table.cuts([table.measure(threshold.spec, flagged, "current")]), prices.description


def _verdicts(comparisons: list[Comparison]) -> dict[str, set[str]]:
    """Whether the model ranks rows clearly better than each baseline, worse, or both by turns."""
    found: dict[str, set[str]] = {each.baseline: set() for each in comparisons}
    for each in comparisons:
        if each.metric != "gmean" and each.verdict != "no clear difference":
            found[each.baseline].add(each.verdict)
    return found


def _drivers(model: Model) -> pd.Series:
    """Each feature's share of the held-out permutation importance, if it has any."""
    importance = pd.Series(model.info.importance, dtype=np.float64)
    importance = importance[importance > 0].sort_values(ascending=False)
    return importance / importance.sum()


@svg
def _chart(draw: Callable[[Axes, CVScores], None], cv_scores: CVScores) -> Figure:
    figure = Figure(layout="constrained")
    draw(axes := figure.subplots(), cv_scores)
    axes.set_title("")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    handles, labels = axes.get_legend_handles_labels()
    axes.legend().remove()
    if len(labels) < 2:
        figure.set_size_inches(_INCHES, 2.9)
        return figure
    columns = 2 if max(map(len, labels)) <= 14 else 1
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    figure.set_size_inches(_INCHES, 3 + 0.19 * -(-len(labels) // columns))
    return figure


def command_of(job: TrainJob) -> str:
    """The command that trains the same model. A query, or a URL's extras, could hold a secret."""
    data = _URL_SECRETS.sub("", job.data) if "://" in job.data else job.data
    return shlex.join(["rbfflow", "train", data, *_flags(job)])


def _flags(job: TrainJob) -> Iterator[str]:
    for key, value in job.model_dump(exclude_defaults=True).items():
        flag = key.replace("_", "-")
        if key in _NOT_REPRODUCED | _GATE:
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
            continue
        for item in value if isinstance(value, list) else ["QUERY" if key == "query" else value]:
            # After a space, a value with a leading dash would be taken for a flag.
            yield from [f"--{flag}={item}"] if str(item)[:1] == "-" else [f"--{flag}", str(item)]
