"""Reading a labeled table within a memory budget: whole if it fits, else as a weighted sample."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import collected_notes, note
from rbfflow.data.progress import Pace
from rbfflow.data.schema import Schema
from rbfflow.data.tables import Table
from rbfflow.sources.assembly import assembled
from rbfflow.sources.budget import default_budget, rows_within
from rbfflow.sources.partitions import Partition, Spread, require_files
from rbfflow.sources.reader import Reader, as_one, spelled_out
from rbfflow.sources.sampler import Bands, Sampler
from rbfflow.sources.source import BoundedSource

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
