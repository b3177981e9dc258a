"""Standard classifiers to compare a network with, each set up for imbalanced classes."""

import time
from collections.abc import Callable
from importlib.util import find_spec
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

from rbfflow.data.arrays import Floats
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, unknown
from rbfflow.model.held_out import ValidationScores
from rbfflow.training.calibration import calibrate
from rbfflow.training.constraints import encoded_directions
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.splits import Fold, inner_splits
from rbfflow.training.training_set import TrainingSet
from rbfflow.validation.scores import Metrics, Scored, predictions_from

# An SVC's time grows with the square of the rows, or faster.
_MAX_ROWS = {"svc": 100_000, "tuned_svc": 20_000}
_MAX_CATEGORIES = 100


def _tuned_svc(train: TrainingSet, seed: int) -> Any:
    folds = [(fold.train, fold.held_out) for fold in inner_splits(train.y, train.dependence, seed)]
    if not folds:
        return SVC(class_weight="balanced")
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.03, 0.1, 0.5]}
    return GridSearchCV(SVC(class_weight="balanced"), grid, scoring="balanced_accuracy", cv=folds)


def _lightgbm(train: TrainingSet, seed: int) -> Any:
    from lightgbm import LGBMClassifier  # An optional dependency.

    # Zero jobs leaves the threads to OpenMP. By default it takes every core, whatever the limit.
    return LGBMClassifier(class_weight="balanced", random_state=seed, n_jobs=0, verbose=-1)


BASELINES: dict[str, Callable[[TrainingSet, int], Any]] = {
    "logistic_regression": lambda _, seed: LogisticRegression(
        class_weight="balanced", max_iter=1000
    ),
    "svc": lambda _, seed: SVC(class_weight="balanced"),
    "tuned_svc": _tuned_svc,
    "balanced_random_forest": lambda _, seed: BalancedRandomForestClassifier(random_state=seed),
    "gradient_boosting": lambda _, seed: HistGradientBoostingClassifier(
        class_weight="balanced", random_state=seed
    ),
    "lightgbm": _lightgbm,
}
# The baselines that can take monotonic constraints, with the parameter that takes them.
CONSTRAINABLE = {"gradient_boosting": "monotonic_cst", "lightgbm": "monotone_constraints"}


def check_name(name: str) -> None:
    """Refuse a baseline that is unknown, or whose package is not installed."""
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    if name == "lightgbm" and find_spec("lightgbm") is None:
        raise InputError("The baseline lightgbm needs its package. Run: pip install lightgbm")


def check_size(name: str, dataset: Dataset) -> None:
    """Refuse a table that would take the baseline too long."""
    if name in _MAX_ROWS and len(dataset.y) > _MAX_ROWS[name]:
        raise InputError(
            f"The baseline {name} takes at most {_MAX_ROWS[name]:,} rows, and {dataset.name} has "
            f"{len(dataset.y):,}. Leave it out, or use gradient_boosting."
        )


def run_fold(
    name: str, dataset: Dataset, training_set: TrainingSet, fold: Fold, metrics: Metrics, seed: int
) -> tuple[Scored, float]:
    """Fit a baseline on the fold's training rows. Return its scores and the fit's seconds."""
    train, start = training_set.take(fold.train), time.perf_counter()
    X, held_out = _tables(dataset, train, fold, seed)
    pipeline = Pipeline([("encode", _encoder()), ("classifier", BASELINES[name](train, seed))])
    if name in CONSTRAINABLE and (directions := encoded_directions(train)):
        # Here too the numeric features are the first encoded columns.
        width = len(_encoder().fit(X).get_feature_names_out())
        ways = [directions.get(column, 0) for column in range(width)]
        pipeline["classifier"].set_params(**{CONSTRAINABLE[name]: ways})
    pipeline.fit(X, train.y, **_weight_params(train))
    seconds = time.perf_counter() - start

    outputs = _outputs(pipeline, held_out)
    if hasattr(pipeline, "predict_proba"):
        probabilities = outputs
    else:
        # As for a recipe that tunes nothing: a cheap fit on the training rows.
        fitted, weights = _outputs(pipeline, X), train.sample_weight
        validation = ValidationScores(train.y, fitted, np.bincount(train.y, weights), weights)
        probabilities = calibrate(validation).probabilities(outputs)

    predictions = predictions_from(
        outputs,
        probabilities,
        known=np.unique(training_set.y[fold.train]),
        classes=training_set.labels,
        positive=training_set.positive,
        dataset=dataset,
        rows=fold.held_out,
    )
    return Scored.of(predictions, metrics), seconds


def _tables(dataset: Dataset, train: TrainingSet, fold: Fold, seed: int) -> list[pd.DataFrame]:
    """Return the training and held-out rows, with dates and text encoded as for a network."""
    others = {name for name, kind in dataset.schema.features.items() if kind in ("date", "text")}
    plain = dataset.features.drop(columns=list(others))
    tables = [plain.iloc[fold.train], train.dependence.as_scored(plain.iloc[fold.held_out])]
    if not others:
        return tables
    with collected_notes():  # The network's own fit reports them.
        encoding, X = ENCODERS["standard"].fit_transform(train, seed)
    terms = zip(encoding.terms, encoding.term_spans, strict=True)
    derived = [n for term, s in terms if others & set(term.inputs) for n in range(s.start, s.stop)]
    encoded = X, encoding.transform(dataset.typed.take(fold.held_out))
    joined = []
    for table, numbers in zip(tables, encoded, strict=True):
        extra = pd.DataFrame(numbers[:, derived], table.index)
        joined.append(pd.concat([table, extra], axis=1, ignore_index=True).add_prefix("x"))
    return joined


def _weight_params(train: TrainingSet) -> dict[str, Floats]:
    """Scale the weights to a mean of 1 in each class, as some baselines balance by row count."""
    if (weights := train.sample_weight) is None:
        return {}
    return {
        "classifier__sample_weight": weights
        * (train.counts / np.bincount(train.y, weights))[train.y]
    }


def _encoder() -> Any:
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    categories = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=False
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )


def _outputs(pipeline: Pipeline, X: pd.DataFrame) -> Floats:
    """Return a score for each row and class. The largest in a row is the prediction."""
    if hasattr(pipeline, "predict_proba"):
        return pipeline.predict_proba(X)
    decisions = pipeline.decision_function(X)
    return np.column_stack([-decisions, decisions]) / 2 if decisions.ndim == 1 else decisions
