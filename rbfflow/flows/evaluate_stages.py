"""An evaluation's stages, which are tasks in the evaluate flow."""

from rbfflow.data.errors import collected_notes
from rbfflow.data.progress import announce
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run, publish
from rbfflow.flows.loading import load
from rbfflow.flows.summary import summary_of
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.results import EvaluateResult, LimitError
from rbfflow.monitoring.drift import Drift
from rbfflow.reports.painter import Painter, painting
from rbfflow.reports.plots import plot_scores
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.run import Run
from rbfflow.validation.evaluation import Evaluation, check_limits
from rbfflow.validation.scores import CVScores
from rbfflow.validation.segments import save_segments


def run_evaluate(job: EvaluateJob) -> EvaluateResult:
    chain = Chain()
    with painting() as painter, linked_run("evaluate", job) as run:
        check_limits(job)
        model, uri = chain("load model", lambda: find_model(job.model))
        dataset = load(chain, job, model)
        run.rename(f"{dataset.name}: evaluation")
        evaluation = Evaluation.prepare(job, model, uri, dataset)
        run.log(record.of_evaluation(evaluation))
        run.log_dataset(dataset, "evaluation")
        announce("Scoring")
        with collected_notes() as notes:
            cv_scores = chain("score", evaluation.score)
        chain("plot", lambda: plot_scores(cv_scores, painter))
        drift = chain("drift", lambda: Drift.measure(model, dataset))
        announce("Logging")
        result = chain("log", lambda: _log(run, job, evaluation, cv_scores, drift, notes, painter))
        if result.breaches:
            raise LimitError(result)
        return result


def _log(
    run: Run,
    job: EvaluateJob,
    evaluation: Evaluation,
    cv_scores: CVScores,
    drift: Drift,
    found: list[str],
    painter: Painter,
) -> EvaluateResult:
    notes = list(dict.fromkeys([*evaluation.notes, *found, *drift.notes]))
    segments = evaluation.segments(cv_scores)
    run.log(record.of_scores(cv_scores) | record.of_drift(drift) | record.of_notes(notes))
    with run.artifacts() as folder:
        save_segments(segments, folder)
        painter.deliver(folder)
    result = EvaluateResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=evaluation.model_uri,
        notes=notes,
        segments=segments,
        **cv_scores.summary(evaluation.dataset),
        drift=drift.figures,
        feature_shifts=drift.feature_shifts,
        breaches=job.breaches(cv_scores.figures | drift.figures),
    )
    publish("summary", summary_of(result, run))
    return result
