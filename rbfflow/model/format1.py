"""Reading a model file of format 1, which has numeric and nominal features only."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.features import Features, names_of
from rbfflow.data.levels import MISSING_WORDS, LevelRule
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Rule, Schema
from rbfflow.model.calibration import Calibration
from rbfflow.model.encoding import Encoding
from rbfflow.model.info import KeptRows, TrainingInfo
from rbfflow.model.network import Network, Units
from rbfflow.model.profile import Histogram
from rbfflow.model.scaling import Lookup, Scaling
from rbfflow.model.seen import Key, SeenRows

Arrays = Callable[[str], NDArray[Any]]


def read_format_1(header: dict[str, Any], array: Arrays) -> dict[str, Any]:
    """The parts that a later format stores as they are."""
    center, scale, fill, flagged = (
        array(f"scaling/{n}") for n in ("center", "scale", "fill", "flagged")
    )
    lookups = tuple(
        Lookup(tuple(lookup["levels"]), array(f"lookups/{n}"), lookup["learned"])
        for n, lookup in enumerate(header["lookups"])
    )
    return {
        "schema": _schema(header, lookups),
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
            _kept_rows(header, array) if header["kept"] else None,
            {name: Histogram(**fields) for name, fields in header["profile"].items()},
            _seen_rows(header["seen"], array) if header["seen"] else None,
        ),
    }


def _schema(header: dict[str, Any], lookups: tuple[Lookup, ...]) -> Schema:
    """The table's reading options become each column's rule. Units were not recorded."""
    kinds, reading, target = header["features"], header["reading"], header["target"]
    missing = reading.get("missing")
    words = MISSING_WORDS if missing is None else tuple(missing)
    nominal = zip(names_of(kinds, "nominal"), lookups, strict=True)
    levels: dict[str, Rule] = {name: LevelRule(lookup.levels, words) for name, lookup in nominal}
    numbers = NumberRule(tuple(missing or ()), reading.get("decimal"))
    rules = {name: levels.get(name, numbers) for name in kinds}
    labels = tuple(header["spellings"].get(target, ()))
    return Schema(rules, target, labels, tuple(header["ids"]), reading)


def _seen_rows(seen: dict[str, Any], array: Arrays) -> SeenRows:
    keys = {name: Key(tuple(of), array(f"seen/{name}")) for name, of in seen["keys"].items()}
    time = seen["time"] and tuple(seen["time"])
    return SeenRows(
        keys["features"], seen["features_identify"], keys.get("ids"), keys.get("groups"), time
    )


def _kept_rows(header: dict[str, Any], array: Arrays) -> KeptRows:
    nominal = []
    for n, lookup in enumerate(header["lookups"]):
        codes, levels = array(f"kept/nominal/{n}"), lookup["levels"]
        nominal.append(pd.Categorical.from_codes(np.where(codes < len(levels), codes, -1), levels))
    features = Features(header["features"], array("kept/numeric"), tuple(nominal))
    return KeptRows(features, array("kept/y"))
