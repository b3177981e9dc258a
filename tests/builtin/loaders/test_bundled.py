import numpy as np
from sklearn.datasets import load_breast_cancer

import rbfflow


def test_features_are_scikit_learns_and_labels_their_names():
    data, bunch = rbfflow.load("sklearn:breast_cancer"), load_breast_cancer()
    np.testing.assert_array_equal(data.X, bunch.data)
    assert data.y.tolist() == bunch.target_names[bunch.target].tolist()
