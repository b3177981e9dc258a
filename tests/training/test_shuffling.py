import numpy as np
import pandas as pd
import pytest

from rbfflow import RBFClassifier
from rbfflow.training.shuffling import Shuffler

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note", "error::RuntimeWarning")


@pytest.mark.parametrize("designer", ["auto", "kmeans:units=8"])
def test_shuffled_outputs_are_the_models_own(designer, make_claims):
    rng, table = np.random.default_rng(0), make_claims()
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 300), "D")
    X = table.drop(columns="status").assign(
        opened=opened,
        closed=opened + pd.to_timedelta(rng.integers(1, 9, 300) + 9 * (table.amount > 500), "D"),
        remark=[f"the claim number {n} looks {status}" for n, status in table.status.items()],
    )
    model = RBFClassifier(designer=designer, random_state=0).fit(X, table.status).model_
    assert any(len(term.inputs) > 1 for term in model.encoding.terms)
    X, order = X[:30], np.roll(np.arange(30), 1)
    features = model.schema.read(X)
    shuffler = Shuffler(model, features, model.encoding.transform(features))
    for name in X:
        shuffled = X.assign(**{name: X[name].to_numpy()[order]})
        np.testing.assert_allclose(shuffler.outputs_with(name), model.outputs(shuffled), atol=1e-4)
