"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it never moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from rbfflow.errors import InputError
from rbfflow.model import Model
from rbfflow.model_file import load_model
from rbfflow.predicting import respelled


@dataclass(frozen=True)
class _Predictor:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns of `rbfflow predict`, for a frame, an array, or JSON rows or columns."""
        # One JSON object of single values is one row.
        is_row = isinstance(rows, dict) and not any(map(np.ndim, rows.values()))
        frame = pd.DataFrame(
            [{k: np.asarray(v).item() for k, v in rows.items()}] if is_row else rows
        )
        try:
            return self.model.answers(respelled(frame, self.model.schema))
        except InputError as fault:
            # MLflow's server passes on the message of this type only.
            raise MlflowException.invalid_parameter_value(str(fault)) from None

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(load_model(path))
