"""A monitoring: how far a table without labels has drifted, and what that does to the model."""

from collections.abc import Iterator

import pandas as pd

from rbfflow.data.dataset import Dataset
from rbfflow.data.display import in_markdown
from rbfflow.data.errors import collected_notes
from rbfflow.data.progress import announce
from rbfflow.io.history import with_past
from rbfflow.io.locations import locate_partitions
from rbfflow.io.reading import read_batches
from rbfflow.io.writing import write_table
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.results import LimitError, Result
from rbfflow.jobs.stages import DIRECT, Stages
from rbfflow.model.model import Model
from rbfflow.monitoring.columns import ColumnShift
from rbfflow.monitoring.drift import FIGURES, Drift, measure_drift
from rbfflow.reports.summary import Line, Summary, Table
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.record import Record, keyed_metrics
from rbfflow.tracking.run import Run

_MAX_FINDINGS = 10
_SCORE_FIGURES = (
    "alert_rate",
    "estimated_precision",
    "estimated_recall",
    "score_shift",
    "far_share",
)
_ASSUMPTION = (
    "The estimates assume that the model's probabilities still hold: other rows may arrive, "
    "but a given row is as likely as ever to be of each class. Only labels can check that."
)


class MonitorResult(Drift, Result):
    """What a monitoring found: the fields of `Drift`, and these.

    Attributes:
        model_uri: The model, as other commands take it.
        dataset: The table's name.
        assumption: What the estimates of precision and recall rest on, in words.
        breaches: The floors and ceilings that were not met, in words.
    """

    model_uri: str
    dataset: str
    assumption: str = _ASSUMPTION
    breaches: list[str]

    @property
    def verdict(self) -> str:
        places = []
        if count := sum(column.drifted for column in self.columns):
            places.append(f"{count:,} of {len(self.columns):,} columns")
        if self.scores_drifted:
            places.append("the scores")
        return f"Drift in {' and in '.join(places)}." if places else "No drift."

    @property
    def training_figures(self) -> dict[str, float | None]:
        """The figures about the scores as they were in training, where the model knows them."""
        then = self.training.get(self.positive)
        known = {"alert_rate": then.rate, **dict(then)} if then else {}
        return {name: known[name] for name in _SCORE_FIGURES if name in known}

    def summary(self) -> Summary:
        parts: list[Table | Line] = []
        if drifted := [(c.name, c.effect, c.shift, c.change) for c in self.columns if c.drifted]:
            parts.append(Table(("Column", "Effect", "Shift", "Of the rows"), drifted, remark=True))
        then = self.training_figures
        scores = [(name, self.figures[name], then.get(name, "")) for name in _SCORE_FIGURES]
        parts.append(Table((f"For {self.positive}", "Now", "In training"), scores))
        if len(self.per_class) > 2:
            parts.append(self._class_table())
        parts += [Line.warning(f"A limit is broken: {breach}.") for breach in self.breaches]
        parts.append(Line(self.assumption, "dim"))
        title = f"{self.dataset}: {self.rows:,} rows. {self.verdict}"
        return Summary(title, parts, {"Run": self.run_place, "Model": self.model_uri}, self.notes)

    def _class_table(self) -> Table:
        """List the classes, first those whose share of the decisions has moved most."""
        then = {label: each.rate for label, each in self.training.items()}
        classes = sorted(self.per_class.items(), key=lambda c: -abs(c[1].rate - then.get(c[0], 0)))
        rows = [
            (label, now.rate, then.get(label), now.estimated_precision, now.estimated_recall)
            for label, now in classes
        ]
        return Table(("Class", "Rate", "In training", "Est. precision", "Est. recall"), rows)

    def record(self) -> Record:
        """Return the figures of the table, of each column and of each class, for MLflow."""
        metrics = self.figures | keyed_metrics("training", self.training_figures)
        metrics |= keyed_metrics("feature_shift", {c.name: c.shift for c in self.columns})
        metrics |= keyed_metrics("effect", {c.name: c.effect for c in self.columns})
        if len(self.per_class) > 2:
            for name in ("rate", "estimated_precision", "estimated_recall"):
                values = {label: getattr(of, name) for label, of in self.per_class.items()}
                metrics |= keyed_metrics(name, values)
        return Record({"positive": self.positive}, metrics) | record.notes_tag(self.notes)


def check(job: MonitorJob) -> None:
    """Refuse a limit on a figure that a monitoring does not have."""
    job.check_names(FIGURES)


def check_input(job: MonitorJob) -> MonitorJob:
    """Also check that the model opens and that the table is there."""
    check(job)
    find_model(job.model)
    locate_partitions(job.data)
    return job


def run(job: MonitorJob, stages: Stages = DIRECT) -> MonitorResult:
    """Take a monitoring's steps in order. A broken limit raises LimitError at the end."""
    with stages.tracked(job) as tracked:
        check(job)
        tracked.rename(f"{job.title}: monitoring")
        model, uri = stages("load model", lambda: find_model(job.model))
        tracked.log(record.model_use_record(uri, job.data, dataset=job.title))

        def measure() -> Drift:
            return measure_drift(model, batches(job, model, stages.password(job)))

        announce("Reading and scoring")
        with collected_notes() as notes:
            drift = stages("drift", measure, retry=True)
        result = MonitorResult(
            run_id=tracked.id,
            run_url=tracked.url,
            model_uri=uri,
            dataset=job.title,
            **dict(drift),
            breaches=job.breaches(drift.figures),
            notes=notes,
        )
        announce("Logging")
        stages("log", lambda: _log(tracked, result))
        stages.publish_summary("summary", result, tracked)
        stages.log_message(result.verdict)
        if result.breaches:
            raise limit_error(result, uri, result.breaches, result.columns)
        return result


def batches(job: MonitorJob, model: Model, password: str | None = None) -> Iterator[object]:
    """Yield the job's table a batch at a time, as the model reads it."""
    if (table := job.in_memory) is not None and job.past is not None:
        yield with_past(table, job, model.schema)
    elif isinstance(table, Dataset):
        yield table.read_by(model.input_schema)
    elif table is not None:
        yield table
    else:
        for batch in read_batches(job, model.input_schema, password, model.abstains):
            yield batch.features


def limit_error(
    result: Result, model_uri: str, breaches: list[str], columns: list[ColumnShift]
) -> LimitError:
    """Return the error for broken limits. An alert carries only this, so it says where to look."""
    message = f"{model_uri} breaks its limits: {'; '.join(breaches)}."
    return LimitError(" ".join([message, *_findings(columns)[:1]]), result)


def _findings(columns: list[ColumnShift]) -> list[str]:
    return [f"In {c.name!r}, {c.change}." for c in columns[:_MAX_FINDINGS] if c.drifted]


def _log(tracked: Run, result: MonitorResult) -> None:
    tracked.log(result.record())
    findings = (f"- {in_markdown(line)}" for line in _findings(result.columns))
    tracked.describe("\n".join([result.verdict, "", *findings]))
    columns = [dict(c) | {"new_levels": ", ".join(c.new_levels)} for c in result.columns]
    with tracked.artifacts() as folder:
        write_table([pd.DataFrame(columns)], folder / "columns.csv")
