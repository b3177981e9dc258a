"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it never moves.

A logged model carries a copy of it, so of rbfflow it imports only `data` and `model`.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MLmodel

from rbfflow.data.errors import InputError, listing
from rbfflow.data.frames import match, name_of
from rbfflow.model.adverse import USUAL_COUNT, Adverse, AdverseReason
from rbfflow.model.file import FORMAT
from rbfflow.model.model import Model, load_model
from rbfflow.model.reliance import note_unanswered
from rbfflow.model.shapley import Shapley

_INSTALLED = "rbfflow.tracking.pyfunc"


@dataclass(frozen=True)
class _Predictor:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Answer as `rbfflow predict` does, for a frame, an array, or JSON rows or columns."""
        try:
            return self._answers(self._with_history(_as_frame(rows)), params or {})
        except InputError as fault:
            # MLflow's server passes on the message of this type only.
            raise MlflowException.invalid_parameter_value(str(fault)) from None

    def get_raw_model(self) -> Model:
        return self.model

    @cached_property
    def _with_history(self) -> Callable[[pd.DataFrame], pd.DataFrame]:
        if self.model.schema.history is None:
            return lambda frame: frame
        # Only such a model requires SQLAlchemy.
        from rbfflow.tracking.lookup import Lookup

        return Lookup(self.model.schema)

    def _answers(self, frame: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
        answers = self.model.answers(frame)
        if (most := params.get("reasons") or 0) < 0:
            raise InputError(f"reasons is {most}. Give how many you want for each row, such as 3.")
        if params.get("adverse"):
            answers = answers.assign(**self._adverse_reasons(frame, most or USUAL_COUNT))
        elif most:
            answers = answers.assign(**self._reasons(frame, most))
        if (empty := answers["prediction"].isna().to_numpy()).any():
            note_unanswered(empty.sum(), len(empty), "Their answers are null.")
            # JSON has no NaN.
            answers = answers.astype(object)
            answers.loc[empty] = None
        if params.get("ids"):
            after = 1 + len(self.model.labels)
            for place, column in enumerate(self._ids(frame, taken=[*answers]).items(), after):
                answers.insert(place, *column)
        return answers

    def _ids(self, frame: pd.DataFrame, taken: list[str]) -> dict[str, Any]:
        wanted, names = self.model.schema.ids, [name_of(label) for label in frame.columns]
        if not wanted:
            raise InputError("The model has no id columns. Name them with --id when you train.")
        if clashing := [name for name in wanted if name in taken]:
            raise InputError(f"The answer has its own {listing(clashing)}. Rename that id column.")
        found = match(wanted, names)
        if absent := [name for name in wanted if name not in found]:
            raise InputError(f"The rows lack the id columns {listing(absent)}. Add them.")
        # A null makes pandas' whole numbers floats, and JSON has no NaN.
        columns = (frame.iloc[:, names.index(found[name])].convert_dtypes() for name in wanted)
        return {n: c.to_numpy(object, na_value=None) for n, c in zip(wanted, columns, strict=True)}

    def _reasons(self, frame: pd.DataFrame, most: int) -> dict[str, Any]:
        """Return the features with the largest Shapley values, in the order of `explain`."""
        model = self.model
        features, columns = model.schema.read(frame), {}
        values = self._shapley.reasons(model.encoding.transform(features)).values
        names = np.tile(np.array(list(features.kinds), object), (len(values), 1))
        for place, name in enumerate(features.kinds):
            if built := model.schema.built.get(name):
                names[:, place] = list(map(built.describe, features.column(name)))
        for rank, places in enumerate(np.argsort(-np.abs(values), kind="stable").T[:most], 1):
            columns[f"reason_{rank}"] = names[np.arange(len(values)), places]
            columns[f"contribution_{rank}"] = values[np.arange(len(values)), places]
        return columns

    def _adverse_reasons(self, frame: pd.DataFrame, most: int) -> dict[str, Any]:
        """Return the reasons of `explain --adverse`, with null where a row has fewer."""
        found = self._adverse.reasons(self.model.schema.read(frame))
        return {
            f"{field.name}_{rank + 1}": pd.Series(
                [getattr(row[rank], field.name) if rank < len(row) else None for row in found],
                frame.index,
                object,
            )
            for rank in range(min(most, len(self.model.schema.features)))
            for field in fields(AdverseReason)
        }

    @cached_property
    def _adverse(self) -> Adverse:
        return Adverse(self.model)

    @cached_property
    def _shapley(self) -> Shapley:
        return Shapley(self.model)


def _as_frame(rows: Any) -> pd.DataFrame:
    """Make a frame of the request, unwrapping the arrays that MLflow puts JSON values in."""
    if isinstance(rows, dict) and not any(map(np.ndim, rows.values())):
        rows = [rows]
    frame = pd.DataFrame(rows)
    for place in np.flatnonzero(frame.dtypes == np.dtype(object)):
        frame.isetitem(place, frame.iloc[:, place].map(_unwrapped))
    return frame


def _unwrapped(cell: object) -> object:
    return cell.item() if isinstance(cell, np.ndarray) and cell.size == 1 else cell


def _load_pyfunc(path: str) -> Any:
    if (frame := inspect.currentframe()) and frame.f_back:
        _adapt_mlflow(frame.f_back.f_locals)
    if __name__ != _INSTALLED and _installed_reads_our_format():
        # So that the raw model is an `rbfflow.Model`, and its notes are `rbfflow.Note`s.
        return import_module(_INSTALLED)._load_pyfunc(path)
    return _Predictor(load_model(path))


def _installed_reads_our_format() -> bool:
    with suppress(ImportError):
        return import_module("rbfflow.model.file").FORMAT >= FORMAT
    return False


def _adapt_mlflow(callers_variables: Mapping[str, Any]) -> None:
    """Change two things in MLflow's description of this one model, in memory only.

    This is the one place that leans on MLflow's internals. MLflow hands a loader only a path, so
    the description is taken from the caller's variables. A signature without inputs would let raw
    rows through by public means, but would name no columns, and nothing public makes
    `mlflow.models.evaluate` ask for probabilities. Were the description not found, the model would
    still answer frames and JSON records. tests/production/test_serving.py holds both changes.
    """
    for description in (value for value in callers_variables.values() if type(value) is MLmodel):
        flavor = description.flavors.get("python_function", {})
        if flavor.get("loader_module") == __name__:
            # Any input schema, once enforced, drops the columns that it does not name exactly,
            # and refuses arrays and either CSV or gaps. The column rules check the input instead.
            description.get_input_schema = lambda: None  # type: ignore[method-assign]
            # `mlflow.models.evaluate` asks for `predict_proba` only of the loaders on its list.
            flavor["loader_module"] = "mlflow.sklearn"
