"""The files of Stata, SAS and SPSS."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.files import read_as
from rbfflow.plugin import InputError, Request, Table


@dataclass
class Stata(BaseEstimator):
    """Reads a Stata file. A value that has a label is read as that label."""

    suffixes: ClassVar[tuple[str, ...]] = (".dta",)

    def load(self, request: Request) -> Table:
        with read_as("a Stata file", path := Path(request.location)):
            return _labeled(pd.read_stata(path, compression=None), path)


@dataclass
class Sas(BaseEstimator):
    """Reads a SAS data set, in the character set that it declares."""

    suffixes: ClassVar[tuple[str, ...]] = (".sas7bdat",)

    def load(self, request: Request) -> Table:
        with read_as("a SAS data set", path := Path(request.location)):
            frame = pd.read_sas(path, format="sas7bdat", encoding="infer", compression=None)
        return Table(frame, path.stem)


@dataclass
class Spss(BaseEstimator):
    """Reads an SPSS file, with labels in place of their values. Needs the extra rbfflow[spss]."""

    suffixes: ClassVar[tuple[str, ...]] = (".sav", ".zsav")

    def load(self, request: Request) -> Table:
        if find_spec("pyreadstat") is None:
            raise InputError("To read SPSS files, run: pip install 'rbfflow[spss]'")
        with read_as("an SPSS file", path := Path(request.location)):
            return _labeled(pd.read_spss(path), path)


def _labeled(frame: pd.DataFrame, path: Path) -> Table:
    """Return the table. An income of which only 99 is labeled "refused" is no nominal column."""
    for name, column in frame.select_dtypes("category").items():
        if not all(isinstance(value, str) for value in column.cat.categories):
            frame[name] = column.astype(object)
    frame.attrs = {}  # pandas would copy the file's metadata at every step.
    return Table(frame, path.stem)
