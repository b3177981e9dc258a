"""Sampling a labeled table that exceeds its memory budget, in one pass over its batches."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset, Sampling
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.frames import Table, blank_rows, named
from rbfflow.data.schema import Features, Schema
from rbfflow.io.assembly import (
    MAX_CLASSES,
    BatchRules,
    Roles,
    assemble,
    labels_of,
    missing_labels,
    roles_of,
    weights_of,
    with_model_names,
)
from rbfflow.io.locations import Partition
from rbfflow.io.reader import name_file_in_errors
from rbfflow.io.reservoir import Reservoir
from rbfflow.io.source import Source

# Splits each class further: it returns each row's band, as a number from 0.
Bands = Callable[[Features], Ints]

# A table is held as read, as typed and as encoded, and folds and their fits copy each of those.
_COPIES = 8
# Training on a log adds about this many columns to the sample.
_BUILT_COLUMNS = 24
_MIN_ROWS = 1_000
_MEASURED_ROWS = 1_000
_TELLING_ROWS = 20


def rows_within(source: Source, frame: pd.DataFrame) -> int:
    """Return how many rows like these fit the source's budget. A cell takes 8 bytes or more."""
    rows = frame.take(range(0, len(frame), len(frame) // _MEASURED_ROWS + 1))
    sizes = (
        0 if column.dtype == "category" else column.memory_usage(index=False, deep=True)
        for _, column in rows.items()
    )
    # A long cell in a last batch of a few rows says little of the table.
    row_bytes = sum(max(size / max(len(rows), _TELLING_ROWS), 8) for size in sizes)
    row_bytes += 8 * _BUILT_COLUMNS if source.entities else 0
    return max(int((source.budget or 0) / _COPIES / max(row_bytes, 8)), _MIN_ROWS)


@dataclass
class _Tally:
    """The numbers of one partition's rows, and a hash of its cells.

    Attributes:
        counted: The rows that have a label, and a weight above 0.
        left_out: The other rows, except those whose cells are all empty.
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
        empty_table: The table's name and reading options, without its rows.
    """

    source: Source
    like: Schema | None
    bands: Bands | None
    empty_table: Table
    roles: Roles
    reservoir: Reservoir
    tallies: dict[int, _Tally] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        source: Source,
        like: Schema | None,
        bands: Bands | None,
        table: Table,
        size: int,
    ) -> "Sampler":
        """Return an empty sampler of up to `size` rows, for a table of which this is a batch."""
        roles = roles_of(table, source, like)
        empty_table = replace(table, frame=pd.DataFrame(), target=roles.target)
        return cls(source, like, bands, empty_table, roles, Reservoir(size))

    def fork(self) -> "Sampler":
        """Return an empty sampler for other partitions. It skips rows that this one would."""
        reservoir = Reservoir(self.reservoir.size, dict(self.reservoir.cutoffs))
        return replace(self, reservoir=reservoir, tallies={}, labels=set())

    def merge(self, fork: "Sampler") -> None:
        """Add what a fork has counted and kept."""
        self.reservoir.merge(fork.reservoir)
        self.tallies |= fork.tallies

    def add(self, number: int, partition: Partition, tables: Iterable[Table]) -> None:
        """Count and sample the batches of one partition. `number` is its place in the table."""
        # Seeded by its name, a file keeps its sample while other files come and go.
        seed = zlib.crc32(partition.name.encode(errors="replace"))
        # With training's keys, an evaluation would draw the very rows that the model has learned.
        rng = np.random.default_rng(seed if self.bands is None else [seed, 1])
        tally = self.tallies[number] = _Tally()
        checksum, rules = _Checksum(), self.like and BatchRules(self.source, self.like)
        for table in (table for table in tables if len(table.frame)):
            checksum.add(table.frame)
            self.reservoir.shrink(rows_within(self.source, table.frame))
            with name_file_in_errors(partition):
                if self.like is None:
                    frame = named(table.frame)
                else:
                    frame = with_model_names(table, self.like)
                frame.index += tally.rows
                tickets = self._tickets(frame, rng.random(len(frame)))
                if len(tickets) < len(frame):
                    tally.left_out += int((~blank_rows(frame.drop(tickets["row"]))).sum())
                    frame = frame.take(tickets.index)
                if rules and self.bands and len(frame):
                    with collected_notes():  # The sample's own notes are reported, later.
                        bands = self.bands(rules.apply(table, frame))
                    tickets["stratum"] += bands.astype(np.uint64)
            ranks = np.arange(tally.counted, tally.counted + len(tickets))
            self.reservoir.add(tickets.assign(partition=number, rank=ranks), table.frame.take)
            tally.rows += len(table.frame)
            tally.counted += len(tickets)
        tally.checksum = checksum.text

    def _tickets(self, frame: pd.DataFrame, keys: Floats) -> pd.DataFrame:
        """Return the reservoir's tickets for the rows that have a label and a weight above 0."""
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
        """Return the sample in the table's order. The sampler cannot be used afterwards."""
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
        table = replace(self.empty_table, frame=rows.take(tickets.index))
        del rows, self.reservoir
        tickets = tickets.set_index("row")
        dataset = assemble(table, self.source, self.like, tickets["stands_for"])
        if len(tickets) == starts[-1, 1]:
            return dataset
        checksums = [tally.checksum for tally in tallies]
        content = digest([*dataset.features, dataset.y.name], vars(self.roles), checksums)
        dataset = replace(
            dataset,
            weights=pd.Series(tickets["weight"].to_numpy(), name=self.roles.weight),
            sample=Sampling(tickets["rank"].to_numpy(), tickets["stands_for"].to_numpy(), content),
        )
        note(_describe_sample(dataset, self.source, scored=self.bands is not None))
        return dataset


def _describe_sample(dataset: Dataset, source: Source, scored: bool) -> str:
    kept, counts = dataset.y.value_counts(), dataset.class_counts
    shares = [
        f"all {count:,} of {label!r}"
        if kept[label] == count
        else f"{kept[label]:,} of the {count:,} of {label!r}"
        for label, count in reversed(counts.items())
    ]
    most = shares if len(shares) <= 6 else [*shares[:2], "…", *shares[-2:]]
    budget = getattr(source, "memory", None) or f"{(source.budget or 0) / 1e9:.1f}GB"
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


class _Checksum:
    """A hash of a table's cells as they are stored, fed a batch at a time."""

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
    """Return a column's buffers. Hashing cell by cell takes several times as long as reading."""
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
