"""What a table without labels tells of a model: what has drifted, and what that does to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, note
from rbfflow.data.sampling import typical_rows
from rbfflow.data.schema import Features
from rbfflow.explanation.prototypes import Reach
from rbfflow.io.reading import read_batches
from rbfflow.io.writing import write_table
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.model.model import Model
from rbfflow.model.profile import Shift, shifts
from rbfflow.monitoring.columns import ColumnShift, column_shift, effects
from rbfflow.monitoring.tally import ClassEstimate, Tally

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
    "estimated_precision",
    "estimated_recall",
    "rows",
)
# Drift is more than luck, which is what binds on a few rows, and also large, which binds on many.
# The level is for all of a table's tests together.
_LEVEL = 0.01
_LEAST_SHIFT = 0.1
# The training table's scores are known only roughly.
_LEAST_SCORE_SHIFT = 0.25
_MANY_FAR = 0.1


@dataclass(frozen=True, eq=False)
class Monitoring:
    """The fields of a `MonitorResult` that the rows decide."""

    rows: int
    positive: str
    drifted: bool
    scores_drifted: bool
    columns: list[ColumnShift]
    figures: dict[str, float | None]
    per_class: dict[str, ClassEstimate]
    training: dict[str, ClassEstimate]


def batches(job: MonitorJob, model: Model, password: str | None = None) -> Iterator[object]:
    if isinstance(table := job.in_memory, Dataset):
        yield table.read_by(model.input_schema)
    elif table is not None:
        yield table
    else:
        yield from (batch.features for batch in read_batches(job, model.input_schema, password))


def count(model: Model, tables: Iterable[object]) -> Tally:
    """One pass over the batches of a table."""
    tally = Tally(model)
    for table in tables:
        tally.add(table)
    if not tally.rows:
        raise InputError("The table has no rows to monitor. Check its source.")
    return tally


def compare(tally: Tally) -> Monitoring:
    """What cannot be reported, or trusted, is warned as a `Note`."""
    model, positive = tally.model, tally.model.labels[tally.model.positive]
    level = _LEVEL / (len(tally.counts) + len(tally.new_rows) + 2)
    columns = _columns(tally, level)
    score_shift, scores_drifted = _score_shift(tally, level)
    per_class = tally.scores.estimates()
    training = tally.training[0].estimates() if tally.training and model.costs is None else {}
    drifted_columns = sum(column.drifted for column in columns)
    drifted, now = bool(drifted_columns) or scores_drifted, per_class[positive]
    usual_rate = training[positive].rate if training else None
    figures = {
        "drifted": float(drifted),
        "drifted_columns": drifted_columns,
        "effect": columns[0].effect if drifted_columns else 0.0,
        "feature_shift": max((column.shift for column in columns), default=None),
        "new_level_share": max(tally.new_rows.values(), default=0) / tally.rows,
        "score_shift": score_shift,
        "alert_rate": now.rate,
        "alert_shift": now.rate / usual_rate if usual_rate else None,
        "far_share": float(Reach.of(model).far(tally.sample).mean()),
        "estimated_precision": now.estimated_precision,
        "estimated_recall": now.estimated_recall,
        "rows": tally.rows,
    }
    _note_doubts(model, figures["far_share"] or 0)
    return Monitoring(
        tally.rows, positive, drifted, scores_drifted, columns, figures, per_class, training
    )


def save_columns(columns: list[ColumnShift], folder: Path) -> None:
    """Write columns.csv."""
    table = pd.DataFrame(
        [dict(column) | {"new_levels": ", ".join(column.new_levels)} for column in columns]
    )
    write_table([table], folder / "columns.csv")


def _columns(tally: Tally, level: float) -> list[ColumnShift]:
    def is_drift(shift: Shift) -> bool:
        return shift.p_value < level and shift.index >= _LEAST_SHIFT

    columns = [column_shift(name, tally, is_drift) for name in tally.counts]
    columns.sort(key=lambda column: (not column.drifted, -column.shift))
    found = effects(tally.model, tally.sample, [c.name for c in columns if c.drifted])
    for column in columns:
        column.effect = found.get(column.name)
    return sorted(columns, key=lambda column: -found.get(column.name, 0))


def _score_shift(tally: Tally, level: float) -> tuple[float | None, bool]:
    """The shift from the nearest account of the training scores, and whether it is from all."""
    shifts = [tally.scores.shifts_from(training) for training in tally.training]
    if not shifts:
        return None, False
    drifted = tally.model.info.held_out is not None and all(
        any(s.p_value < level and s.index >= _LEAST_SCORE_SHIFT for s in some) for some in shifts
    )
    return min(max(shift.index for shift in some) for some in shifts), drifted


def _note_doubts(model: Model, far_share: float) -> None:
    info = model.info
    if info.held_out is None and info.kept is None:
        lacking = "the shift in scores and in the alert rate"
        lacking += ", and the columns' effects," * (info.background is None)
        note(f"The model keeps no training rows or scores, so {lacking} cannot be reported.")
    elif info.held_out is None:
        note(
            "The model keeps no held-out scores, so its training figures are those of rows that "
            "it has learned, and a shift in the scores alone does not count as drift."
        )
    if model.costs is not None:
        note("The cut goes by amounts, which the training scores lack, so alert_shift is unknown.")
    if far_share >= _MANY_FAR:
        note(
            f"{far_share:.0%} of the rows are far from every center. The probabilities mean little "
            "there, and so do the estimates."
        )


SHIFT_FIGURES = ("imbalance_shift", "feature_shift", "far_share", "seen_share")
_FLATTERING_SHARE = 0.01
_LOPSIDED_SHARE = 0.25
# A share of this many rows is within about 0.002 of the whole table's.
_MAX_ROWS = 50_000
_MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Drift:
    """A figure is None where it cannot be measured.

    Attributes:
        imbalance_shift: The table's imbalance ratio over the training table's.
        far_share: The share of rows that are far from every unit.
        seen_share: The share of rows that the model was trained on.
        feature_shifts: Each feature's population stability index, the largest first.
    """

    imbalance_shift: float | None
    far_share: float
    seen_share: float | None
    feature_shifts: dict[str, float]
    seen_positive_share: float | None = None

    @classmethod
    def measure(cls, model: Model, dataset: Dataset) -> "Drift":
        info = model.info
        features = dataset.read_by(model.schema).take(typical_rows(dataset.stands_for))
        has_every_class = set(model.labels) <= set(dataset.class_counts)
        seen = info.seen.rows_in(dataset, model.schema) if info.seen else None
        return cls(
            dataset.imbalance_ratio / info.imbalance_ratio if has_every_class else None,
            _far_share(model, features),
            _share(seen, dataset),
            shifts(info.profile, features) if info.profile else {},
            _share(seen, dataset, among=model.labels[model.positive]),
        )

    @property
    def feature_shift(self) -> float | None:
        return max(self.feature_shifts.values(), default=None)

    @property
    def figures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in SHIFT_FIGURES}

    @property
    def notes(self) -> list[str]:
        notes = flattery_notes(self.seen_share or 0)
        # A model of a sampled table has seen few of its rows, but all of the rare ones.
        if (positive := self.seen_positive_share or 0) > (self.seen_share or 0) + _LOPSIDED_SHARE:
            notes += flattery_notes(positive, "the positive class's rows here")
        return notes


def _share(hits: Bools | None, dataset: Dataset, among: str | None = None) -> float | None:
    weights = np.ones(len(dataset.y)) if dataset.stands_for is None else dataset.stands_for
    weights = weights if among is None else weights * (dataset.y == among).to_numpy()
    return None if hits is None or not weights.any() else float(np.average(hits, weights=weights))


def flattery_notes(seen_share: float, rows: str = "these rows") -> list[str]:
    if seen_share < _FLATTERING_SHARE:
        return []
    return [f"The model was trained on {seen_share:.0%} of {rows}, which flatters its scores."]


def _far_share(model: Model, features: Features) -> float:
    most = min(_MAX_ROWS, _MAX_CELLS // model.encoding.width)
    if len(features) > most:
        features = features.take(
            np.random.default_rng(0).choice(len(features), most, replace=False)
        )
    return float(Reach.of(model).far(model.encoding.transform(features)).mean())
