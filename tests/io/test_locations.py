import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.io.locations import expand, relative_to

TABLE = "x,y\n1,a\n2,b\n"


@pytest.mark.parametrize("name", ["T.CSV", "t.dat", "t", "10:30.csv", "ab:c.csv"])
def test_files_are_read_whatever_their_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(TABLE)
    assert rbfflow.load(name).class_counts == {"a": 1, "b": 1}


def test_unknown_ending_is_read_once_the_loader_is_named(tmp_path):
    (tmp_path / "t.export").write_text(TABLE)
    with pytest.raises(InputError, match="write csv:"):
        rbfflow.load(tmp_path / "t.export")
    assert len(rbfflow.load(f"csv:{tmp_path}/t.export").y) == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("claim.csv", "There is no file claim.csv. Did you mean 'claims.csv'"),
        ("sklern:iris", "Did you mean 'sklearn'"),
        ("sklearn:irs", "Did you mean 'iris'"),
        ("sqlite:///claims.db", "put sql: before"),
        ("agrawal:row=5", "Did you mean 'rows'"),
        (".", "holds no Parquet or CSV file, and no KEEL partition"),
    ],
)
def test_sources_that_do_not_exist(tmp_path, monkeypatch, data, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "claims.csv").touch()
    with pytest.raises(InputError, match=cause):
        rbfflow.load(data)


def test_options_follow_the_scheme():
    assert rbfflow.load("agrawal:rows=50,share=0.2").class_counts == {"B": 40, "A": 10}


def test_globs_expand_in_order_and_all_else_stands(tmp_path):
    folder = tmp_path / "runs [old]"
    folder.mkdir()
    for name in ("b.csv", "a.csv", "c.txt"):
        (folder / name).touch()
    assert expand(f"{folder}/*.csv") == [f"{folder}/a.csv", f"{folder}/b.csv"]
    for data in (f"{folder}/a.csv", "sklearn:iris", "sql:sqlite:///a.db?mode=ro", "absent.csv"):
        assert expand(data) == [data]
    with pytest.raises(InputError, match="No file matches"):
        expand(f"{folder}/*.xlsx")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("data/*.csv", "{}/data/*.csv"),
        ("/data/a.csv", "/data/a.csv"),
        ("csv:a.export", "csv:{}/a.export"),
        ("sklearn:iris", "sklearn:iris"),
        ("agrawal", "agrawal"),
        ("sql:sqlite:///a.db", "sql:sqlite:///{}/a.db"),
        ("sql:sqlite:////data/a.db", "sql:sqlite:////data/a.db"),
        ("sql:postgresql:///shop", "sql:postgresql:///shop"),
    ],
)
def test_relative_to(tmp_path, data, expected):
    assert relative_to(data, tmp_path) == expected.format(tmp_path)
