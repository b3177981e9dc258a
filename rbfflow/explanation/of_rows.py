"""Explain predictions: divide each row's score among the features and among the units."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, NotRequired, TypedDict, TypeVar

import numpy as np
import pandas as pd
from scipy.special import logit

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.errors import InputError
from rbfflow.data.history import BuiltFeature
from rbfflow.data.schema import Features
from rbfflow.explanation import decoding, phrases
from rbfflow.explanation.prototypes import Prototype, Prototypes, Reach
from rbfflow.io.reading import read_batches
from rbfflow.io.source import Source
from rbfflow.model.model import Model
from rbfflow.model.reliance import NO_ANSWER
from rbfflow.model.shapley import Reasons
from rbfflow.model.values import Value, as_frame, as_value

T = TypeVar("T")

_FEATURES_PRINTED = 5
_TYPICAL_PRINTED = 30
_UNITS_NAMED = 5
_ROWS_PRINTED = 10
_MAX_CONTRIBUTIONS = 250_000_000
_BATCH_ROWS = 1_024
_WORDS_NAMED = 3


class _UnitPart(TypedDict):
    """A unit's contribution. The unit None is all the units that are not named."""

    unit: int | None
    contribution: float


class _FeaturePart(TypedDict):
    name: str
    value: Value
    contribution: float
    words: NotRequired[list[str]]
    phrase: NotRequired[str]


class _Row(TypedDict):
    """A row of `RowExplanations`, as JSON values."""

    row: Any
    ids: NotRequired[dict[str, Any]]
    prediction: str | None
    toward: str
    against: str
    score: float | None
    threshold: float
    far: bool
    bias: float
    baseline_score: float
    units: list[_UnitPart]
    features: list[_FeaturePart]


@dataclass(frozen=True, eq=False, repr=False)
class RowExplanations:
    """What drove each row. The frames share the index of the rows that were explained.

    A row's score is the raw output of the class `toward` less that of the class `against`: with
    two classes the positive and the other, and with more the predicted and the runner-up. A row
    that gets no answer has missing values for its prediction, its score and its contributions.

    Attributes:
        rows: The columns `prediction`, `toward`, `against`, `score`, `threshold` (the score above
            which `toward` wins), `far`, `bias` and `baseline_score` (the background's mean score).
        units: Each unit's contribution. With the bias, they add up to the score.
        features: Each feature's Shapley value. With the background's mean score, they add up to the
            score within `tolerance`.
        values: The rows' features, as the model read them.
        words: For each text feature, the row's words that add most to its contribution.
        baseline: A typical training row, to compare the values with.
        tolerance: Within how much the features' contributions add up to the score.
        canceling: Units with large contributions that cancel each other. Reports sum them with the
            other units, and name them only if there are no others.
        prototype: Takes a unit's number, and returns its center in the data's own terms.
        built: The history features by name. Each one's `describe(value)` puts it into words.
    """

    rows: pd.DataFrame
    units: pd.DataFrame
    features: pd.DataFrame
    values: pd.DataFrame
    words: pd.DataFrame
    baseline: dict[str, Value]
    tolerance: float
    canceling: Ints
    prototype: Callable[[int], Prototype]
    built: Mapping[str, BuiltFeature]

    def to_json(self) -> dict[str, Any]:
        """Return what `rbfflow explain MODEL DATA --json` prints.

        Keys:
            baseline: A typical training row to compare values with: medians and commonest
                categories, and None for text.
            rows: Each has `row` (from 1; in Python the index, as text unless it is an integer),
                `ids` (from the command only), the columns of `RowExplanations.rows`, `features` and
                `units`. A feature has `name`, `value` and `contribution`, and also `words` if it is
                text or `phrase` if it is a history feature. The strongest units have `unit` and
                `contribution`, and the sum of the rest has None for its `unit`.
            prototypes: The units that the rows name, with the keys of a model's prototypes.
        """
        rows = list(_json_rows(self))
        named = {part["unit"] for row in rows for part in row["units"] if part["unit"] is not None}
        return {
            "baseline": self.baseline,
            "tolerance": self.tolerance,
            "rows": rows,
            "prototypes": [asdict(self.prototype(unit)) for unit in sorted(named)],
        }

    def __repr__(self) -> str:
        report = list(_heading_lines(self.baseline, self.tolerance, len(self.canceling)))
        for row in itertools.islice(_json_rows(self), _ROWS_PRINTED):
            report += _row_lines(row, self.prototype)
        if (more := len(self.rows) - _ROWS_PRINTED) > 0:
            report += ["", f"And {more:,} more rows."]
        return "\n".join(report)


class Attribution:
    """Explains rows for one model. What does not depend on the rows is computed once."""

    def __init__(self, model: Model) -> None:
        prototypes = Prototypes.of(model)
        self.model, self.units, self.reach = model, prototypes.units, Reach.of(model)
        self.shapley, self.prototype = prototypes.shapley, cache(prototypes.describe)
        self.canceling = self.units.canceling(prototypes.reference.X)
        self.typical = decoding.typical_row(model)

    def explain(self, X: Any) -> RowExplanations:
        features, amounts = self.model.read(X)
        count, names = len(features), list(features.kinds)
        self._check_size(count)
        of_units, of_features = np.empty((count, len(self.units))), np.empty((count, len(names)))
        rows = []
        for start in range(0, max(count, 1), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            own = None if amounts is None else amounts[part]
            summary, of_units[part], of_features[part] = self._explain_batch(
                features.take(part), own
            )
            rows.append(summary)
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(count)
        summary, reasons = pd.concat(rows).set_axis(index), pd.DataFrame(of_features, index, names)
        return RowExplanations(
            rows=summary,
            units=pd.DataFrame(of_units, index, copy=False).rename_axis(columns="unit"),
            features=reasons,
            values=as_frame(self.model, features).set_axis(index),
            words=self._words(features, summary, reasons),
            baseline=self.typical,
            tolerance=self.shapley.tolerance,
            canceling=self.canceling,
            prototype=self.prototype,
            built=self.model.schema.built,
        )

    def _check_size(self, rows: int) -> None:
        if rows * len(self.units) > _MAX_CONTRIBUTIONS:
            raise InputError(
                f"{rows:,} rows × {len(self.units):,} units exceeds the limit of "
                f"{_MAX_CONTRIBUTIONS:,} contributions. Explain "
                f"{_MAX_CONTRIBUTIONS // len(self.units):,} rows or fewer at a time."
            )

    def _explain_batch(
        self, features: Features, amounts: Floats | None
    ) -> tuple[pd.DataFrame, Floats, Floats]:
        """Return the rows' summaries, and the contributions of the units and of the features."""
        model, network, labels = self.model, self.model.network, np.array(self.model.labels)
        X = model.encoding.transform(features)
        reasons = self.shapley.reasons(X)
        toward, against = reasons.toward, reasons.against
        thresholds = _thresholds(model, reasons, amounts)
        summary = {
            "prediction": labels[model.winners(network.outputs(X), amounts)],
            "toward": labels[toward],
            "against": labels[against],
            "score": reasons.scores,
            "threshold": thresholds,
            "far": self.reach.far(model.encoding.transform_unclipped(features)),
            "bias": network.bias[toward] - network.bias[against],
            "baseline_score": reasons.background_scores,
        }
        weights = network.weights.T[toward] - network.weights.T[against]
        rows, of_units = pd.DataFrame(summary), self.units.contributions(X, weights)
        empty = model.unanswered(features)
        rows.loc[empty, ["prediction", "score"]] = None
        of_units[empty] = reasons.values[empty] = np.nan
        return rows, of_units, reasons.values

    def _words(self, features: Features, rows: pd.DataFrame, reasons: pd.DataFrame) -> pd.DataFrame:
        """Find the words of each text that add most to its contribution, be it up or down."""
        labels = pd.Index(self.model.labels)
        toward, against = (labels.get_indexer(rows[k]) for k in ("toward", "against"))
        words = {}
        for name, vocabulary in decoding.vocabularies(self.model).items():
            directions = vocabulary.class_directions
            pull = (directions[toward] - directions[against]) * np.sign(reasons[[name]].to_numpy())
            found = vocabulary.strongest_words(features.column(name), pull, _WORDS_NAMED)
            words[name] = pd.Series(found, dtype=object).array
        return pd.DataFrame(words, rows.index)


def text_lines(model: Model, source: Source) -> Iterator[str]:
    """Yield a printed report on every row of a source, which is read in batches."""
    attribution = Attribution(model)
    rows = _source_rows(attribution, source)
    yield from _heading_lines(
        attribution.typical, attribution.shapley.tolerance, len(attribution.canceling)
    )
    for row in rows:
        yield from _row_lines(row, attribution.prototype)


def json_lines(model: Model, source: Source) -> Iterator[str]:
    """Yield the lines of one JSON document like `RowExplanations.to_json`, a row on each."""
    attribution = Attribution(model)
    rows, named = _source_rows(attribution, source), set[int]()
    yield f'{{"baseline": {json.dumps(attribution.typical)},'
    yield f'"tolerance": {attribution.shapley.tolerance},'
    yield '"rows": ['
    for number, row in enumerate(rows):
        named.update(part["unit"] for part in row["units"] if part["unit"] is not None)
        yield ("," if number else " ") + json.dumps(row, allow_nan=False)
    prototypes = [asdict(attribution.prototype(unit)) for unit in sorted(named)]
    yield f'],\n"prototypes": {json.dumps(prototypes)}}}'


def explain_source(
    model: Model, source: Source, explain: Callable[[Features], Iterable[T]]
) -> Iterator[tuple[int, dict[str, Any], T]]:
    """Explain a source in batches, and give each row's number, ids and explanation.

    The first row is explained at once, so that a faulty table is refused before any output.
    """

    def each_row() -> Iterator[tuple[int, dict[str, Any], T]]:
        numbers = itertools.count(1)
        for X, ids in read_batches(source, model.input_schema, keep_empty=model.abstains):
            texts = ids.astype("string").to_numpy(object, na_value=None)
            for start in range(0, len(X), _BATCH_ROWS):
                part = slice(start, start + _BATCH_ROWS)
                for found, cells in zip(explain(X.take(part)), texts[part], strict=True):
                    yield next(numbers), dict(zip(ids, cells, strict=True)), found

    rows = each_row()
    return itertools.chain(list(itertools.islice(rows, 1)), rows)


def _source_rows(attribution: Attribution, source: Source) -> Iterator[_Row]:
    rows = explain_source(attribution.model, source, lambda X: _json_rows(attribution.explain(X)))
    return (row | {"row": number, "ids": ids} for number, ids, row in rows)


def _thresholds(model: Model, reasons: Reasons, amounts: Floats | None) -> Floats:
    """Return the score above which `toward` wins. With costs, that is where a review pays."""
    single = model.offsets[reasons.against] - model.offsets[reasons.toward]
    if model.costs is None or amounts is None or len(model.labels) > 2:
        return single
    calibration = model.calibration
    even = model.costs.review / np.maximum(amounts, model.costs.review)
    prior = calibration.intercepts[reasons.toward] - calibration.intercepts[reasons.against]
    own = (logit(even.clip(1e-15, 1 - 1e-15)) - prior) / max(calibration.slope, 1e-15)
    return np.where(np.isnan(amounts), single, own)


def _json_rows(explained: RowExplanations) -> Iterator[_Row]:
    """Yield each row's explanation as JSON values, with the largest contributions first."""
    index = [key if isinstance(key, int) else str(key) for key in explained.rows.index.tolist()]
    names = list(explained.features.columns)
    frames = (explained.units, explained.features, explained.values.astype(object), explained.words)
    parts = [frame.to_numpy() for frame in frames]
    nameable = np.setdiff1d(explained.units.columns, explained.canceling)
    nameable = nameable if len(nameable) else explained.canceling
    rows = explained.rows.to_dict("records")
    for key, row, units, features, cells, words in zip(index, rows, *parts, strict=True):
        if np.isnan(row["score"]):
            row |= {"prediction": None, "score": None}
            yield _Row(row=key, **row, units=[], features=[])  # type: ignore[typeddict-item]
            continue
        order = nameable[np.argsort(-np.abs(units[nameable]), kind="stable")]
        named = order[:_UNITS_NAMED].tolist()
        by_unit: list[_UnitPart] = [
            {"unit": unit, "contribution": float(units[unit])} for unit in named
        ]
        if len(rest := np.delete(units, named)):
            by_unit.append({"unit": None, "contribution": float(rest.sum())})
        by_feature: list[_FeaturePart] = [
            {"name": name, "value": as_value(cell), "contribution": amount}
            for name, cell, amount in zip(names, cells, features.tolist(), strict=True)
        ]
        for name, found in zip(explained.words, words, strict=True):
            by_feature[names.index(name)]["words"] = found
        for name, built in explained.built.items():
            by_feature[names.index(name)]["phrase"] = built.describe(cells[names.index(name)])
        by_feature.sort(key=lambda part: -abs(part["contribution"]))
        yield _Row(row=key, **row, units=by_unit, features=by_feature)  # type: ignore[typeddict-item]


def _heading_lines(typical: Mapping[str, Value], tolerance: float, canceling: int) -> Iterator[str]:
    known = {name: value for name, value in typical.items() if value is not None}
    shown = dict(itertools.islice(known.items(), _TYPICAL_PRINTED))
    rest = f" and {len(known) - len(shown):,} more" if len(shown) < len(known) else ""
    yield "Each feature has its Shapley value, against a background of ordinary training rows."
    if shown:
        yield f"A typical row, to compare with: {phrases.format_values(shown)}{rest}"
    yield f"The lists add up to the score: by unit exactly, by feature within {tolerance:.0e}."
    if canceling:
        yield f"{canceling:,} units largely cancel each other, so the features say more."


def _row_lines(row: _Row, prototype: Callable[[int], Prototype]) -> Iterator[str]:
    ids = "".join(f", {name} {value}" for name, value in row.get("ids", {}).items())
    yield ""
    if row["prediction"] is None:
        yield f"Row {row['row']}{ids} gets no answer: {NO_ANSWER}."
        return
    yield (
        f"Row {row['row']}{ids}: {row['prediction']}. Its score is {row['score']:+.3f}; "
        f"above {row['threshold']:+.3f}, {row['toward']} wins over {row['against']}."
    )
    if row["far"]:
        yield "  This row is far from every unit, so the model has little to go on."
    yield "  By feature"
    named, rest = row["features"][:_FEATURES_PRINTED], row["features"][_FEATURES_PRINTED:]
    for part in named:
        value = part.get("phrase") or phrases.format_values({part["name"]: part["value"]})
        words = f" (words: {', '.join(part['words'])})" if part.get("words") else ""
        yield _line(part["contribution"], " ".join(value.splitlines()) + words)
    if rest:
        yield _line(sum(part["contribution"] for part in rest), "the other features")
    yield _line(row["baseline_score"], "the background's mean score")
    yield "  By unit"
    # Units that cancel each other often cancel a large bias too, so the two are shown as one.
    others = [unit["contribution"] for unit in row["units"] if unit["unit"] is None]
    for unit in row["units"]:
        if unit["unit"] is not None:
            center = phrases.format_prototype(prototype(unit["unit"]))
            yield _line(unit["contribution"], f"unit {unit['unit']} at {center}")
    yield _line(row["bias"] + sum(others), "the other units and the bias" if others else "the bias")


def _line(amount: float, source: str) -> str:
    return f"  {amount:>+z9.3f}  {source}"
