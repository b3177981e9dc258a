"""Training, batches, single rows and a served model build what a plain loop over the rows does."""

import sqlite3
import statistics
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from rbfflow.data import windows
from rbfflow.data.windows import with_history
from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import BuiltFeature, Past
from rbfflow.plugin.components import Component
from rbfflow.tracking.lookup import Lookup
from rbfflow.training.building import Building, build_features
from rbfflow.training.plan import Choice
from rbfflow.training.settling import Given

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

# Names that would break, or run, if they were pasted into SQL.
CARD, SHOP, AMOUNT = 'card"; DROP TABLE log; --', "select", "amount (€) %s :x"
ROWS, GAP = 120, 3
PASTS = [
    *(Past(each, (CARD,), 6, AMOUNT) for each in ("sum", "mean", "std", "min", "max", "last")),
    Past("count", (CARD,), 1),
    Past("count", (CARD, "channel"), 12),
    Past("count", (SHOP, CARD), 12),
    Past("since", (SHOP,), 5),
    Past("distinct", (CARD,), 9, SHOP),
    Past("rate", (SHOP,), 8, among="labeled"),
    Past("since", (CARD,), 10, among="positive"),
    Past("count", (SHOP,), 4, among="negative"),
    Past("last", (CARD,), 20, AMOUNT, among="positive"),
]


@dataclass
class Everything:
    step: float

    def define(self, log):
        scaled = [Past(p.statistic, p.by, p.window * self.step, p.column, p.among) for p in PASTS]
        return [BuiltFeature(f"f{n}", "past", {"past": past}) for n, past in enumerate(scaled)]


def make_log(seed):
    """Unsorted, with ties in time, identical rows, and missing entities, amounts and labels."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        {
            "step": rng.integers(40, size=ROWS),
            CARD: pd.array(rng.integers(6, size=ROWS) + 10**17, "Int64"),
            SHOP: rng.choice(["a", "A", "o'neil", "007"], ROWS),
            "channel": rng.choice(["web", "store"], ROWS),
            AMOUNT: rng.integers(1, 400, ROWS) / 4,
            "label": rng.choice(["ok", "bad"], ROWS, p=[0.7, 0.3]),
        }
    )
    for name in (CARD, SHOP, AMOUNT, "label"):
        log[name] = log[name].mask(rng.random(ROWS) < 0.08)
    return pd.concat([log, log[:8]]).sample(frac=1, random_state=seed, ignore_index=True)


def by_loop(log, step):
    rows = log.astype(object).where(log.notna(), None).to_dict("records")
    return np.array([[statistic(past, row, rows, step) for past in PASTS] for row in rows], float)


def statistic(past, row, rows, step):
    if any(row[name] is None for name in past.by):
        return None
    end = row["step"] - (0 if past.among == "all" else GAP)
    labels = {"all": (None, "ok", "bad"), "labeled": ("ok", "bad")}
    labels |= {"positive": ("bad",), "negative": ("ok",)}
    seen = [
        other
        for other in rows
        if end - past.window <= other["step"] < end
        and all(other[name] == row[name] for name in past.by)
        and other["label"] in labels[past.among]
        and (past.column is None or other[past.column] is not None)
    ]
    values = [other.get(past.column) for other in seen]
    if past.statistic in ("count", "distinct"):
        return len(values if past.statistic == "count" else set(values))
    if len(seen) < (2 if past.statistic == "std" else 1):
        return None
    latest = max(other["step"] for other in seen)
    return {
        "since": lambda _: (row["step"] - latest) * step,
        "rate": lambda _: statistics.fmean(other["label"] == "bad" for other in seen),
        "last": lambda _: statistics.fmean(o[past.column] for o in seen if o["step"] == latest),
        "mean": statistics.fmean,
        "std": statistics.stdev,
        "sum": sum,
        "min": min,
        "max": max,
    }[past.statistic](values)


@pytest.mark.parametrize(("seed", "step", "ids"), [(0, 86_400, ["id"]), (1, 0.1, [])])
def test_every_way_in_builds_what_a_plain_loop_does(seed, step, ids, tmp_path, monkeypatch):
    # So that an entity's rows span several batches.
    monkeypatch.setattr(windows, "_BATCH_ROWS", 16 if seed % 2 else 1_000)
    log, dated = make_log(seed), step > 1
    expected, steps = by_loop(log, step), log.pop("step")
    dates = pd.Timestamp("2025-03-01") + pd.to_timedelta(steps * step, "s")
    log = log.assign(
        at=dates if dated else (steps * step).round(1), **dict.fromkeys(ids, log.index)
    )
    log.to_csv(tmp_path / "log.csv", index=False)

    def check(built, rows):
        found = built[[f"f{n}" for n in range(len(PASTS))]].to_numpy()
        np.testing.assert_allclose(found, expected[rows], rtol=1e-9)

    keys = {"target": "label", "time": "at", "entity": [CARD, SHOP], "id": ids}
    job = TrainJob(data=str(tmp_path / "log.csv"), **keys)
    builder = Choice(Component("feature", "everything", Everything), {}, Everything(step))
    given = Given(gap=f"{GAP * step}s" if dated else GAP * step, positive="bad")
    dataset = build_features(read_dataset(job), Building(job, [builder], given))
    check(dataset.features, log.label.notna())
    schema = dataset.schema

    # The history overlaps the rows, which bring no labels. Only the history knows those.
    new, old = steps >= 30, (steps < 40 - GAP) | (log.index % 2 == 0)
    log[new].drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    log[old].to_parquet(tmp_path / "old.parquet")
    batch = PredictJob(
        model="", data=str(tmp_path / "new.csv"), history=str(tmp_path / "old.parquet")
    )
    check(pd.concat(each.features.to_frame() for each in read_batches(batch, schema)), new)
    check(with_history(schema, log[steps >= 20], log[steps < 20]), steps >= 20)

    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in log)
        log.set_axis([f"c{n}" for n in range(log.shape[1])], axis=1).to_sql(
            "t", database, index=False
        )
        database.execute(f"CREATE VIEW log ({names}) AS SELECT * FROM t")
    monkeypatch.setenv("RBFFLOW_HISTORY", f"sqlite:///{tmp_path}/log.db")
    monkeypatch.setenv("RBFFLOW_HISTORY_TABLE", "log")
    served, unlabeled = Lookup(schema), log.drop(columns="label")
    check(served(unlabeled[new]), new)
    for row in (steps.idxmin(), log[CARD].isna().idxmax(), steps.idxmax()):
        check(with_history(schema, unlabeled.loc[[row]], log[steps < steps[row]]), [row])
        check(served(unlabeled.loc[[row]]), [row])
