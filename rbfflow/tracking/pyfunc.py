"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it never moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from rbfflow.data.errors import InputError
from rbfflow.model.model import Model, load_model


@dataclass(frozen=True)
class _Predictor:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns of `rbfflow predict`, for a frame, an array, or JSON rows or columns."""
        try:
            return self.model.answers(_as_frame(rows))
        except InputError as fault:
            # MLflow's server passes on the message of this type only.
            raise MlflowException.invalid_parameter_value(str(fault)) from None

    def get_raw_model(self) -> Model:
        return self.model


def _as_frame(rows: Any) -> pd.DataFrame:
    """MLflow's server wraps each JSON value of `inputs` and `instances` in an array of its own."""
    if isinstance(rows, dict) and not any(map(np.ndim, rows.values())):
        rows = [rows]
    frame = pd.DataFrame(rows)
    for place in np.flatnonzero(frame.dtypes == np.dtype(object)):
        frame.isetitem(place, frame.iloc[:, place].map(_unwrapped))
    return frame


def _unwrapped(cell: object) -> object:
    return cell.item() if isinstance(cell, np.ndarray) and cell.size == 1 else cell


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(load_model(path))
