"""The resample stage. A sampler sees encoded columns and class indexes, and returns bare rows.

So its options are translated from the user's terms before, and row weights are restored after.
"""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling.base import BaseOverSampler
from sklearn.neighbors import NearestNeighbors

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.errors import InputError, listing, note
from rbfflow.plugin.arguments import Rows
from rbfflow.plugin.contracts import check_resampled, wrap_plugin_errors
from rbfflow.training.plan import Plan
from rbfflow.training.training_set import TrainingSet, find_class

# imbalanced-learn has no error class for rows that offer nowhere to add any, only these words.
_FEW_NEIGHBORS = "Expected n_neighbors <"
_NOTHING_TO_ADD = {
    _FEW_NEIGHBORS: "a class has too few rows",
    "All support vectors are considered as noise": "a class lies wholly among the others",
    "No clusters found with sufficient samples": "no cluster holds enough rows of a class",
    "belong to the majority class": "no row of a class has a neighbor of another",
    "No samples will be generated": "a class is too near its wanted size",
}


def resample(rows: Rows, plan: Plan, seed: int, whole: TrainingSet) -> Rows:
    """Resample the rows. `whole` holds all rows of the fit, as these may be an inner fold's."""
    if not plan.resamples:
        return rows
    with wrap_plugin_errors(plan.resampler, "resample"):
        sampler = copy.deepcopy(plan.resampler.instance)
        for part in _parts(sampler):
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
            if hasattr(part, "sampling_strategy"):
                part.sampling_strategy = _by_index(part.sampling_strategy, whole, rows)
            _check_columns(part)
        result = _run(sampler, rows, plan.resampler.name)
        check_resampled(result, rows)
    X, y = result
    return replace(rows, X=X, y=y, sample_weight=_weights_of(X, y, rows))


def _parts(sampler: Any) -> list[Any]:
    """List the sampler, and once each the samplers and estimators that it holds at any depth."""
    found: dict[int, Any] = {}

    def visit(value: Any) -> None:
        if isinstance(value, list | tuple):
            for item in value:
                visit(item)
        is_part = hasattr(value, "fit_resample") or hasattr(value, "get_params")
        if is_part and id(value) not in found and not isinstance(value, type):
            found[id(value)] = value
            visit(list(getattr(value, "__dict__", {}).values()))

    visit(sampler)
    return list(found.values())


def _by_index(strategy: Any, whole: TrainingSet, rows: Rows) -> Any:
    """Translate a `sampling_strategy` from labels to the class indexes that these rows use.

    An inner fold may lack a class. It gets its share of each size, to be balanced as the whole is.
    """
    labels = whole.classes[np.isin(whole.labels, rows.classes)]
    counts = whole.counts[np.isin(whole.labels, rows.classes)]

    def indexes(keys: Iterable[Any]) -> dict[Any, int]:
        named = {key: _label_of(key, whole) for key in keys}
        return {key: rows.classes.index(n) for key, n in named.items() if n in rows.classes}

    def sizes_for(y: Ints) -> dict[int, int]:
        sizes = strategy(labels[y])
        return {k: sizes[key] for key, k in indexes(sizes).items()}

    if isinstance(strategy, Mapping):
        found = indexes(strategy).items()
        return {k: round(strategy[key] * rows.counts[k] / counts[k]) for key, k in found}
    if isinstance(strategy, list):
        return list(indexes(strategy).values())
    return sizes_for if callable(strategy) else strategy


def _label_of(key: object, whole: TrainingSet) -> str:
    try:
        return whole.labels[find_class(key, whole.classes)]
    except InputError:
        raise InputError(
            f"sampling_strategy names {key!r}, but the classes are {listing(whole.labels)}. "
            "Name each class by its label."
        ) from None


def _check_columns(sampler: Any) -> None:
    """Refuse `categorical_features` by name, as a sampler sees only encoded columns."""
    if (columns := getattr(sampler, "categorical_features", None)) is None:
        return
    name = type(sampler).__name__
    if any(isinstance(column, str) for column in columns):
        raise InputError(
            f"{name} cannot take categorical_features={columns!r}: a resampler is handed encoded "
            "columns, which are numbers without names. Use the resampler 'smote', which takes "
            "nominal columns as they are encoded, or 'duplicate', which makes no new values."
        )
    note(
        f"The categorical_features of {name} are positions among the encoded columns. "
        "Those are the table's own only if it has nothing but numbers, with none missing."
    )


def _run(sampler: Any, rows: Rows, name: str) -> Any:
    """Run the sampler, and go on with a note where a class is too small or too far away."""
    try:
        result = sampler.fit_resample(rows.X, rows.y)
    except (ValueError, RuntimeError) as fault:
        if _FEW_NEIGHBORS in str(fault) and _use_fewer_neighbors(sampler, rows, name):
            return _run(sampler, rows, name)
        reasons = [reason for sign, reason in _NOTHING_TO_ADD.items() if sign in str(fault)]
        if not reasons or not _oversamplers(sampler):
            raise
        note(f"{name} added nothing, as {reasons[0]}. The resampler 'smote' would add rows.")
        return rows.X, rows.y
    adds = sampler in _oversamplers(sampler)
    if adds and any(sampler.sampling_strategy_.values()) and len(result[1]) == len(rows):
        note(f"{name} added nothing, as it found nowhere to. The resampler 'smote' would add rows.")
    return result


def _use_fewer_neighbors(sampler: Any, rows: Rows, name: str) -> bool:
    """Lower the numbers of neighbors to what the rows allow, and return whether any changed."""
    in_class = int(rows.counts.min()) - 1
    limits = {"k_neighbors": in_class, "n_neighbors": in_class, "m_neighbors": len(rows) - 1}
    lowered = False
    for part in _oversamplers(sampler):
        for option, most in limits.items():
            if isinstance(asked := getattr(part, option, None), int) and asked > most > 0:
                note(f"{name} used {most} of the {asked} neighbors asked for: there are no more.")
                setattr(part, option, most)
                lowered = True
    return lowered


def _oversamplers(sampler: Any) -> list[Any]:
    return [part for part in _parts(sampler) if isinstance(part, BaseOverSampler)]


def _weights_of(X: Floats, y: Ints, original: Rows) -> Floats | None:
    """Give each row the weight of the nearest original row of its class, which may be itself.

    Original rows that are alike cannot be told apart afterwards, so they share their mean weight.
    """
    if original.sample_weight is None:
        return None
    weights = np.empty(len(y))
    for k in range(original.n_classes):
        own = original.y == k
        before, after = original.X[own], X[y == k]
        keys = _hashes(before)
        by_row = pd.Series(original.sample_weight[own]).groupby(keys).mean()
        wanted = _hashes(after)
        if (new := ~np.isin(wanted, keys)).any():
            nearest = NearestNeighbors(n_neighbors=1).fit(before).kneighbors(after[new])[1]
            wanted[new] = keys[nearest[:, 0]]
        weights[y == k] = by_row.loc[wanted]
    return weights


def _hashes(X: Floats) -> Any:
    frame = pd.DataFrame(X, dtype=np.float64)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy(copy=True)
