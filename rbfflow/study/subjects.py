"""The data sets of a study, each split once for all recipes."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import pandas as pd

from rbfflow.analysis.cross_validation import Folding, make_folds
from rbfflow.data.dataset import Dataset
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, collected_notes
from rbfflow.data.progress import announce
from rbfflow.jobs.study import Entry, StudyJob
from rbfflow.sources.locations import expand
from rbfflow.sources.source import Source
from rbfflow.training.training_set import TrainingSet

Reader = Callable[[Source], Dataset]


@dataclass(frozen=True, eq=False)
class Subject:
    """A data set with its folds.

    Attributes:
        dataset: Its name is unique in the study, and its notes include those of the split.
    """

    dataset: Dataset
    training_set: TrainingSet
    folding: Folding

    @property
    def name(self) -> str:
        return self.dataset.name

    @property
    def family(self) -> str:
        return self.dataset.family or self.name

    @cached_property
    def digest(self) -> str:
        """Of all that a cell is handed: rows, rules, carried columns, positive class and folds."""
        dataset, training_set = self.dataset, self.training_set
        facts = (
            dataset.digest,
            digest(asdict(dataset.schema)),
            list(dataset.carried),
            training_set.positive,
            training_set.dependence.gap,
        )
        hashed = hashlib.sha256(repr(facts).encode())
        if len(dataset.carried.columns):
            hashed.update(pd.util.hash_pandas_object(dataset.carried, index=False).to_numpy().data)
        for fold in self.folding.folds:
            for rows in (fold.train, fold.held_out):
                hashed.update(b"|" + rows.astype("<i8").tobytes())
        return hashed.hexdigest()

    def imbalance(self, high_ir: float) -> str:
        return "high" if self.dataset.imbalance_ratio >= high_ir else "low"


def read_subjects(job: StudyJob, read: Reader) -> list[Subject]:
    entries = _single_entries(job)
    subjects = []
    for index, entry in enumerate(entries):
        announce("Reading", index, len(entries))
        try:
            subjects.append(_subject(entry, job, read))
        except InputError as fault:
            raise InputError(f"In the data set {entry.data}: {fault}") from None
    return _told_apart(subjects)


def _single_entries(job: StudyJob) -> list[Entry]:
    """Globs and collections expanded, and a source that two of them hold kept once."""
    entries: dict[str, Entry] = {}
    for entry in job.data:
        for data in expand(entry.data):
            single = entry.model_copy(update={"data": data, "target": entry.target or job.target})
            entries.setdefault(single.model_dump_json(), single)
    return list(entries.values())


def _subject(entry: Entry, job: StudyJob, read: Reader) -> Subject:
    dataset = read(entry)
    positive = job.positive if entry.positive is None else entry.positive
    with collected_notes() as notes:
        training_set = TrainingSet.from_dataset(dataset, positive, job.gap if entry.time else 0)
        folding = make_folds(training_set, job, dataset.folds)
    dataset = replace(
        dataset,
        name=entry.name or dataset.name,
        family=entry.family or dataset.family,
        notes=(*dataset.notes, *notes),
    )
    return Subject(dataset, training_set, folding)


def _told_apart(subjects: list[Subject]) -> list[Subject]:
    """Data sets of one name are numbered in the job's order."""
    uses = Counter(subject.name for subject in subjects)
    taken, renamed = set(uses), []
    for subject in subjects:
        name, number = subject.name, 0
        while uses[subject.name] > 1 and name in taken:
            number += 1
            name = f"{subject.name} ({number})"
        taken.add(name)
        renamed.append(replace(subject, dataset=replace(subject.dataset, name=name)))
    return renamed
