"""Hold a trained model's new threshold to the limits that its training had to keep."""

from collections.abc import Collection, Mapping

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, listing, without_cells
from rbfflow.io.source import Source, with_bands
from rbfflow.model.model import Model
from rbfflow.plugin.arguments import Predictions
from rbfflow.promotion.keys import VersionLimits
from rbfflow.promotion.outcomes import Verdict
from rbfflow.validation.evaluation import Evaluation
from rbfflow.validation.fairness import figures_by_group, measure_fairness
from rbfflow.validation.keys import Scoring
from rbfflow.validation.scores import CVScores, Scored, choose_metrics, predict
from rbfflow.validation.segments import segment

_Figures = Mapping[str, float | dict[str, float] | None]

# These judge the ranking or the probabilities, which stay as the training measured them.
_UNMOVED = ("roc_auc", "average_precision", "precision_at", "brier", "calibration_error")


def judge_threshold(
    model: Model, limits: VersionLimits | None, dataset: Dataset | None, source: Source
) -> Verdict:
    """Measure the limits that a threshold can break. One that cannot be measured is not kept.

    Args:
        limits: None if they are not on record.
        dataset: Labeled rows, as read from `source`. Without them, the model's held-out scores.
    """
    if limits is None:
        return Verdict(False, "The limits of its training are not on record. Train it again.")
    named = {*limits.floor, *limits.ceiling}
    if not (names := {name for name in named if name.partition(":")[0] not in _UNMOVED}):
        return Verdict(True, "It was trained with no limit that a threshold could break.")
    try:
        figures = _on_scores(model) if dataset is None else _on_rows(model, limits, dataset, source)
    except InputError as fault:
        return _unmeasured(names, model, limits, without_cells(str(fault)))
    if absent := names - figures.keys():
        return _unmeasured(absent, model, limits, "The model keeps only scores and labels.")
    rows = "held-out rows" if dataset is None else f"unseen rows of {dataset.name!r}"
    if breaches := limits.breaches({name: figures[name] for name in names}):
        return Verdict(False, f"On {rows}, {'; '.join(breaches)}. Choose another --threshold.")
    return Verdict(True, f"It is within its training's limits on {rows}.")


def _on_scores(model: Model) -> _Figures:
    """Measure the standard metrics on the held-out scores that the model keeps."""
    if model.info.held_out is None or model.costs is not None:
        return {}
    kept = model.info.held_out.widened()
    predictions = Predictions(
        classes=model.labels,
        positive=model.positive,
        truth=kept.y,
        predicted=model.winners(kept.outputs),
        scores=kept.leads,
        probabilities=model.calibration.probabilities(kept.outputs),
        sample_weight=kept.weights,
    )
    return CVScores((Scored.of(predictions, choose_metrics([])),)).figures


def _on_rows(model: Model, limits: VersionLimits, dataset: Dataset, source: Source) -> _Figures:
    """Measure the job's metrics and its groups' fairness, on the rows that training did not see."""
    protected = segment(dataset, limits.protected, source)
    evaluation = Evaluation.prepare(model, dataset, Scoring(metric=limits.metric), {}, protected)
    with collected_notes():  # The table of thresholds has reported on these rows.
        rows = evaluation.rows
        if (seen := model.info.seen) is not None:
            rows = rows[~seen.rows_in(dataset, model.schema)[rows]]
        if not len(rows):
            raise InputError(f"The model was trained on every row of {dataset.name!r}.")
        predictions = predict(model, dataset, rows, evaluation.classes, model.positive)
    scores = CVScores((Scored.of(predictions, evaluation.metrics),))
    return scores.figures | figures_by_group(measure_fairness(protected, rows, predictions))


def _unmeasured(names: Collection[str], model: Model, limits: VersionLimits, why: str) -> Verdict:
    columns = [with_bands(column)[0] for column in limits.protected]
    having = f", with {listing(columns)}" if columns else ""
    # Only `decide` sets a threshold that goes by amounts.
    training = "" if model.costs else " Or put this threshold in the training's job, and run that."
    return Verdict(
        False,
        f"Its training's limit on {' and '.join(sorted(names))} cannot be measured. {why} "
        f"Give DATA: labeled rows that it has not seen{having}.{training}",
    )
