"""Break scores down by segment: by a column's categories, ranges or periods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import BaseModel
from sklearn.metrics import roc_auc_score

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.categories import as_categories, as_text
from rbfflow.data.dataset import Dataset
from rbfflow.data.dates import from_seconds
from rbfflow.data.errors import InputError, collected_notes
from rbfflow.data.frames import find
from rbfflow.data.inference import ColumnOptions, NoFeaturesError, infer_columns
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.schema import Kind
from rbfflow.io.source import Source, with_bands
from rbfflow.io.writing import write_table
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.validation.significance import (
    Interval,
    design_effect,
    draws_around,
    effective_size,
    interval,
    share_draws,
)

_MAX_SEGMENTS = 20
_BINS = 5
_MAX_UNBINNED = 12
_PERIODS = ("D", "M", "Q", "Y")


class Segment(BaseModel):
    """The scores of the rows that share a category, a range or a period of one column.

    Attributes:
        column: The column of `by`.
        segment: The category, the range or the period.
        rows: Its rows.
        support: Its rows of the positive class.
        weakest_class: Of the classes that it has, the one with the lowest recall.
        weakest_recall: That recall.
        metrics: `gmean`, and the positive class's `recall`, `precision`, `false_alarm_rate` and
            `roc_auc`. Each is None where the rows leave it undefined.
        intervals: The 95% interval of each metric that is defined.
    """

    FIGURES: ClassVar = ("gmean", "recall", "precision", "false_alarm_rate", "roc_auc")

    column: str
    segment: str
    rows: int
    support: int
    weakest_class: str
    weakest_recall: float
    metrics: dict[str, float | None]
    intervals: dict[str, Interval]


# Each row's segment as a code, and the segments' names.
Segmenting = tuple[Ints, list[str]]


def segment(dataset: Dataset, names: Iterable[str], source: Source) -> dict[str, Segmenting]:
    """Divide the rows into segments by each of these columns, which need not be features."""
    columns = list(dict.fromkeys([*dataset.features, *dataset.carried, str(dataset.y.name)]))
    found = {}
    for given, edges in map(with_bands, names):
        if (name := find(given, columns)) == dataset.y.name:
            raise InputError(f"{name!r} is the target, whose classes are scored anyway. Drop it.")
        column = _read_column(dataset, name, source, "numeric" if edges else None)
        found[name] = _segments(_bands(name, column, edges) if edges else column)
    return found


def score_segments(
    segmentings: Mapping[str, Segmenting], rows: Ints, predictions: Predictions
) -> list[Segment]:
    """Score the predictions for `rows` by segment. In each column, the lowest G-mean is first."""
    found = []
    for column, (codes, names) in segmentings.items():
        codes = codes[rows]
        scored = [_score(column, names[n], codes == n, predictions) for n in np.unique(codes)]
        found += sorted(scored, key=_weakest_first)
    return found


def save_segments(segments: list[Segment], folder: Path) -> None:
    """Write segments.csv, if there are any."""
    if not segments:
        return
    table = pd.DataFrame([each.model_dump(exclude={"metrics", "intervals"}) for each in segments])
    for name in Segment.FIGURES:
        figures = [(s.metrics[name], *s.intervals.get(name, (None, None))) for s in segments]
        table[[name, f"{name}_low", f"{name}_high"]] = np.array(figures, np.float64)
    write_table([table], folder / "segments.csv")


def _read_column(dataset: Dataset, name: str, source: Source, kind: Kind | None) -> pd.Series:
    """Return a column's typed values. One that is not a feature is read as if it were."""
    if name in dataset.features:
        return dataset.features[name]
    if dataset.times is not None and dataset.times.name == name:
        return dataset.times
    decimal = source.decimal or dataset.schema.reading.get("decimal")
    hints = ColumnOptions({name: kind} if kind else {}, source.missing, decimal, source.date_format)
    try:
        with collected_notes():  # They concern its use as a feature.
            rule, values = infer_columns(dataset.carried[[name]], hints)[0][name]
    except NoFeaturesError:
        return dataset.carried[name]
    return pd.Series(from_seconds(values) if rule.kind == "date" else values)


def _segments(column: pd.Series) -> Segmenting:
    if column.dtype.kind == "M":
        column = _periods(column.dt.tz_localize(None))
    elif column.dtype.kind in "fiu" and column.nunique() > _MAX_UNBINNED:
        column = _ranges(column.astype(np.float64))
    categories = as_categories(column)
    counts = categories.value_counts()
    # Reports name the segments, so a rare value goes with the others.
    counts, common = counts[counts > 0], counts.index[counts >= MIN_ROWS]
    room = _MAX_SEGMENTS - categories.hasnans
    largest = common[: room if len(counts) <= room else room - 1]
    # Ranges and periods keep their own order.
    ordered = column if isinstance(column.dtype, pd.CategoricalDtype) else categories
    place = {name: n for n, name in enumerate(ordered.cat.categories)}
    names = sorted(largest, key=lambda name: place.get(name, 0))
    codes = pd.Index(names).get_indexer(categories)
    others = f"({len(counts) - len(names):,} others)"
    codes = np.where(codes >= 0, codes, len(names) + categories.isna().to_numpy())
    return codes, [*names, others, "(missing)"]


def _periods(times: pd.Series) -> pd.Series:
    """Group times by day, month, quarter or year: the shortest that gives few enough periods."""
    options = (times.dt.to_period(length) for length in _PERIODS)
    fitting = (periods for periods in options if periods.nunique() <= _MAX_UNBINNED)
    return next(fitting, times.dt.year).astype("category").cat.rename_categories(as_text)


def _ranges(numbers: pd.Series) -> pd.Series:
    """Group numbers into fifths of the rows, as far as ties allow, between round numbers."""
    quantiles = numbers.quantile(np.arange(1, _BINS) / _BINS, interpolation="lower")
    middle = np.ptp(quantiles) or numbers.max() - numbers.min()
    edges = np.unique(quantiles.round(2 - int(np.floor(np.log10(middle)))))
    texts = [f"{edge:,.12g}" for edge in edges]
    between = (f"over {low} to {high}" for low, high in pairwise(texts))
    names = [f"up to {texts[0]}", *between, f"over {texts[-1]}"]
    return pd.cut(numbers, [-np.inf, *edges, np.inf], labels=names)


def _bands(name: str, numbers: pd.Series, edges: list[float]) -> pd.Series:
    """Group numbers into the user's bands, each of which starts at its edge."""
    if numbers.dtype.kind not in "fiu":
        raise InputError(f"{name!r} is not a column of numbers, so it takes no bands.")
    texts = [f"{edge:,.12g}" for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(texts))
    names = [f"under {texts[0]}", *between, f"{texts[-1]} and over"]
    return pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=names)


def _weakest_first(segment: Segment) -> tuple[float, int]:
    gmean = segment.metrics["gmean"]
    return np.inf if gmean is None else gmean, -segment.rows


def _score(column: str, name: str, among: Bools, predictions: Predictions) -> Segment:
    truth, predicted = predictions.truth[among], predictions.predicted[among]
    given, rng = predictions.sample_weight, np.random.default_rng(0)
    weights = np.ones(len(truth)) if given is None else given[among]
    rows = np.ones(len(truth)) if predictions.stands_for is None else predictions.stands_for[among]
    actual, flagged = truth == predictions.positive, predicted == predictions.positive

    def share(hits: Bools, of: Bools) -> Floats:
        clusters = None if predictions.clusters is None else predictions.clusters[among][of]
        return share_draws(hits[of], weights[of], rng, clusters)

    figures = {}
    recalls = {label: share(predicted == label, truth == label) for label in np.unique(truth)}
    weakest = min(recalls, key=lambda label: recalls[label][0])
    if len(recalls) > 1:
        figures["gmean"] = np.prod([r ** (1 / len(recalls)) for r in recalls.values()], axis=0)
    if actual.any():
        figures["recall"] = share(flagged, actual)
    if flagged.any():
        figures["precision"] = share(actual, flagged)
    if not actual.all():
        figures["false_alarm_rate"] = share(flagged, ~actual)
    if actual.any() and not actual.all():
        probability = predictions.probabilities[among, predictions.positive]
        blank = pd.DataFrame(index=range(len(among)))
        effect = design_effect(take(replace(predictions, columns=blank), np.flatnonzero(among)))
        figures["roc_auc"] = _auc_draws(actual, probability, weights, effect, rng)
    return Segment(
        column=column,
        segment=name,
        rows=round(rows.sum()),
        support=round(rows[actual].sum()),
        weakest_class=predictions.classes[weakest],
        weakest_recall=recalls[weakest][0],
        metrics={key: figures[key][0] if key in figures else None for key in Segment.FIGURES},
        intervals={key: interval(draws) for key, draws in figures.items()},
    )


def _auc_draws(
    actual: Bools, probability: Floats, weights: Floats, effect: float, rng: np.random.Generator
) -> Floats:
    """Return the draws of a ROC AUC, treated as a share with Hanley and McNeil's variance."""
    auc = float(np.clip(roc_auc_score(actual, probability, sample_weight=weights), 0, 1))
    hits, others = effective_size(weights[actual]), effective_size(weights[~actual])
    spread = 1 + (hits - 1) * (1 - auc) / (2 - auc) + (others - 1) * auc / (1 + auc)
    return draws_around(auc, hits * others / spread / effect, rng)
