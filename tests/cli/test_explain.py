import json

import pytest

from rbfflow import RBFClassifier, explain


@pytest.fixture(scope="module")
def saved(tmp_path_factory, make_claims):
    folder, table = tmp_path_factory.mktemp("explain"), make_claims()
    table = table.rename(columns={"amount": "[b]amount\x1b[2J"})
    model = RBFClassifier(designer="auto:units=20", random_state=0).fit(
        table.drop(columns="status"), table.status
    )
    model.save(folder / "m.rbf")
    return folder, model, table


def test_a_model_is_explained_as_in_python(saved, cli):
    folder, model, _ = saved
    expected = explain(model)
    assert cli("explain", "m.rbf", "--json", cwd=folder).json == json.loads(
        json.dumps(expected.to_json())
    )
    assert cli("explain", "m.rbf", cwd=folder).out == f"{expected}\n".replace("\x1b", "\\x1b")


def test_every_row_is_explained_in_order_with_its_id(saved, cli, make_claims):
    folder, _, _ = saved
    table = make_claims(1100)
    model = RBFClassifier(designer="auto:units=20", random_state=0).fit(
        table.drop(columns="status"), table.status
    )
    model.save(folder / "plain.rbf")
    table.assign(claim=[f"C{n}" for n in table.index]).to_csv(folder / "t.csv", index=False)
    result = cli("explain", "plain.rbf", "t.csv", "--id", "claim", "--json", cwd=folder).json
    rows = result["rows"]
    assert [(r["row"], r["ids"]) for r in rows] == [
        (n + 1, {"claim": f"C{n}"}) for n in table.index
    ]
    assert [row["prediction"] for row in rows] == list(model.predict(table))
    for row in rows:
        by_unit, by_feature = (
            sum(p["contribution"] for p in row[k]) for k in ("units", "features")
        )
        assert by_unit + row["bias"] == pytest.approx(row["score"], abs=1e-8)
        assert abs(by_feature + row["baseline_score"] - row["score"]) <= result["tolerance"]
    named = {part["unit"] for row in rows for part in row["units"]} - {None}
    assert {prototype["unit"] for prototype in result["prototypes"]} == named
    text = cli("explain", "plain.rbf", "t.csv", "--id", "claim", cwd=folder).out
    assert f"Row 1100, claim C1099: {rows[-1]['prediction']}." in text


def test_a_table_without_the_models_columns_is_refused_before_any_output(saved, cli):
    folder, _, table = saved
    table[["age", "channel"]].to_csv(folder / "few.csv", index=False)
    outcome = cli("explain", "m.rbf", "few.csv", "--json", cwd=folder)
    assert (outcome.status, outcome.out) == (2, "")
    assert "amount" in outcome.err
