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

from rbfflow.analysis.cross_validation import FoldResult
from rbfflow.analysis.scores import Metrics, Scored, predictions_from
from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError
from rbfflow.plugin.arguments import ValidationScores
from rbfflow.study.subjects import Subject
from rbfflow.training.calibration import calibrate
from rbfflow.training.splits import inner_splits
from rbfflow.training.training_set import TrainingSet

# An SVC's time grows with the square of the rows, or faster.
MAX_ROWS = {"svc": 100_000, "tuned_svc": 20_000}
_MAX_LEVELS = 100


def _svc(train: TrainingSet, seed: int) -> Any:
    return SVC(class_weight="balanced")


def _tuned_svc(train: TrainingSet, seed: int) -> Any:
    folds = [(fold.train, fold.held_out) for fold in inner_splits(train.y, train.dependence, seed)]
    if not folds:
        return _svc(train, seed)
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.03, 0.1, 0.5]}
    return GridSearchCV(_svc(train, seed), grid, scoring="balanced_accuracy", cv=folds)


BASELINES: dict[str, Callable[[TrainingSet, int], Any]] = {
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
    if name in MAX_ROWS and len(subject.training_set) > MAX_ROWS[name]:
        raise InputError(
            f"The baseline {name} takes at most {MAX_ROWS[name]:,} rows, and {subject.name} has "
            f"{len(subject.training_set):,}. Leave it out, or use gradient_boosting."
        )


def run_fold(name: str, subject: Subject, index: int, metrics: Metrics, seed: int) -> FoldResult:
    """Fit the baseline on the fold's training rows, and score it as a recipe is scored."""
    fold, training_set, X = subject.folding.folds[index], subject.training_set, subject.dataset.X
    train = training_set.take(fold.train)
    start = time.perf_counter()
    pipeline = Pipeline(
        [("encode", _encoder()), ("peer", BASELINES[name](train, seed + 1 + index))]
    )
    pipeline.fit(X.iloc[fold.train], train.y, **_weighting(train))
    seconds = time.perf_counter() - start

    outputs = _outputs(pipeline, X.iloc[fold.held_out])
    if hasattr(pipeline, "predict_proba"):
        probabilities = outputs
    else:
        # As for a recipe that tunes nothing: a cheap fit on the training rows.
        fitted, weights = _outputs(pipeline, X.iloc[fold.train]), train.sample_weight
        validation = ValidationScores(train.y, fitted, np.bincount(train.y, weights), weights)
        probabilities = calibrate(validation).probabilities(outputs)

    predictions = predictions_from(
        outputs,
        probabilities,
        known=np.unique(training_set.y[fold.train]),
        classes=training_set.labels,
        positive=training_set.positive,
        dataset=subject.dataset,
        rows=fold.held_out,
    )
    return FoldResult(Scored.of(predictions, metrics), len(train), len(train), 0, seconds)


def _weighting(train: TrainingSet) -> dict[str, Floats]:
    """Weights at a mean of 1 in each class, as some of the peers balance classes by their rows."""
    if (weights := train.sample_weight) is None:
        return {}
    return {
        "peer__sample_weight": weights * (train.counts / np.bincount(train.y, weights))[train.y]
    }


def _encoder() -> Any:
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_LEVELS, sparse_output=False)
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
