"""The option `sample` of the designers whose cost grows faster than the table."""

import numpy as np

from rbfflow.builtin.sampling import balanced_sample
from rbfflow.plugin import Rows, note


def within_limit(rows: Rows, sample: int, designer: str, rng: np.random.Generator) -> Rows:
    """The rows, or a balanced sample of them if they are more than the option `sample` allows."""
    if len(rows) <= sample:
        return rows
    note(
        f"The designer {designer!r} chose its units on a sample of {sample:,} rows, drawn equally "
        "from the classes where possible. Its option `sample` sets that limit."
    )
    return rows.take(balanced_sample(rows.y, sample, rng))
