"""How long a small training keeps one waiting, and what a second core does for folds.

Run with `python -m benchmarks.startup --release COMMAND` on an idle machine, or name one
part: commands or folds. COMMAND is the `rbfflow` of the last release, in an environment of its own.
It fails if a figure is above its limit.
"""

import argparse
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
from rbfflow.jobs.stages import DIRECT
from rbfflow.jobs.train import plan_training, run_folds
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.servers.processes import free_port

TRAIN = ("train", "keel:yeast4")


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


def commands(release: str, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        old = Project(release, Path(one), without=("PYTHONPATH",))
        new = Project(str(Path(sys.executable).with_name("rbfflow")), Path(other))

        def figure(name: str, *flags: str) -> Figure:
            turns = [(old.train(*flags), new.train(*flags)) for _ in range(rounds)]
            before, now = map(min, zip(*turns, strict=True))
            return Figure(name, now, f"Over the release's {before:.1f} s", now / before, 1.25)

        # The stores are made, and numba compiles, once and for all.
        old.train(), new.train()
        figures = [figure("`train --direct`", "--direct"), figure("`train`, with no server")]
        with old.up(), new.up():
            return [*figures, figure("`train`, with `rbfflow up`")]


def folds(rounds: int) -> list[Figure]:
    job = TrainJob(data="agrawal:rows=20000")
    cv = plan_training(job, rbfflow.load(job.data))
    cv.run_fold(0)
    seconds: dict[int, list[float]] = {1: [], 2: []}
    probabilities = set()
    for threads in [1, 2] * rounds:
        with threadpool_limits(threads, "blas"):
            start = time.perf_counter()
            results, _ = run_folds(cv, DIRECT)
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
    parser.add_argument("--release", metavar="COMMAND", help="for commands")
    parser.add_argument("--rounds", type=int, default=2, help="of which the quickest counts")
    arguments = parse_with_parts(parser, ["commands", "folds"])
    figures = []
    if "commands" in arguments.parts:
        if arguments.release is None:
            parser.error("commands needs --release")
        figures += commands(arguments.release, arguments.rounds)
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
