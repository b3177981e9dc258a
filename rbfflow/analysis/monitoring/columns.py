"""Each feature's change since training, as figures and in words."""

from collections.abc import Callable, Iterator

import numpy as np

from rbfflow.analysis.monitoring.tally import Tally
from rbfflow.data.arrays import Floats
from rbfflow.data.errors import listing
from rbfflow.data.schema import Rule
from rbfflow.jobs.results import ColumnShift
from rbfflow.model.profile import Histogram, Shift

_NAMED_LEVELS = 5


def column_shift(name: str, tally: Tally, is_drift: Callable[[Shift], bool]) -> ColumnShift:
    rule, histogram = tally.model.schema.rules[name], tally.model.info.profile[name]
    now, then = tally.counts[name] / tally.rows, np.divide(histogram.counts, sum(histogram.counts))
    shift, new_share = histogram.shift(tally.counts[name]), tally.new_rows.get(name, 0) / tally.rows
    new_levels = [level for level, _ in tally.new_levels[name].most_common()] if new_share else []
    _, change = max(_changes(histogram, rule, then, now), key=lambda pair: pair[0])
    # Renamed levels that are each rare would only move about within the histogram's shared bin.
    # Lone levels are in that bin, so it bounds their share where the model does not give it.
    usual = then[-2] if histogram.lone_share is None else histogram.lone_share
    novelty = Shift.between(
        np.multiply([usual, 1 - usual], sum(histogram.counts)),
        np.multiply([new_share, 1 - new_share], tally.rows),
    )
    tests = [shift]
    if new_share > usual:
        tests.append(novelty)
        if is_drift(novelty):
            change = f"{_percent(new_share)} have a new level, such as {listing(new_levels[:3])}"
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
        new_levels=new_levels[:_NAMED_LEVELS],
    )


def _changes(
    histogram: Histogram, rule: Rule, then: Floats, now: Floats
) -> Iterator[tuple[float, str]]:
    """Sets of rows, each with how much its share has grown, and that in words."""
    sets = [(slice(-1, None), "are missing"), *_sets(histogram, rule)]
    for bins, words in sets:
        before, after = then[bins].sum(), now[bins].sum()
        yield after - before, f"{_percent(after)} {words}, against {_percent(before)} in training"


def _sets(histogram: Histogram, rule: Rule) -> Iterator[tuple[slice, str]]:
    if histogram.levels is not None:
        for place, level in enumerate(histogram.levels):
            yield slice(place, place + 1), f"are {level!r}"
        yield slice(-2, -1), "have a rare level"
    for place, cut in enumerate(histogram.cuts or (), start=1):
        # A cut may lie just below the value that it stands for.
        value = min(cut, float(np.nextafter(cut, np.inf)), key=lambda v: len(repr(v)))
        if rule.kind == "date" and not rule.duration:
            yield slice(place), f"are before {np.datetime64(round(value), 's').astype('M8[D]')}"
            continue
        unit = {"text": " characters", "date": " seconds"}.get(rule.kind, "")
        shown = format(value, ",.0f" if 1e4 <= abs(value) < 1e15 else ".4g") + unit
        under, over = ("at most", "above") if value == cut else ("below", "at least")
        yield slice(place), f"are {under} {shown}"
        yield slice(place, -1), f"are {over} {shown}"
    yield slice(-1), "have a value"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.02 or 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
