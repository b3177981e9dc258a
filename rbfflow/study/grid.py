"""A study's job resolved to its cells."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

from rbfflow.data.errors import InputError, unknown
from rbfflow.plugin.provenance import source_digest
from rbfflow.study.cells import (
    Cell,
    Contender,
    Reader,
    Subject,
    make_contenders,
    method_key,
    read_subjects,
)
from rbfflow.study.design import Design
from rbfflow.validation import baselines
from rbfflow.validation.scores import Metrics, choose_metrics

MAX_CONTENDERS = 200
MAX_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Everything that a study needs, checked and ready to run.

    Attributes:
        cells: Data set by data set, so that the cells done so far cost about what the rest will.
    """

    job: Design
    subjects: list[Subject]
    contenders: list[Contender]
    metrics: Metrics
    cells: list[Cell]

    @classmethod
    def prepare(cls, job: Design, read: Reader) -> "Grid":
        """Raises InputError for whatever is wrong with the job, before any fitting."""
        contenders, metrics = check_options(job)
        subjects = read_subjects(job, read)
        if (size := len(subjects) * len(contenders)) > MAX_CELLS:
            raise InputError(f"{size:,} cells is past the limit of {MAX_CELLS:,}. Split the study.")
        for subject, name in product(subjects, job.baselines):
            baselines.check_size(name, subject.dataset)
        once = cache(source_digest)
        methods = {contender: method_key(contender, metrics, once) for contender in contenders}
        cells = [
            Cell(
                subject,
                contender,
                extra_metrics=(*job.metric, "brier")
                if job.rank_by == "brier"
                else tuple(job.metric),
                seed=job.seed,
                with_model=job.models and contender.recipe is not None,
                method=methods[contender],
            )
            for subject, contender in product(subjects, contenders)
        ]
        return cls(job, subjects, contenders, metrics, cells)

    @property
    def higher_is_better(self) -> bool:
        return self.metrics[self.job.rank_by].instance.higher_is_better

    @property
    def notes(self) -> list[str]:
        return [f"{s.name}: {text}" for s in self.subjects for text in s.dataset.notes]


def check_options(job: Design) -> tuple[list[Contender], Metrics]:
    """What can be checked without reading the tables."""
    sides = (job.designers, job.solvers, job.resamplers)
    size = len(job.recipes) + (math.prod(len(side) or 1 for side in sides) if any(sides) else 0)
    if size > MAX_CONTENDERS:
        raise InputError(
            f"{size:,} recipes is past the limit of {MAX_CONTENDERS}, as every pair is tested. "
            "Split the study."
        )
    if job.gap and not any(entry.time for entry in job.data):
        raise InputError("A gap lies between times. Name the time column in an entry of data.")
    contenders, metrics = make_contenders(job), choose_metrics(job.metric)
    if job.rank_by not in metrics:
        fault = unknown("rank_by metric", job.rank_by, metrics)
        raise InputError(f"{fault} A metric beyond the standard ones must be listed in metric.")
    return contenders, metrics
