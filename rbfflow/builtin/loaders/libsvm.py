"""LIBSVM's sparse text files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.files import open_bytes, read_as, unpacked
from rbfflow.plugin import Request, Table, check_shape


@dataclass
class Libsvm(BaseEstimator):
    """Reads LIBSVM text, compressed or not. The index 7 is the column x7, and is 0 if left out."""

    suffixes: ClassVar[tuple[str, ...]] = (".libsvm", ".svm", ".svmlight")

    @staticmethod
    def recognizes(path: Path) -> bool:
        """Return whether a file starts with rows such as `1 3:0.5`. Few have a telling ending."""
        with open_bytes(path) as content:
            start = re.sub(rb"#.*", b"", content.read(2**16))
        row = rb"[-+]?[\d.]+(?:[ \t]+(?:qid|0|[1-9]\d*):[-+\d.eE]*)*"
        more_than_times = re.search(rb":(?![0-5]\d\s)", start + b"\n")
        return bool(more_than_times) and all(
            re.fullmatch(row, line.strip())
            for line in start.strip().splitlines()[:-1] or [start]
            if line.strip()
        )

    def load(self, request: Request) -> Table:
        from sklearn.datasets import load_svmlight_file

        path = Path(request.location)
        with read_as("LIBSVM text", path), open_bytes(path) as content:
            # Left to guess where indexes start, the reader would shift some files' columns.
            X, y = load_svmlight_file(content, zero_based=True)
        check_shape(path.name, *X.shape)
        frame = pd.DataFrame(X.toarray()).add_prefix("x")
        names = list(frame.columns[0 if (X.indices == 0).any() else 1 :])
        names += [name for name in request.columns if re.fullmatch(r"x\d+", name)]
        frame = frame.reindex(columns=list(dict.fromkeys(names)), fill_value=0.0)
        return Table(frame.assign(label=y), unpacked(path).stem, target="label")
