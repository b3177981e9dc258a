"""Whether reported scores come true on rows that depend on each other, told only the target.

Run `python -m benchmarks.dependence [time] [groups] [copies] [guesses] [intervals]`, or name none
for all.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from scipy import stats
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks import dependent_tables as generated
from benchmarks.cases import keel
from benchmarks.dependent_tables import Pair
from benchmarks.markdown import print_table
from benchmarks.parts import parse_with_parts
from benchmarks.raw_tables import REAL_20
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.model import Model
from rbfflow.validation.cross_validation import CrossValidation

SPLITS = ("auto", "random")
DATED = (generated.outbreaks, generated.terminals, generated.disks)


def planned(table: pd.DataFrame, split: str = "auto", **keys: str) -> CrossValidation:
    job = TrainJob.model_validate({"data": "table.csv", "split": split, **keys})
    return plan_training(job, rbfflow.load(table, target="rare"))


def reported(cv: CrossValidation) -> pd.DataFrame:
    """Return each fold's scores, whose means `train` reports."""
    return pd.DataFrame(cv.run_fold(n).scored.scores for n in range(len(cv.folding.folds)))


def delivered(model: Model, fresh: pd.DataFrame) -> dict[str, float]:
    ranking, flagged = model.predict_proba(fresh)[:, 1], model.predict(fresh) == "1"
    return {
        "roc_auc": roc_auc_score(fresh.rare, ranking),
        "average_precision": average_precision_score(fresh.rare, ranking),
        "recall": recall_score(fresh.rare, flagged),
        "precision": fresh.rare[flagged].mean(),
        "alert_rate": flagged.mean(),
    }


def dated_tables(names: list[str], handbook: Path | None) -> Iterator[tuple[str, Pair]]:
    for name in names:
        if name in REAL_20:
            table = REAL_20[name].load()
            rows, (train, later) = table.frame.assign(rare=table.y), table.splits[0]
            yield name, (rows.iloc[train], rows.iloc[later])
    yield from ((draw.__name__, draw(0)) for draw in DATED if draw.__name__ in names)
    if handbook is not None:
        rows = pd.read_parquet(handbook).rename(columns={"fraud": "rare"})
        rows = rows.assign(customer=rows.customer.map("c{}".format))
        rows = rows.assign(terminal=rows.terminal.map("t{}".format))
        table = rows.drop(columns=["transaction", "scored"])
        week = rows["at"].between("2018-07-25", "2018-08-01", inclusive="left")
        yield "handbook", (table[week], table[rows.scored])


def in_time(tables: Iterator[tuple[str, Pair]]) -> None:
    found = {}
    for name, (train, later) in tables:
        cvs, seconds = [planned(train, split) for split in SPLITS], []
        scores = {"Reported": reported(cvs[0]).mean().to_dict()}
        for cv, title in zip(cvs, ("Next period", "Next, --split random"), strict=True):
            began = time.process_time()
            model = cv.refit().model
            seconds.append(time.process_time() - began)
            scores[title] = delivered(model, later)
        cell = "{roc_auc:.3f} / {average_precision:.3f}"
        found[name] = {title: cell.format(**each) for title, each in scores.items()}
        found[name]["Fit time, ratio"] = f"{seconds[0] / seconds[1]:.1f}"
        print(name, *found[name].values(), sep="; ", flush=True)
    print_table("ROC AUC / average precision", pd.DataFrame(found).T)


def groups(seeds: int) -> None:
    found = []
    for seed in range(seeds):
        train, fresh = generated.patients(seed, as_text=seed % 2 == 0)
        for split in SPLITS:
            cv = planned(train, split)
            folds, got = reported(cv)["roc_auc"], delivered(cv.refit().model, fresh)["roc_auc"]
            half_width = folds.sem() * stats.t.isf(0.025, len(folds) - 1)
            within = abs(folds.mean() - got) <= half_width
            found.append((split, folds.mean(), half_width, got, within))
    columns = ["split", "Reported", "± 95%", "New patients", "Share within"]
    means = pd.DataFrame(found, columns=columns).groupby("split").mean()
    print_table(f"ROC AUC on patients, mean of {seeds} tables", means)


def copies(seeds: int) -> None:
    found = []
    for seed in range(seeds):
        clean, fresh = generated.independent(seed)
        repeated = generated.copied(clean, seed)
        trainings = {"clean": (clean, "auto")} | {f"copied, {s}": (repeated, s) for s in SPLITS}
        for name, (table, split) in trainings.items():
            model = planned(table, split, threshold="recall:minimum=0.9").refit().model
            found.append({"table": name, **delivered(model, fresh)})
    figures = pd.DataFrame(found).groupby("table")[["recall", "roc_auc"]]
    print_table(
        f"Asked for 90% recall, on fresh rows, {seeds} tables", figures.agg(["mean", "std"])
    )


def guesses(seeds: int) -> None:
    """Count what is chosen where there is something to find, and where there is nothing."""
    draws: dict[str, Callable[[int], pd.DataFrame]] = {
        **{draw.__name__: lambda seed, draw=draw: draw(seed)[0] for draw in DATED},  # type: ignore[misc]
        "patients": lambda seed: generated.patients(seed, as_text=seed % 2 == 0)[0],
        "copied": lambda seed: generated.copied(generated.independent(seed)[0], seed),
        "births": lambda seed: generated.births(seed, ("dob", "d1")[seed % 2]),
        "merchants": generated.merchants,
        "few columns": generated.few_columns,
    }
    suites = {name: map(draw, range(seeds)) for name, draw in draws.items()}
    undated = (source.load() for source in REAL_20.values() if not source.dates)
    suites["REAL-20, undated"] = (table.frame.assign(rare=table.y) for table in undated)
    suites["KEEL-100"] = (case.X.assign(rare=case.y) for case in keel())
    counts = {}
    for name, tables in suites.items():
        chosen = [planned(table).training_set.dependence for table in tables]
        counts[name] = {"Tables": len(chosen)} | {
            f"With {kind}": sum(getattr(each, kind) is not None for each in chosen)
            for kind in ("times", "groups", "copies")
        }
    print_table("What was found", pd.DataFrame(counts).T)


def intervals(seeds: int) -> None:
    """Count how often `decide`'s intervals, from held-out scores alone, hold the later figure."""
    found = []
    for draw in (generated.outbreaks, generated.terminals, generated.patients):
        for seed in range(seeds):
            train, fresh = draw(seed)
            decision = rbfflow.decide(planned(train).refit().model, threshold="recall:minimum=0.8")
            cut = next(cut for cut in decision.cuts if cut.role == "chosen")
            got, row = delivered(decision.model, fresh), {"table": draw.__name__}
            for name in ("recall", "precision", "alert_rate"):
                low, high = cut.intervals[name]
                row |= {f"{name}: held": low <= got[name] <= high, f"{name}: width": high - low}
            found.append(row)
    shares = pd.DataFrame(found).groupby("table").mean()
    print_table(f"95% intervals at a recall of 80%, {seeds} tables each", shares)


def main() -> None:
    dated = [*(name for name, s in REAL_20.items() if s.dates), *(d.__name__ for d in DATED)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*", choices=dated, default=dated, metavar="NAME")
    parser.add_argument(
        "--handbook",
        type=Path,
        metavar="FILE",
        help="the Fraud Detection Handbook's transactions as Parquet, with the columns "
        "transaction, at, customer, terminal, amount, fraud and scored",
    )
    parser.add_argument("--seeds", type=int, default=20, help="generated tables of each kind")
    options = parse_with_parts(parser, ["time", "groups", "copies", "guesses", "intervals"])
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if "time" in options.parts:
        planned(generated.independent(0)[0]).refit()  # Compiling is no part of the times.
        in_time(dated_tables(options.tables, options.handbook))
    for part in (groups, copies, guesses, intervals):
        if part.__name__ in options.parts:
            part(options.seeds)


if __name__ == "__main__":
    main()
