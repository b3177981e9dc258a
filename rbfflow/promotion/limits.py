"""The figures that an evaluation's floors and ceilings may name."""

from rbfflow.evaluation.scoring import choose_metrics
from rbfflow.jobs.gate import POSITIVE_SCORES
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.promotion.drift import FIGURES


def check_limits(job: EvaluateJob) -> None:
    """Refuse a limit on a figure that an evaluation does not have."""
    job.check_names([*choose_metrics(job.metric), *POSITIVE_SCORES, *FIGURES])
