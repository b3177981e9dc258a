"""The explanations of a source's rows as lines of text or JSON, a batch at a time."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict

from rbfflow.analysis.explanation.attribution import Attribution
from rbfflow.analysis.explanation.of_rows import Ledger, heading, ledgers, lines
from rbfflow.model.model import Model
from rbfflow.sources.reading import read_batches
from rbfflow.sources.source import Source

_BATCH_ROWS = 1_024


def text_lines(model: Model, source: Source) -> Iterator[str]:
    attribution = Attribution(model)
    rows = _read(attribution, source)
    yield from heading(attribution.baseline, attribution.tolerance, len(attribution.canceling))
    for row in rows:
        yield from lines(row, attribution.prototype)


def json_lines(model: Model, source: Source) -> Iterator[str]:
    """One document, laid out as `RowExplanations.to_json` with a row on each line."""
    attribution = Attribution(model)
    rows, named = _read(attribution, source), set[int]()
    yield f'{{"baseline": {json.dumps(attribution.baseline)},'
    yield f'"tolerance": {attribution.tolerance},'
    yield '"rows": ['
    for number, row in enumerate(rows):
        named.update(part["unit"] for part in row["units"] if part["unit"] is not None)
        yield ("," if number else " ") + json.dumps(row, allow_nan=False)
    prototypes = [asdict(attribution.prototype(unit)) for unit in sorted(named)]
    yield f'],\n"prototypes": {json.dumps(prototypes)}}}'


def _read(attribution: Attribution, source: Source) -> Iterator[Ledger]:
    """The first row is explained at once, so that a faulty table is refused before any output."""
    rows = _explained(attribution, source)
    return itertools.chain(list(itertools.islice(rows, 1)), rows)


def _explained(attribution: Attribution, source: Source) -> Iterator[Ledger]:
    numbers = itertools.count(1)
    for X, ids in read_batches(source, attribution.model.schema):
        texts = ids.astype("string").to_numpy(object, na_value=None)
        for start in range(0, len(X), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            rows = ledgers(attribution.explain(X.take(part)))
            for row, cells in zip(rows, texts[part], strict=True):
                yield row | {"row": next(numbers), "ids": dict(zip(ids, cells, strict=True))}
