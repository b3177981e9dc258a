"""What the flows return and `--json` prints, and the errors that carry it."""

from typing import Any, ClassVar

from pydantic import BaseModel

from rbfflow.data.display import as_html
from rbfflow.monitoring.columns import ColumnShift
from rbfflow.monitoring.tally import ClassEstimate
from rbfflow.promotion.gate import Promotion
from rbfflow.study.cells import CellResult
from rbfflow.study.statistics import Standing
from rbfflow.validation.comparison import Comparison
from rbfflow.validation.leaks import Leak
from rbfflow.validation.scores import ClassScores
from rbfflow.validation.segments import Segment


class NewVersion(BaseModel):
    """A model that was registered at a new cut."""

    name: str
    version: int
    champion: int | None
    run_id: str
    model_uri: str

    def __str__(self) -> str:
        if self.champion == self.version:
            return (
                f"Version {self.version} of {self.name} is the new champion: the same network at "
                "a new cut. A training has its job's threshold, so put this one there too."
            )
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return (
            f"Registered {self.model_uri}. It is no new cut of the champion's network, so {stays}. "
            f"To promote it all the same, run rbfflow rollback with --to {self.version}."
        )


class Result(BaseModel):
    """What an evaluation or a training found.

    Attributes:
        metrics: The mean over folds, or None where no fold could be scored.
        run_url: The run's page, where an MLflow UI is known.
        segments: For each column of `by`, the weakest first.
    """

    run_id: str
    run_url: str | None
    model_uri: str
    dataset: str
    rows: int
    target: str
    positive: str
    imbalance_ratio: float
    metrics: dict[str, float | None]
    per_class: dict[str, ClassScores]
    notes: list[str]
    segments: list[Segment] = []

    def _repr_html_(self) -> str:
        classes = [(label, *dict(scores).values()) for label, scores in self.per_class.items()]
        return as_html(
            f"{self.dataset}: {self.rows:,} rows, target {self.target}, "
            f"imbalance ratio {self.imbalance_ratio:,.1f}",
            [("Metric", "Score"), *self.metrics.items()],
            [("Class", "Recall", "Precision", "F1", "Rows"), *classes],
            *self._findings(),
            *self.notes,
            f"Model {self.model_uri}, run {self.run_url or self.run_id}",
        )

    def _findings(self) -> list[str]:
        return []


class TrainResult(Result):
    """What a training found.

    Attributes:
        std: Each metric's standard deviation over folds, where there are two or more.
        validation: How rows were held out, in words.
        recipe: The recipe as it was resolved.
        units: The size of the model refitted on all rows.
        fit_seconds: The mean time of a fold's fit.
        promotion: None unless the job registers its model.
        leaks: What the audit suspects.
        beats_chance: Whether held-out rows are ranked better than luck would explain.
    """

    std: dict[str, float]
    validation: str
    recipe: dict[str, str]
    units: int
    fit_seconds: float
    promotion: Promotion | None = None
    leaks: list[Leak] = []
    beats_chance: bool = True
    baselines: list[Comparison] = []

    def _findings(self) -> list[str]:
        return [
            f"Scored on {self.validation}."
            + " It is no better than chance." * (not self.beats_chance),
            *(f"Possible leak: {leak.reason}" for leak in self.leaks),
            *(
                f"{c.metric} against {c.baseline}: {c.difference:+.3f}, {c.verdict}."
                for c in self.baselines
            ),
            str(self.promotion or ""),
        ]


class EvaluateResult(Result):
    """What an evaluation found.

    Attributes:
        drift: How far the table is from the training table. None where that cannot be measured.
        feature_shifts: Each feature's population stability index, the largest first.
        breaches: The floors and ceilings that were not met, in words.
    """

    drift: dict[str, float | None]
    feature_shifts: dict[str, float]
    breaches: list[str]


class MonitorResult(BaseModel):
    """What a table without labels tells of a model.

    Attributes:
        drifted: Whether any column has, or the scores.
        columns: The largest effect first.
        figures: What can be given limits. None where it cannot be measured.
        training: As `per_class`, for the training table. Empty if the model does not tell.
        breaches: The floors and ceilings that were not met, in words.
    """

    ASSUMPTION: ClassVar = (
        "The estimates assume that the model's probabilities still hold: other rows may arrive, "
        "but a given row is as likely as ever to be of each class. Only labels can check that."
    )

    run_id: str
    run_url: str | None
    model_uri: str
    dataset: str
    rows: int
    positive: str
    drifted: bool
    scores_drifted: bool
    columns: list[ColumnShift]
    figures: dict[str, float | None]
    per_class: dict[str, ClassEstimate]
    training: dict[str, ClassEstimate]
    assumption: str = ASSUMPTION
    breaches: list[str]
    notes: list[str]

    @property
    def verdict(self) -> str:
        count = sum(column.drifted for column in self.columns)
        places = [f"{count:,} of {len(self.columns):,} columns"] * bool(count)
        places += ["the scores"] * self.scores_drifted
        return f"Drift in {' and in '.join(places)}." if places else "No drift."

    @property
    def findings(self) -> list[str]:
        """The columns whose drift matters most, in sentences."""
        return [f"In {c.name!r}, {c.change}." for c in self.columns[:10] if c.drifted]

    @property
    def comparison(self) -> list[tuple[str, float | None, float | None]]:
        """The figures about the scores, each now and, where that is known, in training."""
        then = self.training.get(self.positive)
        before = {"alert_rate": then.rate, **dict(then)} if then else {}
        names = (
            "alert_rate",
            "estimated_precision",
            "estimated_recall",
            "score_shift",
            "far_share",
        )
        return [(name, self.figures[name], before.get(name)) for name in names]

    def _repr_html_(self) -> str:
        drifted = [(c.name, c.effect, c.shift, c.change) for c in self.columns if c.drifted]
        return as_html(
            f"{self.dataset}: {self.rows:,} rows. {self.verdict}",
            [("Column", "Effect", "Shift", "Change"), *drifted] if drifted else "",
            [(self.positive, "Now", "In training"), *self.comparison],
            self.assumption,
            *self.notes,
        )


class PredictResult(BaseModel):
    """What a prediction wrote, and with which model."""

    run_id: str
    run_url: str | None
    model_uri: str
    rows: int
    notes: list[str]


class StudyResult(BaseModel):
    """What a study found.

    Attributes:
        report: The path of the HTML report. results.csv is beside it.
        conclusions: The main ones. The report has more.
    """

    run_id: str
    run_url: str | None
    name: str
    rank_by: str
    report: str
    ranking: list[Standing]
    conclusions: list[str]
    cells: list[CellResult]
    notes: list[str]

    def _repr_html_(self) -> str:
        header = ("Recipe", "Mean rank", self.rank_by, "Against the first")
        ranking = [header, *((s.recipe, s.rank, s.score, s.verdict) for s in self.ranking)]
        return as_html(self.name, ranking, *self.conclusions, f"The report is {self.report}")


class LimitError(RuntimeError):
    """A job did not meet its floors and ceilings. All that it found is logged."""

    def __init__(self, result: EvaluateResult | MonitorResult) -> None:
        super().__init__(result)
        self.result: Any = result

    def __str__(self) -> str:
        result = self.result
        message = f"{result.model_uri} breaks its limits: {'; '.join(result.breaches)}."
        # An alert carries only this message, so it says where to look first.
        first = result.findings[:1] if isinstance(result, MonitorResult) else []
        return " ".join([message, *first])


class CellsFailedError(RuntimeError):
    """Some cells failed. The others are finished and reported, and `result` holds them all."""

    def __init__(self, result: StudyResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        failed = sum(cell.status == "failed" for cell in self.result.cells)
        return (
            f"{failed:,} of {len(self.result.cells):,} cells failed. "
            "Running the study again retries only those."
        )
