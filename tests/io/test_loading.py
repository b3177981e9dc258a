from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow import PluginError
from rbfflow.io import locations
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import BoundedSource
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


def test_coded_categories_are_read_as_plain_text(load_with):
    cells = pd.Categorical(["1.5", "2.5", None])
    frame = pd.DataFrame({"price": cells, "zip": cells, "y": ["a", "b", "a"]})
    data = load_with(lambda _: Table(frame, "t", coded=("price",)))
    assert data.schema.features == {"price": "numeric", "zip": "nominal"}
    np.testing.assert_array_equal(data.X["price"], [1.5, 2.5, np.nan])


@pytest.mark.parametrize(
    ("declared", "memory", "method"),
    [(False, None, "load"), (False, "1GB", "batches"), (True, None, "batches")],
)
def test_a_loader_is_streamed_if_it_declares_so_or_a_budget_is_named(
    monkeypatch, declared, memory, method
):
    class Loader:
        streams = declared

        def load(self, request):
            return Table(FRAME.dropna(), "load")

        def batches(self, request):
            yield Table(FRAME.dropna(), "batches")

    component = Component("loader", "odd", Loader, "rbfflow-odd")
    monkeypatch.setattr(locations, "locate", lambda data: (component, data))
    assert read_dataset(BoundedSource(data="odd:", memory=memory)).name == method
