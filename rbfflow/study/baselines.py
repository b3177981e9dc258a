"""The classifiers that a data scientist would otherwise pick, each made aware of the imbalance."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from rbfflow.core.arrays import Floats
from rbfflow.core.errors import InputError
from rbfflow.evaluation.assessment import Scored
from rbfflow.evaluation.scoring import Metrics, predictions_from
from rbfflow.evaluation.trial import FoldResult
from rbfflow.learning.calibration import calibrate
from rbfflow.learning.evidence import Evidence
from rbfflow.learning.examples import Examples
from rbfflow.learning.splits import inner_splits
from rbfflow.study.subjects import Subject

# An SVC's time grows with the square of the rows, or faster.
MOST_ROWS = {"svc": 100_000, "tuned_svc": 20_000}
_MOST_LEVELS = 100


def _svc(train: Examples, seed: int) -> Any:
    return SVC(class_weight="balanced")


def _tuned_svc(train: Examples, seed: int) -> Any:
    folds = [(fold.train, fold.held_out) for fold in inner_splits(train.y, train.dependence, seed)]
    if not folds:
        return _svc(train, seed)
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.03, 0.1, 0.5]}
    return GridSearchCV(_svc(train, seed), grid, scoring="balanced_accuracy", cv=folds)


BASELINES: dict[str, Callable[[Examples, int], Any]] = {
    "logistic_regression": lambda _, seed: LogisticRegression(
        class_weight="balanced", max_iter=1000
    ),
    "svc": _svc,
    "tuned_svc": _tuned_svc,
    "balanced_random_forest": lambda _, seed: BalancedRandomForestClassifier(random_state=seed),
    "gradient_boosting": lambda _, seed: HistGradientBoostingClassifier(
        class_weight="balanced", random_state=seed
    ),
}


def check_size(name: str, subject: Subject) -> None:
    if name in MOST_ROWS and len(subject.examples) > MOST_ROWS[name]:
        raise InputError(
            f"The baseline {name} takes at most {MOST_ROWS[name]:,} rows, and {subject.name} has "
            f"{len(subject.examples):,}. Leave it out, or use gradient_boosting."
        )


def run_fold(name: str, subject: Subject, index: int, metrics: Metrics, seed: int) -> FoldResult:
    """Fit the baseline on the fold's training rows, and score it as a recipe is scored."""
    fold, examples, X = subject.folding.folds[index], subject.examples, subject.dataset.X
    train = examples.take(fold.train)
    start = time.perf_counter()
    pipeline = make_pipeline(_encoder(), BASELINES[name](train, seed + 1 + index))
    pipeline.fit(X.iloc[fold.train], train.y)
    seconds = time.perf_counter() - start

    outputs = _outputs(pipeline, X.iloc[fold.held_out])
    if hasattr(pipeline, "predict_proba"):
        probabilities = outputs
    else:
        # As for a recipe that tunes nothing: a cheap fit on the training rows.
        evidence = Evidence(train.y, _outputs(pipeline, X.iloc[fold.train]), train.counts)
        probabilities = calibrate(evidence).probabilities(outputs)

    predictions = predictions_from(
        outputs,
        probabilities,
        known=np.unique(examples.y[fold.train]),
        classes=examples.labels,
        positive=examples.positive,
        truth=examples.y[fold.held_out],
        columns=subject.dataset.columns.iloc[fold.held_out],
    )
    return FoldResult(Scored.of(predictions, metrics), len(train), len(train), 0, seconds)


def _encoder() -> Any:
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MOST_LEVELS, sparse_output=False
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_exclude="number")),
    )


def _outputs(pipeline: Pipeline, X: pd.DataFrame) -> Floats:
    """A column for each class, the largest of which wins."""
    if hasattr(pipeline, "predict_proba"):
        return pipeline.predict_proba(X)
    decisions = pipeline.decision_function(X)
    return np.column_stack([-decisions, decisions]) / 2 if decisions.ndim == 1 else decisions
