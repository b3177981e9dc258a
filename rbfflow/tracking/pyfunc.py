"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it never moves."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from rbfflow.model import Model
from rbfflow.model_file import load_model


@dataclass(frozen=True)
class _Predictor:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns of `rbfflow predict`, for a frame, an array, or JSON rows or columns."""
        return self.model.answers(pd.DataFrame(rows))

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(load_model(path))
