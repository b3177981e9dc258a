"""Reading a source into a Dataset."""

from os import PathLike
from typing import Any

import pandas as pd

from rbfflow.catalogue import installed
from rbfflow.dataset import Dataset, Schema, kind_of
from rbfflow.sources.source import Source
from rbfflow.tables import Request, Table


def load(data: str | PathLike[str], **fields: Any) -> Dataset:
    return read_dataset(Source(data=str(data), **fields))


def read_dataset(source: Source, like: Schema | None = None) -> Dataset:
    scheme, colon, rest = source.data.partition(":")
    if colon:
        table = installed().find("loader", scheme).create({}).load(Request(rest))
    else:
        table = Table(pd.read_csv(source.data), source.data)
    target = source.target or table.target or table.frame.columns[-1]
    X = table.frame.drop(columns=[target, *source.drop])
    kinds = {name: kind_of(X[name]) for name in X}
    X = X.astype({name: float if kind == "numeric" else "category" for name, kind in kinds.items()})
    y = table.frame[target].astype(str)
    return Dataset(X, y, table.name, source.data, Schema(kinds, target))
