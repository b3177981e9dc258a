"""A training's report: one HTML page for a manager or an auditor, which needs nothing else."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbfflow.cuts.table import Cut, CutTable, Prices
from rbfflow.data.arrays import Floats, Ints
from rbfflow.explanation.effects import effects_of
from rbfflow.explanation.prototypes import Prototypes
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.model import Model
from rbfflow.plugin.arguments import Predictions
from rbfflow.reports import plots
from rbfflow.reports.effects import effect_charts
from rbfflow.reports.pages import render_page, svg
from rbfflow.training import ties
from rbfflow.training.splits import PERIODS, stretches
from rbfflow.validation.baselines import CONSTRAINABLE
from rbfflow.validation.comparison import Comparison, chance_note
from rbfflow.validation.cross_validation import CrossValidation, pooled
from rbfflow.validation.fairness import MIN_GROUP_ROWS
from rbfflow.validation.scorecard import gini_and_ks, score_bands
from rbfflow.validation.scores import CVScores

REPORT = "report.html"
# As wide as a phone's page, so that a chart's text is never scaled down.
_INCHES = 3.4


def render_report(
    cv: CrossValidation, cv_scores: CVScores, model: Model, result: Any, reproduction: str
) -> str:
    """Return the page. `result` is the training's, and `reproduction` trains the same model."""
    rows, predictions = pooled(cv, cv_scores)
    is_positive = predictions.truth == predictions.positive
    cuts, costs = _cuts(rows, predictions, cv, model) if is_positive.any() else ([], "")
    prototypes = Prototypes.of(model)
    return render_page(
        "reports/training.html.jinja",
        result=result,
        dataset=cv.dataset,
        kinds=pd.Series(cv.dataset.schema.features).value_counts().to_dict(),
        base_rate=np.average(is_positive, weights=predictions.sample_weight),
        current=next((cut for cut in cuts if cut.role == "current"), None),
        cuts=cuts,
        costs=costs,
        capacities=model.info.capacities,
        verdicts=_verdicts(result.baselines),
        charts={name: _chart(draw, cv_scores) for name, draw in plots.curves(cv_scores).items()},
        drivers=_drivers(model),
        separation=gini_and_ks(cv_scores),
        bands=score_bands(predictions) if is_positive.any() else [],
        min_group_rows=MIN_GROUP_ROWS,
        checksum=_checksum(model),
        effects=effect_charts(effects_of(model, prototypes.reference, prototypes.relevance)),
        constrainable=CONSTRAINABLE,
        reason_codes=model.info.reason_codes,
        reproduction=reproduction,
        remarks=[text for text in result.notes if text != chance_note(cv_scores)],
        seed=cv.seed,
        today=datetime.now(UTC).date(),
    )


def _cuts(
    held_out: Ints, predictions: Predictions, cv: CrossValidation, model: Model
) -> tuple[list[Cut], str]:
    """Return the thresholds, and their costs in words. Folds are pooled by probability."""
    y, weights = predictions.truth, predictions.sample_weight
    counts = np.bincount(y, weights, len(predictions.classes))
    scores = ValidationScores(y, _logs(predictions.probabilities), counts, weights)
    training_set, threshold = cv.training_set, cv.plan.threshold
    if (times := training_set.dependence.times) is None:
        scores = replace(scores, clusters=predictions.clusters)
    else:
        scores = replace(scores, clusters=stretches(times[held_out], PERIODS), in_time=True)
    if training_set.dependence.groups is None:
        rows = ties.sample_rows(training_set.y, model.encoding.width)
        scores = ties.restore_ties(
            scores,
            model.encoding.transform(training_set.features.take(rows)),
            training_set.y[rows],
            training_set.weights_of(rows),
            lambda X: _logs(model.calibration.probabilities(model.network.outputs(X))),
        )
    if threshold.name == "cost" and isinstance(ratio := threshold.options["ratio"], float):
        prices = Prices.of_ratio(ratio)
    else:
        prices = Prices.balanced(scores, predictions.positive)
    table = CutTable(scores, predictions.positive, prices)
    flagged = predictions.predicted == predictions.positive
    return table.cuts([table.measure(threshold.spec, flagged, "current")]), prices.description


def _logs(probabilities: Floats) -> Floats:
    return np.log(probabilities.clip(1e-300))


def _verdicts(comparisons: list[Comparison]) -> dict[str, set[str]]:
    """Return the clear verdicts on the ranking, better or worse, against each baseline."""
    found: dict[str, set[str]] = {each.baseline: set() for each in comparisons}
    for each in comparisons:
        if each.metric != "gmean" and each.verdict != "no clear difference":
            found[each.baseline].add(each.verdict)
    return found


def _drivers(model: Model) -> pd.Series:
    """Return each feature's share of the held-out permutation importance, if it has any."""
    importance = pd.Series(model.info.importance, dtype=np.float64)
    importance = importance[importance > 0].sort_values(ascending=False)
    return importance / importance.sum()


def _checksum(model: Model) -> str:
    """Return the SHA-256 of the model's file, which has the same bytes wherever it is written."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, "model.rbf"))
        return hashlib.sha256(file.read_bytes()).hexdigest()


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
