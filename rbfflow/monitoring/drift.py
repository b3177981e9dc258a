"""Measure how far a table has drifted from a model's training table, with or without labels."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from rbfflow.data.arrays import Floats
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.sampling import typical_rows
from rbfflow.explanation.prototypes import Reach
from rbfflow.model.model import Model
from rbfflow.model.profile import Shift
from rbfflow.model.reliance import note_unanswered
from rbfflow.monitoring.columns import ColumnShift, column_shift, effects
from rbfflow.monitoring.tally import ClassEstimate, Tally
from rbfflow.validation.evaluation import training_overlap

FIGURES = (
    "drifted",
    "drifted_columns",
    "effect",
    "feature_shift",
    "new_level_share",
    "score_shift",
    "alert_rate",
    "alert_shift",
    "far_share",
    "unanswered_share",
    "estimated_precision",
    "estimated_recall",
    "rows",
)
LABELED_FIGURES = (
    "imbalance_shift",
    "feature_shift",
    "far_share",
    "unanswered_share",
    "seen_share",
)

# A shift counts as drift only if it is both significant, which protects small tables from false
# alarms, and large, which protects large ones. The significance level is for all tests together.
_SIGNIFICANCE = 0.01
_MIN_FEATURE_SHIFT = 0.1
# Higher, because the training table's scores are known only roughly.
_MIN_SCORE_SHIFT = 0.25
_FAR_SHARE_TO_NOTE = 0.1


class Drift(BaseModel):
    """How a table's columns and scores differ from those of the training table.

    Attributes:
        rows: The table's rows.
        positive: The label of the positive class.
        drifted: Whether any column or the scores have drifted.
        scores_drifted: Whether the scores have drifted.
        columns: Every feature. Those that drifted come first, by their effect on the scores.
        figures: The figures that a floor or a ceiling can name, each None where it cannot be
            measured.
        per_class: For each label, how often it is predicted and its estimated precision and recall.
        training: The same for the training table. Empty if the model cannot reproduce it.
    """

    rows: int
    positive: str
    drifted: bool
    scores_drifted: bool
    columns: list[ColumnShift]
    figures: dict[str, float | None]
    per_class: dict[str, ClassEstimate]
    training: dict[str, ClassEstimate]


@dataclass(frozen=True)
class LabeledDrift:
    """The drift that an evaluation reports beside its scores.

    Attributes:
        figures: A value for each of `LABELED_FIGURES`, or None where it cannot be measured.
        notes: Warnings that the model was trained on some of the rows.
    """

    figures: dict[str, float | None]
    columns: list[ColumnShift]
    notes: list[str]

    @property
    def feature_shifts(self) -> dict[str, float]:
        """Each feature's population stability index, the largest first."""
        columns = sorted(self.columns, key=lambda column: -column.shift)
        return {column.name: column.shift for column in columns}


def measure_drift(model: Model, tables: Iterable[object]) -> Drift:
    """Compare a table, given as one or more batches, with the model's training table.

    The batches are read once and not kept. A figure that cannot be measured, or should not be
    trusted, is explained in a `Note`.
    """
    tally = Tally(model)
    for table in tables:
        tally.add(table)
    if not tally.rows:
        raise InputError("The table has no rows to monitor. Check its source.")

    positive = model.labels[model.positive]
    tests = len(tally.counts) + len(tally.new_rows) + 2
    sample = tally.sample()
    columns = _column_shifts(tally, sample, _SIGNIFICANCE / tests)
    score_shift, scores_drifted = _score_shift(tally, _SIGNIFICANCE / tests)
    drifted_columns = sum(column.drifted for column in columns)
    drifted = bool(drifted_columns) or scores_drifted
    per_class = tally.scores.estimates()
    training = tally.training[0].estimates() if tally.training and model.costs is None else {}
    now = per_class[positive]
    training_rate = training[positive].rate if training else None
    far_share = float(Reach.of(model).far(sample).mean())
    _note_limitations(model, far_share)
    note_unanswered(tally.unanswered, tally.rows, "The figures about scores leave them out.")
    return Drift(
        rows=tally.rows,
        positive=positive,
        drifted=drifted,
        scores_drifted=scores_drifted,
        columns=columns,
        figures={
            "drifted": float(drifted),
            "drifted_columns": drifted_columns,
            "effect": columns[0].effect if drifted_columns else 0.0,
            "feature_shift": max((column.shift for column in columns), default=None),
            "new_level_share": max(tally.new_rows.values(), default=0) / tally.rows,
            "score_shift": score_shift,
            "alert_rate": now.rate,
            "alert_shift": now.rate / training_rate if training_rate else None,
            "far_share": far_share,
            "unanswered_share": tally.unanswered / tally.rows,
            "estimated_precision": now.estimated_precision,
            "estimated_recall": now.estimated_recall,
            "rows": tally.rows,
        },
        per_class=per_class,
        training=training,
    )


def labeled_drift(model: Model, dataset: Dataset) -> LabeledDrift:
    """Measure a labeled table's drift, its change in imbalance, and its overlap with training."""
    info = model.info
    rows = dataset.read_by(model.input_schema).take(typical_rows(dataset.stands_for))
    with collected_notes():  # They concern the estimates, which labels make needless.
        drift = measure_drift(model, [rows])
    seen_share, notes = training_overlap(model, dataset)
    has_every_class = set(model.labels) <= set(dataset.class_counts)
    imbalance_shift = dataset.imbalance_ratio / info.imbalance_ratio if has_every_class else None
    figures = {
        "imbalance_shift": imbalance_shift,
        "feature_shift": drift.figures["feature_shift"],
        "far_share": drift.figures["far_share"],
        "unanswered_share": drift.figures["unanswered_share"],
        "seen_share": seen_share,
    }
    return LabeledDrift(figures, drift.columns, notes)


def _column_shifts(tally: Tally, sample: Floats, significance: float) -> list[ColumnShift]:
    def is_drift(shift: Shift) -> bool:
        return shift.p_value < significance and shift.index >= _MIN_FEATURE_SHIFT

    columns = [column_shift(name, tally, is_drift) for name in tally.counts]
    columns.sort(key=lambda column: (not column.drifted, -column.shift))
    X = tally.model.encoding.clip(sample.copy())
    found = effects(tally.model, X, [c.name for c in columns if c.drifted])
    for column in columns:
        column.effect = found.get(column.name)
    return sorted(columns, key=lambda column: -found.get(column.name, 0))


def _score_shift(tally: Tally, significance: float) -> tuple[float | None, bool]:
    """Return the shift of the scores, and whether it counts as drift.

    A model may hold two samples of training scores. The shift is measured from the nearer one,
    and counts as drift only if the scores have moved away from both.
    """

    def is_drift(shift: Shift) -> bool:
        return shift.p_value < significance and shift.index >= _MIN_SCORE_SHIFT

    by_sample = [tally.scores.shifts_from(training) for training in tally.training]
    if not by_sample or tally.unanswered == tally.rows:
        return None, False
    nearest = min(max(shift.index for shift in shifts) for shifts in by_sample)
    moved = all(any(map(is_drift, shifts)) for shifts in by_sample)
    return nearest, moved and tally.model.info.held_out is not None


def _note_limitations(model: Model, far_share: float) -> None:
    info = model.info
    if info.held_out is None and info.kept is None and info.in_sample is None:
        lacking = "the shift in scores and in the alert rate"
        if info.background is None:
            lacking += ", and the columns' effects,"
        note(f"The model keeps no training rows or scores, so {lacking} cannot be reported.")
    elif info.held_out is None:
        note(
            "The model keeps no held-out scores, so its training figures are those of rows that "
            "it has learned, and a shift in the scores alone does not count as drift."
        )
    if model.costs is not None:
        note(
            "The threshold depends on each row's amount, and the training scores have no amounts, "
            "so alert_shift is unknown."
        )
    if far_share >= _FAR_SHARE_TO_NOTE:
        note(
            f"{far_share:.0%} of the rows are far from every center. Their probabilities are "
            "unreliable, and so are the estimated precision and recall."
        )
