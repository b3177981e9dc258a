"""A training."""

from pathlib import Path

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import collected_notes, unknown
from rbfflow.data.files import check_writable
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.plan import Plan
from rbfflow.training.stages import check_asked_size
from rbfflow.training.training_set import TrainingSet
from rbfflow.validation import baselines
from rbfflow.validation.cross_validation import CrossValidation, make_folds
from rbfflow.validation.scores import (
    POSITIVE_SCORES,
    Metrics,
    choose_metrics,
)
from rbfflow.validation.segments import segment


def check_options(job: TrainJob) -> tuple[Plan, Metrics]:
    """What can be checked without reading the table."""
    for path in (job.output, job.report):
        if path is not None:
            check_writable(Path(path))
    for name in job.baseline:
        baselines.check_name(name)
    plan, metrics = Plan.from_recipe(job), choose_metrics(job.metric)
    job.check_names([*metrics, *POSITIVE_SCORES])
    if job.compare is not None and job.compare not in metrics:
        raise unknown("metric to compare:", job.compare, metrics)
    return plan, metrics


def plan_training(job: TrainJob, dataset: Dataset) -> CrossValidation:
    """Raises InputError for whatever is wrong with the job, before any fitting."""
    plan, metrics = check_options(job)
    with collected_notes() as notes:
        training_set = TrainingSet.from_dataset(dataset, job.positive, job.gap)
        folding = make_folds(training_set, job, dataset.folds)
    check_asked_size(plan, len(training_set))
    ENCODERS[plan.encoding].check_size(training_set)
    for name in job.baseline:
        baselines.check_size(name, dataset)
    told, by = (*dataset.notes, *notes), segment(dataset, job.by, job)
    return CrossValidation(
        dataset, training_set, folding, plan, metrics, job.seed, job.keep_rows, told, by
    )
