import numpy as np
import psutil
import pytest
from matplotlib.image import imread

from rbfflow.reports.painter import painting


def painters():
    return [c for c in psutil.Process().children() if "drawing.py" in " ".join(c.cmdline())]


def test_calls_on_the_axes_become_a_picture_of_that_size(tmp_path):
    with painting() as painter:
        with painter.picture("red.png", (2, 1)) as axes:
            axes.imshow(np.array([[[1.0, 0, 0]]]), aspect="auto")
            axes.set(xticks=[], yticks=[], title="$x_{$ 漢")
        painter.deliver(tmp_path)
    picture = imread(tmp_path / "red.png")
    assert picture.shape[:2] == (110, 220)
    assert picture[70, 110].tolist() == [1, 0, 0, 1]


def test_a_picture_that_cannot_be_drawn_is_an_error_with_its_cause(tmp_path):
    with painting() as painter:
        with painter.picture("bad.png") as axes:
            axes.plot([1, 2], [1])
        with pytest.raises(ChildProcessError, match="same first dimension"):
            painter.deliver(tmp_path)


def test_a_painter_that_was_killed_is_told_of_only_at_the_end(tmp_path):
    with painting() as painter:
        (process,) = painters()
        process.kill()
        with painter.picture("long.png") as axes:
            axes.plot(np.arange(100_000))
        with pytest.raises(ChildProcessError, match="stopped: exit code"):
            painter.deliver(tmp_path)


def test_a_run_that_fails_leaves_no_process_and_no_folder():
    with pytest.raises(ZeroDivisionError), painting() as painter:
        _ = len(painters()) / 0
    assert not painters()
    assert not painter.folder.exists()
