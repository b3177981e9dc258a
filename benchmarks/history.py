"""History features: what they gain on two logs, and what they cost to build and to look up.

Run `python -m benchmarks.history [handbook] [cuts] [machines] [speed] [memory] [serving]`, or name
none for all. The first two need `--handbook FILE`: the Fraud Detection Handbook's simulated
payments, with the columns transaction, at, customer, terminal, amount, fraud and scored.
"""

import argparse
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score

from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from rbfflow.builtin.loaders.transactions import Transactions
from rbfflow.data.dates import DateRule
from rbfflow.data.errors import Note
from rbfflow.data.history import BuiltFeature, Clock, History, Past
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Schema
from rbfflow.data.windows import with_history
from rbfflow.io.reading import read_dataset
from rbfflow.jobs import train
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Request

DAY, WINDOWS, GAP = 86_400, (1, 7, 30), 7
KEYS = {"id": ["transaction"], "time": "time", "entity": ["card", "shop"], "gap": "7d"}
HANDBOOK_KEYS = KEYS | {"target": "fraud", "time": "at", "entity": ["customer", "terminal"]}
# Each ends on the same day. The large one has 33 times the cards for 3 times as long.
LOGS = {
    "100,000": {"days": 91, "cards": 740, "start": "2025-06-30"},
    "10,000,000": {"days": 271, "cards": 24_700, "start": "2025-01-01"},
}
BUILD = """
import pathlib, re, sys, time
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import TrainJob, with_features
# getrusage would start from the parent's peak.
status = pathlib.Path("/proc/self/status")
peak = lambda: 1024e-9 * int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1])
import duckdb, sklearn.ensemble
program, began = peak(), time.process_time()
job = TrainJob.model_validate_json(sys.argv[1])
built = with_features(job, read_dataset(job))
print(built.rows, len(built.schema.built), program, peak() - program, time.process_time() - began)
"""


def compare(log: pd.DataFrame, until: Any, scored: pd.Series, **keys: Any) -> dict[str, Any]:
    """Train on the log before `until`. Return the scored rows' scores, and the reported figure."""
    job = TrainJob(data=log[log[keys["time"]] < until], **keys)
    cv = train.plan_training(job, train.with_features(job, read_dataset(job)))
    folds = [cv.run_fold(index) for index in range(len(cv.folding.folds))]
    model = cv.refit(folds).model
    rows = model.schema.read(model.with_history(log[scored], log)).to_frame()
    X, y = cv.dataset.features, cv.training_set.y
    scores = {"rbfflow": model.predict_proba(rows)[:, 1]}
    # With its defaults, LightGBM's leaves can blow up on so rare a class. A penalty stops that.
    for name, penalty in (("LightGBM", 0), ("LightGBM, reg_lambda=10", 10)):
        peer = LGBMClassifier(reg_lambda=penalty, n_jobs=1, random_state=0, verbose=-1)
        scores[name] = peer.fit(X.to_numpy(), y).predict_proba(rows.to_numpy())[:, 1]
    raw = list(model.schema.unbuilt.rules)
    peer.fit(X[raw].to_numpy(), y)
    scores["The same, without history"] = peer.predict_proba(rows[raw].to_numpy())[:, 1]
    reported = cv.score_folds(folds).means["average_precision"]
    print(f"\nReported average precision: {reported:.3f}. Built: {', '.join(model.schema.built)}")
    return scores


def handbook(options: argparse.Namespace) -> None:
    log = pd.read_parquet(options.handbook)
    scored = log.pop("scored")
    scores = compare(log, "2018-08-08", scored, **HANDBOOK_KEYS)
    figures = {
        name: {
            "Average precision": average_precision_score(log.fraud[scored], each),
            "Card precision at 100": card_precision(log[scored].assign(score=each)),
        }
        for name, each in scores.items()
    }
    print_table("The Fraud Detection Handbook", pd.DataFrame(figures).T)


def cuts(options: argparse.Namespace) -> None:
    """Twelve small logs with few rare rows: each has one in 18 of the customers or terminals."""
    whole = pd.read_parquet(options.handbook).drop(columns="scored")
    until, figures = "2018-07-22", {}
    for entity, part in product(HANDBOOK_KEYS["entity"], range(6)):
        log = whole[pd.factorize(whole[entity])[0] % 18 == part].reset_index(drop=True)
        scored = log["at"] >= until
        figures[f"{entity}s, {part}"] = {
            name: average_precision_score(log.fraud[scored], each)
            for name, each in compare(log, until, scored, **HANDBOOK_KEYS).items()
        }
    table = pd.DataFrame(figures).T
    table.loc["Mean"] = table.mean()
    print_table("Small cuts of the handbook: average precision", table)


def card_precision(rows: pd.DataFrame) -> float:
    """Take each day's 100 highest cards, leaving out those already caught, as the book does."""
    caught, shares = set(), []
    for _, day in rows.groupby(rows["at"].dt.date):
        cards = day[~day.customer.isin(caught)].groupby("customer")[["score", "fraud"]].max()
        top = cards.nlargest(100, "score")
        shares.append(top.fraud.mean())
        caught |= set(top.index[top.fraud == 1])
    return float(np.mean(shares))


def readings(machines: int = 200, days: int = 500) -> pd.DataFrame:
    """Make daily readings, each machine at its own levels. Three drift before a fault."""
    rng, shape = np.random.default_rng(0), (days, machines)
    left = np.full(shape, 999.0)
    for day, machine in zip(*np.nonzero(rng.random(shape) < 0.004), strict=True):
        left[:day, machine] = np.minimum(left[:day, machine], np.arange(day, 0, -1))
    wear = np.clip(1 - left / 20, 0, None)
    day, machine = np.indices(shape)
    columns = {"day": day, "machine": machine + 5000}
    effects = {
        "temperature": 3,
        "vibration": 2,
        "pressure": -1.5,
        "speed": 0,
        "load": 0,
        "volts": 0,
    }
    for name, effect in effects.items():
        columns[name] = rng.normal(100, 10, machines) + rng.normal(size=shape) + effect * wear
    columns["fails"] = (left <= 7).astype(int)
    log = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return log[(log.day < days - 20) & (rng.random(len(log)) < 0.95)]


def machines(_: argparse.Namespace) -> None:
    log = readings()
    scored = log.day >= 380
    scores = compare(log, 380, scored, time="day", entity=["machine"], gap=7)
    figures = {n: average_precision_score(log.fails[scored], each) for n, each in scores.items()}
    print_table("Daily readings of machines", pd.DataFrame({"Average precision": figures}))


def by_rbfflow(log: pd.DataFrame) -> np.ndarray:
    pasts = [
        past
        for by in (("card",), ("shop",))
        for window in (days * DAY for days in WINDOWS)
        for past in (
            Past("count", by, window),
            Past("mean", by, window, "amount"),
            Past("rate", by, window, among="labeled"),
        )
    ]
    features = tuple(BuiltFeature(f"f{n}", "past", {"past": past}) for n, past in enumerate(pasts))
    start = log.time.min().timestamp()
    history = History(
        features, Clock("time", DateRule()), ("card", "shop"), (), "1", GAP * DAY, start
    )
    schema = Schema(
        {"amount": NumberRule()}, "fraud", ("0", "1"), ("transaction",), history=history
    )
    return with_history(schema, log, log)[list(history.by_name)].to_numpy()


def by_pandas(log: pd.DataFrame) -> np.ndarray:
    columns = []
    for entity in ("card", "shop"):
        ordered = log.sort_values([entity, "time"])
        groups, back = ordered.set_index("time").groupby(entity), np.argsort(ordered.index)

        def over(days: int, column: str, statistic: str, groups: Any = groups) -> np.ndarray:
            window = groups[column].rolling(f"{days}D", closed="left")
            return getattr(window, statistic)().to_numpy()

        unknown = [np.nan_to_num(over(GAP, "fraud", each)) for each in ("sum", "count")]
        for days in WINDOWS:
            known = [np.nan_to_num(over(GAP + days, "fraud", each)) for each in ("sum", "count")]
            with np.errstate(invalid="ignore"):
                rate = (known[0] - unknown[0]) / (known[1] - unknown[1])
            found = np.nan_to_num(over(days, "amount", "count")), over(days, "amount", "mean"), rate
            columns += [column[back] for column in found]
    return np.column_stack(columns)


def timed(
    build: Callable[[pd.DataFrame], np.ndarray], log: pd.DataFrame
) -> tuple[np.ndarray, float]:
    began = time.process_time()
    return build(log), time.process_time() - began


def speed(_: argparse.Namespace) -> None:
    whole, figures = Transactions(days=91, cards=7_400).load(Request("")).frame, {}
    # pandas would let a row see others of the same moment, so no two share one.
    whole["time"] += pd.to_timedelta(whole.index, "us")
    for name, share in (("Even", 0), ("One card has half of the rows", 0.5)):
        log = whole[:1_000_000].copy()
        log.loc[np.random.default_rng(0).random(len(log)) < share, "card"] = 0
        (ours, seconds), (theirs, peer) = timed(by_rbfflow, log), timed(by_pandas, log)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)
        quarter = timed(by_rbfflow, log[::4])[1]
        figures[name] = {
            "CPU s": seconds,
            "÷ pandas": seconds / peer,
            "÷ a quarter": seconds / quarter,
        }
    print_table("18 columns for a million rows", pd.DataFrame(figures).T)


def log_file(folder: Path, name: str) -> Path:
    if not (path := folder / f"{name}.parquet").exists():
        options = LOGS[name] | {"start": pd.Timestamp(LOGS[name]["start"]).date()}
        Transactions(**options).load(Request("")).frame.to_parquet(path)
    return path


def memory(options: argparse.Namespace) -> None:
    job = TrainJob(data=str(log_file(options.folder, "10,000,000")), memory="1GB", **KEYS)
    command = [sys.executable, "-W", "ignore", "-c", BUILD, job.model_dump_json(exclude_unset=True)]
    names = ["Rows", "Built columns", "The program, GB", "Beyond it, GB", "CPU s"]
    figures = dict(zip(names, map(float, subprocess.check_output(command).split()), strict=True))
    print_table("Reading, choosing and building", pd.DataFrame({"--memory 1GB": figures}).T)


def database(log: Path) -> tuple[Path, list[dict[str, Any]]]:
    """Store a log but for its last rows, with the indexes that the docs advise. Return those."""
    file = pq.ParquetFile(log)
    last = file.read_row_group(file.num_row_groups - 1).to_pandas()[-60:]
    if not (path := log.with_suffix(".db")).exists():
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(
                'CREATE TABLE log ("transaction" INT, time TEXT, card INT, shop INT, '
                "category TEXT, amount REAL, fraud INT)"
            )
            for batch in file.iter_batches():
                rows = batch.to_pandas().astype({"time": str})
                rows = rows[rows.transaction < last.transaction.min()].to_numpy(object).tolist()
                connection.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            for columns in ("card, time", "shop, time", "time"):
                connection.execute(f'CREATE INDEX "by {columns}" ON log ({columns})')
    return path, last.drop(columns="fraud").astype({"time": str}).to_dict("records")


@contextmanager
def served(model: str, history: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local", "-p", str(port)]
    named = {"RBFFLOW_HISTORY": f"sqlite:///{history}", "RBFFLOW_HISTORY_TABLE": "log"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([*command, "-h", "127.0.0.1"], env=os.environ | named, **quiet)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    client.get("/ping")
                    break
                time.sleep(1)
            yield client
    finally:
        for process in [*server.children(recursive=True), server]:
            process.terminate()


def serving(options: argparse.Namespace) -> None:
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{options.folder}/mlflow.db"
    job = TrainJob(data=str(log_file(options.folder, "100,000")), holdout=0.2, **KEYS)
    # Any network is a small part of a request's time, and this one is quick to train.
    job = job.model_copy(update={"designer": "kmeans:units=100"})
    model, seconds = train.run(job).model_uri, {name: [] for name in LOGS}
    tables = {name: database(log_file(options.folder, name)) for name in LOGS}
    with ExitStack() as stack:
        clients = {name: stack.enter_context(served(model, tables[name][0])) for name in LOGS}
        # In turns, so that both meet the same load.
        for number in range(60):
            for name, client in clients.items():
                body = {"dataframe_records": [tables[name][1][number]]}
                answer = client.post("/invocations", json=body).raise_for_status()
                seconds[name].append(answer.elapsed.total_seconds())
    medians = 1000 * pd.DataFrame(seconds)[10:].median()
    table = pd.DataFrame({"Median ms": medians, "÷ the smaller": medians / medians.iloc[0]})
    print_table("One REST request, by the rows of history in SQLite", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--handbook", type=Path, help="The handbook's payments, as Parquet.")
    parser.add_argument("--folder", type=Path, help="Where to keep the logs. By default, nowhere.")
    parts = {part.__name__: part for part in (handbook, cuts, machines, speed, memory, serving)}
    options = parse_with_parts(parser, parts)
    if {"handbook", "cuts"} & set(options.parts) and options.handbook is None:
        parser.error("the parts handbook and cuts need --handbook FILE")
    warnings.simplefilter("ignore", Note)
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = (options.folder or Path(scratch)).absolute()
        options.handbook = options.handbook and options.handbook.absolute()
        with chdir(options.folder):
            for part in options.parts:
                parts[part](options)


if __name__ == "__main__":
    main()
