"""A monitoring's stages, which are tasks in the monitor flow."""

from rbfflow.data.display import in_markdown
from rbfflow.data.errors import collected_notes
from rbfflow.data.progress import announce
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run, publish, tell, title_of
from rbfflow.flows.loading import RETRYING, password_of
from rbfflow.flows.summary import summary_of_monitoring
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.results import LimitError, MonitorResult
from rbfflow.monitoring.drift import FIGURES, Monitoring, batches, compare, count, save_columns
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.run import Run


def run_monitor(job: MonitorJob) -> MonitorResult:
    chain = Chain()
    with linked_run("monitor", job) as run:
        job.check_names(FIGURES)
        run.rename(f"{title_of(job)}: monitoring")
        model, uri = chain("load model", lambda: find_model(job.model))
        run.log(record.of_monitor_job(job, title_of(job), uri))
        with collected_notes() as notes:
            announce("Reading and scoring")
            tally = chain(
                "count", lambda: count(model, batches(job, model, password_of(job))), **RETRYING
            )
            found = chain("compare", lambda: compare(tally))
        announce("Logging")
        result = chain("log", lambda: _log(run, job, uri, found, notes))
        tell(result.verdict)
        if result.breaches:
            raise LimitError(result)
        return result


def _log(run: Run, job: MonitorJob, uri: str, found: Monitoring, notes: list[str]) -> MonitorResult:
    result = MonitorResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=uri,
        dataset=title_of(job),
        **vars(found),
        breaches=job.breaches(found.figures),
        notes=notes,
    )
    run.log(record.of_monitoring(result) | record.of_notes(notes))
    findings = (f"- {in_markdown(line)}" for line in result.findings)
    run.describe("\n".join([result.verdict, "", *findings]))
    with run.artifacts() as folder:
        save_columns(result.columns, folder)
    publish("summary", summary_of_monitoring(result, run))
    return result
