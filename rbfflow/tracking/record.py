"""What a run holds: its params, metrics and tags, as docs/reference/mlflow.md lists them."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import fmean
from typing import Any

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import without_cells
from rbfflow.monitoring.drift import LABELED_FIGURES
from rbfflow.training.fitting import Fit
from rbfflow.training.plan import Choice
from rbfflow.validation.cross_validation import CrossValidation, FoldResult
from rbfflow.validation.scores import CVScores, metric_column

# MLflow shows this tag, in Markdown, at the top of a run's page.
DESCRIPTION = "mlflow.note.content"
LONGEST_VALUE = 5_000
_MAX_KEYED = 100
# The keys without a slash that a run logs beside its scores.
_OWN_KEYS = {
    "imbalance_ratio",
    "rows",
    "sampled_rows",
    "features",
    "resampled_imbalance_ratio",
    "units",
    "fit_seconds",
    *LABELED_FIGURES,
}


@dataclass(frozen=True)
class Record:
    """Values to log in one batch.

    Attributes:
        metrics: One that is None is left out.
        curves: Stepped metrics, as (key, step, value).
    """

    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    curves: tuple[tuple[str, int, float], ...] = ()

    def __or__(self, other: "Record") -> "Record":
        return Record(
            {**self.params, **other.params},
            {**self.metrics, **other.metrics},
            {**self.tags, **other.tags},
            self.curves + other.curves,
        )


def dataset_record(dataset: Dataset, classes: tuple[str, ...]) -> Record:
    """Return the table's name, size, classes and digest."""
    keys = keys_for(classes)
    return Record(
        params={"dataset": dataset.name, "target": dataset.y.name},
        metrics={
            "imbalance_ratio": dataset.imbalance_ratio,
            "rows": dataset.rows,
            "sampled_rows": None if dataset.sample is None else len(dataset.y),
            "features": dataset.features.shape[1],
            **{f"rows/{key}": dataset.class_counts.get(label, 0) for label, key in keys.items()},
        },
        tags={
            "dataset.digest": dataset.digest,
            "dataset.source": dataset.source,
            "version.rbfflow": version("rbfflow"),
            "class_keys": json.dumps(
                {key: label for label, key in keys.items()}, ensure_ascii=False
            ),
        },
    )


def component_params(choices: Iterable[Choice[Any]]) -> Record:
    """Return each component by its bare name, so that runs group by it, and its options."""
    params: dict[str, object] = {}
    tags = {}
    for choice in choices:
        component = choice.component
        params[component.kind] = choice.name
        params |= {f"{component.kind}.{name}": value for name, value in choice.options.items()}
        if component.version:
            tags[f"version.{component.kind}"] = f"{component.package} {component.version}"
    return Record(params, tags=tags)


def metric_params(metrics: Mapping[str, Choice[Any]]) -> Record:
    """Return the metrics' options, and the versions of the packages that they come from."""
    params: dict[str, object] = {}
    tags = {}
    for name, key in keys_for(metrics).items():
        component = metrics[name].component
        params |= {f"metric.{key}.{option}": v for option, v in metrics[name].options.items()}
        if component.version:
            tags[f"version.metric.{key}"] = f"{component.package} {component.version}"
    return Record(params, tags=tags)


def setup_record(cv: CrossValidation) -> Record:
    """Return all that is known before fitting, so that a failed run shows what was tried."""
    params = {
        "encoding": cv.plan.encoding,
        "validation": cv.folding.description,
        "positive": cv.training_set.labels[cv.training_set.positive],
        "seed": cv.seed,
    }
    for key, wanted in (("increasing", 1), ("decreasing", -1)):
        if names := [name for name, way in cv.training_set.constraints.items() if way == wanted]:
            params[key] = ", ".join(names)
    dataset = dataset_record(cv.dataset, cv.training_set.labels)
    return dataset | component_params(cv.plan.choices) | metric_params(cv.metrics) | Record(params)


def metric_keys(names: Iterable[str]) -> dict[str, str]:
    """Return the key that each metric's mean is logged under."""
    return {name: metric_column(key, _OWN_KEYS) for name, key in keys_for(names).items()}


def is_score(key: str) -> bool:
    """Return whether a metric's key is that of a mean score."""
    return key.startswith("metric/") or ("/" not in key and key not in _OWN_KEYS)


def score_metrics(cv_scores: CVScores) -> Record:
    """Return the mean scores, their deviations over folds, and each class's scores."""
    keys = metric_keys(cv_scores.means)
    metrics = {keys.get(name, name): value for name, value in cv_scores.figures.items()}
    metrics |= {f"std/{keys[name]}": std for name, std in cv_scores.std.items()}
    for label, key in keys_for(cv_scores.classes).items():
        metrics |= {f"{name}/{key}": value for name, value in cv_scores.per_class[label]}
    return Record(metrics=metrics)


def fold_metrics(results: list[FoldResult]) -> Record:
    return Record(metrics={"fit_seconds": fmean(result.fit_seconds for result in results)})


def fit_metrics(fit: Fit) -> Record:
    """Return the size, the resampled class counts and the learning curves of the final fit."""
    counts, keys = fit.resampled_counts, keys_for(fit.model.labels).values()
    names = keys_for(name for report in fit.reports for name in report.values)
    return Record(
        metrics={
            "units": len(fit.model.network.units),
            "resampled_imbalance_ratio": counts.max() / counts.min(),
            **{f"resampled_rows/{key}": count for key, count in zip(keys, counts, strict=True)},
        },
        curves=tuple(
            (f"{report.stage}/{names[name]}", report.step, value)
            for report in fit.reports
            for name, value in report.values.items()
        ),
    )


def description_tag(*parts: str) -> Record:
    """Join paragraphs of Markdown. Escapes become entities, as MLflow shows some backslashes."""
    text = without_cells("\n\n".join(filter(None, parts)))
    return Record(tags={DESCRIPTION: re.sub(r"\\(.)", lambda sign: f"&#{ord(sign[1])};", text)})


def notes_tag(notes: Iterable[str]) -> Record:
    text = without_cells("\n".join(notes))
    return Record(tags={"notes": text} if text else {})


_WORDS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "=": "_", "+": "plus", "%": "pct"}
_LONGEST = 80


def keys_for(texts: Iterable[str]) -> dict[str, str]:
    """Return a distinct, readable key for each text: `<=50K` becomes `le_50K`.

    Keys that would collide, if only in a database that ignores case, end in a hash of the text.
    """
    keys = {text: _readable(text) for text in texts}
    uses = Counter(key.casefold() for key in keys.values())
    return {
        text: key if key and uses[key.casefold()] == 1 else f"{key}_{_hash(text)}"
        for text, key in keys.items()
    }


def _readable(text: str) -> str:
    for sign, word in _WORDS.items():
        text = text.replace(sign, word)
    return re.sub(r"[^\w.\-]+|\.\.+|^\.$", "_", text)[:_LONGEST]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def keyed_metrics(name: str, values: Mapping[str, float | None]) -> dict[str, float | None]:
    """Return the first values as metrics named `name/key`, such as one for each column."""
    keys = keys_for(values)
    return {f"{name}/{keys[text]}": values[text] for text in list(values)[:_MAX_KEYED]}


def model_use_record(model_uri: str, source: str, **params: object) -> Record:
    """Return which model was used on which table."""
    tags = {"dataset.source": source} if source else {}
    return Record(
        {"model": model_uri, **params}, tags=tags | {"version.rbfflow": version("rbfflow")}
    )
