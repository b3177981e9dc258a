import pandas as pd
import pytest

from rbfflow.io.reading import read_batches, read_dataset
from rbfflow.io.source import Source


@pytest.fixture
def read(tmp_path):
    """Reads text as a CSV file."""

    def read(text, /, like=None, **fields):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_dataset(Source(data=str(tmp_path / "table.csv"), **fields), like)

    return read


@pytest.fixture
def read_column(read):
    """Reads cells as the column `x`, beside a plain feature and a label."""

    def read_column(cells, name="x", **fields):
        rows = [f'"{cell}";{i % 3};{"ab"[i % 2]}' for i, cell in enumerate(cells)]
        return read("\n".join([f"{name};other;label", *rows]), **fields)

    return read_column


@pytest.fixture
def read_new(tmp_path):
    """Reads text as a file to predict: its id columns, then its features."""

    def read_new(text, like, **fields):
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        batches = read_batches(Source(data=str(tmp_path / "new.csv"), **fields), like)
        return pd.concat(pd.concat([ids, X.to_frame()], axis=1) for X, ids in batches)

    return read_new
