import pytest

from rbfflow import InputError
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.study_keys import StudyJob


def read(tmp_path, text):
    (tmp_path / "job.toml").write_text(text, encoding="utf-8")
    return read_job_file(tmp_path / "job.toml").job


def test_paths_are_relative_to_the_job_file(tmp_path):
    job = read(tmp_path, '\ufeff[train]\ndata = "in/a.csv"\noutput = "m.rbf"\npositive = 1')
    assert (job.data, job.output, job.positive) == (
        str(tmp_path / "in/a.csv"),
        str(tmp_path / "m.rbf"),
        "1",
    )


def test_schemes_are_not_paths(tmp_path):
    job = read(tmp_path, '[evaluate]\ndata = "keel:yeast4"\nmodel = "models:/fraud@champion"')
    assert (job.data, job.model) == ("keel:yeast4", "models:/fraud@champion")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[train]\ndata = "a.csv"\nsolvr = "svd"',
            r"key in \[train\]: 'solvr'. Did you mean 'solver'",
        ),
        ('[train]\ndta = "a.csv"', "Did you mean 'data'"),
        ('[trian]\ndata = "a.csv"', "Did you mean 'train'"),
        ("[train]", "train.data is missing"),
        (
            '[train]\ndata = "a.csv"\nfolds = 1',
            "train.folds: It should be greater than or equal to 2",
        ),
        ('[train]\ndata = "a.csv"\nfolds = 3\nholdout = 0.2', "either folds or holdout"),
        ('[train]\ndata = "a.csv"\ndrop = "x"', "train.drop: It should be a list"),
        ('[train]\ndata = "a.csv"\ncompare = "f1"', "compare guards a registered model"),
        ('[predict]\nmodel = "m"\ndata = "a.csv"\ndrop = ["x"]', "Remove drop"),
        ('[evaluate]\nmodel = "m"\ndata = "a.csv"\nnominal = ["x"]', "Remove nominal"),
        ('[train]\ndata = "a.csv"\noutput = "./a.csv"', "would replace the file that is read"),
        ('[predict]\nmodel = "m"\ndata = "a.csv"\noutput = "m"', "would replace the file"),
        ('[train]\ndata = "a.csv"\noutput = "m.ONNX"', "use `rbfflow export`"),
        ('[train]\ndata = "a.csv"\nreport = "r.pdf"', "end its name in .html"),
        ("", "exactly one of"),
        ("[train\n", "not valid TOML.*line 1"),
    ],
)
def test_a_faulty_job_names_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_refused_study_does_not_echo_a_password():
    with pytest.raises(ValueError, match="holds a password") as refusal:
        StudyJob(data=["sql:postgresql://u:hunter2@h/d"])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("data", ["link.csv", "csv:link.csv", "sql:sqlite:///claims.csv"])
def test_an_output_never_replaces_its_input_under_another_name(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.csv").symlink_to("claims.csv")
    with pytest.raises(ValueError, match="would replace the file that is read"):
        PredictJob(model="m.rbf", data=data, output="claims.csv")
