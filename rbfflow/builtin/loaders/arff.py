"""KEEL .dat and Weka ARFF files, and folders of KEEL's partitions."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.arff_syntax import WEIGHT_COLUMN, parse
from rbfflow.builtin.loaders.files import open_bytes, open_text, unpacked
from rbfflow.plugin import InputError, Request, Table, listing

_TEST_FILE = re.compile(r"(.+)-(\d+)-\d+tst\.dat", re.IGNORECASE)


@dataclass
class Arff(BaseEstimator):
    """Reads a KEEL .dat or Weka ARFF file, or a folder of KEEL's partitions with its folds.

    Args:
        charset: The file's character set. UTF-8 by default.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".arff", ".dat")

    charset: str | None = None

    @staticmethod
    def recognizes(path: Path) -> bool:
        """Whether a file declares a relation. KEEL's share the ending .dat with plain tables."""
        with open_bytes(path) as content:
            start = content.read(2**16).replace(b"\0", b"")
        return bool(re.search(rb"(?im)^\W{0,4}@(relation|attribute)\s|\A%", start))

    def load(self, request: Request) -> Table:
        path = Path(request.location)
        charset = self.charset or request.reading.get("charset")
        return _partitions(path, charset) if path.is_dir() else _file(path, charset)


def _file(path: Path, charset: str | None) -> Table:
    with open_text(path, charset) as lines:
        frame, target = parse(lines, path.name)
    weight = WEIGHT_COLUMN if WEIGHT_COLUMN in frame else None
    return Table(frame, unpacked(path).stem, target, reading={"charset": charset}, weight=weight)


def _partitions(folder: Path, charset: str | None) -> Table:
    """The test files hold each row once, and each training file is the rest."""
    matches = [found for path in folder.iterdir() if (found := _TEST_FILE.fullmatch(path.name))]
    partitions = sorted({(found[1], int(found[2])) for found in matches})
    if len(partitions) != 1:
        held = listing(f"{name}-{count}" for name, count in partitions) or "none"
        raise InputError(
            f"{folder} is a folder, so it must hold one KEEL partition (NAME-5-1tst.dat and so "
            f"on), and it holds {held}. To read a file, name the file."
        )
    [(name, count)] = partitions
    if len(matches) != count:
        raise InputError(f"{folder} holds {len(matches)} of the {count} test files of {name}.")
    paths = sorted((folder / found[0] for found in matches), key=lambda p: (len(p.name), p.name))
    parts = [_file(path, charset) for path in paths]
    first = parts[0].frame
    for path, part in zip(paths, parts, strict=True):
        if list(part.frame) != list(first):
            raise InputError(f"{path.name} has other attributes than {paths[0].name}.")
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    frame = frame.astype(dict.fromkeys(first.select_dtypes("category"), "category"))
    ends = np.cumsum([len(part.frame) for part in parts])
    folds = tuple(np.split(np.arange(len(frame)), ends[:-1]))
    return replace(parts[0], frame=frame, name=name, folds=folds)
