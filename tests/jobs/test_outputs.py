"""No output lands on or among what its job reads, and a place that is closed is named."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.jobs import study
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.study_keys import StudyJob


@pytest.fixture
def folder(tmp_path, monkeypatch, make_claims):
    monkeypatch.chdir(tmp_path)
    for name in ("in/jan.csv", "in/feb.csv", "raw/mar.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        make_claims(30).to_csv(name, index=False)
    Path("in/mar.csv").symlink_to(tmp_path / "raw/mar.csv")
    Path("alias").symlink_to("in")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "predict m.rbf in/ -o in/jan.csv",
        "predict m.rbf in -o in/new.csv",
        "predict m.rbf csv:in -o alias/new.parquet",
        "predict m.rbf in/*.csv -o in/jan.csv",
        "predict m.rbf in/*.csv -o raw/../in/new.csv",
        "predict m.rbf **/j*.csv -o raw/june.csv",
        "predict m.rbf i? -o in/new.csv",
        "predict m.rbf in/**/*.parquet -o in/scores/",
        "predict m.rbf in -o raw/mar.csv",
        "predict m.rbf in -o in/mar.csv",
        "predict m.rbf sql:sqlite:///raw/t.csv?timeout=5 -o raw/t.csv",
        "predict m.rbf raw/mar.csv --history in/*.csv -o in/new.csv",
        "features m.rbf in -o in/new.csv",
        "features m.rbf raw/mar.csv --history in -o in/jan.csv",
        "decide m.rbf in --threshold f1 -o in/jan.csv",
        "train in/*.csv -o in/jan.csv",
        "train in --report in/report.html",
    ],
)
def test_an_output_on_or_among_the_inputs_is_refused(cli, folder, command):
    before = {file: file.read_bytes() for file in folder.glob("*/*")}
    outcome = cli(*command.split())
    assert (outcome.status, "apart from the job's inputs" in outcome.err) == (2, True)
    assert {file: file.read_bytes() for file in folder.glob("*/*")} == before


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("in/*.csv", "in/scores.parquet"),
        ("in/*.csv", "in/scores/"),
        ("in/jan.csv", "in/feb.csv"),
        ("in", "in.csv"),
        ("keel:raw", "raw/mar.csv"),
    ],
)
def test_an_output_beside_the_inputs_is_taken(folder, data, output):
    assert PredictJob(model="m.rbf", data=data, output=output).output == output


@pytest.mark.parametrize("output", ["in/jan.csv", "raw/job.toml"])
def test_a_job_files_paths_are_compared_from_its_own_folder(cli, folder, output):
    Path("raw/job.toml").write_text(f'[train]\ndata = "../in"\noutput = "{folder / output}"')
    outcome = cli("run", "raw/job.toml", "--direct")
    assert (outcome.status, "would replace the" in outcome.err) == (2, True)


def test_a_studys_results_do_not_become_one_of_its_tables(folder):
    with pytest.raises(InputError, match=r"results\.csv would lie among the study's data"):
        study.check(StudyJob(data=["in/*.csv"], output="in"))


@contextmanager
def without_privileges():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.filterwarnings("ignore::rbfflow.Note")
@pytest.mark.parametrize(
    ("command", "place"),
    [("predict m.rbf in -o scores/", "scores"), ("evaluate m.rbf in --direct", "mlruns")],
)
def test_a_read_only_folder_is_named_with_what_to_do(cli, project, make_claims, command, place):
    claims = make_claims(60)
    model = rbfflow.RBFClassifier(designer="kmeans:units=3", random_state=0)
    model.fit(claims.drop(columns="status"), claims["status"])
    with tempfile.TemporaryDirectory() as closed:
        for home in (project, Path(closed)):
            (home / "in").mkdir()
            claims.to_csv(home / "in/t.csv", index=False)
            model.save(home / "m.rbf")
        # This run also imports all that the next one needs, which another user may not read.
        assert cli(*command.split()).status == 0
        Path(closed).chmod(0o555)
        os.chdir(closed)
        with without_privileges():
            outcome = cli(*command.split())
        os.chdir(project)
    assert outcome.status
    assert f"{Path(closed).resolve() / place}: permission denied" in outcome.err
    assert "a folder that you may write to" in outcome.err
