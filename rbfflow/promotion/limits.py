"""The figures that a job's floors and ceilings are held against."""

from rbfflow.evaluation.assessment import Assessment
from rbfflow.evaluation.scoring import choose_metrics
from rbfflow.jobs.gate import POSITIVE_SCORES
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.promotion.drift import FIGURES


def figures_of(assessment: Assessment) -> dict[str, float | None]:
    positive = assessment.per_class[assessment.classes[assessment.positive]]
    return assessment.means | {name: getattr(positive, name) for name in POSITIVE_SCORES}


def check_limits(job: EvaluateJob) -> None:
    """Refuse a limit on a figure that an evaluation does not have."""
    job.check_names([*choose_metrics(job.metric), *POSITIVE_SCORES, *FIGURES])
