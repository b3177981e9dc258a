"""A loader."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.plugin import InputError, Request, Table


@dataclass
class JsonLines(BaseEstimator):
    """Reads a file with a flat JSON object on each line."""

    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")

    def load(self, request: Request) -> Table:
        path = Path(request.location)
        try:
            records = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        except ValueError as fault:
            # An InputError reaches the user as one line, with no traceback.
            raise InputError(f"{path.name} is not a JSON object on each line: {fault}") from None
        return Table(pd.DataFrame(records), path.stem)
