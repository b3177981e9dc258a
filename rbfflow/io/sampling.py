"""Reading a labeled table within a memory budget: whole, or as a weighted sample."""

import sys
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from xxhash import xxh3_64

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset, Sample
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.frames import Table, blank_rows, named
from rbfflow.data.progress import Pace
from rbfflow.data.schema import Features, Schema
from rbfflow.io.assembly import (
    MAX_CLASSES,
    BatchRules,
    Roles,
    as_trained,
    assemble,
    assemble_like,
    assembled,
    labels_of,
    missing_labels,
    roles_of,
    weights_of,
)
from rbfflow.io.locations import Partition, Spread, require_files
from rbfflow.io.reader import Reader, as_one, naming, spelled_out
from rbfflow.io.reservoir import Reservoir
from rbfflow.io.source import BoundedSource

# As read, typed and encoded, and the copies that folds and their fits make of each.
_COPIES = 8
_MIN_ROWS = 1_000
_MEASURED_ROWS = 1_000
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def default_budget() -> int:
    """Half of what this process may ever have. What is free now would differ from run to run."""
    limits = [psutil.virtual_memory().total]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit)
    return min(limits) // 2


def rows_within(budget: int, frame: pd.DataFrame) -> int:
    """For rows like these. However small a cell is stored, it becomes a float64."""
    rows = frame.take(range(0, len(frame), len(frame) // _MEASURED_ROWS + 1))
    sizes = (
        0 if column.dtype == "category" else column.memory_usage(index=False, deep=True)
        for _, column in rows.items()
    )
    row_bytes = sum(max(size / max(len(rows), 1), 8) for size in sizes)
    return max(int(budget / _COPIES / max(row_bytes, 8)), _MIN_ROWS)


class Checksum:
    def __init__(self) -> None:
        self._hashes = defaultdict[tuple[int, int], xxh3_64](xxh3_64)

    def add(self, frame: pd.DataFrame) -> None:
        for place, (_, column) in enumerate(frame.items()):
            for part, content in enumerate(_bytes_of(column)):
                self._hashes[place, part].update(content)

    @property
    def text(self) -> str:
        return digest([each.hexdigest() for each in self._hashes.values()])


def _bytes_of(column: pd.Series) -> list[Any]:
    """Hashing cells one by one would take several times as long as reading them."""
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype):
        text = pa.array(column, pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        text = text.fill_null("") if text.null_count else text
        _, offsets, content = text.buffers()
        ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
        return [np.diff(ends), content[ends[0] : ends[-1]]]
    if column.dtype == object:
        return _bytes_of(column.map(str).astype("string"))
    if isinstance(dtype, np.dtype):
        return [np.ascontiguousarray(column.to_numpy()).view(np.uint8)]
    if isinstance(dtype, pd.CategoricalDtype):
        return [np.ascontiguousarray(column.array.codes), *_bytes_of(dtype.categories.to_series())]
    return [pd.util.hash_pandas_object(column, index=False).to_numpy()]


# Each row's band, as a number from 0.
Bands = Callable[[Features], Ints]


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
    checksum: str = ""


@dataclass(eq=False)
class Sampler:
    """Counts a table's rows, and keeps equally many of each stratum, or all that it has.

    A stratum is a class, or one band of a class.

    Attributes:
        outline: The table without its rows.
    """

    source: BoundedSource
    like: Schema | None
    bands: Bands | None
    outline: Table
    roles: Roles
    reservoir: Reservoir
    tallies: dict[int, _Tally] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        source: BoundedSource,
        like: Schema | None,
        bands: Bands | None,
        table: Table,
        size: int,
    ) -> "Sampler":
        roles = roles_of(table, source, like)
        outline = replace(table, frame=pd.DataFrame(), target=roles.target)
        return cls(source, like, bands, outline, roles, Reservoir(size))

    def fork(self) -> "Sampler":
        """For other partitions. It keeps no row that this one is already sure to refuse."""
        reservoir = Reservoir(self.reservoir.size, dict(self.reservoir.cutoffs))
        return replace(self, reservoir=reservoir, tallies={}, labels=set())

    def merge(self, fork: "Sampler") -> None:
        self.reservoir.merge(fork.reservoir)
        self.tallies |= fork.tallies

    def add(self, number: int, partition: Partition, tables: Iterable[Table]) -> None:
        # Seeded by its name, a file keeps its sample while other files come and go.
        rng = np.random.default_rng(zlib.crc32(partition.name.encode(errors="replace")))
        tally = self.tallies[number] = _Tally()
        checksum, rules = Checksum(), self.like and BatchRules(self.source, self.like)
        for table in (table for table in tables if len(table.frame)):
            checksum.add(table.frame)
            with naming(partition):
                if self.like is None:
                    frame = named(table.frame)
                else:
                    frame = as_trained(spelled_out(table), self.like)
                frame.index += tally.rows
                tickets = self._tickets(frame, rng.random(len(frame)))
                if len(tickets) < len(frame):
                    tally.left_out += int((~blank_rows(frame.drop(tickets["row"]))).sum())
                    frame = frame.take(tickets.index)
                if rules and self.bands and len(frame):
                    with collected_notes():  # They would be of one batch. The sample has its own.
                        bands = self.bands(rules.apply(table, frame))
                    tickets["stratum"] += bands.astype(np.uint64)
            ranks = np.arange(tally.counted, tally.counted + len(tickets))
            self.reservoir.add(tickets.assign(partition=number, rank=ranks), partial(_rows, table))
            tally.rows += len(table.frame)
            tally.counted += len(tickets)
        tally.checksum = checksum.text

    def _tickets(self, frame: pd.DataFrame, keys: Floats) -> pd.DataFrame:
        """For the rows that count."""
        labels = labels_of(frame[self.roles.target], missing_labels(self.source, self.like))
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
        counted, every = (codes >= 0) & (weights > 0), pd.DataFrame(tickets, copy=False)
        return every if counted.all() else every[counted]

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
        if self.like is None:
            dataset = assemble(table, self.source, tickets["stands_for"])
        else:
            dataset = assemble_like(table, self.source, self.like)
        if len(tickets) == starts[-1, 1]:
            return dataset
        checksums = [tally.checksum for tally in tallies]
        content = digest([*dataset.features, dataset.y.name], vars(self.roles), checksums)
        dataset = replace(
            dataset,
            weights=pd.Series(tickets["weight"].to_numpy(), name=self.roles.weight),
            sample=Sample(tickets["rank"].to_numpy(), tickets["stands_for"].to_numpy(), content),
        )
        note(_what_was_sampled(dataset, self.source, scored=self.bands is not None))
        return dataset


def _rows(table: Table, positions: Ints) -> pd.DataFrame:
    return spelled_out(table, positions).frame


def _what_was_sampled(dataset: Dataset, source: BoundedSource, scored: bool) -> str:
    kept, counts = dataset.y.value_counts(), dataset.class_counts
    shares = [
        f"all {count:,} of {label!r}"
        if kept[label] == count
        else f"{kept[label]:,} of the {count:,} of {label!r}"
        for label, count in reversed(counts.items())
    ]
    most = shares if len(shares) <= 6 else [*shares[:2], "…", *shares[-2:]]
    budget = source.memory or f"{default_budget() / 1e9:.1f}GB"
    effect = (
        "Every row was scored, so counts and the scores of labels are exact. The other figures "
        "are estimated from the weighted sample."
        if scored
        else "They are weighted, so that probabilities and scores are those of the whole table."
    )
    return (
        f"The table's {dataset.rows:,} rows pass the memory budget of {budget}, so "
        f"{len(dataset.y):,} were sampled: {', '.join(most)}. {effect} "
        "To keep more, raise --memory."
    )


# Tables, each with the number of its partition.
Stream = Iterator[tuple[int, Table]]


def read_within(
    source: BoundedSource,
    like: Schema | None,
    password: str | None,
    bands: Bands | None = None,
    spread: Spread | None = None,
) -> Dataset:
    """In one pass, as a database should be asked once and a large file takes long to read.

    Args:
        bands: With `like`, splits each class further. Every row is then typed and shown to it.
        spread: Where the partitions are read, if not here. The sample is the same.
    """
    reader, partitions = Reader.of(source, like, password)
    budget, pace = source.budget or default_budget(), Pace("Scored" if bands else "Read")
    if spread is not None:
        require_files(partitions, "Workers")
        first = reader.first_rows(partitions)
        sampler = Sampler.of(source, like, bands, first, rows_within(budget, first.frame))
        tasks = ((sampler.fork(), *numbered) for numbered in enumerate(partitions))
        for fork, notes in spread(partial(_sample_partition, reader), tasks):
            sampler.merge(fork)
            pace.advance(sum(tally.rows for tally in fork.tallies.values()))
            for message in notes:
                note(message)
        return sampler.dataset()
    # A plugin's batches may lack what it gives only with the whole, such as folds.
    if source.memory is None and reader.loader.package != "rbfflow":
        return assembled(reader.whole(partitions), source, like)
    stream = _stream(reader, partitions, pace)
    head, size = _head(stream, budget)
    if size is None:
        return assembled(as_one([spelled_out(t) for _, t in _resumed(head, stream)]), source, like)
    sampler = Sampler.of(source, like, bands, spelled_out(head[-1][1]), size)
    for number, tables in groupby(_resumed(head, stream), itemgetter(0)):
        sampler.add(number, partitions[number], map(itemgetter(1), tables))
    return sampler.dataset()


def _sample_partition(
    reader: Reader, task: tuple[Sampler, int, Partition]
) -> tuple[Sampler, list[str]]:
    sampler, number, partition = task
    with collected_notes() as notes:
        sampler.add(number, partition, reader.coded_tables(partition))
    return sampler, notes


def _stream(reader: Reader, partitions: list[Partition], pace: Pace) -> Stream:
    for number, partition in enumerate(partitions):
        for table in reader.coded_tables(partition):
            yield number, table
            pace.advance(len(table.frame))


def _head(stream: Stream, budget: int) -> tuple[deque[tuple[int, Table]], int | None]:
    """The tables up to the budget and, if more rows follow, how many it holds."""
    head, rows, size = deque[tuple[int, Table]](), 0, 0
    for number, table in stream:
        head.append((number, table))
        size = size if rows else rows_within(budget, spelled_out(table).frame)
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
