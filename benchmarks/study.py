"""What Prefect and MLflow add to a study's cell, and what a second worker gains.

Run with `python -m benchmarks.study` on an idle machine, or name one part: overhead or workers.
It fails if a cell's overhead is above 0.25 s, or if two workers are under 1.6 times as fast as one.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.servers import processes

MAX_OVERHEAD = 0.25
LEAST_SPEEDUP = 1.6
RECIPES = 16
TABLES = ("glass1", "haberman", "ecoli3", "glass2", "yeast-2_vs_4", "pima", "vehicle0", "ecoli1")


@contextmanager
def prefect_server(home: str) -> Iterator[psutil.Process]:
    """A server of the benchmark's own, so that all of its CPU time is the study's."""
    port = processes.free_port()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_API_URL=f"http://127.0.0.1:{port}/api",
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
        MLFLOW_LOGGING_LEVEL="ERROR",
    )
    with processes.started(processes.PREFECT, port, Path(home, "server.log")) as server:
        server.wait_until_up()
        [process] = psutil.Process(server.process.pid).children()
        yield process
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        # Whatever they still held would be offered to a dead server for a minute at exit.
        APILogWorker.drain_all()
        EventsWorker.drain_all()


def timed_study(**keys: Any) -> float:
    """The wall seconds of a whole study, from reading its tables to writing its report."""
    from rbfflow import flows

    start = time.perf_counter()
    flows.study(flows.StudyJob(**keys))
    return time.perf_counter() - start


def overhead(server: psutil.Process, sizes: list[int]) -> bool:
    """All the CPU time outside the worker counts, though reading and the report are in it too."""
    results = {}
    for size in sizes:
        tables = max(1, size // RECIPES)
        cells = tables * RECIPES
        own, its = time.process_time(), sum(server.cpu_times()[:2])
        wall = timed_study(
            name=f"overhead-{size}",
            data=[f"agrawal:rows=200,columns=salary+age,seed={seed}" for seed in range(tables)],
            designers=[f"random:units={5 + extra}" for extra in range(RECIPES // 2)],
            solvers=["svd", "weighted"],
        )
        own = (time.process_time() - own) / cells
        time.sleep(3)  # The server records task runs a little after they end.
        its = (sum(server.cpu_times()[:2]) - its) / cells
        results[f"{cells:,} cells"] = {
            "Study's process, CPU s": own,
            "Prefect server, CPU s": its,
            "Overhead, s": own + its,
            "Wall, with fitting, s": wall / cells,
        }
    print_table("One cell, with its model", pd.DataFrame(results).T)
    return all(result["Overhead, s"] <= MAX_OVERHEAD for result in results.values())


def workers(tables: int) -> bool:
    keys = {
        "data": [f"keel:{name}" for name in TABLES[:tables]],
        "designers": ["genetic", "co2rbfn"],
        "solvers": ["lms", "svd"],
        "repeats": 2,
    }
    one, two = (timed_study(name=f"workers-{n}", workers=n, **keys) for n in (1, 2))
    result = {"One worker, s": one, "Two workers, s": two, "Speed-up": one / two}
    print_table("A whole study", pd.DataFrame(result, index=[f"{4 * tables} cells"]))
    return one / two >= LEAST_SPEEDUP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[160, 1600], help="for overhead")
    parser.add_argument("--tables", type=int, choices=range(1, 9), default=6, help="for workers")
    arguments = parse_with_parts(parser, ["overhead", "workers"])
    met = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), prefect_server(folder) as server:
        # Imports, the new store and numba's compiling are paid once, and not by a cell.
        timed_study(data=["keel:glass1"], designers=["co2rbfn"], solvers=["lms"], folds=2)
        if "overhead" in arguments.parts:
            met.append(overhead(server, arguments.cells))
        if "workers" in arguments.parts:
            met.append(workers(arguments.tables))
    if not all(met):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
