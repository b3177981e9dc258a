import json

import numpy as np
import pandas as pd
import pytest

from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.validation.inspection import Inspection

RNG = np.random.default_rng(0)
RARE = np.arange(400) % 20 == 0
NOISE = RNG.normal(size=400)


@pytest.fixture
def read(tmp_path):
    def read(text, **fields):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_dataset(Source(data=str(tmp_path / "table.csv"), **fields))

    return read


@pytest.fixture
def warnings_on(read):
    def warnings_on(**columns):
        frame = pd.DataFrame({"noise": NOISE, **columns, "y": np.where(RARE, "rare", "usual")})
        return Inspection.of(read(frame.to_csv(index=False))).warnings

    return warnings_on


def test_json_form(read):
    found = json.loads(json.dumps(Inspection.of(read("x;c;y\n1,5;p;a\n;q;a\n3;q;b")).to_json()))
    assert (found["rows"], found["target"], found["imbalance_ratio"]) == (3, "y", 2)
    assert found["classes"] == {"a": 2, "b": 1}
    assert found["features"] == [
        {"name": "x", "kind": "numeric", "missing": 1, "distinct": 2},
        {"name": "c", "kind": "nominal", "missing": 0, "distinct": 2},
    ]
    assert (found["reading"]["separator"], found["reading"]["decimal"]) == (";", ",")
    assert "fewer than 5 rows: the classes 'a', 'b'" in found["warnings"][0]


def test_honest_features_draw_no_warning(warnings_on):
    shops = [f"shop{i}" for i in RNG.integers(200, size=400)]
    assert warnings_on(useful=NOISE + 2 * RARE, shop=shops) == []


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        ({"x": 3}, "Constant"),
        ({"shop_id": RNG.integers(30, size=400)}, "Named like an id"),
        ({"x": np.where(RARE, "closed", "open")}, "gives the target away"),
        ({"x": NOISE + 50 * RARE}, "gives the target away"),
        ({"x": np.where(RARE, NOISE, np.nan)}, "gives the target away"),
        ({"x": np.where(RARE, np.exp(NOISE), 0)}, "gives the target away"),
    ],
)
def test_warning_names_the_column(warnings_on, column, warning):
    [message] = warnings_on(**column)
    assert warning in message
    assert repr(*column) in message


def test_contradictory_duplicates_are_counted(read):
    assert Inspection.of(read("x,y\n1,a\n1,b\n1,a\n2,a\n2,a")).warnings[0].startswith("3 rows have")
