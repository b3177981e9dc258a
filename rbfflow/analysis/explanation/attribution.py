"""Dividing each row's score among the units and the features, for a frame or a whole source."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from rbfflow.analysis.explanation import decoding
from rbfflow.analysis.explanation.of_rows import Ledger, RowExplanations, heading, ledgers, lines
from rbfflow.analysis.explanation.prototypes import Prototypes
from rbfflow.analysis.explanation.units import Reach
from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError
from rbfflow.data.features import Features
from rbfflow.model.model import Model
from rbfflow.model.shapley import Reasons
from rbfflow.sources.reading import read_batches
from rbfflow.sources.source import Source

MAX_CONTRIBUTIONS = 250_000_000
_BATCH_ROWS = 1_024
_WORDS_NAMED = 3


class Attribution:
    """Explains rows for one model. What does not depend on the rows is worked out once."""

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
            summary, of_units[part], of_features[part] = self._divide(features.take(part), own)
            rows.append(summary)
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(count)
        summary, reasons = pd.concat(rows).set_axis(index), pd.DataFrame(of_features, index, names)
        return RowExplanations(
            rows=summary,
            units=pd.DataFrame(of_units, index, copy=False).rename_axis(columns="unit"),
            features=reasons,
            values=decoding.as_frame(self.model, features).set_axis(index),
            words=self._words(features, summary, reasons),
            baseline=self.typical,
            tolerance=self.shapley.tolerance,
            canceling=self.canceling,
            prototype=self.prototype,
        )

    def _check_size(self, rows: int) -> None:
        if rows * len(self.units) > MAX_CONTRIBUTIONS:
            raise InputError(
                f"{rows:,} rows × {len(self.units):,} units is past the limit of "
                f"{MAX_CONTRIBUTIONS:,} contributions. Explain "
                f"{MAX_CONTRIBUTIONS // len(self.units):,} rows or fewer at a time."
            )

    def _divide(
        self, features: Features, amounts: Floats | None
    ) -> tuple[pd.DataFrame, Floats, Floats]:
        """The rows' summaries, and the contributions of the units and of the features."""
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
            "far": self.reach.far(X),
            "bias": network.bias[toward] - network.bias[against],
            "baseline_score": reasons.background_scores,
        }
        weights = network.weights.T[toward] - network.weights.T[against]
        return pd.DataFrame(summary), self.units.contributions(X, weights), reasons.values

    def _words(self, features: Features, rows: pd.DataFrame, reasons: pd.DataFrame) -> pd.DataFrame:
        """In each text, the words that pull the way that its contribution goes."""
        directions, labels = decoding.class_directions(self.model), pd.Index(self.model.labels)
        toward, against = (directions[labels.get_indexer(rows[k])] for k in ("toward", "against"))
        words = {}
        for name, vocabulary in decoding.vocabularies(self.model).items():
            pull = (toward - against) * np.sign(reasons[[name]].to_numpy())
            found = decoding.own_words(vocabulary, features.column(name), pull, _WORDS_NAMED)
            words[name] = pd.Series(found, dtype=object).array
        return pd.DataFrame(words, rows.index)


def _thresholds(model: Model, reasons: Reasons, amounts: Floats | None) -> Floats:
    """The score above which `toward` wins. With costs, it is where a review starts to pay."""
    single = model.offsets[reasons.against] - model.offsets[reasons.toward]
    if model.costs is None or amounts is None or len(model.labels) > 2:
        return single
    calibration = model.calibration
    even = model.costs.review / np.maximum(amounts, model.costs.review)
    prior = calibration.intercepts[reasons.toward] - calibration.intercepts[reasons.against]
    own = (logit(even.clip(1e-15, 1 - 1e-15)) - prior) / max(calibration.slope, 1e-15)
    return np.where(np.isnan(amounts), single, own)


def text_lines(model: Model, source: Source) -> Iterator[str]:
    attribution = Attribution(model)
    rows = _read(attribution, source)
    yield from heading(
        attribution.typical, attribution.shapley.tolerance, len(attribution.canceling)
    )
    for row in rows:
        yield from lines(row, attribution.prototype)


def json_lines(model: Model, source: Source) -> Iterator[str]:
    """One document, laid out as `RowExplanations.to_json` with a row on each line."""
    attribution = Attribution(model)
    rows, named = _read(attribution, source), set[int]()
    yield f'{{"baseline": {json.dumps(attribution.typical)},'
    yield f'"tolerance": {attribution.shapley.tolerance},'
    yield '"rows": ['
    for number, row in enumerate(rows):
        named.update(part["unit"] for part in row["units"] if part["unit"] is not None)
        yield ("," if number else " ") + json.dumps(row, allow_nan=False)
    prototypes = [asdict(attribution.prototype(unit)) for unit in sorted(named)]
    yield f'],\n"prototypes": {json.dumps(prototypes)}}}'


def _read(attribution: Attribution, source: Source) -> Iterator[Ledger]:
    """The first row is explained at once, so that a faulty table is refused before any output."""
    rows = _explained(attribution, source)
    return itertools.chain(list(itertools.islice(rows, 1)), rows)


def _explained(attribution: Attribution, source: Source) -> Iterator[Ledger]:
    numbers = itertools.count(1)
    for X, ids in read_batches(source, attribution.model.input_schema):
        texts = ids.astype("string").to_numpy(object, na_value=None)
        for start in range(0, len(X), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            rows = ledgers(attribution.explain(X.take(part)))
            for row, cells in zip(rows, texts[part], strict=True):
                yield row | {"row": next(numbers), "ids": dict(zip(ids, cells, strict=True))}
