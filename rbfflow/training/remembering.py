"""What a lasting model remembers of its training: summaries, and no row unless it is asked to."""

from dataclasses import replace

import numpy as np

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.errors import listing, note
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.sampling import typical_rows
from rbfflow.data.schema import Schema, names_of
from rbfflow.model.background import Background, Players, ordinary_rows, reach_of
from rbfflow.model.encoding import Encoding
from rbfflow.model.held_out import ValidationScores, leads
from rbfflow.model.info import ranges_of
from rbfflow.model.model import Model
from rbfflow.model.profile import profile_of
from rbfflow.model.summary import KeptRows, Summary
from rbfflow.training.shuffling import measure_reliance
from rbfflow.training.training_set import TrainingSet

_SUMMARIZED_ROWS = 4_000
_MAX_CELLS = 1_000_000
_REACH_ROWS = 1_000
_GROUPING_COLUMNS = 12
# Well within what monitoring allows between scores that tie.
_SCORE_TOLERANCE = 2e-5
# A center is a row if it is this near to one in every encoded column.
_SAME = 1e-5
_MAX_ROWS_CHECKED = 10


def lasting(model: Model, training_set: TrainingSet, X: Floats, keep_rows: int) -> Model:
    """Add what explanations and monitoring need to a fitted model, and drop its rare categories.

    Args:
        X: The training rows, as they were encoded for the fit.
    """
    encoding, seed, y = model.encoding, model.info.seed, training_set.y
    features, schema = training_set.features, training_set.schema
    reliance, players = (
        measure_reliance(model, training_set, X),
        Players.of(encoding, schema.features),
    )
    typical = typical_rows(training_set.stands_for)
    ordinary = np.arange(len(X))[typical][
        ordinary_rows(y[typical], len(model.labels), model.positive)
    ]
    info = replace(
        model.info,
        profile=profile_of(features.take(_warm(training_set, typical)), schema, seed),
        background=Background.draw(X, ordinary, players, model.network.units),
        ranges=ranges_of(features),
    )
    # However many the classes or the columns, each class must fill a group.
    least = 0 if keep_rows else MIN_ROWS * len(model.labels)
    most = max(least, min(keep_rows or _SUMMARIZED_ROWS, _MAX_CELLS // len(schema.rules)))
    drawn = KeptRows.choose(y, most, seed)
    rows, encoded = KeptRows.of(features.take(drawn), y[drawn], encoding, X[drawn]), X[drawn]
    if keep_rows:
        info = replace(info, kept=rows)
    else:
        outputs = model.network.outputs(encoded, _SCORE_TOLERANCE)
        weights = (players.shares @ reliance.shares)[players.of_columns]
        scores = ValidationScores(rows.y, outputs, np.array(info.class_counts))
        info = replace(
            info,
            summary=Summary.of(rows, encoding, _places(encoded, weights, outputs, rows.y)),
            in_sample=scores.compact(seed),
            reach=reach_of(model.network.units, encoded[:: 1 + len(encoded) // _REACH_ROWS]),
        )
        _note_held_rows(model, training_set, X)
    return replace(model, schema=_named_only(training_set, encoding), info=info, reliance=reliance)


def _warm(training_set: TrainingSet, rows: Ints | slice) -> Ints | slice:
    """Leave out a log's first rows, whose windows are not full, or later rows seem to drift."""
    history, times = training_set.schema.history, training_set.dependence.times
    if history is None or times is None:
        return rows
    rows = np.arange(len(times))[rows]
    return rows[times[rows] >= min(history.start + history.reach, float(np.median(times[rows])))]


def _places(X: Floats, weights: Floats, outputs: Floats, y: Ints) -> Floats:
    """Place the rows by what matters to the model: their score, and its weightiest columns."""
    columns = np.argsort(-weights, kind="stable")[:_GROUPING_COLUMNS]
    places = np.column_stack([leads(outputs)[np.arange(len(y)), y], X[:, columns]])
    stretch = np.append(1, np.sqrt(weights[columns] / (weights.max() or 1)))
    return places * (stretch / np.maximum(places.std(axis=0), 1e-9))


def _note_held_rows(model: Model, training_set: TrainingSet, X: Floats) -> None:
    """Make a note if rows can be read from the model, whichever designer made it."""
    counts = dict(zip(training_set.labels, np.bincount(training_set.y), strict=True))
    if small := [label for label, count in counts.items() if count < MIN_ROWS]:
        note(
            f"This model holds rows: with fewer than {MIN_ROWS} rows of {listing(small)}, nothing "
            "can hide them. Guard it as you guard the data."
        )
    elif held := _count_rows_among(model.network.units.centers, X):
        note(
            f"This model holds rows: {held:,} of its centers are training rows, which can be read "
            "from its file and its exports. Guard it as you guard the data, or use the designer "
            "'auto', whose centers are means of rows."
        )


def _count_rows_among(centers: Floats, X: Floats) -> int:
    """Count the distinct centers that are rows of X, leaving out rows that many have."""
    direction = np.random.default_rng(0).uniform(1, 2, X.shape[1]) / X.shape[1]
    places, firsts = np.unique(centers @ direction, return_index=True)
    # Only a row that lies with a center along one direction needs a closer look.
    along = X @ direction
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, along)
    rows = np.flatnonzero(np.abs(along - places[nearest]) < 2 * _SAME)
    rows = rows[np.abs(X[rows] - centers[firsts[nearest[rows]]]).max(axis=1) < _SAME]
    _, first, copies = np.unique(nearest[rows], return_index=True, return_counts=True)
    rows = rows[first[copies < MIN_ROWS]]
    stand_out = (_stands_out(row, X) for row in X[rows[:_MAX_ROWS_CHECKED]])
    return len(rows) if 2 * len(rows) > len(places) or any(stand_out) else 0


def _stands_out(row: Floats, X: Floats) -> bool:
    """Test whether a row is too unusual for a mean of other rows to fall on it by chance.

    That happens where every column has few values, or where many rows differ in one column alone.
    """
    differs = row != X
    alike = np.count_nonzero(differs.sum(axis=1) <= 1)
    return bool((~differs).sum(axis=0).min() < MIN_ROWS and alike < MIN_ROWS)


def _named_only(training_set: TrainingSet, encoding: Encoding) -> Schema:
    """Return the schema without its rare categories, which the encoding matches by hash."""
    schema, rules = training_set.schema, dict(training_set.schema.rules)
    for name, lookup in zip(names_of(schema.features, "nominal"), encoding.lookups, strict=True):
        rule, column, named = rules[name], training_set.features.column(name), lookup.named
        if rule.kind == "nominal" and named != rule.levels:
            share = 1 - column.isin(named).sum() / max(1, column.notna().sum())
            rules[name] = replace(rule, levels=named, rare_share=float(share))
    return schema if rules == schema.rules else replace(schema, rules=rules)
