"""Explain a model as a whole, or its predictions row by row."""

from typing import Any, Literal, overload

import pandas as pd

from rbfflow.data.errors import InputError
from rbfflow.explanation.adverse import adverse_frame
from rbfflow.explanation.of_model import ModelExplanation, explain_model
from rbfflow.explanation.of_rows import Attribution, RowExplanations
from rbfflow.model.model import Model
from rbfflow.training.classifier import RBFClassifier, checked_rows, model_of


@overload
def explain(model: Model | RBFClassifier) -> ModelExplanation: ...
@overload
def explain(model: Model | RBFClassifier, X: Any, *, history: Any = None) -> RowExplanations: ...
@overload
def explain(
    model: Model | RBFClassifier, X: Any, *, adverse: Literal[True], history: Any = None
) -> pd.DataFrame: ...
def explain(
    model: Model | RBFClassifier, X: Any = None, *, adverse: bool = False, history: Any = None
) -> ModelExplanation | RowExplanations | pd.DataFrame:
    """Explain a model by its features, prototypes and rules or, given rows, explain each row.

    Either result prints as a report, and has `to_json()`.

    Args:
        model: A fitted `RBFClassifier`, or what `load_model` returns.
        X: Rows as `predict` takes them.
        adverse: Return only what pushes each row toward the positive class, as a frame with a line
            for each reason: its `rank`, `code`, `reason`, `values` and `contribution`.
        history: The earlier rows, for a model that was trained with entities.

    Examples:
        >>> import rbfflow
        >>> data = rbfflow.load("sklearn:iris")
        >>> model = rbfflow.RBFClassifier(designer="kmeans:units=9", random_state=0)
        >>> rbfflow.explain(model.fit(data.X, data.y)).relevance.index[0][:5]
        'petal'
        >>> each = rbfflow.explain(model, data.X[:1])
        >>> total = each.features.sum(axis=1) + each.rows.baseline_score
        >>> each.rows.prediction[0], bool(abs(total - each.rows.score)[0] < each.tolerance)
        ('setosa', True)
    """
    trained = model_of(model)
    if X is None and adverse:
        raise InputError("Adverse reasons are about rows. Give X too.")
    if X is None:
        return explain_model(trained)
    if isinstance(model, RBFClassifier):
        X = checked_rows(model, X)
    X = trained.with_history(X, history)
    return adverse_frame(trained, X) if adverse else Attribution(trained).explain(X)
