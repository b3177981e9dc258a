"""Describe each feature's change since training, and measure its effect on the scores."""

from collections.abc import Callable, Iterator

import numpy as np
from pydantic import BaseModel

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import listing
from rbfflow.data.rare import MIN_ROWS
from rbfflow.data.schema import Rule
from rbfflow.model.background import Players
from rbfflow.model.held_out import share_out
from rbfflow.model.model import Model
from rbfflow.model.profile import Histogram, Shift
from rbfflow.monitoring.tally import Tally

_NAMED_CATEGORIES = 5
# Each feature costs a scoring of the rows.
_MAX_EFFECTS = 50
_EFFECT_ROWS = 1_000


class ColumnShift(BaseModel):
    """How one feature has moved since training.

    Attributes:
        name: The feature's name.
        kind: What it is read as: numeric, nominal, date or text.
        drifted: Whether it has drifted.
        shift: Its population stability index.
        p_value: The p-value of the test that it has not moved.
        effect: How much its drift changes a row's probability, on average. None unless it drifted.
        change: The largest change in it, in words.
        missing_share: The share of its values that are missing.
        training_missing_share: The same share in training.
        new_level_share: The share of rows with a category that training never saw.
        new_levels: The commonest of those, unless they are rare.
    """

    name: str
    kind: str
    drifted: bool
    shift: float
    p_value: float
    effect: float | None = None
    change: str
    missing_share: float
    training_missing_share: float
    new_level_share: float = 0.0
    new_levels: list[str] = []


def column_shift(name: str, tally: Tally, is_drift: Callable[[Shift], bool]) -> ColumnShift:
    """Compare one feature's counts with its training histogram."""
    rule, histogram = tally.model.schema.rules[name], tally.model.info.profile[name]
    now, then = tally.counts[name] / tally.rows, np.divide(histogram.counts, sum(histogram.counts))
    shift, new_share = histogram.shift(tally.counts[name]), tally.new_rows.get(name, 0) / tally.rows
    found = tally.new_categories[name].most_common() if new_share else []
    new_levels = [text for text, rows in found if rows >= MIN_ROWS]
    _, change = max(_changes(histogram, rule, then, now), key=lambda pair: pair[0])
    # New categories get a test of their own: rare ones that are renamed would stay in the same bin.
    # A model of format 1 lacks their usual share, but the share of that bin is an upper bound.
    usual = then[-2] if histogram.lone_share is None else histogram.lone_share
    novelty = Shift.between(
        np.multiply([usual, 1 - usual], sum(histogram.counts)),
        np.multiply([new_share, 1 - new_share], tally.rows),
    )
    tests = [shift]
    if new_share > usual:
        tests.append(novelty)
        if is_drift(novelty):
            change = f"{_percent(new_share)} have a new category"
            change += f", such as {listing(new_levels[:3])}" if new_levels else ""
    return ColumnShift(
        name=name,
        kind=rule.kind,
        drifted=any(map(is_drift, tests)),
        shift=shift.index,
        p_value=min(test.p_value for test in tests),
        change=change,
        missing_share=now[-1],
        training_missing_share=then[-1],
        new_level_share=new_share,
        new_levels=new_levels[:_NAMED_CATEGORIES],
    )


def effects(model: Model, X: Floats, drifted: list[str]) -> dict[str, float]:
    """Return the mean change in probability that each drifted feature causes by itself.

    The other drifted features are restored to training values meanwhile, since one broken feature
    can put a row far from every unit and so hide what the rest do. The result is empty for a model
    that has no training values.

    Args:
        X: Encoded rows, in random order.
    """
    X, drifted = X[:_EFFECT_ROWS], drifted[:_MAX_EFFECTS]
    if not drifted or (training := _training_rows(model)) is None:
        return {}
    players, names = Players.of(model.encoding, model.schema.features), list(model.schema.features)
    own = players.shares[:, [names.index(name) for name in drifted]] > 0
    restored = X.copy()
    for player in np.flatnonzero(own.any(axis=1)):
        columns = players.of_columns == player
        restored[:, columns] = _matched_by_rank(X[:, columns], training[0][:, columns], training[1])

    def probabilities(rows: Floats) -> Floats:
        return model.calibration.probabilities(model.network.outputs(rows))

    baseline, found = probabilities(restored), {}
    for name, columns in zip(drifted, own[players.of_columns].T, strict=True):
        change = probabilities(np.where(columns, X, restored)) - baseline
        # What one class gains, others lose. With two classes this is the change in either.
        found[name] = float(np.abs(change).sum(axis=1).mean() / 2)
    return found


def _changes(
    histogram: Histogram, rule: Rule, then: Floats, now: Floats
) -> Iterator[tuple[float, str]]:
    """Yield, for each group of bins, how much its share of the rows has grown, and a phrase."""
    for bins, words in _bin_groups(histogram, rule):
        before, after = then[bins].sum(), now[bins].sum()
        yield after - before, f"{_percent(after)} {words}, against {_percent(before)} in training"


def _bin_groups(histogram: Histogram, rule: Rule) -> Iterator[tuple[slice, str]]:
    """Yield the groups of a histogram's bins that can be named, each with its name."""
    yield slice(-1, None), "are missing"
    if histogram.levels is not None:
        for place, level in enumerate(histogram.levels):
            yield slice(place, place + 1), f"are {level!r}"
        yield slice(-2, -1), "have a rare category"
    for place, edge in enumerate(histogram.cuts or (), start=1):
        # An edge may lie just below the value that it stands for.
        value = min(edge, float(np.nextafter(edge, np.inf)), key=lambda v: len(repr(v)))
        if rule.kind == "date" and not rule.duration:
            yield slice(place), f"are before {np.datetime64(round(value), 's').astype('M8[D]')}"
            continue
        unit = {"text": " characters", "date": " seconds"}.get(rule.kind, "")
        shown = format(value, ",.0f" if 1e4 <= abs(value) < 1e15 else ".4g") + unit
        under, over = ("at most", "above") if value == edge else ("below", "at least")
        yield slice(place), f"are {under} {shown}"
        yield slice(place, -1), f"are {over} {shown}"
    yield slice(-1), "have a value"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.02 or 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def _training_rows(model: Model) -> tuple[Floats, Floats] | None:
    """Return encoded training values, with a weight for each row."""
    if (kept := model.info.rows) is not None:
        return kept.encoded(model.encoding), share_out(
            np.array(model.info.class_counts), kept.y, None
        )
    if (background := model.info.background) is None:
        return None
    values = np.concatenate(list(background.values))
    return values, np.ones(len(values))


def _matched_by_rank(values: Floats, training: Floats, weights: Floats) -> Floats:
    """Replace each value by the training value of the same quantile, undoing a change of unit."""
    order, matched = np.lexsort(training.T), np.empty_like(values)
    quantiles = (np.arange(len(values)) + 0.5) / len(values)
    places = np.searchsorted(weights[order].cumsum(), quantiles * weights.sum())
    matched[np.lexsort(values.T)] = training[order[places]]
    return matched
