from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbfflow import InputError, RBFClassifier, load_model
from rbfflow.io.source import validated
from rbfflow.jobs.decide_keys import DecideJob

FORMAT_1 = Path(__file__).parents[1] / "model/formats/1.rbf"


@pytest.fixture
def model(make_claims, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_claims()
    fitted = RBFClassifier(designer="kmeans:units=8", random_state=0)
    fitted.fit(table[["age", "channel"]], table["status"]).save("m.rbf")
    return fitted


def test_the_table_is_printed_and_the_model_written_with_no_server_or_store(model, cli):
    outcome = cli("decide", "m.rbf", "--threshold", "recall:minimum=0.9", "-o", "new.rbf")
    assert outcome.status == 0, outcome.err
    (chosen,) = [line for line in outcome.out.splitlines() if line.endswith("← chosen")]
    assert chosen.startswith("recall:minimum=0.9 ")
    assert np.array_equal(load_model("new.rbf").network.weights, model.model_.network.weights)
    assert load_model("new.rbf").offsets.tolist() != model.model_.offsets.tolist()
    assert not Path("mlruns").exists()


def test_amounts_and_weights_are_read_as_the_flags_say(model, make_claims, cli):
    table = make_claims(seed=1).assign(loss="1,250", weight=np.arange(300) % 3 + 1)
    table = table.astype({"age": "Int64"}).drop(columns="amount")
    table.to_csv("fresh.csv", index=False)
    flags = ["--cost", "column=loss,review=1", "--decimal", ",", "--weight", "weight", "--json"]
    cuts = pd.DataFrame(cli("decide", "m.rbf", "fresh.csv", *flags).json["cuts"])
    costs = np.where(model.predict(table) == "fraud", 1, 1.25 * (table["status"] == "fraud"))
    (cost,) = cuts["cost"][cuts["role"] == "current"]
    assert cost == pytest.approx(1000 * np.average(costs, weights=table["weight"]))


def test_a_model_of_format_1_asks_for_data(cli):
    outcome = cli("decide", FORMAT_1)
    assert (outcome.status, outcome.out) == (2, "")
    assert "format 1" in outcome.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": "new.rbf"}, "Name the new threshold"),
        ({"register": "fraud"}, "Name the new threshold"),
        ({"weight": "w"}, "--weight is about DATA"),
        ({"threshold": "f1", "output": "m.rbf"}, "would replace"),
    ],
)
def test_no_flag_is_ignored(keys, message):
    with pytest.raises(InputError, match=message):
        validated(DecideJob, {"model": "m.rbf", **keys})
