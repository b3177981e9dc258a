"""Reading a labeled table within a memory budget: whole if it fits, else as a weighted sample."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rbfflow.data.arrays import Floats
from rbfflow.data.dataset import Dataset, Sample
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, note
from rbfflow.data.frames import blank_rows, named
from rbfflow.data.progress import Pace
from rbfflow.data.tables import Table
from rbfflow.sources.assembly import assemble, roles_of
from rbfflow.sources.budget import default_budget, rows_within
from rbfflow.sources.partitions import Partition
from rbfflow.sources.reader import Reader, as_one, naming
from rbfflow.sources.reservoir import Reservoir
from rbfflow.sources.roles import MAX_CLASSES, Roles, labels_of, weights_of
from rbfflow.sources.source import BoundedSource

# Tables, each with the number of its partition.
Stream = Iterator[tuple[int, Table]]


def read_within(source: BoundedSource, password: str | None) -> Dataset:
    """In one pass, as a database should be asked once and a large file takes long to read."""
    reader, partitions = Reader.of(source, None, password)
    # A plugin's batches may lack what it gives only with the whole, such as folds.
    if source.memory is None and reader.loader.package != "rbfflow":
        return assemble(reader.whole(partitions), source)
    stream = _stream(reader, partitions)
    head, size = _head(stream, source.budget or default_budget())
    if size is None:
        return assemble(as_one([head.popleft()[1] for _ in range(len(head))]), source)
    sampler = Sampler.of(source, head[-1][1], size)
    for number, tables in groupby(_resumed(head, stream), itemgetter(0)):
        sampler.add(number, partitions[number], map(itemgetter(1), tables))
    return sampler.dataset()


def _stream(reader: Reader, partitions: list[Partition]) -> Stream:
    pace = Pace("Read")
    for number, partition in enumerate(partitions):
        for table in reader.tables(partition):
            pace.advance(len(table.frame))
            yield number, table


def _head(stream: Stream, budget: int) -> tuple[deque[tuple[int, Table]], int | None]:
    """The tables up to the budget and, if more rows follow, how many it holds."""
    head, rows, size = deque[tuple[int, Table]](), 0, 0
    for number, table in stream:
        head.append((number, table))
        size = size if rows else rows_within(budget, table.frame)
        rows += len(table.frame)
        # Folds that a source brings are positions among all of its rows.
        if rows > size and not table.folds:
            return head, size
    return head, None


def _resumed(head: deque[tuple[int, Table]], rest: Stream) -> Stream:
    """Lets go of each table of the head as it is passed on."""
    while head:
        yield head.popleft()
    yield from rest


@dataclass
class _Tally:
    """What one partition came to.

    Attributes:
        counted: The rows that have a label, and a weight above 0.
        left_out: The others, but for empty ones.
    """

    rows: int = 0
    counted: int = 0
    left_out: int = 0
    checksums: dict[tuple[int, int], int] = field(default_factory=dict)

    def check(self, frame: pd.DataFrame) -> None:
        """Take every cell into its column's checksums."""
        for place, (_, column) in enumerate(frame.items()):
            for part, content in enumerate(_bytes_of(column)):
                key = place, part
                self.checksums[key] = zlib.crc32(content, self.checksums.get(key, 0))


def _bytes_of(column: pd.Series) -> list[Any]:
    """Hashing cells one by one would take several times as long as reading them."""
    if isinstance(column.dtype, pd.StringDtype):
        text = pa.chunked_array(pa.array(column, pa.large_string())).combine_chunks().fill_null("")
        _, offsets, content = text.buffers()
        ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
        return [np.diff(ends), content[ends[0] : ends[-1]]]
    if column.dtype == object:
        return _bytes_of(column.map(str).astype("string"))
    if isinstance(column.dtype, np.dtype):
        return [np.ascontiguousarray(column).view(np.uint8)]
    return [pd.util.hash_pandas_object(column, index=False).to_numpy()]


@dataclass(eq=False)
class Sampler:
    """Counts a table's rows, and keeps equally many of each class, or all that a class has.

    Attributes:
        outline: The table without its rows.
    """

    source: BoundedSource
    outline: Table
    roles: Roles
    reservoir: Reservoir
    tallies: dict[int, _Tally] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, source: BoundedSource, table: Table, size: int) -> "Sampler":
        roles = roles_of(table, source)
        outline = replace(table, frame=pd.DataFrame(), target=roles.target)
        return cls(source, outline, roles, Reservoir(size))

    def add(self, number: int, partition: Partition, tables: Iterable[Table]) -> None:
        # Seeded by its name, a file keeps its sample while other files come and go.
        rng = np.random.default_rng(zlib.crc32(partition.name.encode(errors="replace")))
        tally = self.tallies[number] = _Tally()
        for table in (table for table in tables if len(table.frame)):
            frame = named(table.frame)
            frame.index += tally.rows
            with naming(partition):
                tickets = self._tickets(frame, rng.random(len(frame)))
            rows, places = table.frame, tickets["row"].to_numpy() - tally.rows
            if len(places) < len(rows):
                tally.left_out += int((~blank_rows(frame.drop(tickets["row"]))).sum())
                rows = rows.take(places)
            ranks = tally.counted + np.arange(len(rows))
            self.reservoir.add(rows, tickets.assign(partition=number, rank=ranks))
            tally.rows += len(frame)
            tally.counted += len(rows)
            tally.check(table.frame)

    def _tickets(self, frame: pd.DataFrame, keys: Floats) -> pd.DataFrame:
        """For the rows that count."""
        labels = labels_of(frame[self.roles.target], self.source.missing or ())
        self.labels.update(labels.cat.categories[: MAX_CLASSES + 1])
        if len(self.labels) > MAX_CLASSES:
            raise InputError(
                f"The target {self.roles.target!r} has over {MAX_CLASSES:,} distinct values, which "
                "is the limit on classes. Name the column of labels with --target."
            )
        codes, weights = labels.cat.codes.to_numpy(), np.ones(len(frame))
        if self.roles.weight is not None:
            filled = ~blank_rows(frame)
            weights[filled] = weights_of(frame.loc[filled, self.roles.weight], self.source)
        strata = np.append(pd.util.hash_array(labels.cat.categories.to_numpy(object)), np.uint64(0))
        tickets = {"stratum": strata[codes], "key": keys, "weight": weights, "row": frame.index}
        return pd.DataFrame(tickets, copy=False)[(codes >= 0) & (weights > 0)]

    def dataset(self) -> Dataset:
        """The sample in the table's order, under the rules that its own cells show."""
        tallies = [self.tallies[number] for number in sorted(self.tallies)]
        if left_out := sum(tally.left_out for tally in tallies):
            weightless = " or a weight of 0" * (self.roles.weight is not None)
            note(f"Left out, with no label{weightless}: {left_out:,} of the rows.")
        if not any(tally.counted for tally in tallies):
            raise InputError(f"No row has a label in {self.roles.target!r}. Check --target.")
        rows, tickets = self.reservoir.drawn()
        starts = np.cumsum([(0, 0), *((tally.rows, tally.counted) for tally in tallies)], axis=0)
        tickets[["row", "rank"]] += starts[tickets["partition"]]
        tickets = tickets.sort_values("row")
        table = replace(self.outline, frame=rows.take(tickets.index))
        del rows, self.reservoir
        tickets = tickets.set_index("row")
        dataset = assemble(table, self.source, tickets["stands_for"])
        checksums = [[*tally.checksums.values()] for tally in tallies]
        content = digest([*dataset.features, dataset.y.name], vars(self.roles), checksums)
        dataset = replace(
            dataset,
            weights=pd.Series(tickets["weight"].to_numpy(), name=self.roles.weight),
            sample=Sample(tickets["rank"].to_numpy(), tickets["stands_for"].to_numpy(), content),
        )
        note(_what_was_sampled(dataset, self.source))
        return dataset


def _what_was_sampled(dataset: Dataset, source: BoundedSource) -> str:
    kept, counts = dataset.y.value_counts(), dataset.class_counts
    shares = [
        f"all {count:,} of {label!r}"
        if kept[label] == count
        else f"{kept[label]:,} of the {count:,} of {label!r}"
        for label, count in reversed(counts.items())
    ]
    most = shares if len(shares) <= 6 else [*shares[:2], "…", *shares[-2:]]
    budget = source.memory or f"{default_budget() / 1e9:.1f}GB"
    return (
        f"The table's {dataset.rows:,} rows pass the memory budget of {budget}, so "
        f"{len(dataset.y):,} were sampled: {', '.join(most)}. They are weighted, so that counts, "
        "probabilities and scores are those of the whole table. To keep more, raise --memory."
    )
