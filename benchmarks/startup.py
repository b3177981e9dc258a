"""How long a small training keeps one waiting, and what a second core does for folds.

Run with `python -m benchmarks.startup --first-release COMMAND` on an idle machine, or name one
part: commands or folds. COMMAND is the `rbfflow` of commit 8376124, in an environment of its own.
It fails if a figure is above its limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.flows import TrainJob
from rbfflow.flows.chain import Chain
from rbfflow.flows.folds import run_folds
from rbfflow.jobs.train import plan_training
from rbfflow.servers.processes import free_port

TRAIN = ("train", "keel:yeast4")
# The last three modules are ones that a training loads as it goes.
IMPORTS = """
import time
start = time.perf_counter()
from rbfflow.flows import train
import mlflow.pyfunc, mlflow.store.tracking.sqlalchemy_store, numba
print(time.perf_counter() - start)
"""
# The fit on all rows is counted as one more fold, though it takes a little longer.
CALLS = """
import json, time
from rbfflow import flows
job = flows.TrainJob(data="keel:yeast4")
flows.train(job)
start = time.perf_counter()
result = flows.train(job)
print(json.dumps([time.perf_counter() - start, 6 * result.fit_seconds]))
"""


@dataclass(frozen=True)
class Figure:
    name: str
    seconds: float
    against: str
    value: float
    limit: float


@dataclass(frozen=True)
class Project:
    """A folder with an MLflow store and a Prefect home of its own."""

    command: str
    folder: Path
    without: tuple[str, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        dropped = ("PREFECT_", "MLFLOW_", *self.without)
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        return kept | {"PREFECT_HOME": str(self.folder / "prefect")}

    def output(self, *command: str) -> bytes:
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return done.stdout

    def train(self, *flags: str) -> float:
        return timed(lambda: self.output(self.command, *TRAIN, *flags))

    @contextmanager
    def up(self) -> Iterator[None]:
        ports = ("--prefect-port", str(free_port()), "--mlflow-port", str(free_port()))
        command = [self.command, "up", *ports]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE
        ) as servers:
            try:
                if not (servers.stdout and servers.stdout.readline()):
                    sys.exit("rbfflow up did not start.")
                yield
            finally:
                servers.terminate()


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def commands(first_release: str, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        old = Project(first_release, Path(one), without=("PYTHONPATH",))
        new = Project(str(Path(sys.executable).with_name("rbfflow")), Path(other))
        # The stores are made, and numba compiles, once and for all.
        old.train(), new.train()
        turns = [(old.train(), new.train("--direct"), new.train()) for _ in range(rounds)]
        before, direct, plain = map(min, zip(*turns, strict=True))
        with new.up():
            turns = [
                (new.train(), float(new.output(sys.executable, "-c", IMPORTS)))
                for _ in range(rounds)
            ]
            second, fits = json.loads(new.output(sys.executable, "-c", CALLS))
        served, imports = map(min, zip(*turns, strict=True))
    first = f"Over the first release's {before:.1f} s"
    parts = f"Over {imports:.1f} s of imports and {fits:.1f} s of fits"
    return [
        Figure("`train --direct`", direct, first, direct / before, 1 / 3),
        Figure("`train`, with no server", plain, first, plain / before, 0.75),
        Figure("`train`, with `rbfflow up`", served, parts, served / (imports + fits), 1.3),
        Figure("A second flow call", second, f"Less {fits:.1f} s of fits", second - fits, 1.0),
    ]


def folds(rounds: int) -> list[Figure]:
    job = TrainJob(data="agrawal:rows=20000")
    cv = plan_training(job, rbfflow.load(job.data))
    cv.run_fold(0)
    seconds: dict[int, list[float]] = {1: [], 2: []}
    probabilities = set()
    for threads in [1, 2] * rounds:
        with threadpool_limits(threads, "blas"):
            start = time.perf_counter()
            results, _ = run_folds(Chain(), cv)
            seconds[threads].append(time.perf_counter() - start)
        probabilities.add(b"".join(r.scored.predictions.probabilities.tobytes() for r in results))
    if len(probabilities) > 1:
        sys.exit("The folds' probabilities differ with the number of threads.")
    one, two = min(seconds[1]), min(seconds[2])
    return [
        Figure("Five folds of 20,000 rows", two, f"Over one thread's {one:.1f} s", two / one, 0.65)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-release", metavar="COMMAND", help="for commands")
    parser.add_argument("--rounds", type=int, default=2, help="of which the quickest counts")
    arguments = parse_with_parts(parser, ["commands", "folds"])
    figures = []
    if "commands" in arguments.parts:
        if arguments.first_release is None:
            parser.error("commands needs --first-release")
        figures += commands(arguments.first_release, arguments.rounds)
    if "folds" in arguments.parts:
        figures += folds(arguments.rounds)
    rows = {
        each.name: (f"{each.seconds:.1f}", each.against, f"{each.value:.2f}", f"{each.limit:.2f}")
        for each in figures
    }
    columns = ["Seconds", "Compared", "Result", "Limit"]
    print_table("Waiting", pd.DataFrame.from_dict(rows, orient="index", columns=columns))
    if any(each.value > each.limit for each in figures):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
