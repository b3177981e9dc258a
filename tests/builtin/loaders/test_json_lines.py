import gzip

import pandas as pd
import pytest

from rbfflow import InputError
from rbfflow.builtin.loaders import json_lines
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.plugin import Request

CLAIMS = """\
{"amount": 1.125, "town": "Köln", "status": "paid"}
{"status": "open", "amount": "NA", "town": "Bonn"}

{"amount": 3, "town": null, "status": "paid"}
{"amount": -0.5, "status": "open", "late": 2}
"""


@pytest.mark.parametrize(("name", "pack"), [("c.jsonl", bytes), ("c.ndjson.gz", gzip.compress)])
def test_keys_are_columns(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(CLAIMS.encode("utf-8-sig")))
    data = read_dataset(Source(data=str(tmp_path / name)))
    assert data.X["amount"].fillna(0).tolist() == [1.125, 0, 3, -0.5]
    assert data.X["town"].dropna().tolist() == ["Köln", "Bonn"]
    assert (data.name, data.y.tolist()) == ("c", ["paid", "open"] * 2)


def test_each_batch_has_every_column(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BATCH_CELLS", 4)
    (tmp_path / "c.jsonl").write_text(CLAIMS, "utf-8")
    frames = [t.frame for t in json_lines.JsonLines().batches(Request(str(tmp_path / "c.jsonl")))]
    assert [list(frame) for frame in frames] == [["amount", "town", "late", "status"]] * 4
    assert pd.concat(frames)["amount"].tolist() == [1.125, "NA", 3, -0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        (CLAIMS + '{"amount": 1,', "line 6: the JSON is not valid at character"),
        (CLAIMS + "[1, 2]", "line 6: .* is not an object"),
        ("[" * 100_000, "line 1: .* nested too deeply"),
        ('{"town": "\\ud800"}', "an escape that is no character"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_are_named(tmp_path, text, cause):
    (tmp_path / "c.jsonl").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        read_dataset(Source(data=str(tmp_path / "c.jsonl")))
