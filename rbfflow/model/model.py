"""A trained model, which predicts from raw columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.categories import as_text
from rbfflow.data.display import as_html
from rbfflow.data.errors import InputError, listing
from rbfflow.data.schema import Features, Schema, names_of
from rbfflow.data.windows import with_history
from rbfflow.model.decision import Calibration, RowCosts
from rbfflow.model.encoding import Encoding
from rbfflow.model.file import read_parts, write_parts
from rbfflow.model.info import TrainingInfo
from rbfflow.model.network import Network
from rbfflow.model.reliance import NO_ANSWER, Reliance, note_unanswered

_DENSE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model, as `load_model` returns it and as a fitted classifier's `model_` is.

    It holds the column rules, the encoding, the network, the labels, the threshold and the
    calibration. Its methods take a pandas or polars frame, whose columns are matched by name, or an
    array in training order. A row gets no answer if it lacks most of what the model relies on, in
    columns that had no missing values in training.

    A model that was trained with entities also takes `history`: a frame of earlier rows, with any
    labels. Earlier rows of X count too, and a row that is in both counts once.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        positive: The index of the positive class.
        offsets: What the threshold adds to each class's raw output.
        costs: A threshold for each row, if `decide` gave the model one.
        reliance: Decides which rows get no answer. None in formats 1 and 2, which answer all.
        constraints: 1 for each feature that the positive class's probability can only rise with,
            and −1 for one that it can only fall with.
    """

    schema: Schema
    encoding: Encoding
    network: Network
    classes_: NDArray[Any]
    positive: int
    offsets: Floats
    calibration: Calibration
    info: TrainingInfo
    costs: RowCosts | None = None
    reliance: Reliance | None = None
    constraints: Mapping[str, int] = field(default_factory=dict)

    def predict(self, X: Any, history: Any = None) -> NDArray[Any]:
        """Return each row's label, or raise an error that names the rows with no answer."""
        _, shifted = self._decided(self.with_history(X, history))
        if len(rows := np.flatnonzero(is_unanswered(shifted))):
            names = X.index[rows] if isinstance(X, pd.DataFrame) else rows
            raise InputError(
                f"No answer for the rows {listing(names, most=20)}: {NO_ANSWER}. Fill them in or "
                "leave them out, or call predict_proba, which scores the other rows."
            )
        return self.classes_[shifted.argmax(axis=1)]

    def predict_proba(self, X: Any, history: Any = None) -> Floats:
        """Return each class's probability at training's class frequencies. NaN is no answer."""
        return self.calibration.probabilities(_noted(self.outputs(self.with_history(X, history))))

    def decision_function(self, X: Any, history: Any = None) -> Floats:
        """Return the outputs after the threshold. Of two classes, above 0 means `classes_[1]`."""
        shifted = _noted(self._decided(self.with_history(X, history))[1])
        return shifted[:, 1] - shifted[:, 0] if len(self.classes_) == 2 else shifted

    def with_history(self, X: Any, history: Any) -> Any:
        """Return the rows with their built columns added, or as they are if `history` is None."""
        return X if history is None else with_history(self.schema, X, history)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, whole or not at all."""
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        if (seen := self.info.seen) is not None:
            parts["info"] = replace(self.info, seen=None, seen_digest=seen.digest)
        write_parts(Path(path), {"classes": list(parts.pop("classes_")), **parts})

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(as_text(label) for label in self.classes_)

    @property
    def abstains(self) -> bool:
        """Whether a row of nothing but missing values gets no answer."""
        return self.reliance is not None and bool(self.reliance.shares @ self.reliance.complete)

    @cached_property
    def input_schema(self) -> Schema:
        """The columns that a label depends on: the features, then any other that holds costs."""
        schema, costs = self.schema, self.costs
        if costs is None or costs.column in schema.rules:
            return schema
        inputs = schema.inputs and tuple(dict.fromkeys([*schema.inputs, costs.column]))
        return replace(schema, rules={**schema.rules, costs.column: costs.rule}, inputs=inputs)

    def outputs(self, X: Any) -> Floats:
        """Return the network's raw outputs, of shape (rows, classes). NaN is no answer."""
        if issparse(X) and X.shape[0] > (step := max(1, _DENSE_CELLS // X.shape[1])):
            X = csr_array(X)
            return np.vstack([self.outputs(X[i : i + step]) for i in range(0, X.shape[0], step)])
        features = self.schema.read(X)
        outputs = self.network.outputs_on_demand(
            len(features),
            lambda span: self.encoding.transform(features.take(span)),
            # The rounding of float32 could reverse a small step in a constrained feature.
            tolerance=0 if self.constraints else None,
        )
        outputs[self.unanswered(features)] = np.nan
        return outputs

    def unanswered(self, features: Features) -> Bools:
        """Mark the rows that get no answer, without scoring them."""
        if self.reliance is None:
            return np.zeros(len(features), bool)
        return self.reliance.unanswered(features)

    def shifted(self, outputs: Floats, amounts: Floats | None = None) -> Floats:
        """Apply the threshold to raw outputs: each row's own if it has costs, else the single."""
        if self.costs is None or amounts is None:
            return outputs + self.offsets
        probability = self.calibration.probabilities(outputs)[:, self.positive]
        return self.costs.shift(outputs + self.offsets, self.positive, probability, amounts)

    def winners(self, outputs: Floats, amounts: Floats | None = None) -> Ints:
        """Return the class that the threshold gives each row of raw outputs."""
        return self.shifted(outputs, amounts).argmax(axis=1)

    def read(self, X: Any) -> tuple[Features, Floats | None]:
        """Read a table's features, and its amounts if the threshold depends on them."""
        columns = self.input_schema.read(X)
        amounts = None if self.costs is None else columns.column(self.costs.column)
        if self.input_schema is not self.schema:
            columns = replace(columns, kinds=self.schema.features, numeric=columns.numeric[:, :-1])
        return columns, amounts

    def answers(self, X: Any, history: Any = None) -> pd.DataFrame:
        """Return the columns `prediction` and `probability_<label>`, under X's own index.

        A row that gets no answer has a missing value in every column.
        """
        outputs, shifted = self._decided(self.with_history(X, history))
        names = [f"probability_{label}" for label in self.labels]
        index = X.index if isinstance(X, pd.DataFrame) else None
        answers = pd.DataFrame(self.calibration.probabilities(outputs), index, names)
        labels: Any = self.classes_[shifted.argmax(axis=1)]
        if (empty := is_unanswered(outputs)).any():
            # pandas' nullable types keep whole numbers and booleans as they are.
            labels = pd.array(labels)
            labels[empty] = None
        answers.insert(0, "prediction", labels)
        return answers

    def _decided(self, X: Any) -> tuple[Floats, Floats]:
        """Return the outputs before and after the threshold."""
        features, amounts = (X, None) if self.costs is None else self.read(X)
        outputs = self.outputs(features)
        return outputs, self.shifted(outputs, amounts)

    def _repr_html_(self) -> str:
        info = self.info
        return as_html(
            f"A network of {len(self.network.units):,} units for {self.labels[self.positive]}",
            ", ".join(f"{kind} {spec}" for kind, spec in info.recipe.items()),
            [("Class", "Training rows"), *zip(self.labels, info.class_counts, strict=True)],
            [("Feature", "Kind"), *self.schema.features.items()],
        )

    def __repr__(self) -> str:
        units, features = len(self.network.units), len(self.schema.features)
        return f"<Model: {units} units, {features} features, classes {list(self.labels)}>"


def is_unanswered(outputs: Floats) -> Bools:
    """Mark the rows of a model's outputs that got no answer."""
    return np.isnan(outputs[:, 0])


def _noted(outputs: Floats) -> Floats:
    note_unanswered(is_unanswered(outputs).sum(), len(outputs), "Their scores are NaN.")
    return outputs


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file."""
    return read_parts(Path(path), _assembled)


def _assembled(classes: Any, **parts: Any) -> Model:
    """Build a model from a file's parts, and check that their shapes agree."""
    model = Model(
        classes_=np.array(classes, object if isinstance(classes[0], str) else None), **parts
    )
    if not (_parts_agree(model) and _kept_rows_agree(model) and _scores_agree(model)):
        raise ValueError("its parts do not fit together")
    return model


def _parts_agree(model: Model) -> bool:
    network, encoding, kinds = model.network, model.encoding, model.schema.features
    units, classes = len(network.units), len(model.classes_)
    per_class = (network.bias, model.offsets, model.calibration.intercepts)
    return (
        len(encoding.scaling.center) == len(names_of(kinds, "numeric"))
        and len(encoding.lookups) == len(names_of(kinds, "nominal"))
        and all(len(lookup.table) == len(lookup.levels) + 2 for lookup in encoding.lookups)
        and all(name in kinds for term in encoding.terms for name in term.inputs)
        and network.units.centers.shape == (units, encoding.width)
        and network.units.widths.shape in ((units,), (units, encoding.width))
        and (encoding.limits is None or encoding.limits.shape == (2, encoding.width))
        and (model.reliance is None or len(model.reliance.shares) == len(kinds))
        and network.units.column_sides.shape == (units, encoding.width)
        and all(kinds.get(name) == "numeric" for name in model.constraints)
        and network.weights.shape == (units, classes)
        and all(array.shape == (classes,) for array in per_class)
    )


def _scores_agree(model: Model) -> bool:
    scores, classes = model.info.held_out, len(model.classes_)
    return scores is None or (
        scores.outputs.shape == (len(scores.y), classes)
        and scores.counts.shape == (classes,)
        and scores.y.max() < classes
    )


def _kept_rows_agree(model: Model) -> bool:
    kept = model.info.kept
    return kept is None or (
        kept.features.kinds == model.schema.features
        and all(len(kept.features.column(name)) == len(kept.y) for name in kept.features.kinds)
        and np.array_equal(np.unique(kept.y), np.arange(len(model.classes_)))
    )


def for_scoring(model: Model) -> Model:
    """Drop what a model remembers of training, which is large and of no use in scoring."""
    return replace(model, info=TrainingInfo({}, 0, model.info.class_counts))
