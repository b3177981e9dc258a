"""From the batches of a labeled table to a weighted sample, with exact counts and a digest."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.dataset import Dataset, Sample
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.features import Features
from rbfflow.data.frames import blank_rows, named
from rbfflow.data.schema import Schema
from rbfflow.data.tables import Table
from rbfflow.sources.assembly import (
    BatchRules,
    as_trained,
    assemble,
    assemble_like,
    missing_labels,
    roles_of,
)
from rbfflow.sources.budget import default_budget
from rbfflow.sources.checksum import Checksum
from rbfflow.sources.partitions import Partition
from rbfflow.sources.reader import naming, spelled_out
from rbfflow.sources.reservoir import Reservoir
from rbfflow.sources.roles import MAX_CLASSES, Roles, labels_of, weights_of
from rbfflow.sources.source import BoundedSource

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
