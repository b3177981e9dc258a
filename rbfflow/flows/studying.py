"""The study flow."""

from prefect import flow

from rbfflow.flows.linking import flow_run_name
from rbfflow.flows.study_stages import run_study
from rbfflow.jobs.results import StudyResult
from rbfflow.jobs.study_keys import StudyJob


@flow(
    name="study",
    description="Cross-validate recipes on data sets, and report how they compare.",
    flow_run_name=flow_run_name,
    persist_result=False,
)
def study(job: StudyJob) -> StudyResult:
    """Cross-validate recipes on data sets, log each pair to MLflow, and report how they compare.

    If any cell fails, the rest are finished and reported, and then CellsFailedError is raised.

    Examples:
        >>> from rbfflow import flows
        >>> job = flows.StudyJob(data=["sklearn:iris"], designers=["random", "kmeans"], workers=1)
        >>> [cell.status for cell in flows.study(job).cells]
        ['done', 'done']
    """
    return run_study(job)
