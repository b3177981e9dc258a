"""Compare a model's decisions across the groups of protected columns, and find their proxies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.io.writing import write_table
from rbfflow.plugin.arguments import Predictions
from rbfflow.validation.screening import ScreenedRows
from rbfflow.validation.segments import Segmenting
from rbfflow.validation.significance import Interval, interval, share_draws

# The rates of a smaller group are mostly luck. It is shown, but nothing is judged by it.
MIN_GROUP_ROWS = 30
# The balanced accuracy with which a feature must tell a group from the others to be a proxy.
_PROXY = 0.65


class GroupFairness(BaseModel):
    """How a model treats one group of a protected column. A figure is None if it is undefined.

    Attributes:
        column: The protected column.
        group: The category or the band.
        rows: Its rows.
        support: Its rows of the positive class.
        selection_rate: The share of its rows that are flagged as the positive class.
        impact_ratio: Its selection rate over the highest of any group of the column.
        unflagged_ratio: The same ratio for the rows that are not flagged. Where a flag is a
            decline, this is the ratio of approval rates.
        false_alarm_rate: The share of its other rows that are flagged.
        miss_rate: The share of its positive rows that are not flagged.
        calibration_error: Its mean probability less its share of positive rows.
        intervals: The 95% interval of each figure that is defined.
    """

    FIGURES: ClassVar = (
        "selection_rate",
        "impact_ratio",
        "unflagged_ratio",
        "false_alarm_rate",
        "miss_rate",
        "calibration_error",
    )

    column: str
    group: str
    rows: int
    support: int
    selection_rate: float
    impact_ratio: float | None = None
    unflagged_ratio: float | None = None
    false_alarm_rate: float | None = None
    miss_rate: float | None = None
    calibration_error: float
    intervals: dict[str, Interval]


class Proxy(BaseModel):
    """A feature that stands in for a protected column.

    Attributes:
        column: The protected column.
        feature: The feature that predicts it.
        group: The group that the feature tells best from the others.
        balanced_accuracy: How well it does so on held-out rows. Guessing gets 0.5.
    """

    column: str
    feature: str
    group: str
    balanced_accuracy: float

    def __str__(self) -> str:
        return (
            f"{self.feature!r} stands in for {self.column!r}: on its own it tells {self.group!r} "
            f"from the others with a balanced accuracy of {self.balanced_accuracy:.0%}."
        )


def measure_fairness(
    protected: Mapping[str, Segmenting], rows: Ints, predictions: Predictions
) -> list[GroupFairness]:
    """Measure each group of each protected column, on the predictions for `rows`."""
    return [
        group
        for column, (codes, names) in protected.items()
        for group in _measure_column(column, codes[rows], names, predictions)
    ]


def figures_by_group(fairness: Sequence[GroupFairness]) -> dict[str, dict[str, float]]:
    """Return what limits are held against: for each figure, its size in each judged group."""
    judged = [group for group in fairness if group.rows >= MIN_GROUP_ROWS]
    return {
        name: {
            f"{group.column} {group.group!r}": abs(value)
            for group in judged
            if (value := getattr(group, name)) is not None
        }
        for name in (GroupFairness.FIGURES if fairness else ())
    }


def find_proxies(dataset: Dataset, protected: Mapping[str, Segmenting]) -> list[Proxy]:
    """Find the features that alone reveal a protected column, the most revealing first."""
    proxies = []
    for column, (codes, names) in protected.items():
        groups = pd.Series(np.array(names, object)[codes])
        if (sample := ScreenedRows.of(replace(dataset, y=groups))) is None:
            continue
        for feature in (name for name in dataset.features if name != column):
            bins, _ = sample.bins(feature)
            accuracies = {name: sample.accuracy(bins, n) for n, name in enumerate(sample.labels)}
            told = {
                name: found.value for name, found in accuracies.items() if found.reaches(_PROXY)
            }
            if told:
                group, value = max(told.items(), key=lambda pair: pair[1])
                proxies.append(
                    Proxy(column=column, feature=feature, group=group, balanced_accuracy=value)
                )
    return sorted(proxies, key=lambda proxy: -proxy.balanced_accuracy)


def save_fairness(fairness: Sequence[GroupFairness], folder: Path) -> None:
    """Write fairness.csv, if any column is protected."""
    if not fairness:
        return
    table = pd.DataFrame([group.model_dump(exclude={"intervals"}) for group in fairness])
    for name in GroupFairness.FIGURES:
        bounds = [group.intervals.get(name, (np.nan, np.nan)) for group in fairness]
        table[[f"{name}_low", f"{name}_high"]] = bounds
    write_table([table], folder / "fairness.csv")


def _measure_column(
    column: str, codes: Ints, names: list[str], predictions: Predictions
) -> list[GroupFairness]:
    stands_for = np.ones(len(codes)) if predictions.stands_for is None else predictions.stands_for
    rows = np.bincount(codes, stands_for).round()
    support = np.bincount(codes, stands_for * (predictions.truth == predictions.positive)).round()
    rng = np.random.default_rng(0)
    draws = {code: _rates(codes == code, predictions, rng) for code in np.unique(codes)}
    selected = {code: rates["selection_rate"] for code, rates in draws.items()}
    unflagged = {code: 1 - rate for code, rate in selected.items()}
    for name, rates in (("impact_ratio", selected), ("unflagged_ratio", unflagged)):
        judged = [rate for code, rate in rates.items() if rows[code] >= MIN_GROUP_ROWS]
        if judged and (highest := np.max(judged, axis=0))[0] > 0:
            for code, rate in rates.items():
                draws[code][name] = rate / highest
    return [
        GroupFairness(
            column=column,
            group=names[code],
            rows=rows[code],
            support=support[code],
            intervals={name: interval(values) for name, values in figures.items()},
            **{name: values[0] for name, values in figures.items()},
        )
        for code, figures in draws.items()
    ]


def _rates(among: Bools, predictions: Predictions, rng: np.random.Generator) -> dict[str, Floats]:
    """Return the draws of one group's rates, as `significance` defines draws."""
    positive, given = predictions.positive, predictions.sample_weight
    actual, flagged = predictions.truth[among] == positive, predictions.predicted[among] == positive
    weights = np.ones(len(actual)) if given is None else given[among]
    expected = np.average(predictions.probabilities[among, positive], weights=weights)

    def share(hits: Bools, of: Bools | slice = slice(None)) -> Floats:
        clusters = None if predictions.clusters is None else predictions.clusters[among][of]
        return share_draws(hits[of], weights[of], rng, clusters)

    rates = {"selection_rate": share(flagged), "calibration_error": expected - share(actual)}
    if not actual.all():
        rates["false_alarm_rate"] = share(flagged, ~actual)
    if actual.any():
        rates["miss_rate"] = share(~flagged, actual)
    return rates
