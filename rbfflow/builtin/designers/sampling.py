"""Fewer rows, for designers whose cost grows faster than the table."""

import numpy as np

from rbfflow.plugin import Ints, Rows, note


def equal_shares(total: int, room: Ints) -> Ints:
    """Equal shares of a total, at least one each. What a group has no room for goes to the rest."""
    shares = np.zeros_like(room)
    for served, group in enumerate(np.argsort(room, kind="stable")):
        shares[group] = np.clip((total - shares.sum()) // (len(room) - served), 1, room[group])
    return shares


def balanced_sample(rows: Rows, size: int, rng: np.random.Generator) -> Ints:
    """The positions of about `size` random rows, taken equally from the classes where possible."""
    if len(rows) <= size:
        return np.arange(len(rows))
    shares = equal_shares(size, rows.counts)
    drawn = [
        rng.choice(np.flatnonzero(rows.y == k), share, replace=False)
        for k, share in enumerate(shares)
    ]
    return np.sort(np.concatenate(drawn))


def within_limit(rows: Rows, sample: int, designer: str, rng: np.random.Generator) -> Rows:
    """The rows, or a balanced sample of them if they are more than the option `sample` allows."""
    if len(rows) <= sample:
        return rows
    note(
        f"The designer {designer!r} chose its units on a sample of {sample:,} rows, drawn equally "
        "from the classes where possible. Its option `sample` sets that limit."
    )
    return rows.take(balanced_sample(rows, sample, rng))
