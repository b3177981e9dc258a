"""What `rbfflow.load` costs on a large CSV file, beside pandas with pyarrow.

Run with `python -m benchmarks.reading`. It fails if a ratio of CPU times is above 1.5.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import rbfflow
from benchmarks.markdown import print_table

TARGET = 1.5


def measurements(rows: int, rng: np.random.Generator) -> dict[str, object]:
    return {f"x{i}": rng.normal(size=rows).round(6) for i in range(20)}


def transactions(rows: int, rng: np.random.Generator) -> dict[str, object]:
    """Amounts with missing values, counts, and text with few and with many levels."""
    columns: dict[str, object] = {}
    for i in range(8):
        amounts = rng.lognormal(4, 1, rows).round(2)
        columns[f"amount{i}"] = pa.array(amounts, mask=rng.random(rows) < 0.02)
    for i in range(6):
        columns[f"count{i}"] = rng.poisson(4**i, rows)
    for i, levels in enumerate((2, 3, 8, 30, 200, 5000)):
        columns[f"kind{i}"] = pa.array([f"level{j}" for j in range(levels)]).take(
            rng.integers(levels, size=rows)
        )
    return columns


def addresses(rows: int, rng: np.random.Generator) -> dict[str, object]:
    """The transactions with their text quoted, and an address of two lines in each row."""
    known = pa.array([f"{j} Mill Lane\nLeeds" for j in range(200)])
    return {**transactions(rows, rng), "address": known.take(rng.integers(200, size=rows))}


def read_plain(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, engine="pyarrow")


def read_multiline(path: Path) -> pd.DataFrame:
    """The same engine with the option for line ends in cells, which pandas does not pass on."""
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    return pyarrow.csv.read_csv(path, parse_options=options).to_pandas()


def timed(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    read(path)
    return time.process_time() - cpu, time.perf_counter() - wall


def compare(path: Path, peer: Callable[[Path], object], repeats: int) -> list[list[float]]:
    """The median CPU and wall seconds of pandas, then of rbfflow. They run by turns."""
    readers = (peer, rbfflow.load)
    rounds = [[timed(read, path) for read in readers] for _ in range(repeats + 1)]
    return np.median(rounds[1:], axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    rng, results = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for make, quoting in (
            (measurements, "none"),
            (transactions, "none"),
            (addresses, "needed"),
        ):
            labels = np.where(rng.random(arguments.rows) < 0.01, "fraud", "ok")
            table = pa.table({**make(arguments.rows, rng), "label": labels})
            pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=quoting))
            peer = read_multiline if make is addresses else read_plain
            (peer_cpu, peer_wall), (cpu, wall) = compare(path, peer, arguments.repeats)
            results[make.__name__] = {
                "MB": path.stat().st_size / 1e6,
                "pandas, CPU s": peer_cpu,
                "rbfflow, CPU s": cpu,
                "CPU ratio": cpu / peer_cpu,
                "Wall ratio": wall / peer_wall,
            }
    print_table(f"Reading {arguments.rows:,} rows", pd.DataFrame(results).T)
    if any(result["CPU ratio"] > TARGET for result in results.values()):
        raise SystemExit(f"Reading costs more than {TARGET} times what pandas takes.")


if __name__ == "__main__":
    main()
