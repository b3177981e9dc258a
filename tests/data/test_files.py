import subprocess
import sys

from rbfflow.data.files import replacing

KILLED_WHILE_WRITING = """
import os, sys, pathlib
from rbfflow.data.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_a_killed_writer_leaves_the_old_file_and_the_next_clears_its_draft(tmp_path):
    output = tmp_path / "out [1].csv"
    output.write_text("old")
    output.chmod(0o600)
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, output])
    assert output.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2

    with replacing(output) as draft:
        draft.write_text("new")
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "new"
    assert output.stat().st_mode & 0o777 == 0o600


def test_a_living_writer_keeps_its_draft(tmp_path):
    with replacing(tmp_path / "out") as first:
        first.write_text("first")
        with replacing(tmp_path / "out") as second:
            second.write_text("second")
    assert (tmp_path / "out").read_text() == "first"
