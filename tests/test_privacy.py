"""People are planted in a table, and then searched for in all that training leaves behind."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx.numpy_helper import to_array
from scipy.spatial import KDTree

from rbfflow import RBFClassifier, load_model
from rbfflow.training.remembering import _count_rows_among

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

NUMBERS = ["amount", "balance", "income"]
# Each name is in as many rows as its place in the list, from 1 to 4.
PEOPLE = ["qwyzzle", "xanthippe", "zbigniew", "vroomfondel"]
PLANTED = np.repeat(PEOPLE, [1, 2, 3, 4])
STRAY, NEWCOMER = "jyxwolde", "fjordgloop"
# A word's runs of letters would spell it out too.
SECRETS = [*PEOPLE, STRAY, NEWCOMER, "~igni", "~oomf", "case-0"]


def claims(rows=400):
    rng = np.random.default_rng(0)
    fraud = np.append(np.ones(len(PLANTED), bool), rng.random(rows - len(PLANTED)) < 0.12)
    words = ["phone", "watch", "lost", "at home", "abroad", "broken", "today", "stolen"]
    born = pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(0, 9_000, rows), "D")
    table = pd.DataFrame(
        {name: np.exp(rng.normal(7 + fraud, 0.8)).round(2) for name in NUMBERS}
        | {
            "claim": [f"case-{n:04}" for n in range(rows)],
            "email": [f"desk{n}@example.com" for n in rng.integers(40, size=rows)],
            "street": rng.choice(["High Street", "Mill Lane", "Park Road"], rows),
            "born": born.strftime("%Y-%m-%d"),
            "remark": [" ".join(rng.choice(words, 5)) for _ in range(rows)],
            "status": np.where(fraud, "fraud", "ok"),
        }
    )
    for row, name in enumerate(PLANTED):
        table.loc[row, ["email", "street"]] = f"{name}@example.com", f"7 {name.title()} Close"
        table.loc[row, "remark"] += f" says {name.title()}"
    table.loc[20, "born"] = f"ask {STRAY}"
    return table


@pytest.fixture(scope="module")
def left(cli, make_project, tmp_path_factory):
    """A project folder after two trainings, an export, a monitoring and a failed prediction."""
    data, folder = tmp_path_factory.mktemp("data"), make_project()
    table = claims()
    table.to_csv(known := data / "claims.csv", index=False)
    newcomers = [f"{NEWCOMER}{n}@example.com" for n in range(len(table))]
    table.assign(email=newcomers).to_csv(later := data / "later.csv", index=False)
    table.assign(amount=[STRAY, *table.amount[1:]]).to_csv(bad := data / "bad.csv", index=False)

    def run(command, *arguments, status=0):
        outcome = cli(*command.split(), *arguments, cwd=folder)
        assert outcome.status == status, outcome.err
        return outcome

    train = "train --direct --target status --id claim --folds 2"
    told = run(f"{train} --text remark --by street --report report.html -o text.rbf", known).err
    assert STRAY in told, "the terminal must name the cell to mend"
    run(f"{train} --drop remark -o plain.rbf", known)
    run("export plain.rbf -o plain.onnx")
    assert "Drift in 1 of" in run("monitor --direct plain.rbf", later).out
    assert STRAY in run("evaluate --direct plain.rbf", bad, status=2).err
    return folder


def contents(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def graph_centers(path):
    """Work the centers out of the graph's expansion of the squared distances."""
    graph = onnx.load(path).graph
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    expansion = next(node for node in graph.node if node.op_type == "Gemm")
    origin = constants[makers[makers[expansion.input[1]].input[0]].input[1]]
    linear, squares = np.split(constants[expansion.input[0]], [len(origin)], axis=1)
    with np.errstate(invalid="ignore"):
        return origin - linear / (2 * squares)


def rows_among(array, model):
    """Count the training rows whose numbers, raw or encoded, start a row of the array."""
    if array.ndim < 2 or array.shape[-1] < len(NUMBERS):
        return 0
    stored = array.reshape(-1, array.shape[-1])[:, : len(NUMBERS)].astype(float)
    stored, raw = stored[np.isfinite(stored).all(axis=1)], claims()[NUMBERS].to_numpy()
    forms = np.vstack([raw, model.encoding.scaling.scaled(raw)])
    return np.count_nonzero(KDTree(stored).query(forms)[0] < 1e-5)


def test_no_file_tag_or_report_spells_a_rare_cell(left):
    found = {
        (path.name, secret)
        for path in left.rglob("*")
        for text in ([contents(path).lower()] if path.is_file() else [])
        for secret in SECRETS
        if secret.encode() in text
    }
    # The held-out predictions carry their ids, and stay in the tracking store.
    assert found == {("out_of_fold.csv", "case-0")}
    assert b"desk7@example.com" in contents(left / "plain.rbf")


def test_no_model_file_holds_a_row_or_its_hash(left):
    files = list(left.rglob("*.rbf"))
    assert len(files) == 4
    for path in files:
        model, amounts = load_model(path), claims()[NUMBERS].to_numpy()[: len(PLANTED)]
        odd = np.float32([*amounts[:, 0], *model.encoding.scaling.scaled(amounts)[:, 0]])
        with np.load(path) as archive:
            arrays = [archive[name] for name in archive if name != "model.json"]
        assert sum(rows_among(array, model) for array in arrays) == 0
        # A column's two extremes may stay.
        tables = [array for array in arrays if array.ndim > 1 and array.size and len(array) != 2]
        assert not any(np.isin(np.float32(table[..., 0]), odd).any() for table in tables)
        assert not any(array.dtype == np.uint64 for array in arrays)


def test_the_graph_holds_no_row(left):
    model, centers = load_model(left / "plain.rbf"), graph_centers(left / "plain.onnx")
    read = np.isfinite(centers)
    np.testing.assert_allclose(centers[read], model.network.units.centers[read], atol=1e-6)
    assert read[:, : len(NUMBERS)].all(axis=1).any()
    assert rows_among(centers, model) == 0


def test_rare_categories_and_words_still_count_unless_they_had_one_row(left):
    model = load_model(left / "text.rbf")
    rows = pd.concat([claims()[30:31]] * 5)
    names = [*PEOPLE, "x" * 8]
    for column, form, least in [("email", "{}@example.com", 2), ("remark", "lost {:11}.", 3)]:
        cells = [form.format(name) for name in names]
        *known, new = model.encoding.transform(model.schema.read(rows.assign(**{column: cells})))
        assert [not np.array_equal(row, new) for row in known] == [n >= least for n in (1, 2, 3, 4)]


def test_a_rare_category_is_matched_in_other_spellings_and_in_onnx(left):
    model, rows = load_model(left / "plain.rbf"), claims()[:15]
    expected = model.predict_proba(rows)
    respelt = rows.assign(email=rows.email.str.upper(), street=rows.street + ". ")
    assert np.array_equal(model.predict_proba(respelt), expected)
    rows["born"] = (pd.to_datetime(rows.born) - pd.Timestamp(0)).dt.total_seconds()
    session = onnxruntime.InferenceSession(left / "plain.onnx")
    feed = {each.name: rows[[each.name]].to_numpy() for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(["probabilities"], feed)[0], expected, atol=1e-6)


def test_the_store_knows_a_model_files_training_rows(left, cli, tmp_path):
    claims()[::2].to_csv(half := tmp_path / "half.csv", index=False)
    outcome = cli("evaluate", "--direct", "--json", "plain.rbf", half, cwd=left)
    assert outcome.json["drift"]["seen_share"] == 1
    assert cli("decide", left / "plain.rbf", half, cwd=tmp_path).status == 0
    assert not Path(tmp_path, "mlruns").exists()


@pytest.mark.parametrize(
    ("options", "rare_rows", "said"),
    [
        ({"designer": "auto:units=10"}, 20, None),
        ({"designer": "kmeans:units=4"}, 20, None),
        ({"designer": "random:units=6"}, 20, "6 of its centers are training rows"),
        ({"designer": "kmeans:units=4", "resampler": "smote"}, 4, "fewer than 5 rows of 'True'"),
    ],
)
def test_a_note_says_when_a_model_holds_rows(options, rare_rows, said):
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = RBFClassifier(random_state=0, **options).fit(X, np.arange(100) < rare_rows)
    notes = [note for note in model.notes_ if "holds rows" in note]
    assert [said in note for note in notes] == [True] if said else not notes


def test_a_mean_that_falls_on_a_row_by_chance_is_no_held_row():
    X = np.column_stack([np.arange(100.0), np.zeros(100), np.zeros(100)])
    X[99] = [99, 3, 7]
    others = np.random.default_rng(0).normal(size=(5, 3))
    assert _count_rows_among(np.vstack([X[10:15].mean(axis=0), others]), X) == 0
    assert _count_rows_among(np.vstack([X[99], others]), X) == 1
