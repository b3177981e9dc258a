"""Any small table gives a finite model that survives its file, or a clear refusal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfflow import InputError, RBFClassifier, load_model
from rbfflow.plugin import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

NUMBERS = st.one_of(
    st.sampled_from([0.0, 1.0, np.nan, 1e-300, 1e15, -1e90]),
    st.floats(-10, 10),
    st.floats(-1e100, 1e100),
)
LEVELS = st.sampled_from(["a", "b", "007", "", None])
# Fewer generations keep the suite quick, and take the same paths.
SHORTER = {"genetic": "genetic:generations=3,population=6", "co2rbfn": "co2rbfn:generations=8"}


def names(kind):
    return list(catalogue.installed().of_kind(kind))


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 24))

    def column(cells):
        return draw(st.lists(cells, min_size=rows, max_size=rows))

    kinds = draw(st.lists(st.sampled_from([NUMBERS, LEVELS]), min_size=1, max_size=3))
    X = pd.DataFrame({f"c{n}": column(cells) for n, cells in enumerate(kinds)})
    return X, column(st.sampled_from(["ok", "ok", "bad", "<=1"]))


@pytest.mark.parametrize("designer", names("designer"))
@settings(max_examples=8)
@given(
    table=tables(),
    solver=st.sampled_from(names("solver")),
    resampler=st.sampled_from(names("resampler")),
    encoding=st.sampled_from(["minmax", "standard", "robust", "hvdm"]),
    threshold=st.sampled_from(["none", "gmean", "f1", "recall", "precision", "budget:share=0.1"]),
)
def test_any_small_table(designer, solver, table, resampler, encoding, threshold, tmp_path_factory):
    X, y = table
    classifier = RBFClassifier(
        designer=SHORTER.get(designer, designer),
        solver=solver,
        resampler=resampler,
        encoding=encoding,
        threshold=threshold,
        random_state=0,
    )
    if len(set(y)) == 1:
        with pytest.raises(InputError, match="only one class"):
            classifier.fit(X, y)
        return
    path = tmp_path_factory.getbasetemp() / "any.rbf"
    classifier.fit(X, y).save(path)
    model = load_model(path)
    assert np.isfinite(model.decision_function(X)).all()
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.array_equal(model.predict_proba(X), classifier.predict_proba(X))
    assert np.array_equal(model.predict(X), classifier.predict(X))
