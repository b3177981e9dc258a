"""A table that exceeds its budget becomes a weighted sample, which stands for all of it."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfflow.builtin.loaders import delimited, parquet, sql
from rbfflow.data import frames
from rbfflow.data.errors import InputError
from rbfflow.data.progress import watched_by
from rbfflow.io.reading import read_dataset
from rbfflow.io.reservoir import Reservoir
from rbfflow.io.source import BoundedSource, Source, validated

ROWS = 12_000


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 10_000)
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 60_000)
    monkeypatch.setattr(sql, "_BATCH_ROWS", 2_000)


@pytest.fixture
def table():
    """Sorted by class, with the rare rows last."""
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    return pd.DataFrame(
        {
            "claim": [f"C{n}" for n in row],
            "amount": rng.normal(row / 1000).round(3),
            "shop": rng.choice(["a", "b", "c"], ROWS),
            "status": np.where(row < ROWS - 60, "ok", "fraud"),
        }
    )


def sampled(table, name="t.parquet", memory="1kB", **fields):
    table.to_csv(name, index=False) if name.endswith(".csv") else table.to_parquet(name)
    return read_dataset(BoundedSource(data=name, memory=memory, **fields))


@settings(max_examples=30)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(5, 20), st.integers(1, 9))
def test_a_reservoir_keeps_each_stratums_smallest_keys_however_they_come(strata, size, step):
    keys = np.random.default_rng(0).random(len(strata))
    tickets = pd.DataFrame({"stratum": strata, "key": keys, "weight": keys + 1})
    counts = tickets["stratum"].value_counts()
    most = max(n for n in range(61) if counts.clip(upper=n).sum() <= size)
    expected = tickets.sort_values("key").groupby("stratum").head(most)
    added, merged = Reservoir(size), Reservoir(size)
    for start in range(0, len(tickets), step):
        piece, apart = tickets[start : start + step], Reservoir(size, dict(merged.cutoffs))
        added.add(piece, tickets[["key"]].take)
        apart.add(piece, tickets[["key"]].take)
        merged.merge(apart)
    for rows, kept in (added.drawn(), merged.drawn()):
        assert rows["key"].tolist() == kept["key"].tolist()
        assert sorted(kept["key"]) == sorted(expected["key"])
        sums = kept.groupby("stratum").sum()
        np.testing.assert_allclose(sums["stands_for"], counts.sort_index())
        np.testing.assert_allclose(sums["weight"], tickets.groupby("stratum")["weight"].sum())


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_every_rare_row_is_kept_and_the_others_are_drawn_from_all_over(table, name):
    said = []
    with watched_by(lambda text, *_: said.append(text)):
        dataset = sampled(table, name, id=["claim"])
    assert len(said) > 3
    assert said[-1].startswith("Read 12,000 rows, ")
    assert said[-1].endswith(" rows/s")
    assert dataset.y.value_counts().to_dict() == {"ok": 940, "fraud": 60}
    assert (dataset.rows, dataset.class_counts) == (ROWS, {"ok": ROWS - 60, "fraud": 60})
    assert dataset.imbalance_ratio == (ROWS - 60) / 60
    drawn = table.iloc[dataset.sample.rows]
    assert dataset.carried["claim"].tolist() == drawn["claim"].tolist()
    assert dataset.X["amount"].tolist() == drawn["amount"].tolist()
    assert dataset.y.tolist() == drawn["status"].tolist()
    mean = np.average(dataset.X["amount"], weights=dataset.weights)
    assert mean == pytest.approx(table["amount"].mean(), abs=0.3)
    assert "1,000 were sampled: all 60 of 'fraud', 940 of the 11,940 of 'ok'" in dataset.notes[-1]


def test_a_table_that_fits_is_the_same_in_many_batches_as_in_one(table, monkeypatch):
    table["shop"] = table["shop"].astype("category")
    table["flag"] = pd.array(np.where(table.index < 9_000, None, table.index % 2 == 0), "boolean")
    for name in ("t.parquet", "t.csv"):
        within = sampled(table, name, "1GB", target="status")
        with monkeypatch.context() as patch:
            patch.setattr(parquet, "_BATCH_CELLS", 10**7)
            patch.setattr(delimited, "_PIECE_CHARACTERS", 10**7)
            whole = read_dataset(Source(data=name, target="status"))
        assert within.sample is within.weights is None
        assert (within.digest, within.notes) == (whole.digest, whole.notes)


def test_a_database_gives_the_sample_that_a_file_does(table):
    table.loc[:4_999, "amount"] = None
    table["claim"] = pd.Series(2**60 + table.index, dtype="Int64").mask(table.index < 4_000)
    with closing(sqlite3.connect("t.db")) as connection:
        table.to_sql("t", connection, index=False)
    ours = read_dataset(BoundedSource(data="sql:sqlite:///t.db", table="t", memory="1kB"))
    pd.testing.assert_frame_equal(ours.features, sampled(table).features)
    assert ours.carried["claim"].tolist() == table["claim"][ours.sample.rows].tolist()


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_the_digest_is_of_every_cell_and_not_of_the_sample(table, name):
    first = sampled(table, name)
    assert sampled(table, name, "1MB").digest == first.digest
    unsampled = table.index.difference(first.sample.rows)[-1]
    for column, cell in (("amount", 0.5), ("shop", "d")):
        changed = table.copy()
        changed.loc[unsampled, column] = cell
        other = sampled(changed, name)
        assert other.features.equals(first.features)
        assert other.digest != first.digest


@pytest.mark.parametrize("memory", ["1kB", "1GB"])
def test_long_ids_keep_their_digits_though_only_some_batches_have_missing_values(table, memory):
    table["claim"] = pd.Series(2**60 + table.index, dtype="Int64").mask(table.index // 9 == 500)
    table["shop"] = np.where(table.index < 6_000, None, table["shop"])
    dataset = sampled(table, memory=memory, id=["claim"])
    rows = table.index if dataset.sample is None else dataset.sample.rows
    assert dataset.carried["claim"].tolist() == table["claim"][rows].tolist()
    assert dataset.X["shop"].isna().tolist() == (rows < 6_000).tolist()


def test_a_table_too_large_to_read_whole_is_refused_at_its_first_batch(table, monkeypatch):
    monkeypatch.setattr(frames, "MAX_CELLS", 40_000)
    assert sampled(table).rows == ROWS
    with pytest.raises(InputError, match="has 12,000 rows of 4 columns, and the limit"):
        read_dataset(Source(data="t.parquet"))


def test_counts_leave_out_what_reading_the_whole_does(table):
    table["w"] = np.where(table.index < 3_000, 0, table.index % 7)
    table.loc[table.index % 11 == 0, "status"] = None
    table.loc[(table.index % 5 == 0) & (table["status"] == "ok"), "status"] = "OK"
    dataset = sampled(table, weight="w", id=["claim"])
    whole = read_dataset(Source(data="t.parquet", weight="w", id=["claim"]))
    assert dataset.class_counts == whole.class_counts
    assert whole.carried["claim"][dataset.sample.rows].tolist() == dataset.carried["claim"].tolist()
    totals = [each.weights.groupby(each.y).sum() for each in (dataset, whole)]
    np.testing.assert_allclose(*totals)
    assert f"weight of 0: {ROWS - whole.rows:,} of the rows" in dataset.notes[0]


def test_groups_and_times_stay_with_their_rows(table):
    table.insert(0, "day", pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index // 50, "D"))
    dataset = sampled(table, time="day")
    assert dataset.times.tolist() == table["day"][dataset.sample.rows].tolist()
    dataset = sampled(table, group="shop")
    assert dataset.groups.tolist() == [*map("abc".index, table["shop"][dataset.sample.rows])]


def test_a_file_keeps_its_sample_when_another_is_added(table, tmp_path):
    (tmp_path / "t").mkdir()
    table[4_000:].to_parquet("t/b.parquet")
    source = BoundedSource(data="t", id=["claim"], memory="1kB")
    before = set(read_dataset(source).carried["claim"])
    table[:4_000].to_parquet("t/a.parquet")
    after = read_dataset(source)
    assert after.carried["claim"].tolist() == table["claim"][after.sample.rows].tolist()
    assert set(after.carried["claim"]) - set(table["claim"][:4_000]) < before


def test_faults_are_told_as_of_the_whole_table(table):
    with pytest.raises(InputError, match="over 1,000 distinct values"):
        sampled(table, target="amount")
    with pytest.raises(InputError, match="No row has a label"):
        sampled(table.assign(status=None))
    with pytest.raises(InputError, match="data row 12,000 has “many”"):
        sampled(table.assign(amount=[*table["amount"][:-1], "many"]), "t.csv")
    with pytest.raises(InputError, match="with its unit"):
        validated(BoundedSource, {"data": "t.csv", "memory": "500"})


def test_a_sample_has_the_columns_of_the_whole_table(table):
    shops = np.random.default_rng(1).integers(0, 3_000, ROWS)
    table = table.assign(
        merchant=[f"M{n}" for n in shops],
        merchant_id=shops,
        product=[f"the shop of M{n}" for n in shops],
        remark=[f"called about claim {n}" for n in range(ROWS)],
    )
    sample = sampled(table, target="status")
    assert sample.X["merchant"].nunique() > 0.8 * len(sample.y)
    assert sample.schema.features == {
        "amount": "numeric",
        "shop": "nominal",
        "merchant": "nominal",
        "merchant_id": "numeric",
        "product": "nominal",
        "remark": "text",
    }
    whole = read_dataset(Source(data="t.parquet", target="status"))
    assert whole.schema.features == sample.schema.features


@pytest.mark.parametrize("empty", [0, 3])
def test_the_budget_holds_whichever_file_has_the_short_rows(table, empty):
    for n in range(4):
        part = table[n::4].assign(memo=None if n == empty else "x" * 200)
        part.astype({"memo": "string"}).to_parquet(f"{n}.parquet")
    data = read_dataset(BoundedSource(data="*.parquet", target="status", memory="6MB"))
    # Eight copies of rows of 200 bytes and more.
    assert 2_000 < len(data.y) < 6e6 / 8 / 200
    assert data.rows == ROWS
