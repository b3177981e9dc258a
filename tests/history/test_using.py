"""A model with history features, in the commands and in Python."""

import io
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.builtin.metrics import PrecisionAt
from rbfflow.io.reading import read_frame
from rbfflow.io.source import Source
from rbfflow.plugin import BuiltFeature
from rbfflow.validation.scores import predict

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")
ROWS = ("model.rbf", "new.csv", "--history", "past.csv")


@pytest.fixture(scope="module")
def scored(payments):
    """The new rows with their days and probabilities, the highest first."""
    new = payments.new
    scores = payments.model.predict_proba(new, history=payments.past)[:, 1]
    new = new.assign(score=scores, day=new.time.dt.strftime("%Y-%m-%d"))
    return new.sort_values("score", ascending=False, kind="stable")


@pytest.fixture
def run(cli, payments):
    return lambda *arguments: cli(*arguments, cwd=payments.folder)


def table(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_the_built_columns_are_all_that_the_model_and_its_export_need(run, payments, scored):
    import onnxruntime

    expected = scored.score.sort_index().to_numpy()
    assert table(run("predict", *ROWS)).probability_1.to_numpy() == pytest.approx(expected)
    built = table(run("features", *ROWS))
    assert built.transaction.tolist() == payments.new.transaction.tolist()
    assert payments.model.predict_proba(built)[:, 1] == pytest.approx(expected)
    assert run("export", "model.rbf", "-o", "model.onnx").status == 0
    session = onnxruntime.InferenceSession(payments.folder / "model.onnx")
    inputs = {
        each.name: built[each.name].to_numpy().reshape(-1, *each.shape[1:])
        for each in session.get_inputs()
    }
    assert session.run(None, inputs)[1][:, 1] == pytest.approx(expected, abs=1e-5)


def test_the_queue_holds_each_days_highest_cards(run, scored):
    queue = table(run("predict", *ROWS, "--top=5", "--per=day", "--one-per=card"))
    expected = scored.drop_duplicates(["day", "card"]).groupby("day").head(5)
    expected = expected.sort_values("day", kind="stable")
    assert (
        queue[["day", "transaction"]].values.tolist()
        == expected[["day", "transaction"]].values.tolist()
    )
    assert queue["rank"].tolist() == [1, 2, 3, 4, 5] * 10
    assert table(run("predict", *ROWS, "--top=3")).transaction.tolist() == [*scored.transaction[:3]]


def test_capacities_and_precision_at_count_that_queue(run, payments, scored):
    cards = scored.groupby(["day", "card"], sort=False).fraud.max()
    caught = cards.groupby("day").head(5).sum()
    assert caught > 5
    daily = run("decide", *ROWS, "--one-per=card", "--json").json["capacities"]
    expected = {"reviews": 5, "caught": caught / 10, "recall": caught / cards.sum()}
    assert pytest.approx(expected | {"precision": caught / 50}) in daily
    assert "Reviews a day" in str(rbfflow.decide(payments.model))

    model = payments.model
    rows = model.with_history(payments.new, payments.past)
    dataset = read_frame(rows, Source(data=""), model.schema)
    predictions = predict(model, dataset, slice(None), model.labels, model.positive)
    assert PrecisionAt(5, "day", "card").score(predictions) == pytest.approx(caught / 50)


def test_reasons_read_as_sentences(payments, scored):
    row, log = scored[:1], pd.concat([payments.past, payments.new])
    [(time, card, amount)] = row[["time", "card", "amount"]].values
    earlier = log[(log.card == card) & log.time.between(time - pd.Timedelta("24D"), time, "left")]
    parts = rbfflow.explain(payments.model, row, history=log).to_json()["rows"][0]["features"]
    said = {part["name"]: part.get("phrase") for part in parts}
    ratio = amount / earlier.amount.mean()
    assert (
        said["amount / card 24-day mean"] == f"amount is {ratio:.2g} times this card's 24-day mean"
    )


@pytest.mark.parametrize(
    ("unit", "value", "words"),
    [
        ("day", 0.018, "26 minutes"),
        ("day", 0.25, "6 hours"),
        ("day", 5 / 86_400, "5 seconds"),
        ("day", 0.041666666, "1 hour"),
        ("day", 1, "1 day"),
        ("day", 12.4, "12 days"),
        ("second", 5_400, "1.5 hours"),
        ("cycle", 0.5, "0.5 cycles"),
    ],
)
def test_a_time_since_is_told_in_the_unit_that_suits_it(unit, value, words):
    since = BuiltFeature("since", "own", {"own": "x"}, f"the last row was {{}} {unit}s ago")
    assert since.describe(value) == f"the last row was {words} ago"


def test_a_first_event_is_scored(payments):
    row = payments.new[:1].assign(card=77, shop=999)
    assert np.isfinite(payments.model.predict_proba(row, history=payments.past)).all()


@pytest.mark.parametrize("command", ["predict", "explain", "decide", "features"])
def test_rows_without_their_history_are_refused(run, command):
    outcome = run(command, "model.rbf", "new.csv")
    assert (outcome.status, outcome.out) == (2, "")
    assert "days before these rows" in outcome.err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda past: past[past.time < "2025-02-15"], "ends at 2025-02-14 .* from 2025-02-20"),
        (lambda past: past[:0], "The history is empty"),
        (lambda past: past.drop(columns="fraud"), "The history lacks 'fraud'"),
        (lambda past: past.assign(fraud="maybe"), "'fraud' holds “maybe”"),
        (lambda past: "past.csv", "Give the earlier rows as a frame"),
    ],
)
def test_a_history_that_would_mislead_is_refused(payments, spoil, message):
    with pytest.raises(InputError, match=message):
        payments.model.predict(payments.new, history=spoil(payments.past))


def test_a_history_that_starts_late_is_noted(payments):
    with pytest.warns(rbfflow.Note, match="The history starts at 2025-02-18"):
        payments.model.predict(payments.new, history=payments.past.query("time > '2025-02-18'"))


def test_no_output_replaces_the_history_and_no_password_is_taken(run):
    assert "would replace" in run("features", *ROWS, "-o", "past.csv").err
    outcome = run("predict", *ROWS[:3], "sql:postgresql://me:hunter2@127.0.0.1/log")
    assert "holds a password" in outcome.err
    assert "hunter2" not in outcome.err


def test_a_model_file_cannot_bring_sql_of_its_own(payments, tmp_path):
    good = zipfile.ZipFile(payments.folder / "model.rbf")
    with good, zipfile.ZipFile(tmp_path / "bad.rbf", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"value / usual", b"(select 1)"))
    with pytest.raises(InputError, match="cannot hold 'select'"):
        rbfflow.load_model(tmp_path / "bad.rbf")


@pytest.mark.usefixtures("undrawn")
def test_evaluate_and_monitor_build_the_features_too(cli, project, payments, scored):
    from sklearn.metrics import average_precision_score

    shutil.copytree(payments.folder, project, dirs_exist_ok=True)
    metrics = cli("evaluate", *ROWS, "--direct", "--json").json["metrics"]
    expected = average_precision_score(scored.fraud, scored.score)
    assert metrics["average_precision"] == pytest.approx(expected)
    assert cli("monitor", *ROWS, "--direct", "--json").json["rows"] == len(scored)


def test_a_queue_by_a_column_or_of_no_rows(run, payments, scored):
    queue = table(run("predict", *ROWS, "--top=1", "--per=category"))
    best = scored.drop_duplicates("category").sort_values("category")
    assert queue.transaction.tolist() == best.transaction.tolist()
    payments.new[:0].to_csv(payments.folder / "none.csv", index=False)
    assert table(run("predict", "model.rbf", "none.csv", *ROWS[2:], "--top=1", "--per=day")).empty
    assert "Unknown column 'dya'" in run("predict", *ROWS, "--top=1", "--per=dya").err
