"""Export of a model as an ONNX graph, from typed columns to labels.

Each function translates one step of `Model.predict`, with the small graph builder at the end.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats
from rbfflow.data.categories import MISSING_WORDS, TRUTHS, CategoryRule
from rbfflow.data.dates import DateRule
from rbfflow.data.errors import InputError, collected_notes, listing, note
from rbfflow.data.files import replacing
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Rule, Schema, names_of
from rbfflow.data.zones import LOCAL, transitions
from rbfflow.model.decision import LEAST_RATIO
from rbfflow.model.model import Model
from rbfflow.model.network import LOWEST_EXPONENT, Network, Units
from rbfflow.model.reliance import Reliance
from rbfflow.model.terms import (
    DAY,
    FARTHEST,
    HOUR,
    YEAR,
    Calendar,
    Crossing,
    Interval,
    Key,
    Levels,
    Scaling,
)

# Old versions, which most runtimes read.
_IR_VERSION = 8
_ML = "ai.onnx.ml"
_RUNTIME = "com.microsoft"
_OPSETS = {"": 17, _ML: 2, _RUNTIME: 1}

_OUTPUTS = ("prediction", "probabilities")
_LABEL_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
# The label of a row with no answer, by type. Only its probabilities can always be NaN.
_NO_LABEL = {"b": False, "i": np.iinfo(np.int64).min, "f": np.nan, "O": ""}
# Above this many categories, other spellings of them would make the graph too large.
_MAX_RESPELT_LEVELS = 1_000
# The rounding error in a probability above which the user is told.
_TOLERANCE = 1e-4


def export(model: Any, path: str | PathLike[str]) -> None:
    """Write a model as an ONNX file, whole or not at all. Needs the extra `rbfflow[onnx]`.

    The graph has an input of shape (rows, 1) for each column, and the outputs `prediction` and
    `probabilities`. Its metadata says how to pass each column. A row that gets no answer has NaN
    for its probabilities. Rare categories are matched by hash, with onnxruntime's `MurmurHash3`.

    Args:
        model: A fitted `RBFClassifier`, or what `load_model` returns.
        path: The file to write.

    Examples:
        >>> import onnxruntime, rbfflow
        >>> data = rbfflow.load("sklearn:iris")
        >>> model = rbfflow.RBFClassifier(designer="kmeans:units=9", random_state=0)
        >>> rbfflow.export(model.fit(data.X, data.y), "iris.onnx")
        >>> row = {name: [[value]] for name, value in data.X.iloc[0].items()}
        >>> onnxruntime.InferenceSession("iris.onnx").run(["prediction"], row)[0].tolist()
        ['setosa']
    """
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model):
        raise InputError(
            f"Cannot export this {type(model).__name__}. Give a fitted RBFClassifier, or what "
            "rbfflow.load_model returns."
        )
    if texts := names_of(fitted.schema.features, "text"):
        raise InputError(
            f"The model reads {listing(texts)} as free text, which ONNX's standard operators "
            "cannot split into words and letters. Train it with --drop for each such column, or "
            "serve it through MLflow."
        )
    if (error := _rounding_error(fitted)) > _TOLERANCE:
        note(
            "Some units are so narrow or so heavily weighted that rounding may move a probability "
            f"by {min(error, 1):.0e}, in ONNX as in Python. Fewer units may help."
        )
    content = _translated(fitted)
    with replacing(Path(path)) as draft:
        draft.write_bytes(content)


def _rounding_error(model: Model) -> float:
    """Estimate the most that rounding moves a probability, from the unit that is worst off."""
    units, weights = model.network.units, np.abs(model.network.weights).max(axis=1)
    errors = units.float32_error * (np.finfo(np.float64).eps / np.finfo(np.float32).eps)
    return float(abs(model.calibration.slope) * (errors * weights).max())


def _translated(model: Model) -> bytes:
    """Build the model's graph, and return the bytes of its file."""
    names = _input_names(model.input_schema)
    graph = _Graph(names.values())
    columns = _Columns(graph, model.input_schema, names)
    outputs = _outputs(model.network, _encoded(model, columns))
    logits = outputs * float(model.calibration.slope) + model.calibration.intercepts
    probabilities = logits.apply("Softmax", axis=1)
    shifted = _shifted(model, outputs, probabilities, columns)
    winners = shifted.apply("ArgMax", axis=1, keepdims=0)
    classes = _typed_labels(model)
    labels = np.append(classes, np.array(_NO_LABEL[classes.dtype.kind], classes.dtype))
    if model.reliance is not None:
        unanswered = _unanswered(model, model.reliance, columns)
        probabilities = unanswered.where(np.nan, probabilities)
        winners = unanswered.apply("Squeeze", np.array([1], np.int64)).where(len(classes), winners)
    graph.output("prediction", graph.node("Gather", labels, winners), classes.dtype)
    graph.output("probabilities", probabilities, np.float64, len(classes))
    return graph.serialized(_metadata(model, names))


def _typed_labels(model: Model) -> NDArray[Any]:
    dtype = _LABEL_TYPES.get(model.classes_.dtype.kind)
    return model.classes_.astype(dtype) if dtype else np.array(model.labels, object)


def _input_names(schema: Schema) -> dict[str, str]:
    """Name each input after its column, with an underscore added if an output has that name."""
    names = {name: name for name in schema.rules}
    for name in (name for name in _OUTPUTS if name in names):
        while names[name] in schema.rules:
            names[name] += "_"
        note(f"An output is named {name!r}, so the input for that column is {names[name]!r}.")
    return names


def _metadata(model: Model, names: dict[str, str]) -> dict[str, str]:
    inputs = [
        {"name": names[column], "column": column, "kind": rule.kind} | _how_to_pass(rule)
        for column, rule in model.input_schema.rules.items()
    ]
    return {
        "inputs": json.dumps(inputs, ensure_ascii=False),
        "classes": json.dumps(model.labels, ensure_ascii=False),
        "positive": model.labels[model.positive],
    }


def _how_to_pass(rule: Rule) -> dict[str, str]:
    if rule.kind == "numeric":
        value = "a share: 45% is 0.45" if rule.unit == "%" else "the number"
    elif rule.kind == "date":
        clock = "on the time's own clock" if rule.zone == LOCAL else "UTC"
        value = "seconds" if rule.duration else f"seconds since 1970-01-01 00:00 {clock}"
    else:
        return {"type": "string", "value": "the level, as training spelled it", "gap": ""}
    return {"type": "double", "value": value, "gap": "NaN"}


class _Columns:
    """The inputs, as the column rules read them."""

    def __init__(self, graph: _Graph, schema: Schema, names: dict[str, str]) -> None:
        self._rules: dict[str, Any] = dict(schema.rules)
        self._inputs = {
            column: graph.input(names[column], object if kind == "nominal" else np.float64)
            for column, kind in schema.features.items()
        }
        for column, rule in schema.rules.items():
            if rule.kind == "date":
                self._inputs[column] = _on_clock(column, rule, self._inputs[column])
        # Several steps may read the same column.
        self.numbers, self.codes = cache(self._numbers), cache(self._codes)

    def _numbers(self, *names: str) -> _Tensor:
        """Join numbers or dates side by side, with NaN for infinity and for missing markers."""
        values = _hstack([self._inputs[name] for name in names])
        markers = pd.DataFrame([_missing_markers(name, self._rules[name]) for name in names])
        for one_of_each in markers.to_numpy(np.float64).T:
            values = values.apply("Equal", one_of_each).where(np.nan, values)
        return values.apply("Abs").apply("Less", np.inf).where(values, np.nan)

    def _codes(self, name: str, levels: Levels) -> _Tensor:
        """Map a nominal input to its codes. A spelling that is not listed counts as unseen."""
        rule, unseen = self._rules[name], len(levels.levels) + 1
        spellings, cells = _spellings(rule), self._inputs[name]
        with collected_notes():
            codes = levels.codes(rule.read(pd.Series(spellings, dtype=object))).tolist()
        known = {text: code for text, code in zip(spellings, codes, strict=True) if code != unseen}
        if "None" in known and known["None"] < len(levels.levels):
            note(f"onnxruntime takes None for the category 'None' of {name!r}. Pass '' if missing.")
        # onnxruntime makes text of Python's missing values.
        known = dict.fromkeys(("None", "nan", "<NA>"), len(levels.levels)) | known
        by_text = cells.mapped(known, unseen)
        if not levels.hashed:
            return by_text
        hashes = cells.apply("MurmurHash3", domain=_RUNTIME, seed=0, positive=1).cast(np.int64)
        by_hash = hashes.mapped(levels.hashed, unseen)
        return by_text.apply("Equal", np.int64(unseen)).where(by_hash, by_text)


def _on_clock(name: str, rule: DateRule, seconds: _Tensor) -> _Tensor:
    """Turn seconds in UTC into those of the rule's zone, with NaN for a placeholder."""
    if rule.no_dates:
        starts, ends = np.array(rule.no_dates).T
        within = seconds.apply("Greater", starts).apply("And", seconds.apply("Less", ends))
        found = within.cast(np.float64) @ np.ones((len(starts), 1))
        seconds = found.apply("Greater", 0.0).where(np.nan, seconds)
    if rule.zone == LOCAL:
        note(f"{name!r} has times of many zones. Pass each as seconds on its own clock, not UTC.")
    if rule.zone in (None, LOCAL, "UTC"):
        return seconds
    instants, offsets = transitions(rule.zone)
    passed = seconds.apply("GreaterOrEqual", np.append(-np.inf, instants)).cast(np.float64)
    return seconds + passed @ np.diff(offsets, prepend=0)[:, None]


def _missing_markers(name: str, rule: NumberRule | DateRule) -> list[float]:
    """Return the values that `--missing` named, such as −999 or 1900-01-01, as numbers."""
    values = []
    for word in (word for word in rule.missing if word not in MISSING_WORDS):
        with suppress(ValueError), collected_notes():
            if rule.kind == "numeric":
                values.append(float(word.replace(rule.decimal or ".", ".")))
            else:
                values.append(replace(rule, missing=()).read(pd.Series([word], name=name))[0])
    return values


def _spellings(rule: CategoryRule) -> list[str]:
    """List the likely spellings of the categories, as a graph can neither trim nor fold case."""
    respelt = rule.levels if len(rule.levels) <= _MAX_RESPELT_LEVELS else ()
    spellings = list(rule.levels)
    for text in ("", *rule.missing, *respelt, *TRUTHS, "0", "1"):
        spellings += [text, text.lower(), text.upper(), text.title(), text.capitalize()]
        spellings += [f" {text}", f"{text} ", f" {text} ", f"{text}.0", text.lstrip("0")]
    return list(dict.fromkeys(spellings))


def _encoded(model: Model, columns: _Columns) -> _Tensor:
    encoding, kinds = model.encoding, model.schema.features
    numeric = names_of(kinds, "numeric")
    blocks = [_scaled(encoding.scaling, columns.numbers(*numeric))] if numeric else []
    for name, lookup in zip(names_of(kinds, "nominal"), encoding.lookups, strict=True):
        blocks.append(_rows_of(lookup.table, columns.codes(name, lookup)))
    X = _hstack(blocks + [TERMS[type(term)](term, columns) for term in encoding.terms])
    limits = encoding.limits
    return X if limits is None else X.apply("Max", limits[0]).apply("Min", limits[1])


def _scaled(scaling: Scaling, numbers: _Tensor) -> _Tensor:
    missing = numbers.apply("IsNaN")
    filled = missing.where(scaling.fill, numbers)
    if scaling.bounds is not None:
        filled = filled.apply("Max", scaling.bounds[0]).apply("Min", scaling.bounds[1])
    scaled = (filled - scaling.center) / scaling.scale
    scaled = (_asinh(scaled) if scaling.tamed else scaled).apply("Clip", -FARTHEST, FARTHEST)
    if not len(scaling.flagged):
        return scaled
    return _hstack([scaled, missing.cast(np.float64).columns(scaling.flagged)])


def _asinh(x: _Tensor) -> _Tensor:
    """Compute asinh in double precision, which onnxruntime's own operator lacks."""
    size = x.apply("Abs").apply("Min", 1e150)
    return (size + (size * size + 1.0).apply("Sqrt")).apply("Log") * x.apply("Sign")


def _rows_of(table: Floats, codes: _Tensor) -> _Tensor:
    return codes.graph.node("Gather", table, codes).apply("Squeeze", np.array([1], np.int64))


def _calendar(term: Calendar, columns: _Columns) -> _Tensor:
    seconds = columns.numbers(*term.inputs)
    return _scaled(term.scaling, _hstack([CALENDAR_PARTS[part](seconds) for part in term.parts]))


def _interval(term: Interval, columns: _Columns) -> _Tensor:
    start, end = map(columns.numbers, term.inputs)
    return _scaled(term.scaling, (end - start) / float(DAY))


def _crossing(term: Crossing, columns: _Columns) -> _Tensor:
    first, *second = (_key_codes(key, columns) for key in term.keys)
    cells = first * np.int64(2**31) + second[0] if second else first
    places = {int(cell): place for place, cell in enumerate(term.cells)}
    return _rows_of(term.table, cells.mapped(places, len(places)))


def _key_codes(key: Key, columns: _Columns) -> _Tensor:
    if key.levels is not None:
        return columns.codes(key.name, key.levels)
    seconds = columns.numbers(key.name)
    steps = (seconds / float(key.step)).apply("Floor").apply("Clip", 1 - 2.0**30, 2.0**30 - 1)
    return seconds.apply("IsNaN").where(0.0, steps + 2.0**30).cast(np.int64)


TERMS: dict[type, Callable[[Any, _Columns], _Tensor]] = {
    Calendar: _calendar,
    Interval: _interval,
    Crossing: _crossing,
}
CALENDAR_PARTS: dict[str, Callable[[_Tensor], _Tensor]] = {
    "position": lambda seconds: seconds,
    "hour": lambda seconds: seconds % DAY / float(HOUR),
    "weekday": lambda seconds: ((seconds / float(DAY)).apply("Floor") + 3.0) % 7,
    "day of the year": lambda seconds: seconds % YEAR / float(DAY),
}


def _outputs(network: Network, X: _Tensor) -> _Tensor:
    """Compute the network's outputs by the units' expansion, as `Units.activations` does."""
    origin, matrix = network.units.expansion
    coefficients, constants = matrix[:-1].T, matrix[-1:].T
    shifted = X - origin
    squares = shifted * shifted
    if network.units.widths.ndim == 1:
        squares = squares @ np.ones((len(origin), 1))
    # A product's right operand is copied on every run, so the large matrix goes on the left.
    exponents = X.graph.node("Gemm", coefficients, _hstack([shifted, squares]), constants, transB=1)
    for squares in _ramp_squares(network.units, X):
        exponents -= squares
    activations = exponents.apply("Clip", LOWEST_EXPONENT, 0.0).apply("Exp")
    return activations.apply("Gemm", network.weights, network.bias, transA=1)


def _ramp_squares(units: Units, X: _Tensor) -> Iterator[_Tensor]:
    """Yield the −log of every unit's first one-sided factor as (units, rows), and so on."""
    ramps = units.ramps
    ranks = np.arange(len(ramps)) - np.searchsorted(ramps.units, ramps.units)
    for rank in np.unique(ranks):
        # One more factor, of no slope, serves the units that have no more.
        some = np.append(np.flatnonzero(ranks == rank), 0)
        slopes, places = np.append(ramps.slopes[some[:-1]], 0), np.full(len(units), len(some) - 1)
        places[ramps.units[some[:-1]]] = np.arange(len(some) - 1)
        values = X.apply("Transpose").apply("Gather", ramps.columns[some])
        gaps = ((values - ramps.centers[some, None]) * slopes[:, None]).apply("Min", 0.0)
        yield (gaps * gaps).apply("Gather", places)


def _unanswered(model: Model, reliance: Reliance, columns: _Columns) -> _Tensor:
    kinds = model.schema.features
    numbers, nominal = [n for n in kinds if kinds[n] != "nominal"], names_of(kinds, "nominal")
    blocks = [columns.numbers(*numbers).apply("IsNaN")] if numbers else []
    for name, lookup in zip(nominal, model.encoding.lookups, strict=True):
        blocks.append(columns.codes(name, lookup).apply("Equal", np.int64(len(lookup.levels))))
    missing, order = _hstack(blocks), pd.Index(kinds).get_indexer(pd.Index(numbers + nominal))
    lacking = missing.cast(np.float64) @ (reliance.shares * reliance.complete)[order, None]
    held = missing.apply("Not").cast(np.float64) @ reliance.shares[order, None]
    return lacking.apply("Greater", held)


def _shifted(model: Model, outputs: _Tensor, probabilities: _Tensor, columns: _Columns) -> _Tensor:
    scores, costs, positive = outputs + model.offsets, model.costs, model.positive
    if costs is None:
        return scores
    amounts, others = columns.numbers(costs.column), np.arange(len(model.classes_)) != positive
    ratio = probabilities.columns([positive]) * amounts / float(costs.review)
    rival = scores.columns(np.flatnonzero(others)).apply("ReduceMax", axes=[1])
    own = rival + ratio.apply("Max", LEAST_RATIO).apply("Log")
    return amounts.apply("IsNaN").apply("Or", others).where(scores, own)


@dataclass(frozen=True, eq=False)
class _Tensor:
    """A value in a graph. An operand is another tensor, or else is made a constant."""

    graph: _Graph
    name: str

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> _Tensor:
        return self.graph.node(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> _Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> _Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> _Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> _Tensor:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> _Tensor:
        return self.apply("MatMul", other)

    def __mod__(self, period: float) -> _Tensor:
        """Take the remainder as numpy does, never negative. ONNX has only C's for floats."""
        rest = self.apply("Mod", float(period), fmod=1)
        return rest.apply("Less", 0.0).where(rest + float(period), rest)

    def where(self, chosen: Any, otherwise: Any) -> _Tensor:
        return self.apply("Where", chosen, otherwise)

    def cast(self, dtype: type) -> _Tensor:
        return self.apply("Cast", to=np.dtype(dtype))

    def columns(self, places: Iterable[int]) -> _Tensor:
        return self.apply("Gather", np.array(list(places), np.int64), axis=1)

    def mapped(self, codes: Mapping[str, int] | Mapping[int, int], default: int) -> _Tensor:
        keys = "keys_strings" if isinstance(next(iter(codes)), str) else "keys_int64s"
        mapping = {keys: list(codes), "values_int64s": list(codes.values())}
        return self.apply("LabelEncoder", domain=_ML, default_int64=default, **mapping)


class _Graph:
    """A graph under construction, whose nodes get names that no input or output has."""

    def __init__(self, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"t{number}") not in taken)
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._inputs: list[tuple[str, np.dtype[Any], list[str | int]]] = []
        self._outputs: list[tuple[str, np.dtype[Any], list[str | int]]] = []

    def input(self, name: str, dtype: type) -> _Tensor:
        self._inputs.append((name, np.dtype(dtype), ["N", 1]))
        return _Tensor(self, name)

    def output(self, name: str, value: _Tensor, dtype: Any, *width: int) -> None:
        self._nodes.append(("Identity", [value.name], name, {}))
        self._outputs.append((name, np.dtype(dtype), ["N", *width]))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> _Tensor:
        inputs, name = [self._name_of(operand) for operand in operands], next(self._names)
        self._nodes.append((operator, inputs, name, attributes))
        return _Tensor(self, name)

    def serialized(self, metadata: Mapping[str, str]) -> bytes:
        try:
            from onnx import helper, numpy_helper
        except ImportError:
            raise InputError("Exporting needs the extra: pip install 'rbfflow[onnx]'") from None

        def typed(value: Any) -> Any:
            return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

        nodes = [
            helper.make_node(operator, inputs, [name], **{k: typed(v) for k, v in given.items()})
            for operator, inputs, name, given in self._nodes
        ]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, typed(kind), shape) for name, kind, shape in ends]
            for ends in (self._inputs, self._outputs)
        )
        constants = [numpy_helper.from_array(a, name) for name, a in self._constants.items()]
        # Only a graph with rare categories needs onnxruntime's own operators.
        domains = {"", _ML, *(node.domain for node in nodes)}
        proto = helper.make_model(
            helper.make_graph(nodes, "rbfflow", inputs, outputs, constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(name, _OPSETS[name]) for name in sorted(domains)],
            producer_name="rbfflow",
        )
        helper.set_model_props(proto, dict(metadata))
        return proto.SerializeToString()

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, _Tensor):
            return operand.name
        array, name = np.asarray(operand), next(self._names)
        self._constants[name] = array.astype(np.float64) if array.dtype.kind == "f" else array
        return name


def _hstack(blocks: list[_Tensor]) -> _Tensor:
    return blocks[0].apply("Concat", *blocks[1:], axis=1) if len(blocks) > 1 else blocks[0]
