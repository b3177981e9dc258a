"""The contract of a feature builder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rbfflow.data.dates import DateRule
from rbfflow.data.history import BuiltFeature, Clock, History
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Schema
from rbfflow.data.windows import building
from rbfflow.plugin.contracts import check_features
from rbfflow.plugin.hookspecs import FeatureBuilder
from rbfflow.plugin.log import Log
from rbfflow.testing.requirements import given, require

_DAY = 86_400
_DAYS, _GAP_DAYS, _ROWS = 90, 3, 900
_CLOCK = Clock("time", DateRule())


def defines_valid_features(builder: FeatureBuilder, columns: Sequence[str]) -> None:
    """Its definitions use the log's own columns."""
    events = _events(columns)
    built = _built(_defined(builder, _log(events)), events)
    require(built.notna().any().any(), "defined no feature that has a value in any row")


def copes_with_awkward_logs(builder: FeatureBuilder, columns: Sequence[str]) -> None:
    """It copes with a log that has no gap, no numbers or no early positive row."""
    usual = _log(_events(columns))
    cases = {
        "no gap, so that labels may not be used": replace(usual, gap=0),
        "no numbers or categories": replace(usual, numbers=(), categories=()),
    }
    for case, log in cases.items():
        with given(case):
            _defined(builder, replace(log, positive=log.positive & False))


def sees_no_later_row_and_no_recent_label(builder: FeatureBuilder, columns: Sequence[str]) -> None:
    """Later rows, and labels not yet known, change neither the definitions nor a row's values."""
    events, other = _events(columns), _events(columns, seed=1)
    now = events["time"].iloc[3 * _ROWS // 4]
    changed = pd.concat([events[events["time"] <= now], other[other["time"] >= now]])
    unknown = changed["time"] >= now - pd.Timedelta(days=_GAP_DAYS)
    changed["label"] = changed["label"].where(~unknown, 1 - changed["label"])
    first, second = (_built(_defined(builder, _log(e)), e) for e in (events, changed))
    rows = int((events["time"] <= now).sum())
    require(
        list(first) == list(second) and np.allclose(first[:rows], second[:rows], equal_nan=True),
        "built other features for the same rows when only later rows, and labels that were not yet "
        "known, had changed. Define them from the log that is handed over alone, with no "
        "randomness, and keep nothing from one call to the next",
    )


def _events(columns: Sequence[str], seed: int = 0) -> pd.DataFrame:
    """Make a log in time order, with ties, whose labels depend on the card and the amount."""
    rng = np.random.default_rng(seed)
    hours = np.sort(np.append(rng.integers(24 * _DAYS, size=_ROWS - 2), [0, 24 * _DAYS]))
    events = pd.DataFrame(
        {
            "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(hours, "h"),
            "card": rng.integers(12, size=_ROWS),
            "shop": rng.integers(20, size=_ROWS),
            "channel": pd.Categorical(rng.choice(["web", "store"], _ROWS)),
            **{name: rng.lognormal(3, 1, _ROWS) for name in ("amount", *columns)},
        }
    )
    return events.assign(label=((events["amount"] > 90) | (events["card"] == 0)).astype(int))


def _log(events: pd.DataFrame) -> Log:
    early = events.iloc[: _ROWS // 2]
    numbers = tuple(events.select_dtypes(float))
    return Log(
        clock=_CLOCK,
        paces={"card": (_DAY / 3, _DAY), "shop": (_DAY / 2, 2 * _DAY)},
        numbers=numbers,
        categories=("channel",),
        event="fraud",
        gap=_GAP_DAYS * _DAY,
        span=_DAYS * _DAY,
        rows=early[[*numbers, "channel"]],
        positive=early["label"].to_numpy(bool),
        build=lambda features: _built(features, events).iloc[: len(early)],
    )


def _defined(builder: FeatureBuilder, log: Log) -> Sequence[BuiltFeature]:
    check_features(features := builder.define(log), log)
    return features


def _built(features: Sequence[BuiltFeature], events: pd.DataFrame) -> pd.DataFrame:
    history = History(tuple(features), _CLOCK, ("card", "shop"), (), "1", _GAP_DAYS * _DAY)
    rules = dict.fromkeys(events.select_dtypes(float), NumberRule())
    with building(Schema(rules, "label", ("0", "1"), history=history), [events], [events]) as built:
        return built(0, len(events))


CHECKS = (defines_valid_features, copes_with_awkward_logs, sees_no_later_row_and_no_recent_label)
