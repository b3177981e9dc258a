"""The classifiers that rbfflow is measured against, each taking a raw frame."""

from collections.abc import Callable

from imblearn.ensemble import BalancedRandomForestClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC


def _encoded(classifier: BaseEstimator, keep_missing: bool = False) -> Pipeline:
    filled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        ("passthrough" if keep_missing else filled, make_column_selector(dtype_include="number")),
        (one_hot, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, classifier)


def _lightgbm(class_weight: str | None) -> LGBMClassifier:
    return LGBMClassifier(class_weight=class_weight, n_jobs=1, random_state=0, verbose=-1)


def _svc_grid() -> GridSearchCV:
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.03, 0.1, 0.5]}
    return GridSearchCV(SVC(class_weight="balanced"), grid, scoring="balanced_accuracy", cv=3)


PEERS: dict[str, Callable[[], Pipeline]] = {
    "BalancedRandomForest": lambda: _encoded(BalancedRandomForestClassifier(random_state=0)),
    "LightGBM": lambda: _encoded(_lightgbm(None), keep_missing=True),
    "LightGBM, balanced": lambda: _encoded(_lightgbm("balanced"), keep_missing=True),
    "LightGBM, tuned threshold": lambda: _encoded(
        TunedThresholdClassifierCV(_lightgbm("balanced"), random_state=0), keep_missing=True
    ),
    "Logistic regression": lambda: _encoded(
        LogisticRegression(class_weight="balanced", max_iter=1000)
    ),
    "SVC": lambda: _encoded(SVC(class_weight="balanced")),
    "SVC, 4 × 4 grid": lambda: _encoded(_svc_grid()),
}
