"""The model file: a zip of `model.json` and numpy arrays, with no pickle.

A change to what is written needs a new FORMAT, and the reader must go on reading the old ones.
"""

import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.dataset import Schema
from rbfflow.data.errors import InputError
from rbfflow.data.files import replacing
from rbfflow.model.encoding import Encoding, Lookup, Scaling
from rbfflow.model.features import Features, names_of
from rbfflow.model.info import KeptRows, TrainingInfo
from rbfflow.model.model import Calibration, Model
from rbfflow.model.network import Network, Units
from rbfflow.model.profile import Histogram
from rbfflow.model.seen import Key, SeenRows

FORMAT = 1
_HEADER = "model.json"
_MAX_BYTES = 8 << 30
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    OSError,
)


def save_model(model: Model, path: Path) -> None:
    # Bare ZipInfos carry no date, so that equal models are equal files.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(_header(model), indent=1))
        for name, array in _arrays(model).items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file. It predicts without the plugins that trained it."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}.")
    with Path(path).open("rb") as file:
        try:
            return _read(zipfile.ZipFile(file), str(path))
        except InputError:
            raise
        except _DAMAGE as fault:
            raise InputError(
                f"{path} is damaged, or is not an rbfflow model ({fault}). "
                "Copy it again, or train anew."
            ) from None


def _header(model: Model) -> dict[str, Any]:
    schema, info = model.schema, model.info
    return {
        "format": FORMAT,
        "classes": [c.item() if isinstance(c, np.generic) else c for c in model.classes_],
        "positive": model.positive,
        "features": dict(schema.features),
        "target": schema.target,
        "ids": schema.ids,
        "reading": dict(schema.reading),
        "spellings": dict(schema.spellings),
        "tamed": model.encoding.scaling.tamed,
        "lookups": [{"levels": k.levels, "learned": k.learned} for k in model.encoding.lookups],
        "slope": model.calibration.slope,
        "recipe": info.recipe,
        "seed": info.seed,
        "class_counts": info.class_counts,
        "kept": info.kept is not None,
        "profile": {name: asdict(histogram) for name, histogram in info.profile.items()},
        "seen": info.seen and _seen_header(info.seen),
    }


def _seen_header(seen: SeenRows) -> dict[str, Any]:
    columns = {name: key.columns for name, key in _keys(seen).items()}
    return {"keys": columns, "features_identify": seen.features_identify, "time": seen.time}


def _keys(seen: SeenRows | None) -> dict[str, Key]:
    keys = {"features": seen.features, "ids": seen.ids, "groups": seen.groups} if seen else {}
    return {name: key for name, key in keys.items() if key is not None}


def _arrays(model: Model) -> dict[str, NDArray[Any]]:
    scaling, network = model.encoding.scaling, model.network
    return {
        "scaling/center": scaling.center,
        "scaling/scale": scaling.scale,
        "scaling/fill": scaling.fill,
        "scaling/flagged": scaling.flagged,
        **{f"lookups/{n}": lookup.table for n, lookup in enumerate(model.encoding.lookups)},
        "centers": network.units.centers,
        "widths": network.units.widths,
        "weights": network.weights,
        "bias": network.bias,
        "offsets": model.offsets,
        "intercepts": model.calibration.intercepts,
        **_kept_arrays(model),
        **{f"seen/{name}": key.hashes for name, key in _keys(model.info.seen).items()},
    }


def _kept_arrays(model: Model) -> dict[str, NDArray[Any]]:
    if (kept := model.info.kept) is None:
        return {}
    nominal = zip(model.encoding.lookups, kept.features.nominal, strict=True)
    return {
        "kept/y": kept.y,
        "kept/numeric": np.ascontiguousarray(kept.features.numeric),
        **{f"kept/nominal/{n}": k.codes(column) for n, (k, column) in enumerate(nominal)},
    }


def _read(archive: zipfile.ZipFile, name: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
        raise ValueError(f"it unpacks to more than {_MAX_BYTES >> 30} GiB")
    header = json.loads(archive.read(_HEADER))
    if header["format"] > FORMAT:
        raise InputError(
            f"{name} is a model of format {header['format']}, and this rbfflow reads up to format "
            f"{FORMAT}. Upgrade rbfflow."
        )
    if (damaged := archive.testzip()) is not None:
        raise ValueError(f"{damaged} fails its checksum")

    def array(member: str) -> NDArray[Any]:
        return np.lib.format.read_array(archive.open(f"{member}.npy"), allow_pickle=False)

    model = _model(header, array)
    _check_parts_agree(model)
    return model


def _model(header: dict[str, Any], array: Callable[[str], NDArray[Any]]) -> Model:
    center, scale, fill, flagged = (
        array(f"scaling/{n}") for n in ("center", "scale", "fill", "flagged")
    )
    lookups = tuple(
        Lookup(tuple(lookup["levels"]), array(f"lookups/{n}"), lookup["learned"])
        for n, lookup in enumerate(header["lookups"])
    )
    classes = header["classes"]
    return Model(
        schema=Schema(
            header["features"],
            header["target"],
            tuple(header["ids"]),
            header["reading"],
            header["spellings"],
        ),
        encoding=Encoding(Scaling(center, scale, fill, flagged, header["tamed"]), lookups),
        network=Network(Units(array("centers"), array("widths")), array("weights"), array("bias")),
        classes_=np.array(classes, dtype=object if isinstance(classes[0], str) else None),
        positive=header["positive"],
        offsets=array("offsets"),
        calibration=Calibration(header["slope"], array("intercepts")),
        info=TrainingInfo(
            header["recipe"],
            header["seed"],
            tuple(header["class_counts"]),
            _kept_rows(header, array) if header["kept"] else None,
            {name: Histogram(**fields) for name, fields in header["profile"].items()},
            _seen_rows(header["seen"], array) if header["seen"] else None,
        ),
    )


def _seen_rows(seen: dict[str, Any], array: Callable[[str], NDArray[Any]]) -> SeenRows:
    keys = {name: Key(tuple(of), array(f"seen/{name}")) for name, of in seen["keys"].items()}
    time = seen["time"] and tuple(seen["time"])
    return SeenRows(
        keys["features"], seen["features_identify"], keys.get("ids"), keys.get("groups"), time
    )


def _kept_rows(header: dict[str, Any], array: Callable[[str], NDArray[Any]]) -> KeptRows:
    nominal = []
    for n, lookup in enumerate(header["lookups"]):
        codes, levels = array(f"kept/nominal/{n}"), lookup["levels"]
        nominal.append(pd.Categorical.from_codes(np.where(codes < len(levels), codes, -1), levels))
    features = Features(header["features"], array("kept/numeric"), tuple(nominal))
    return KeptRows(features, array("kept/y"))


def _check_parts_agree(model: Model) -> None:
    network, encoding, kinds = model.network, model.encoding, model.schema.features
    units, classes = len(network.units), len(model.classes_)
    per_class = (network.bias, model.offsets, model.calibration.intercepts)
    if not (
        len(encoding.scaling.center) == len(names_of(kinds, "numeric"))
        and len(encoding.lookups) == len(names_of(kinds, "nominal"))
        and all(len(lookup.table) == len(lookup.levels) + 2 for lookup in encoding.lookups)
        and network.units.centers.shape == (units, encoding.width)
        and network.units.widths.shape in ((units,), (units, encoding.width))
        and network.weights.shape == (units, classes)
        and all(array.shape == (classes,) for array in per_class)
        and _kept_rows_agree(model)
    ):
        raise ValueError("its parts do not fit together")


def _kept_rows_agree(model: Model) -> bool:
    kept = model.info.kept
    return kept is None or (
        kept.features.numeric.shape == (len(kept.y), len(model.encoding.scaling.center))
        and all(len(column) == len(kept.y) for column in kept.features.nominal)
        and np.array_equal(np.unique(kept.y), np.arange(len(model.classes_)))
    )
