"""Tables larger than memory: what training on them costs, what it loses, and scoring on workers.

Run `python -m benchmarks.large [training] [quality] [workers]`; all three by default. The table
takes 3.7 GB in `--folder`, where a later run finds it. `workers` needs an idle machine.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.data.errors import Note
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.model import Model

FILE_ROWS, FILES = 500_000, 40
# Globs of the table's files.
TWO_MILLION, TWENTY_MILLION = "week=1/*.parquet", "*/*.parquet"
TWELVE_MILLION, SCORED_FILES = "week=[1-6]/*.parquet", 24
CAP, BUDGET = 2 * 10**9, "1GB"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

# The command as it is installed, but that it writes down the CPU seconds of its fits.
COMMAND = """
import atexit, pathlib, sys, time
from rbfflow.training import fitting

def timed(*arguments, fit=fitting.fit, **keywords):
    began = time.process_time()
    fitted = fit(*arguments, **keywords)
    seconds.append(time.process_time() - began)
    return fitted

seconds, fitting.fit = [], timed
atexit.register(lambda: pathlib.Path("fits").write_text(str(sum(seconds))))
from rbfflow.cli import main
sys.exit(main())
"""
SCAN = """
import glob, sys, pyarrow.dataset
for batch in pyarrow.dataset.dataset(glob.glob(sys.argv[1])).to_batches(): pass
"""
READ = """
import sys
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import BoundedSource
read_dataset(BoundedSource(data=sys.argv[1], id=["payment"], drop=["week"], memory=sys.argv[2]))
"""


def payments(number: int) -> pa.Table:
    """One file's rows: an id, 30 features of which 9 matter, and a label that is 0.1% `fraud`."""
    rng = np.random.default_rng(number)
    x = rng.normal(size=(24, FILE_ROWS))
    counts = rng.poisson([[1], [4], [30]], (3, FILE_ROWS))
    levels = rng.integers([[3], [12], [200]], size=(3, FILE_ROWS))
    odds = 1.3 * x[0] - x[1] + 0.8 * x[2] * x[3] + 1.2 * np.abs(x[4]) + np.sin(2 * x[5])
    odds += 0.5 * counts[0] + (levels[0] == 0) + np.sin(levels[2])
    fraud = rng.random(FILE_ROWS) < expit(odds - 11.4)
    columns = {"payment": number * FILE_ROWS + np.arange(FILE_ROWS)}
    columns |= {f"x{i}": np.exp(v).round(2) if i % 6 == 1 else v for i, v in enumerate(x)}
    columns |= {f"count{i}": values for i, values in enumerate(counts)}
    names = pa.array([f"level{j}" for j in range(200)])
    columns |= {f"kind{i}": names.take(codes) for i, codes in enumerate(levels)}
    return pa.table({**columns, "label": pa.array(["ok", "fraud"]).take(fraud.astype(int))})


def write_table(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"week={number // 4 + 1}" / f"part-{number % 4}.parquet"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(payments(number), path)


def run(
    command: list[str],
    where: str,
    meanwhile: Callable[[psutil.Process], None] | None = None,
    pause: float = 0.1,
) -> dict[str, float]:
    """On one thread a process. Memory is measured, and `meanwhile` called, after each pause."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "PREFECT_"))}
    before, began, peak = os.times(), time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-c", *command],
        cwd=where,
        env=environment | ONE_THREAD,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            if meanwhile:
                meanwhile(process)
        with suppress(psutil.TimeoutExpired):
            process.wait(pause)
    if process.returncode:
        raise SystemExit(f"Failed: {command[1:]}")
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return {"Peak GB": peak / 1e9, "Wall s": time.perf_counter() - began, "CPU s": cpu}


def training(folder: Path) -> list[str]:
    """`rbfflow train` with its defaults, beside one plain scan. Memory counts Prefect's server."""
    results = {}
    for name, files, flags in (
        ("2 million", TWO_MILLION, []),
        ("20 million", TWENTY_MILLION, []),
        ("20 million, --direct", TWENTY_MILLION, ["--direct"]),
    ):
        data = str(folder / files)
        with tempfile.TemporaryDirectory() as where:
            scan = run([SCAN, data], where)["CPU s"]
            roles = ["--id", "payment", "--drop", "week", "--memory", BUDGET]
            costs = run([COMMAND, "train", data, *roles, *flags], where)
            beyond = costs["CPU s"] - float(Path(where, "fits").read_text())
            reading = run([READ, data, BUDGET], where)["CPU s"]
        results[name] = costs | {
            "Beyond the fits, CPU s": beyond,
            "Reading alone, CPU s": reading,
            "Scan, CPU s": scan,
            "Beyond the fits / scan": beyond / scan,
        }
    table = pd.DataFrame(results).T
    print_table(f"Training with --memory {BUDGET}", table)
    large, growth = table.loc["20 million"], table.loc["20 million"] / table.loc["2 million"]
    print(f"\nMemory grows {growth['Peak GB']:.2f} times, and time {growth['CPU s']:.2f} times.")
    return missed(
        {
            "under 2 GB": large["Peak GB"] * 1e9 < CAP,
            "memory grows at most 1.3 times": growth["Peak GB"] <= 1.3,
            "time grows at most 11 times": growth["CPU s"] <= 11,
            "at most three scans beyond the fits": large["Beyond the fits / scan"] <= 3,
        }
    )


def fitted(folder: Path, memory: str) -> tuple[Model, int]:
    """The model that `train` would save, and the rows that it was fitted on."""
    job = TrainJob(data=str(folder / TWO_MILLION), id=["payment"], drop=["week"], memory=memory)
    dataset = read_dataset(job)
    return plan_training(job, dataset).refit().model, len(dataset.y)


def quality(folder: Path) -> list[str]:
    """Two million rows, whole and sampled, scored on two million others."""
    fresh = pa.concat_tables(payments(FILES + number) for number in range(4)).to_pandas()
    truth, results = fresh["label"] == "fraud", {}
    for memory in ("100GB", BUDGET, "200MB"):
        model, rows = fitted(folder, memory)
        probability = model.predict_proba(fresh)[:, model.positive]
        results[f"{memory}: {rows:,} rows"] = {
            "ROC AUC": roc_auc_score(truth, probability),
            "Average precision": average_precision_score(truth, probability),
            "Mean probability / rate": probability.mean() / truth.mean(),
        }
    table = pd.DataFrame(results).T
    print_table(f"On fresh rows, of which {truth.mean():.3%} are rare", table)
    sampled, gaps = table.iloc[1:], (table - table.iloc[0]).abs().max()
    print(f"\nThe largest differences: {gaps.iloc[0]:.4f} and {gaps.iloc[1]:.4f}.")
    return missed(
        {
            "ROC AUC within .005": gaps["ROC AUC"] <= 0.005,
            "average precision within .01": gaps["Average precision"] <= 0.01,
            "the rate within a tenth": sampled["Mean probability / rate"].between(0.9, 1.1).all(),
        }
    )


def workers(folder: Path) -> list[str]:
    """`rbfflow predict` on twelve million rows, from its start to its end."""
    results, outputs, rows = {}, [], SCORED_FILES * FILE_ROWS
    with tempfile.TemporaryDirectory() as where:
        fitted(folder, "200MB")[0].save(Path(where, "model.rbf"))
        scores = Path(where, "scores")
        for name, count, meanwhile in (
            ("One worker", 1, None),
            ("Two workers", 2, None),
            ("Two, one killed midway", 2, killer := Killer(scores)),
        ):
            flags = ["--workers", str(count), "-o", "scores/"]
            command = [COMMAND, "predict", "model.rbf", str(folder / TWELVE_MILLION), *flags]
            # Looking often would take time from the workers.
            costs = run(command, where, meanwhile, pause=1)
            results[name] = costs | {"Rows a second": round(rows / costs["Wall s"])}
            files = sorted(scores.rglob("*.parquet"))
            outputs.append([hashlib.sha256(file.read_bytes()).digest() for file in files])
            shutil.rmtree(scores)
    table = pd.DataFrame(results).T
    table["Speed"] = table["Wall s"].iloc[0] / table["Wall s"]
    print_table(f"Scoring {rows:,} rows", table)
    return missed(
        {
            "two workers 1.6 times as fast": table["Speed"]["Two workers"] >= 1.6,
            "a worker killed": killer.done,
            "identical files": len(outputs[0]) == SCORED_FILES and outputs == outputs[:1] * 3,
        }
    )


@dataclass
class Killer:
    """Kills a worker in the middle of a file, once half of the files are written."""

    scores: Path
    done: bool = False

    def __call__(self, command: psutil.Process) -> None:
        if self.done or len(list(self.scores.rglob("*.parquet"))) < SCORED_FILES / 2:
            return
        for child in command.children(recursive=True):
            if any(file.path.endswith(".part") for file in child.open_files()):
                child.kill()
                self.done = True
                return


def missed(targets: dict[str, bool]) -> list[str]:
    return [target for target, held in targets.items() if not held]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="Where to keep the table. By default, nowhere.")
    parts = {part.__name__: part for part in (training, quality, workers)}
    options = parse_with_parts(parser, parts)
    warnings.simplefilter("ignore", Note)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).absolute()
        write_table(folder, FILES if "training" in options.parts else SCORED_FILES)
        misses = [miss for part in options.parts for miss in parts[part](folder)]
    if misses:
        raise SystemExit(f"Missed: {'; '.join(misses)}.")


if __name__ == "__main__":
    main()
