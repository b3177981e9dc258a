"""What a run holds: its params, metrics and tags, under the keys that docs/tracking.md lists."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import fmean
from typing import Any

from rbfflow.cuts.decision import Decision
from rbfflow.data.dataset import Dataset
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import MonitorResult, TrainResult
from rbfflow.monitoring.drift import SHIFT_FIGURES, Drift
from rbfflow.plugin.components import parse_spec
from rbfflow.promotion.gate import Promotion
from rbfflow.training.fitting import Fit
from rbfflow.training.plan import Choice
from rbfflow.validation.cross_validation import CrossValidation, FoldResult
from rbfflow.validation.evaluation import Evaluation
from rbfflow.validation.scores import CVScores, metric_column

# MLflow shows this tag, in Markdown, at the top of a run's page.
DESCRIPTION = "mlflow.note.content"
LONGEST_VALUE = 5_000
_MAX_SHIFTS = 100
# The keys without a slash that a run logs beside its scores.
_OWN_KEYS = {
    "imbalance_ratio",
    "rows",
    "sampled_rows",
    "features",
    "resampled_imbalance_ratio",
    "units",
    "fit_seconds",
    *SHIFT_FIGURES,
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


def of_dataset(dataset: Dataset, classes: tuple[str, ...]) -> Record:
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


def of_choices(choices: Iterable[Choice[Any]]) -> Record:
    """Each component by its bare name, so that runs group by it, and each option apart."""
    params: dict[str, object] = {}
    tags = {}
    for choice in choices:
        component = choice.component
        params[component.kind] = choice.name
        params |= {f"{component.kind}.{name}": value for name, value in choice.options.items()}
        if component.version:
            tags[f"version.{component.kind}"] = f"{component.package} {component.version}"
    return Record(params, tags=tags)


def of_metric_choices(metrics: Mapping[str, Choice[Any]]) -> Record:
    params: dict[str, object] = {}
    tags = {}
    for name, key in keys_for(metrics).items():
        component = metrics[name].component
        params |= {f"metric.{key}.{option}": v for option, v in metrics[name].options.items()}
        if component.package != "rbfflow":
            tags[f"version.metric.{key}"] = f"{component.package} {component.version}"
    return Record(params, tags=tags)


def of_cross_validation(cv: CrossValidation) -> Record:
    """All that is known before fitting, so that a failed run shows what was tried."""
    params = {
        "encoding": cv.plan.encoding,
        "validation": cv.folding.description,
        "positive": cv.training_set.labels[cv.training_set.positive],
        "seed": cv.seed,
    }
    dataset = of_dataset(cv.dataset, cv.training_set.labels)
    return dataset | of_choices(cv.plan.choices) | of_metric_choices(cv.metrics) | Record(params)


def of_evaluation(evaluation: Evaluation) -> Record:
    model, classes = evaluation.model, evaluation.classes
    recipe = {kind: spec.partition(":")[0] for kind, spec in model.info.recipe.items()}
    params = {**recipe, "model": evaluation.model_uri, "positive": classes[evaluation.positive]}
    own = Record(params, {"units": len(model.network.units)})
    return of_dataset(evaluation.dataset, classes) | of_metric_choices(evaluation.metrics) | own


def metric_keys(names: Iterable[str]) -> dict[str, str]:
    """The key that each metric's mean is logged under."""
    return {name: metric_column(key, _OWN_KEYS) for name, key in keys_for(names).items()}


def is_score(key: str) -> bool:
    """Whether a metric's key is that of a mean score."""
    return key.startswith("metric/") or ("/" not in key and key not in _OWN_KEYS)


def of_scores(cv_scores: CVScores) -> Record:
    keys = metric_keys(cv_scores.means)
    metrics = {keys.get(name, name): value for name, value in cv_scores.figures.items()}
    metrics |= {f"std/{keys[name]}": std for name, std in cv_scores.std.items()}
    for label, key in keys_for(cv_scores.classes).items():
        metrics |= {f"{name}/{key}": value for name, value in cv_scores.per_class[label]}
    return Record(metrics=metrics)


def of_folds(results: list[FoldResult]) -> Record:
    return Record(metrics={"fit_seconds": fmean(result.fit_seconds for result in results)})


def of_fit(fit: Fit) -> Record:
    """The refit on all rows."""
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


def of_findings(result: TrainResult) -> Record:
    """What a training's checks found: leaks, and how it stands against chance and baselines."""
    metrics: dict[str, float] = {"audit/leaks": len(result.leaks)}
    for each in result.baselines:
        metrics[f"baseline/{each.baseline}/{each.metric}"] = each.score
        metrics[f"difference/{each.baseline}/{each.metric}"] = each.difference
    tags = {"beats_chance": str(result.beats_chance).lower()}
    if result.leaks:
        tags["leaks"] = "\n".join(leak.reason for leak in result.leaks)
    return Record(metrics=metrics, tags=tags)


def of_decision(decision: Decision, origin: str, source: str) -> Record:
    model = decision.model
    name, options = parse_spec(model.info.recipe["threshold"])
    params = {"model": origin, "positive": model.labels[model.positive], "threshold": name}
    figures = {"alert_rate", "recall", "precision", "cost"}
    chosen = (cut.model_dump(include=figures) for cut in decision.cuts if cut.role == "chosen")
    return Record(
        params | {f"threshold.{option}": value for option, value in options.items()},
        next(chosen, {}),
        {"version.rbfflow": version("rbfflow")} | ({"dataset.source": source} if source else {}),
    )


def of_promotion(promotion: Promotion) -> Record:
    figures = {}
    for name, value in promotion.figures.items():
        figures["gate/" + "/".join(keys_for(name.split("/", 1)).values())] = value
    tags = {
        "gate.model": f"models:/{promotion.name}/{promotion.version}",
        "gate.decision": promotion.decision,
        "gate.reason": promotion.reason,
    }
    return Record(metrics=figures, tags=tags)


def of_drift(drift: Drift) -> Record:
    keys = keys_for(drift.feature_shifts)
    largest = list(drift.feature_shifts.items())[:_MAX_SHIFTS]
    return Record(metrics=drift.figures | {f"feature_shift/{keys[k]}": v for k, v in largest})


def of_monitor_job(job: MonitorJob, dataset: str, model_uri: str) -> Record:
    tags = {"dataset.source": job.data, "version.rbfflow": version("rbfflow")}
    return Record({"model": model_uri, "dataset": dataset}, tags=tags)


def of_monitoring(result: MonitorResult) -> Record:
    metrics = dict(result.figures)
    metrics |= {f"training/{name}": then for name, _, then in result.comparison}
    keys = keys_for(column.name for column in result.columns)
    for column in result.columns[:_MAX_SHIFTS]:
        metrics[f"feature_shift/{keys[column.name]}"] = column.shift
        metrics[f"effect/{keys[column.name]}"] = column.effect
    if len(result.per_class) > 2:
        for label, key in list(keys_for(result.per_class).items())[:_MAX_SHIFTS]:
            metrics |= {f"{name}/{key}": value for name, value in result.per_class[label]}
    return Record({"positive": result.positive}, metrics)


def of_prediction(job: PredictJob, model_uri: str) -> Record:
    tags = {"dataset.source": job.data, "version.rbfflow": version("rbfflow")}
    return Record({"model": model_uri, "output": job.output}, tags=tags)


def of_description(*parts: str) -> Record:
    """Paragraphs of Markdown. MLflow's page shows some backslashes, but reads every entity."""
    text = "\n\n".join(filter(None, parts))
    return Record(tags={DESCRIPTION: re.sub(r"\\(.)", lambda sign: f"&#{ord(sign[1])};", text)})


def of_notes(notes: Iterable[str]) -> Record:
    text = "\n".join(notes)
    return Record(tags={"notes": text} if text else {})


_WORDS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "=": "_", "+": "plus", "%": "pct"}
_LONGEST = 80


def keys_for(texts: Iterable[str]) -> dict[str, str]:
    """A distinct, readable key for each text: `<=50K` is `le_50K`, and `fraud` stays `fraud`.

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
