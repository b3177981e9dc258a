"""The scikit-learn estimator."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, listing, note
from rbfflow.data.frames import as_frame, dense, is_frame, named
from rbfflow.data.schema import Features
from rbfflow.model.model import Model
from rbfflow.plugin.hookspecs import Designer, Resampler, Solver, Threshold
from rbfflow.training.constraints import by_name, constrained
from rbfflow.training.fitting import fit
from rbfflow.training.plan import Plan
from rbfflow.training.settling import Given, settle
from rbfflow.training.training_set import TrainingSet


class RBFClassifier(ClassifierMixin, BaseEstimator):
    """A radial basis function network for imbalanced classes.

    It takes pandas and polars frames, arrays and sparse matrices, and reads their columns as
    `rbfflow train` reads a file's: numbers, categories, dates, text and missing values. A
    component is given as `name`, as `name:option=value,option=value`, or as an object.

    Args:
        designer: What chooses the units.
        solver: What fits their weights.
        resampler: What re-balances the training rows.
        encoding: minmax, standard, robust or hvdm. By default, the one the designer prefers.
        threshold: The decision rule. By default gmean with ridge, and none with other solvers.
        positive: The class that a threshold's recall, precision, cost or budget is about. By
            default, the rarest.
        monotonic_cst: 1 for each numeric column that the probability of `positive` may only rise
            with, −1 for one that it may only fall with, and 0 for no constraint: a dict by column
            name, or an array with a value for each column. For two classes only.
        keep_rows: How many raw training rows the model keeps, to measure its explanations on.
            Anyone with the model can read them. With 0, it keeps summaries instead.
        split: `auto` finds from the table whether rows come in time order, in groups or as copies,
            and tunes the model accordingly. `random` takes them as independent.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        model_: The trained model, as `rbfflow.load_model` would return it.
        notes_: What was assumed or set aside. Each is also warned as a `Note`.

    Examples:
        >>> import pandas as pd
        >>> X = pd.DataFrame({"amount": ["$12", "?", "$980"] * 20, "channel": ["shop", "web"] * 30})
        >>> model = RBFClassifier(random_state=0).fit(X, ["ok", "ok", "fraud"] * 20)
        >>> model.predict(pd.DataFrame({"channel": ["web"], "amount": [950]})).tolist()
        ['fraud']
    """

    def __init__(
        self,
        *,
        designer: str | Designer = "auto",
        solver: str | Solver = "ridge",
        resampler: str | Resampler | None = "none",
        encoding: str | None = None,
        threshold: str | Threshold | None = None,
        positive: object = None,
        monotonic_cst: Mapping[str, int] | ArrayLike | None = None,
        keep_rows: int = 0,
        split: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.designer = designer
        self.solver = solver
        self.resampler = resampler
        self.encoding = encoding
        self.threshold = threshold
        self.positive = positive
        self.monotonic_cst = monotonic_cst
        self.keep_rows = keep_rows
        self.split = split
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        gap: float | str = 0,
        labels_as_of: Any = None,
    ) -> Self:
        """Train on these rows.

        Args:
            X: A table, or a `Dataset` from `rbfflow.load`, whose columns are then read as `load`
                read them. Its weights, groups and times apply unless others are given.
            y: Each row's label.
            sample_weight: How much each row counts. Only the weights' proportions matter.
            groups: Each row's group. Tuning never judges a fit on a group that it has seen.
            times: Each row's time. Tuning judges a fit only on later rows.
            gap: How long labels take to arrive: a number, or with dates a duration such as "7d".
                Tuning judges rows that much later, and younger rows are left out.
            labels_as_of: When the labels were read. By default, at the latest time.
        """
        check_scalar(self.keep_rows, "keep_rows", (int, np.integer), min_val=0)
        plan = Plan.of(self.encoding, self.resampler, self.designer, self.solver, self.threshold)
        schema, others, stands_for = None, None, None
        if isinstance(X, Dataset):
            sample_weight = X.weights if sample_weight is None else sample_weight
            if groups is None and times is None:
                groups, times = X.groups, X.times
            X, schema, others, stands_for = X.features, X.schema, X.carried, X.stands_for
        X, labels = self._checked_table(X), _checked_labels(y)
        check_consistent_length(X, labels, sample_weight, groups, times)
        if others is None:
            others = named(X) if hasattr(self, "feature_names_in_") else pd.DataFrame()
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight)
            if len(rows := np.flatnonzero(sample_weight)) < len(labels):
                X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
                labels, sample_weight = labels.iloc[rows], sample_weight[rows]
                groups, times = (_rows_of(column, rows) for column in (groups, times))
                stands_for = None if stands_for is None else stands_for[rows]
                others = others.iloc[rows] if others.size else others
        with collected_notes() as notes:
            if schema is not None:
                X = Features.from_frame(X, schema.features)
            whole = TrainingSet.of(
                X, labels, self.positive, None, sample_weight, schema, stands_for
            )
            given = Given(groups, times, gap, labels_as_of, self.split, self.positive)
            training_set = settle(whole, others, given)[0]
            if training_set.dependence.was_guessed:
                note(training_set.dependence.reason)
            plan.check_positive(training_set)
            training_set = self._constrained(training_set, plan)
            self.model_ = fit(training_set, plan, self._seed(), keep_rows=self.keep_rows).model
        self.classes_, self.notes_ = self.model_.classes_, tuple(notes)
        for message in notes:
            note(message)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label, which follows the threshold and may not be the likeliest."""
        X = checked_rows(self, X)
        return self.model_.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, at the class frequencies of the training rows."""
        X = checked_rows(self, X)
        return self.model_.predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        """Return the outputs after the threshold. Of two classes, above 0 means `classes_[1]`."""
        X = checked_rows(self, X)
        return self.model_.decision_function(X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file for `rbfflow.load_model` and the command line."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _checked_table(self, X: Any) -> Any:
        self.__dict__.pop("feature_names_in_", None)
        if is_frame(X) and not (X := as_frame(X)).empty:
            if all(isinstance(name, str) for name in X.columns):
                self.feature_names_in_ = X.columns.to_numpy(object)
        else:
            X = dense(_checked_array(X))
        self.n_features_in_ = X.shape[1]
        return X

    def _constrained(self, rows: TrainingSet, plan: Plan) -> TrainingSet:
        columns = rows.schema.inputs or tuple(rows.schema.rules)
        rows = constrained(rows, by_name(self.monotonic_cst, columns), plan)
        if rows.constraints and rows.positive == 0 and self.positive is None:
            rare, other = rows.labels
            note(
                f"monotonic_cst is about the probability of the rarer class, {rare!r}. If it was "
                f"meant for {other!r}, as scikit-learn would take it, set positive={other!r}."
            )
        return rows

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(generator.randint(2**31))


def model_of(fitted: object) -> Model:
    """Return the `Model` of a fitted classifier. A `Model` is returned as it is."""
    if isinstance(fitted, RBFClassifier):
        check_is_fitted(fitted)
        return fitted.model_
    if not isinstance(fitted, Model):
        raise InputError(
            f"A {type(fitted).__name__} is not a model. Give a fitted RBFClassifier, or what "
            "rbfflow.load_model returns."
        )
    return fitted


def checked_rows(classifier: RBFClassifier, X: Any) -> Any:
    """Apply scikit-learn's checks to rows, and return them as the classifier's model takes them."""
    check_is_fitted(classifier)
    schema = classifier.model_.schema
    if isinstance(X, Dataset):
        return X.columns
    if is_frame(X):
        X = X if isinstance(X, pd.DataFrame) else as_frame(X)
        is_named = any(isinstance(name, str) for name in X.columns)
        trained_unnamed = not hasattr(classifier, "feature_names_in_") and "x0" in schema.inputs
        return X.set_axis(range(X.shape[1]), axis=1) if is_named and trained_unnamed else X
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        return X
    X = _checked_array(X)
    names = schema.inputs or tuple(schema.rules)
    if X.shape[1] not in (len(names), len(schema.rules)):
        raise InputError(
            f"X has {X.shape[1]} features, but {type(classifier).__name__} is expecting "
            f"{len(names)} features as input: {listing(names)}."
        )
    return X


def _rows_of(column: Any, rows: Ints) -> pd.Series | None:
    return None if column is None else pd.Series(column).iloc[rows]


def _checked_array(X: Any) -> Any:
    # numpy would make text of a list's numbers, and "None" of its missing values.
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    return X.astype(np.float64) if X.dtype.kind == "b" or X.dtype == np.float16 else X


def _checked_labels(y: Any) -> pd.Series:
    """Check the labels and keep their type, where scikit-learn would make nullable ones floats."""
    if y is None:
        raise InputError("RBFClassifier requires y to be passed, but the target y is None.")
    name = getattr(y, "name", None)
    y = column_or_1d(y.to_numpy() if hasattr(y, "to_numpy") else y, warn=True)
    if unlabeled := pd.isna(y).sum():
        raise InputError(f"{unlabeled:,} rows have no label, or NaN. Leave them out.")
    if y.dtype == object and pd.api.types.infer_dtype(y) in ("integer", "boolean"):
        y = np.array(y.tolist())
    # Sorting a million text labels, as the check does, would take longer than the fit.
    check_classification_targets(
        np.resize(distinct := pd.unique(y), min(len(y), 3 * len(distinct)))
    )
    return pd.Series(y, dtype=y.dtype if y.dtype.kind in "biuf" else object, name=name)


def checked_weights(sample_weight: Any) -> Floats:
    """Return row weights as floats, or refuse them if any is negative or all are zero."""
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must give each row one finite weight of 0 or more.")
    if not weights.any():
        raise InputError("Every weight is zero. Give some rows a weight above zero.")
    return weights
