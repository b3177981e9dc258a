import numpy as np
import pytest

from rbfflow.data.errors import InputError
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.study.grid import check_options


def test_a_grid_shares_one_threshold_and_a_named_recipe_keeps_its_default(prepare):
    grid = prepare(
        designers=["kmeans:units=5", "kmeans:units = 5"],
        solvers=["ridge", "svd"],
        recipes=[{"name": "default"}],
        baselines=["svc"],
    )
    assert {c.name: c.levels.get("threshold") for c in grid.contenders} == {
        "kmeans:units=5 + ridge": "none",
        "kmeans:units=5 + svd": "none",
        "default": "gmean",
        "svc": None,
    }
    assert [cell.with_model for cell in grid.cells] == [True, True, True, False]


def test_globs_and_collections_expand_and_each_data_set_comes_once(prepare, make_claims, tmp_path):
    for folder in ("north", "south"):
        (tmp_path / folder).mkdir()
        make_claims(60).to_csv(tmp_path / folder / "claims.csv", index=False)
    grid = prepare(data=[f"{tmp_path}/*/claims.csv", "keel:glass1", "keel:glass1"])
    assert [(s.name, s.family) for s in grid.subjects] == [
        ("claims (1)", "claims (1)"),
        ("claims (2)", "claims (2)"),
        ("glass1", "glass"),
    ]


def test_keel_partitions_are_the_folds(prepare, tmp_path):
    header = "@relation t\n@attribute x real [0, 99]\n@attribute c {a, b}\n@data\n"
    for fold in range(3):
        for part, held_out in (("tra", False), ("tst", True)):
            rows = [f"{x}.5, {'aab'[x % 3]}\n" for x in range(36) if (x // 12 == fold) == held_out]
            (tmp_path / f"t-3-{fold + 1}{part}.dat").write_text(header + "".join(rows))
    [subject] = prepare(data=str(tmp_path)).subjects
    held_out = [sorted(subject.dataset.X["x"].iloc[f.held_out]) for f in subject.folding.folds]
    assert held_out == (np.arange(36) + 0.5).reshape(3, 12).tolist()


@pytest.mark.parametrize(
    "change",
    [
        {"data": "agrawal:rows=100,seed=1"},
        {"designers": ["kmeans:units=6"]},
        {"solvers": ["svd"]},
        {"resamplers": ["smote"]},
        {"encoding": "robust"},
        {"threshold": "f1"},
        {"folds": 4},
        {"repeats": 2},
        {"seed": 1},
        {"positive": "B"},
        {"metric": ["precision_at"]},
        {"models": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_whatever_changes_a_cell_changes_its_key(prepare, change):
    base = {"designers": ["kmeans:units=5"]}
    assert prepare(**base | change).cells[0].key != prepare(**base).cells[0].key


def test_a_key_follows_content_and_not_names(prepare, make_claims, tmp_path):
    def key(file, table, **keys):
        table.to_csv(tmp_path / file, index=False)
        return prepare(data=[{"data": str(tmp_path / file), "id": ["ref"]}], **keys).cells[0].key

    claims = make_claims(60)
    claims.insert(0, "ref", range(60))
    original = key("a.csv", claims)
    assert key("b.csv", claims, recipes=[{"name": "mine"}], rank_by="f1", workers=2) == original
    assert key("a.csv", claims.assign(amount=claims.amount.map("${}".format))) != original
    # A metric may read a carried column.
    assert key("a.csv", claims.assign(ref=range(1, 61))) != original


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"baselines": ["svm"]}, "Did you mean 'svc'"),
        ({"designers": ["kmeens"]}, "Did you mean 'kmeans'"),
        ({"rank_by": "precision_at"}, "must be listed in metric"),
        ({"recipes": [{"name": "a"}, {"name": "a", "solver": "svd"}]}, "are called 'a'"),
        ({"recipes": [{"name": "a"}], "threshold": "f1"}, "apply to a grid"),
        ({"data": ["keel:glass1", "absent.csv"]}, "In the data set absent.csv"),
        ({"designers": ["random"] * 201}, "past the limit of 200"),
        ({"data": "agrawal:rows=20001", "baselines": ["tuned_svc"]}, "at most 20,000 rows"),
        ({"gap": "7d"}, "Name the time column"),
    ],
)
def test_a_faulty_job_is_refused_before_any_fit(prepare, keys, message):
    with pytest.raises(InputError, match=message):
        prepare(**keys)


def test_as_many_named_recipes_as_the_limit_are_taken():
    job = StudyJob(data="-", recipes=[{"name": str(number)} for number in range(200)])
    assert len(check_options(job)[0]) == 200


def test_a_job_file_anchors_its_paths_and_checks_its_entries(tmp_path):
    job = tmp_path / "job.toml"
    job.write_text('[study]\nname="n"\noutput="out"\ndata=["a.csv", {data="b.csv", target="y"}]')
    study = read_job_file(job).job
    assert [entry.data for entry in study.data] == [f"{tmp_path}/a.csv", f"{tmp_path}/b.csv"]
    assert (study.output, study.experiment) == (f"{tmp_path}/out", "n")
    job.write_text('[study]\ndata=[{data="b.csv", targt="y"}]')
    with pytest.raises(InputError, match="Did you mean 'target'"):
        read_job_file(job)


@pytest.mark.parametrize(
    ("name", "cells"), [("study-2014", 44 * 21), ("study-small", 48), ("experiment-2002", 8)]
)
def test_the_shipped_jobs_resolve(prepare, pytestconfig, name, cells):
    job = read_job_file(pytestconfig.rootpath / "flows" / f"{name}.toml").job
    assert len(prepare(**dict(job)).cells) == cells
