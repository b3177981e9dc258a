"""The load task."""

from rbfflow.dataset import Dataset, Schema
from rbfflow.flows.chain import Chain
from rbfflow.handover import handed_over
from rbfflow.progress import announce
from rbfflow.sources import Source, read_dataset


def load(chain: Chain, source: Source, like: Schema | None = None) -> Dataset:
    announce("Loading")
    return chain("load", lambda: handed_over() or read_dataset(source, like))
