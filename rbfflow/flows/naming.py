"""Names for flow runs that say what they work on."""

from pathlib import PurePath

from prefect.runtime import flow_run

from rbfflow.jobs.kinds import TrainJob
from rbfflow.jobs.study import StudyJob


def flow_run_name() -> str:
    """Such as "claims.csv: auto + ridge"."""
    job = flow_run.parameters["job"]
    if isinstance(job, dict):
        return str(flow_run.name)
    if isinstance(job, StudyJob):
        return job.name
    name = job.table or PurePath(job.data).name
    return f"{name}: {job.designer} + {job.solver}" if isinstance(job, TrainJob) else name
