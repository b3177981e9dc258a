"""Move a trained model's threshold, without refitting it."""

from dataclasses import asdict, dataclass, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from rbfflow.cuts.table import Cut, CutTable, Prices
from rbfflow.data.categories import as_categories, spelled_as
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, listing, note, quoted_cell
from rbfflow.data.frames import as_frame, find, is_frame, named, plain
from rbfflow.data.numbers import DecimalMarks, NumberRule
from rbfflow.data.queue import Capacity, capacities, judged_cases, periods_of
from rbfflow.io.history import log_frames
from rbfflow.io.reading import read_frame
from rbfflow.io.source import IN_MEMORY, Source, validated
from rbfflow.model.decision import RowCosts
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.model import Model, is_unanswered
from rbfflow.model.reliance import note_unanswered
from rbfflow.plugin.components import Component, parse_spec
from rbfflow.plugin.hookspecs import Threshold
from rbfflow.training.classifier import RBFClassifier, checked_rows, checked_weights, model_of
from rbfflow.training.plan import Choice, choose, is_per_row
from rbfflow.training.stages import fit_offsets
from rbfflow.validation.evaluation import read_labeled, training_overlap

_UNSPECIFIED = Source(data=IN_MEMORY)


@dataclass(frozen=True, repr=False)
class Decision:
    """A table of thresholds, and the model with the chosen one. It prints as the table.

    Attributes:
        model: The same network and probabilities, at the new threshold if one was asked for.
        cuts: The figures of each threshold, from the fewest alerts to the most.
        measured_on: The rows behind the figures, in words.
        costs: What a threshold's `cost` counts, in words.
        capacities: What so many reviews a day catch, if the rows have dates.
        dataset: The labeled table, if one was read.
    """

    model: Model
    cuts: tuple[Cut, ...]
    measured_on: str
    costs: str
    capacities: tuple[Capacity, ...] = ()
    dataset: Dataset | None = None

    def to_json(self) -> dict[str, Any]:
        """Return what `rbfflow decide --json` prints.

        Keys:
            positive: The label of the positive class.
            threshold: The rule of the model's threshold: the new one, if one was asked for.
        """
        return {
            "positive": self.model.labels[self.model.positive],
            "threshold": self.model.info.recipe["threshold"],
            "measured_on": self.measured_on,
            "costs": self.costs,
            "cuts": [cut.model_dump(mode="json") for cut in self.cuts],
            "capacities": [asdict(each) for each in self.capacities],
        }

    def __repr__(self) -> str:
        rows = [["Threshold", "Alerts per 1,000", "Recall", "Precision", "Cost per 1,000", ""]]
        for cut in self.cuts:
            figures = [f"{value} ({bounds})" if bounds else value for value, bounds in cut.cells]
            role = cut.role and cut.role.replace("cut", "threshold")
            rows.append([cut.threshold, *figures, f"← {role}" if role else ""])
        label = self.model.labels[self.model.positive]
        heading = f"Thresholds for {label!r} on {self.measured_on}, with 95% intervals."
        lines = [heading, "", *_aligned(rows), "", f"Costs are {self.costs}."]
        if self.capacities:
            names = ["Reviews a day", "Caught a day", "Recall", "Precision"]
            lines += ["", *_aligned([names, *(each.cells for each in self.capacities)])]
            lines += ["", "rbfflow predict --top N --per day writes such a queue."]
        return "\n".join(lines)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@dataclass(frozen=True)
class _ColumnCost:
    """A missed row costs its amount, and a review a fixed sum."""

    column: str
    review: PositiveFloat


@dataclass(frozen=True, eq=False)
class _ScoredRows:
    """The rows that thresholds are measured on. Stored scores come without `columns`."""

    scores: ValidationScores
    description: str
    columns: pd.DataFrame | None = None
    source: Source = _UNSPECIFIED
    dataset: Dataset | None = None


def decide(
    model: Model | RBFClassifier,
    data: Any = None,
    y: Any = None,
    *,
    threshold: str | Threshold | None = None,
    cost: str | None = None,
    sample_weight: Any = None,
    history: Any = None,
    one_per: str | None = None,
) -> Decision:
    """Tabulate what each threshold would flag, catch and cost, and optionally apply one.

    Args:
        model: A fitted `RBFClassifier`, or what `load_model` returns. It is left as it is.
        data: Labeled rows that the model has not seen: a path, a frame or a `Dataset`. Without
            them, the held-out scores that the model keeps from its training.
        y: The labels, if `data` holds only features.
        threshold: Any threshold, or one that depends on each row's amount, such as
            `cost:column=amount,review=25`.
        cost: What the table counts as cost: `ratio=20`, or `column=amount,review=25`.
        sample_weight: How much each row of `data` counts.
        history: The earlier rows as a frame, for a model that was trained with entities.
        one_per: A column, such as a card, whose rows of one day make one review.

    Examples:
        >>> import rbfflow
        >>> data = rbfflow.load("sklearn:breast_cancer")
        >>> model = rbfflow.RBFClassifier(designer="kmeans:units=8", random_state=0)
        >>> decision = rbfflow.decide(model.fit(data.X, data.y), threshold="recall:minimum=0.95")
        >>> [round(cut.recall, 2) for cut in decision.cuts if cut.role == "chosen"]
        [0.95]
        >>> bool((decision.model.predict_proba(data.X) == model.predict_proba(data.X)).all())
        True
    """
    if isinstance(model, RBFClassifier) and data is not None and y is not None:
        data = checked_rows(model, data)
    trained = model_of(model)
    if data is None and any(each is not None for each in (y, sample_weight, history, one_per)):
        raise InputError(
            "y, sample_weight, history and one_per are about data, and none was given."
        )
    if history is not None and isinstance(data, str | PathLike):
        data = pd.concat(log_frames(Source(data=fspath(data)), trained.schema), ignore_index=True)
    data = trained.with_history(data, history)
    rule, pricing = check_rules(threshold, cost)
    rows = _stored_rows(trained) if data is None else _score_rows(trained, data, y, sample_weight)
    chosen = trained if rule is None else _with_threshold(trained, rule, rows)
    table = CutTable(rows.scores, trained.positive, _prices(pricing, chosen, rows))
    marked = [_measure(table, trained, rows, trained.info.recipe["threshold"], "current")]
    if rule is not None:
        spec = threshold if isinstance(threshold, str) else rule.spec
        marked.append(_measure(table, chosen, rows, spec, "chosen"))
    cuts = table.cuts([cut for cut in marked if cut is not None])
    daily = _capacities(trained, rows, one_per)
    costs = table.prices.description
    return Decision(chosen, tuple(cuts), rows.description, costs, daily, rows.dataset)


def _capacities(model: Model, rows: _ScoredRows, one_per: str | None) -> tuple[Capacity, ...]:
    """Measure daily capacities on the user's rows, or return those that training measured."""
    if rows.columns is None:
        return model.info.capacities
    try:
        days = periods_of(rows.columns, "day", model.schema.time)
    except InputError:
        if one_per is None:
            return ()
        raise
    entities = one_per and rows.columns[find(one_per, list(rows.columns))]
    scores = model.calibration.probabilities(rows.scores.outputs)[:, model.positive]
    return capacities(judged_cases(scores, rows.scores.y == model.positive, None, days, entities))


def check_rules(
    threshold: str | Threshold | None, cost: str | None
) -> tuple[Choice[Any] | None, Choice[Any] | None]:
    """Parse the threshold and the costs. This needs no table, so faults are found early."""
    pricing = None if cost is None else _choose(f"cost:{cost.removeprefix('cost:')}")
    return None if threshold is None else _choose(threshold), pricing


def _choose(threshold: str | Threshold) -> Choice[Any]:
    if not (isinstance(threshold, str) and is_per_row(threshold)):
        return choose("threshold", threshold)
    component, given = Component("threshold", "cost", _ColumnCost), parse_spec(threshold)[1]
    return Choice(component, component.resolve(given), component.create(given))


def _stored_rows(model: Model) -> _ScoredRows:
    if (kept := model.info.held_out) is None:
        raise InputError(
            "This model keeps no held-out scores: it is of format 1, or its training held no rows "
            "out. Give DATA: labeled rows that it has not seen."
        )
    return _ScoredRows(kept.widened(), f"{len(kept.y):,} rows that were held out in training")


def _score_rows(model: Model, data: Any, y: Any, sample_weight: Any) -> _ScoredRows:
    """Score the user's labeled rows, leaving out those of classes that the model lacks."""
    if y is not None:
        outputs, name, dataset = model.outputs(data), "the table", None
        columns = named(as_frame(data)) if is_frame(data) else model.schema.read(data).to_frame()
    else:
        dataset = _read_dataset(model, data)
        outputs, name = model.outputs(dataset.read_by(model.schema)), dataset.name
        y, columns = dataset.y, dataset.columns
        sample_weight = dataset.weights if sample_weight is None else sample_weight
    weights = np.ones(len(outputs)) if sample_weight is None else checked_weights(sample_weight)
    labels = spelled_as(as_categories(pd.Series(np.asarray(y).ravel())), model.labels)
    if not len(outputs) == len(labels) == len(weights):
        raise InputError(f"The table has {len(outputs):,} rows. Give each one label and weight.")
    classes = pd.Index(model.labels).get_indexer(labels)
    if (classes < 0).any():
        strange = listing(labels[classes < 0].unique(), quote=quoted_cell)
        note(f"Left out, as the model has no such class: {strange}.")
    empty = is_unanswered(outputs)
    note_unanswered(empty.sum(), len(empty), "The table leaves them out.")
    kept = (classes >= 0) & (weights > 0) & ~empty
    classes, weights = classes[kept], weights[kept]
    if not 0 < np.count_nonzero(classes == model.positive) < len(classes):
        raise InputError(
            f"A threshold needs rows of {model.labels[model.positive]!r} and of another of the "
            f"model's classes, and {name} holds {listing(labels.cat.categories)}. "
            "Give a table with both."
        )
    weights = weights / weights.mean()
    totals = np.bincount(classes, weights, len(model.labels))
    # Thresholds may divide by a class's size. An absent class gets a size too small to matter.
    counts = np.where(totals > 0, totals, 1e-9)
    scores = ValidationScores(classes, outputs[kept], counts, weights if np.ptp(weights) else None)
    if (group := model.info.split.get("group")) in columns:
        groups = pd.factorize(columns[group][kept], use_na_sentinel=False)[0]
        scores = replace(scores, clusters=groups)
    source = data if isinstance(data, Source) else _UNSPECIFIED
    return _ScoredRows(scores, f"{len(classes):,} rows of {name}", columns[kept], source, dataset)


def _read_dataset(model: Model, data: Any) -> Dataset:
    if isinstance(data, str | PathLike):
        data = validated(Source, {"data": fspath(data)})
    if isinstance(data, Dataset):
        dataset = replace(data, notes=())
    elif isinstance(data, Source):
        dataset = read_labeled(data, model)
    elif model.schema.target is None or not is_frame(data):
        raise InputError("The model cannot find the labels in this table. Give them as y.")
    else:
        dataset = read_frame(data, _UNSPECIFIED, model.schema)
    _, overlap_notes = training_overlap(model, dataset)
    for message in (*dataset.notes, *overlap_notes):
        note(message)
    return dataset


def _with_threshold(model: Model, rule: Choice[Any], rows: _ScoredRows) -> Model:
    info = replace(model.info, recipe=model.info.recipe | {"threshold": rule.spec})
    if isinstance(rule.instance, _ColumnCost):
        return replace(model, costs=_row_costs(rule.instance, model, rows), info=info)
    offsets = fit_offsets(rule, rows.scores, model.positive)
    return replace(model, offsets=offsets, costs=None, info=info)


def _row_costs(cost: _ColumnCost, model: Model, rows: _ScoredRows) -> RowCosts:
    """Find the column of amounts, and the rule to read it by: the model's, or an inferred one."""
    rules = model.input_schema.rules
    if rows.columns is None and cost.column not in rules:
        raise InputError(
            f"{cost.column!r} is not one of the model's features, so it has no rule for reading "
            "that column. Give DATA that has it."
        )
    name = find(cost.column, list(rules if rows.columns is None else rows.columns))
    rule = rules.get(name)
    if rule is None and rows.columns is not None:
        column, reading = plain(rows.columns[name]), model.schema.reading
        missing = rows.source.missing or reading.get("missing") or ()
        marks = DecimalMarks.of(
            [column], missing, rows.source.decimal, settled="decimal" in reading
        )
        marks = marks if marks.proven else DecimalMarks(frozenset(reading.get("decimal", "")))
        found = NumberRule.infer(column, marks, missing, required=False)
        rule = found[0] if found else None
    if not isinstance(rule, NumberRule):
        raise InputError(f"{name!r} does not hold amounts. Name a column of numbers.")
    return RowCosts(name, rule, cost.review)


def _prices(pricing: Choice[Any] | None, model: Model, rows: _ScoredRows) -> Prices:
    """Return the costs that were asked for, else those of the model's threshold, else balanced."""
    own = model.info.recipe["threshold"]
    if pricing is None and own.startswith("cost:") and not (model.costs and rows.columns is None):
        pricing = _choose(own)
    if pricing is None:
        return Prices.balanced(rows.scores, model.positive)
    if not isinstance(pricing.instance, _ColumnCost):
        return Prices.of_ratio(pricing.instance.ratio)
    if rows.columns is None:
        raise InputError("A model's held-out scores have no amounts. Give DATA that has them.")
    costs = _row_costs(pricing.instance, model, rows)
    amounts = costs.amounts(rows.columns)
    if (unknown := np.isnan(amounts)).all():
        raise InputError(f"{costs.column!r} is empty. Name a column of amounts.")
    if unknown.any():
        note(f"In the costs, a row with no value in {costs.column!r} has the median amount.")
    words = (
        f"in the units of {costs.column!r}: a miss costs its own, and a review {costs.review:,g}"
    )
    return Prices(np.where(unknown, np.nanmedian(amounts), amounts).clip(0), words, costs.review)


def _measure(table: CutTable, model: Model, rows: _ScoredRows, spec: str, role: str) -> Cut | None:
    """Measure a model's own threshold, unless it needs amounts that the rows lack."""
    amounts = None
    if model.costs is not None:
        if rows.columns is None:
            note(
                f"Held-out scores have no amounts, so the table lacks {spec}. Give DATA to see it."
            )
            return None
        with collected_notes():  # `_prices` has already reported on this column.
            amounts = model.costs.amounts(rows.columns)
    return table.measure(spec, model.winners(rows.scores.outputs, amounts) == model.positive, role)
