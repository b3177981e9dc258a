"""List the adverse reasons of rows: as a frame, as printed lines or as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from rbfflow.data.schema import Features
from rbfflow.explanation.of_rows import explain_source
from rbfflow.explanation.phrases import format_value, format_values
from rbfflow.io.source import Source
from rbfflow.model.adverse import USUAL_COUNT, Adverse, AdverseReason
from rbfflow.model.model import Model


def adverse_frame(model: Model, X: Any) -> pd.DataFrame:
    """Return a line for each adverse reason, under the index of the row that it counts against."""
    found = Adverse(model).reasons(model.read(X)[0])
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(found))
    lines = [{"rank": n, **asdict(each)} for row in found for n, each in enumerate(row, start=1)]
    columns = ["rank", *(field.name for field in fields(AdverseReason))]
    return pd.DataFrame(lines, index.repeat([len(row) for row in found]), columns)


def text_lines(model: Model, source: Source) -> Iterator[str]:
    """Yield a printed list of each row's strongest adverse reasons."""
    rows = _source_rows(model, source)
    yield f"What pushes each row toward {model.labels[model.positive]}, the strongest first."
    for row in rows:
        ids = "".join(f", {name} {value}" for name, value in row["ids"].items())
        yield ""
        yield f"Row {row['row']}{ids}: {row['prediction'] or 'no answer'}."
        for rank, reason in enumerate(row["reasons"][:USUAL_COUNT], start=1):
            yield f"  {rank}. {' '.join(_in_words(**reason).splitlines())}"
        if row["prediction"] and not row["reasons"]:
            yield "  Nothing counts against it."


def json_lines(model: Model, source: Source) -> Iterator[str]:
    """Yield the lines of one JSON document, with a row and all its adverse reasons on each."""
    rows = _source_rows(model, source)
    yield f'{{"toward": {json.dumps(model.labels[model.positive])}, "rows": ['
    for number, row in enumerate(rows):
        yield ("," if number else " ") + json.dumps(row, allow_nan=False)
    yield "]}"


def _in_words(code: str | None, reason: str, values: dict[str, Any], contribution: float) -> str:
    if code is not None:
        what = f"{code} {reason}: {format_values(values)}"
    else:
        what = format_values(values) if reason in values else reason
    return f"{what} (+{format_value(contribution, digits=3)})"


def _source_rows(model: Model, source: Source) -> Iterator[dict[str, Any]]:
    adverse = Adverse(model)

    def explain(X: Features) -> Iterator[dict[str, Any]]:
        labels = model.answers(X)["prediction"].astype("string").to_numpy(object, na_value=None)
        for label, found in zip(labels, adverse.reasons(model.read(X)[0]), strict=True):
            yield {"prediction": label, "reasons": [asdict(reason) for reason in found]}

    rows = explain_source(model, source, explain)
    return ({"row": number, "ids": ids} | row for number, ids, row in rows)
