"""The model file: a zip of `model.json` and numpy arrays, with no pickle.

`model.json` holds a model's parts as nested objects, each with its `part` and its fields, and
names the member that holds each array. So the names in _PARTS and their classes' fields are the
format: a change to them needs a new FORMAT, and the reader must go on reading the old ones.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.categories import MISSING_WORDS, CategoryRule
from rbfflow.data.dates import DateRule, century_around, years_of
from rbfflow.data.errors import InputError
from rbfflow.data.files import replacing
from rbfflow.data.history import BuiltFeature, Clock, History, Past
from rbfflow.data.numbers import NumberRule
from rbfflow.data.queue import Capacity
from rbfflow.data.schema import Features, Rule, Schema, TextRule, names_of
from rbfflow.model.background import Background
from rbfflow.model.decision import Calibration, RowCosts
from rbfflow.model.encoding import Encoding
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.info import ReasonCode, TrainingInfo
from rbfflow.model.network import Network, Units
from rbfflow.model.profile import Histogram
from rbfflow.model.reliance import Reliance
from rbfflow.model.seen import SeenKey, SeenRows
from rbfflow.model.summary import KeptRows, Summary
from rbfflow.model.terms import Calendar, Crossing, Interval, Key, Levels, Lookup, Scaling
from rbfflow.model.text import Vocabulary

T = TypeVar("T")
# Reads the array that a member of the zip holds.
_ReadArray = Callable[[str], NDArray[Any]]

FORMAT = 3
_PARTS: dict[str, type] = {
    "schema": Schema,
    "number rule": NumberRule,
    "level rule": CategoryRule,
    "date rule": DateRule,
    "text rule": TextRule,
    "clock": Clock,
    "history": History,
    "built feature": BuiltFeature,
    "past": Past,
    "capacity": Capacity,
    "encoding": Encoding,
    "scaling": Scaling,
    "levels": Levels,
    "lookup": Lookup,
    "calendar": Calendar,
    "interval": Interval,
    "key": Key,
    "crossing": Crossing,
    "vocabulary": Vocabulary,
    "network": Network,
    "units": Units,
    "calibration": Calibration,
    "row costs": RowCosts,
    "reliance": Reliance,
    "training info": TrainingInfo,
    "reason code": ReasonCode,
    "kept rows": KeptRows,
    "summary": Summary,
    "background": Background,
    "held-out scores": ValidationScores,
    "features": Features,
    "histogram": Histogram,
    "seen rows": SeenRows,
    "seen key": SeenKey,
}
_NAMES = {kind: name for name, kind in _PARTS.items()}
_HEADER = "model.json"
_MAX_BYTES = 8 << 30
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    OSError,
)


def write_parts(path: Path, parts: Mapping[str, object]) -> None:
    """Write a model's parts to a file, whole or not at all."""
    arrays: list[NDArray[Any]] = []
    header = {"format": FORMAT} | {name: _packed(part, arrays) for name, part in parts.items()}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_member(_HEADER), json.dumps(header, indent=1))
        for number, array in enumerate(arrays):
            # Hashes take long to compress, and hardly shrink.
            entry = _member(f"{number}.npy", compressed=array.dtype != np.uint64)
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_parts(path: Path, build: Callable[..., T]) -> T:
    """Read a file of any format, and call `build` with its parts as keywords."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    with path.open("rb") as file:
        try:
            return build(**_read(zipfile.ZipFile(file), path))
        except InputError:
            raise
        except _DAMAGE as fault:
            raise InputError(
                f"{path} is damaged, or is not an rbfflow model ({fault}). "
                "Copy it again, or train anew."
            ) from None


def _member(name: str, compressed: bool = True) -> zipfile.ZipInfo:
    """Make a zip entry with no date, so that equal models are equal files."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    return member


def _read(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
        raise ValueError(f"it unpacks to more than {_MAX_BYTES >> 30} GiB")
    header = json.loads(archive.read(_HEADER))
    if (number := header.pop("format")) > FORMAT:
        raise InputError(
            f"{path} is a model of format {number}, and this rbfflow reads up to format "
            f"{FORMAT}. Upgrade rbfflow."
        )
    if (damaged := archive.testzip()) is not None:
        raise ValueError(f"{damaged} fails its checksum")

    def array(member: str) -> NDArray[Any]:
        return np.lib.format.read_array(archive.open(f"{member}.npy"), allow_pickle=False)

    if number == 1:
        return _read_format_1(header, array)
    parts = {name: _unpacked(part, array) for name, part in header.items()}
    if number == 2:
        parts["schema"] = _format_2_schema(parts["schema"], parts["encoding"])
    return parts


def _packed(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Convert a value to JSON, and append the arrays in it to `arrays`.

    Every object gets a `part`, so that no name of a user's is ever taken for one of ours.
    """
    if type(value) in _NAMES:
        held = {f.name: _packed(getattr(value, f.name), arrays) for f in fields(value)}
        return {"part": _NAMES[type(value)], **held}
    match value:
        case pd.Categorical():
            used = value.remove_unused_categories()
            codes = _packed(used.codes, arrays)
            return {"part": "categories", "levels": used.categories.tolist(), "codes": codes}
        case np.ndarray() if value.dtype == object:
            return {"part": "texts", "cells": value.tolist()}
        case np.ndarray():
            arrays.append(value)
            return {"part": "array", "member": str(len(arrays) - 1)}
        case Mapping():
            return {"part": "mapping", "items": {k: _packed(v, arrays) for k, v in value.items()}}
        case tuple() | list():
            return [item if type(item) is str else _packed(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(value: Any, array: _ReadArray) -> Any:
    """Rebuild the value that `_packed` converted."""
    match value:
        case list():
            return tuple(item if type(item) is str else _unpacked(item, array) for item in value)
        case {"part": "categories"}:
            return pd.Categorical.from_codes(_unpacked(value["codes"], array), value["levels"])
        case {"part": "texts"}:
            return np.array(value["cells"], dtype=object)
        case {"part": "array"}:
            return array(value["member"])
        case {"part": "mapping"}:
            return {key: _unpacked(item, array) for key, item in value["items"].items()}
        case {"part": name, **held}:
            return _PARTS[name](**{str(key): _unpacked(item, array) for key, item in held.items()})
    return value


def _format_2_schema(schema: Schema, encoding: Encoding) -> Schema:
    """Give each date the century of its training range. Format 2 left that to the clock."""
    rules = dict(schema.rules)
    for term in encoding.terms:
        rule = rules[term.inputs[0]]
        if not isinstance(term, Calendar) or rule.kind != "date" or "%y" in (rule.format or ""):
            continue
        if (bounds := term.scaling.bounds) is not None:
            first, last, middle = years_of(np.append(bounds[:, 0], term.scaling.fill[0])).tolist()
            # A longer range ends in a placeholder, such as 9999-12-31.
            span = (first, last) if last - first <= 100 else (middle, middle)
            rules[term.inputs[0]] = replace(rule, first_year=century_around(*span))
    # Its dates were read from Spark's files in nanoseconds, and the Parquet loader keeps to that.
    int96 = {"int96": "ns"} if "date" in schema.features.values() else {}
    return replace(schema, rules=rules, reading={**schema.reading, **int96})


def _read_format_1(header: dict[str, Any], array: _ReadArray) -> dict[str, Any]:
    """Read a file of format 1 into the parts of the current format."""
    center, scale, fill, flagged = (
        array(f"scaling/{n}") for n in ("center", "scale", "fill", "flagged")
    )
    lookups = tuple(
        Lookup(tuple(lookup["levels"]), array(f"lookups/{n}"), lookup["learned"])
        for n, lookup in enumerate(header["lookups"])
    )
    return {
        "schema": _format_1_schema(header, lookups),
        "encoding": Encoding(Scaling(center, scale, fill, flagged, header["tamed"]), lookups),
        "network": Network(
            Units(array("centers"), array("widths")), array("weights"), array("bias")
        ),
        "classes": header["classes"],
        "positive": header["positive"],
        "offsets": array("offsets"),
        "calibration": Calibration(header["slope"], array("intercepts")),
        "info": TrainingInfo(
            header["recipe"],
            header["seed"],
            tuple(header["class_counts"]),
            _format_1_kept_rows(header, array) if header["kept"] else None,
            {name: Histogram(**fields) for name, fields in header["profile"].items()},
            _format_1_seen_rows(header["seen"], array) if header["seen"] else None,
        ),
    }


def _format_1_schema(header: dict[str, Any], lookups: tuple[Lookup, ...]) -> Schema:
    """Turn the table's reading options into each column's rule. Units were not recorded."""
    kinds, reading, target = header["features"], header["reading"], header["target"]
    missing = reading.get("missing")
    words = MISSING_WORDS if missing is None else tuple(missing)
    nominal = zip(names_of(kinds, "nominal"), lookups, strict=True)
    levels: dict[str, Rule] = {name: CategoryRule(lookup.levels, words) for name, lookup in nominal}
    numbers = NumberRule(tuple(missing or ()), reading.get("decimal"))
    rules = {name: levels.get(name, numbers) for name in kinds}
    labels = tuple(header["spellings"].get(target, ()))
    return Schema(rules, target, labels, tuple(header["ids"]), reading)


def _format_1_seen_rows(seen: dict[str, Any], array: _ReadArray) -> SeenRows:
    keys = {name: SeenKey(tuple(of), array(f"seen/{name}")) for name, of in seen["keys"].items()}
    time = seen["time"] and tuple(seen["time"])
    return SeenRows(
        keys["features"], seen["features_identify"], keys.get("ids"), keys.get("groups"), time
    )


def _format_1_kept_rows(header: dict[str, Any], array: _ReadArray) -> KeptRows:
    nominal = []
    for n, lookup in enumerate(header["lookups"]):
        codes, levels = array(f"kept/nominal/{n}"), lookup["levels"]
        nominal.append(pd.Categorical.from_codes(np.where(codes < len(levels), codes, -1), levels))
    features = Features(header["features"], array("kept/numeric"), tuple(nominal))
    return KeptRows(features, array("kept/y"))
