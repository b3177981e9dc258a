"""The sizes past which a table is refused before it can exhaust memory."""

from pathlib import Path

from rbfflow.plugin import InputError

MOST_COLUMNS = 20_000
MOST_CELLS = 2_000_000_000
MOST_EXPANSION = 200
FREE_EXPANSION = 256 * 2**20


def check_shape(name: str, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Check that each row is on a line of its own, or select fewer columns."
        )
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} columns, and the limit is "
            f"{MOST_CELLS:,} cells. Use a sample of the rows."
        )


def expansion_limit(path: Path) -> int:
    """The most bytes that a compressed file may expand to."""
    return max(FREE_EXPANSION, MOST_EXPANSION * path.stat().st_size)


def too_expanded(path: Path) -> InputError:
    return InputError(
        f"{path.name} expands to more than {expansion_limit(path) / 2**20:,.0f} MiB, the limit for "
        "a compressed file of its size. If that is intended, save it as an uncompressed CSV file."
    )
