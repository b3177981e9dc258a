"""The classification data sets that ship inside scikit-learn."""

from dataclasses import dataclass

import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.plugin import Request, Table, unknown

_NAMES = ("breast_cancer", "digits", "iris", "wine")


@dataclass
class Bundled(BaseEstimator):
    """Reads one of scikit-learn's own data sets: breast_cancer, digits, iris or wine."""

    def load(self, request: Request) -> Table:
        from sklearn import datasets

        name = request.location.strip().lower()
        if name not in _NAMES:
            raise unknown("scikit-learn data set", request.location, _NAMES)
        bunch = getattr(datasets, f"load_{name}")(as_frame=True)
        labels = pd.Categorical.from_codes(bunch.target, list(map(str, bunch.target_names)))
        return Table(bunch.data.assign(target=labels), name, "target")
