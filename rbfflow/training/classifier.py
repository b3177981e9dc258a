"""The scikit-learn estimator."""

from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError
from rbfflow.plugin.hookspecs import Designer, Resampler, Solver, Threshold
from rbfflow.training.fitting import fit
from rbfflow.training.plan import Plan
from rbfflow.training.recipe import KEEP_ROWS
from rbfflow.training.splits import Dependence
from rbfflow.training.training_set import TrainingSet

_NUMBERS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


class RBFClassifier(ClassifierMixin, BaseEstimator):
    """A radial basis function network for imbalanced classes.

    It takes frames with text columns and missing values, or arrays of numbers. A component is
    given as `name`, as `name:option=value,option=value`, or as an object.

    Args:
        designer: What chooses the units.
        solver: What fits their weights.
        resampler: What re-balances the training rows.
        encoding: minmax, standard, robust or hvdm. By default, the one the designer prefers.
        threshold: The decision rule. By default gmean with ridge, and none with other solvers.
        positive: The class that a threshold's recall, precision, cost or budget is about. By
            default, the rarest.
        keep_rows: How many training rows the model keeps, to measure its explanations on.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        model_: The trained model, as `rbfflow.load_model` would return it.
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
        keep_rows: int = KEEP_ROWS,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.designer = designer
        self.solver = solver
        self.resampler = resampler
        self.encoding = encoding
        self.threshold = threshold
        self.positive = positive
        self.keep_rows = keep_rows
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, times: Any = None, gap: float | str = 0
    ) -> Self:
        """Train on these rows.

        Args:
            groups: Each row's group. Tuning never judges a fit on a group that it has seen.
            times: Each row's time. Tuning judges a fit only on later rows.
            gap: How much later: a number, or with dates a duration such as "7d".
        """
        check_scalar(self.keep_rows, "keep_rows", (int, np.integer), min_val=0)
        plan = Plan.of(self.encoding, self.resampler, self.designer, self.solver, self.threshold)
        target = getattr(y, "name", None)
        if isinstance(X, pd.DataFrame) and not X.empty:
            X, y = validate_data(self, X, y, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, **_NUMBERS)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y, groups, times)
        if unlabeled := pd.isna(y).sum():
            raise InputError(f"{unlabeled:,} rows have no label. Leave them out.")
        # Sorting a million text labels, as the check does, would take longer than the fit.
        check_classification_targets(
            np.resize(distinct := pd.unique(y), min(len(y), 3 * len(distinct)))
        )
        labels = pd.Series(y, dtype=y.dtype if y.dtype.kind in "biuf" else object, name=target)
        training_set = TrainingSet.of(X, labels, self.positive, Dependence.of(groups, times, gap))
        self.model_ = fit(training_set, plan, self._seed(), keep_rows=self.keep_rows).model
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label. It follows the threshold, so it may not be the most probable one."""
        X = checked_rows(self, X)
        return self.model_.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, at the class frequencies of the training rows."""
        X = checked_rows(self, X)
        return self.model_.predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        """The outputs after the threshold. With two classes, above zero means `classes_[1]`."""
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
        tags.input_tags.allow_nan = True
        return tags

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(generator.randint(2**31))


def checked_rows(classifier: RBFClassifier, X: Any) -> Any:
    """Rows as the classifier's model takes them, after scikit-learn's checks."""
    check_is_fitted(classifier)
    if isinstance(X, pd.DataFrame):
        named = hasattr(classifier, "feature_names_in_")
        return X if named else X.set_axis(range(X.shape[1]), axis=1)
    if "nominal" in classifier.model_.schema.features.values():
        return X
    return validate_data(classifier, X, reset=False, **_NUMBERS)
