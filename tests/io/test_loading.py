from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow import PluginError
from rbfflow.io import locations
from rbfflow.plugin import Table
from rbfflow.plugin.components import Component

FRAME = pd.DataFrame({"x": [1.0, 2, 3], "y": ["a", None, "b"]})


@pytest.fixture
def load_with(monkeypatch):
    def load_with(load):
        component = Component("loader", "odd", lambda: SimpleNamespace(load=load), "rbfflow-odd")
        monkeypatch.setattr(locations, "locate", lambda data: (component, data))
        return rbfflow.load("odd:")

    return load_with


@pytest.mark.parametrize(
    ("load", "fault"),
    [
        (lambda _: FRAME, "returned DataFrame"),
        (lambda _: Table([[1]], "t"), "returned list"),
        (lambda _: Table(FRAME, "t", target="z"), "names the target 'z'"),
        (lambda _: Table(FRAME, "t", folds=(np.array([3]),)), "not positions"),
        (lambda _: Table(FRAME, "t", reading={"a": object()}), "not JSON"),
        (lambda _: Table(FRAME, "t", coded=("z",)), "no such column of categories"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_faulty_loader_is_named(load_with, load, fault):
    with pytest.raises(PluginError, match=f"the loader 'odd' of the package rbfflow-odd .*{fault}"):
        load_with(load)


def test_given_folds_follow_their_rows_when_one_is_left_out(load_with):
    with pytest.warns(rbfflow.Note, match="Left out"):
        data = load_with(lambda _: Table(FRAME, "t", folds=(np.array([1, 2]), np.array([0]))))
    assert [data.y[fold].tolist() for fold in data.folds] == [["b"], ["a"]]
