from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbfflow.data.inference import infer_schema
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.model.model import load_model
from rbfflow.model.seen import SeenRows, hash_features


@pytest.fixture
def recognize(tmp_path):
    def read(table, **roles):
        table.to_csv(tmp_path / "table.csv", index=False)
        return read_dataset(Source(data=str(tmp_path / "table.csv"), target="status", **roles))

    def seen_in(later, trained_on, **roles):
        first = read(trained_on, **roles)
        seen = SeenRows.of(first, first.typed)
        return seen.rows_in(read(later, **roles), first.schema).tolist()

    return seen_in


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table,
        lambda table: table[table.columns[::-1]],
        lambda table: table.assign(added=np.arange(len(table)) % 7),
        lambda table: table.assign(status=table.status.to_numpy()[::-1]),
        lambda table: table.assign(amount=np.nextafter(table.amount, 0)),
        lambda table: table.assign(channel=table.channel.str.upper()),
    ],
    ids=["same", "reordered", "column added", "labels corrected", "last digit", "respelled"],
)
def test_old_rows_are_told_from_new_ones(recognize, make_claims, edit):
    old = make_claims(100)
    later = edit(pd.concat([make_claims(50, seed=1), old[::-1]]))
    assert recognize(later, old) == [False] * 50 + [True] * 100


def test_ids_recognize_rows_whose_features_were_updated(recognize, make_claims):
    table = make_claims(150).assign(claim=range(150))
    later = table.assign(age=table.age + 1, claim=table.claim.where(table.claim < 149))
    assert recognize(later, table[:100], id=["claim"]) == [True] * 100 + [False] * 50


@pytest.mark.parametrize("roles", [{"id": ["number"]}, {"time": "number"}])
def test_rows_with_common_features_are_new_by_id_or_time(recognize, make_claims, roles):
    table = make_claims(150)[["channel", "status"]].assign(number=range(150))
    assert recognize(table, table[:100], **roles) == [True] * 100 + [False] * 50


def test_a_row_loaded_again_under_a_new_id_is_not_new(recognize, make_claims):
    old = make_claims(100).assign(claim=range(100))
    assert all(recognize(old.assign(claim=old.claim + 100), old, id=["claim"]))


def test_hashes_stay_as_model_files_hold_them():
    table = pd.DataFrame({"a": [1.5, np.nan, 0.0], "b": ["x", None, "é"]})
    assert hash_features(infer_schema(table).read(table)).tolist() == [
        11586886981496492071,
        15229327957269518596,
        6010243451056100018,
    ]


def test_ids_and_times_stay_as_model_files_hold_them():
    stored = Path(__file__).parent / "formats/1"
    model = load_model(stored.with_suffix(".rbf"))
    source = Source(data=str(stored.with_suffix(".csv")), target="status", time="day")
    dataset, seen = read_dataset(source), model.info.seen
    assert seen.ids.found_in(dataset.columns).all()
    assert seen.latest_in(dataset) >= dataset.times.max()


def test_values_in_other_columns_make_another_row():
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [2.0, 1.0]})
    first, second = hash_features(infer_schema(table).read(table))
    assert first != second
