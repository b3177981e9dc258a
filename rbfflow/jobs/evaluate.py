"""An evaluation: a trained model's scores and drift on a labeled table."""

from pathlib import Path

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import collected_notes
from rbfflow.data.progress import announce
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.monitor import limit_error
from rbfflow.jobs.scored import ScoredResult, check_limits
from rbfflow.jobs.stages import DIRECT, Stages, is_quick_to_read
from rbfflow.jobs.workers import spread_of
from rbfflow.model.model import Model
from rbfflow.monitoring.drift import LABELED_FIGURES, labeled_drift
from rbfflow.reports.plots import plot_scores
from rbfflow.reports.summary import Line, Summary, Table
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model, find_model_and_rows
from rbfflow.tracking.record import Record
from rbfflow.tracking.run import Run
from rbfflow.tracking.workspace import is_tracked
from rbfflow.validation.comparison import Comparison
from rbfflow.validation.evaluation import Evaluation, read_labeled
from rbfflow.validation.fairness import figures_by_group, find_proxies, save_fairness
from rbfflow.validation.scores import POSITIVE_SCORES, CVScores, choose_metrics
from rbfflow.validation.segments import save_segments, segment


class EvaluateResult(ScoredResult):
    """What an evaluation found.

    Attributes:
        drift: How far the table is from the training table: `imbalance_shift`, `feature_shift`,
            `far_share`, `unanswered_share` and `seen_share`, each None where it cannot be measured.
        feature_shifts: Each feature's population stability index, the largest first.
        breaches: The floors and ceilings that were not met, in words.
    """

    drift: dict[str, float | None]
    feature_shifts: dict[str, float]
    breaches: list[str]

    def summary(self) -> Summary:
        shifted = [name for name, shift in self.feature_shifts.items() if shift > 0]
        remarks = {"feature_shift": f"← {shifted[0]}"} if shifted else {}
        rows = [(name, value, remarks.get(name, "")) for name, value in self.drift.items()]
        parts: list[Table | Line] = [
            *self.score_tables(std={}),
            *self.fairness_parts(),
            *self.baseline_tables(),
            Table(("Since training", "", ""), rows, remark=True),
            *(Line.warning(f"A limit is broken: {breach}.") for breach in self.breaches),
        ]
        places = {"Run": self.run_place, "Model": self.model_uri}
        return Summary(self.headline, parts, places, self.notes)

    def record(self) -> Record:
        """Return the drift, any comparison, the fairness and the notes, for MLflow."""
        shifts = record.keyed_metrics("feature_shift", self.feature_shifts)
        return (
            Record(metrics=self.drift | shifts)
            | self.baseline_record()
            | self.fairness_record()
            | record.notes_tag(self.notes)
        )


def check(job: EvaluateJob) -> None:
    """Refuse a limit on a figure that an evaluation does not have."""
    figures = [*choose_metrics(job.metric), *POSITIVE_SCORES, *LABELED_FIGURES]
    check_limits(job, figures, job.protected)


def check_input(job: EvaluateJob) -> EvaluateJob:
    """Check the model and a small table too. Return the job, which then carries the table."""
    check(job)
    model, _ = find_model(job.model)
    if not is_quick_to_read(job):
        return job
    return job.holding(plan_evaluation(job, model, read_labeled(job, model)).dataset)


def plan_evaluation(job: EvaluateJob, model: Model, dataset: Dataset) -> Evaluation:
    """Match the table with the model. Whatever is wrong with either is refused here."""
    by, protected = (segment(dataset, names, job) for names in (job.by, job.protected))
    return Evaluation.prepare(model, dataset, job, by, protected)


def run(job: EvaluateJob, stages: Stages = DIRECT) -> EvaluateResult:
    """Take an evaluation's steps in order. A broken limit raises LimitError at the end."""
    with stages.tracked(job) as tracked:
        check(job)
        model, uri = stages("load model", lambda: find_model_and_rows(job.model))
        announce("Loading")
        dataset = stages(
            "load",
            lambda: read_labeled(job, model, stages.password(job), spread_of(job)),
            retry=True,
        )
        tracked.rename(f"{dataset.name}: evaluation")
        evaluation = plan_evaluation(job, model, dataset)
        tracked.log(_setup_record(evaluation, uri))
        tracked.log_dataset(dataset, "evaluation")

        announce("Scoring")
        with collected_notes() as notes:
            scores = stages("score", evaluation.score)
        drift = stages("drift", lambda: labeled_drift(model, dataset))
        comparisons = stages("compare", lambda: _compare(job, evaluation)) if job.against else []
        fairness = evaluation.fairness(scores)
        result = EvaluateResult(
            run_id=tracked.id,
            run_url=tracked.url,
            model_uri=uri,
            notes=list(dict.fromkeys([*evaluation.notes, *notes, *drift.notes])),
            **ScoredResult.fields_from(dataset, scores),
            segments=evaluation.segments(scores),
            baselines=comparisons,
            fairness=fairness,
            proxies=find_proxies(dataset, evaluation.protected),
            drift=drift.figures,
            feature_shifts=drift.feature_shifts,
            breaches=[
                *job.breaches(scores.figures | drift.figures),
                *job.breaches(figures_by_group(fairness)),
            ],
        )
        announce("Logging")
        stages("log", lambda: _log(tracked, result, scores))
        stages.publish_summary("summary", result, tracked)
        if result.breaches:
            raise limit_error(result, uri, result.breaches, drift.columns)
        return result


def _compare(job: EvaluateJob, evaluation: Evaluation) -> list[Comparison]:
    """Score the other model on the same rows."""
    other, uri = find_model(job.against or "")
    return evaluation.compare(other, uri if is_tracked(uri) else Path(uri).name)


def _setup_record(evaluation: Evaluation, model_uri: str) -> Record:
    model, classes = evaluation.model, evaluation.classes
    recipe = {kind: spec.partition(":")[0] for kind, spec in model.info.recipe.items()}
    params = {**recipe, "model": model_uri, "positive": classes[evaluation.positive]}
    own = Record(params, {"units": len(model.network.units)})
    dataset = record.dataset_record(evaluation.dataset, classes)
    return dataset | record.metric_params(evaluation.metrics) | own


def _log(tracked: Run, result: EvaluateResult, scores: CVScores) -> None:
    tracked.log(record.score_metrics(scores) | result.record())
    with tracked.artifacts() as folder:
        plot_scores(scores, folder)
        save_segments(result.segments, folder)
        save_fairness(result.fairness, folder)
