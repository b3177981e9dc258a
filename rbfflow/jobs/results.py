"""What the flows return and `--json` prints, and the errors that carry it."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from rbfflow.data.display import as_html


class ClassScores(BaseModel):
    """One class's scores. They are None where none of its rows was held out."""

    recall: float | None
    precision: float | None
    f1: float | None
    support: int


class Leak(BaseModel):
    """Something that may flatter a training's scores.

    Attributes:
        column: None for rows that are on both sides of a fold.
        reason: What was found, the fix and the effect on the score, in sentences.
        score: One fold's ROC AUC.
        score_without: The same fold's, fitted without all that was flagged, if enough is left.
    """

    column: str | None
    reason: str
    score: float | None = None
    score_without: float | None = None


Interval = tuple[float, float]


class Cut(BaseModel):
    """What one cut between the positive class and the rest does.

    Attributes:
        threshold: The rule that sets it.
        role: `current` for the model's own cut, `chosen` for the one that was asked for, or
            `cheapest single cut`.
        alert_rate: The share of all rows that are flagged.
        precision: None if no row is flagged.
        cost: Per thousand rows.
        intervals: The 95% interval of each figure.
    """

    threshold: str
    role: str | None
    alert_rate: float
    recall: float
    precision: float | None
    cost: float
    intervals: dict[str, Interval]

    @property
    def cells(self) -> list[tuple[str, str]]:
        """Alerts per thousand, recall, precision and cost as text, each with its interval."""

        def cell(name: str, scale: int, unit: str = "") -> tuple[str, str]:
            if (value := getattr(self, name)) is None:
                return "n/a", ""
            form = ",.0f" if scale * value >= 10 or not value else ".1f"
            figure, low, high = (format(scale * v, form) for v in (value, *self.intervals[name]))
            return figure + unit, f"{low}–{high}"

        shares = (cell(name, 100, "%") for name in ("recall", "precision"))
        return [cell("alert_rate", 1000), *shares, cell("cost", 1)]


class Segment(BaseModel):
    """The scores of the rows that share a level, a range or a period of one column.

    Attributes:
        support: Its rows of the positive class.
        metrics: None where its rows leave one undefined.
        intervals: The 95% interval of each of the others.
    """

    FIGURES: ClassVar = ("gmean", "recall", "precision", "false_alarm_rate", "roc_auc")

    column: str
    segment: str
    rows: int
    support: int
    metrics: dict[str, float | None]
    intervals: dict[str, Interval]


class Comparison(BaseModel):
    """A model against a baseline on one metric, over the same folds.

    Attributes:
        score: The baseline's.
        difference: The model's score less the baseline's.
        interval: The difference's 95% interval.
        verdict: Of the model.
    """

    baseline: str
    metric: str
    score: float
    difference: float
    interval: Interval
    verdict: Literal["better", "worse", "no clear difference"]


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


class Rollback(BaseModel):
    """A move of the alias by hand.

    Attributes:
        champion: The version that has the alias now.
        replaced: The version that had it.
    """

    name: str
    champion: int
    replaced: int | None

    @property
    def goes_back(self) -> bool:
        return self.replaced is not None and self.replaced > self.champion

    def __str__(self) -> str:
        news = f"Version {self.champion} of {self.name} is the champion"
        if not self.goes_back:
            return f"{news}."
        return (
            f"{news} again. The gate holds back the recipe of version {self.replaced} until it is "
            "clearly better on new rows. Restart whatever serves the model."
        )


class Promotion(BaseModel):
    """What became of a model in the registry.

    Attributes:
        version: Its version. If the decision is `unchanged`, the earlier one that it repeats.
        champion: The version that has the alias now.
        figures: What the decision rests on.
    """

    name: str
    version: int
    decision: Literal["promoted", "rejected", "unchanged"]
    reason: str
    champion: int | None
    figures: dict[str, float | None]

    def __str__(self) -> str:
        if self.decision == "promoted":
            return f"Version {self.version} of {self.name} is the new champion. {self.reason}"
        news = f"Version {self.version} of {self.name} is not promoted"
        news = news if self.decision == "rejected" else f"No new version of {self.name}"
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return f"{news}; {stays}. {self.reason}"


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


class ColumnShift(BaseModel):
    """How one feature has moved since training.

    Attributes:
        shift: Its population stability index.
        effect: How much its drift changes a row's probability, on average. None unless it drifted.
        change: The largest change in it, in words.
        new_level_share: The share of rows with a level that training never saw.
        new_levels: The commonest of those.
    """

    name: str
    kind: str
    drifted: bool
    shift: float
    p_value: float
    effect: float | None = None
    change: str
    missing_share: float
    training_missing_share: float
    new_level_share: float = 0.0
    new_levels: list[str] = []


class ClassEstimate(BaseModel):
    """The share of rows that are given one class, and what its probabilities promise of them."""

    rate: float
    estimated_precision: float | None
    estimated_recall: float | None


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


class CellResult(BaseModel):
    """What one recipe or baseline scored on one data set.

    Attributes:
        metrics: The mean over folds. Empty if the cell failed.
        units: The size of the model or, where none was made, the mean over folds.
        fit_seconds: The mean time of a fold's fit.
        cause: Why the cell failed.
    """

    dataset: str
    recipe: str
    status: Literal["done", "reused", "failed"]
    run_id: str
    metrics: dict[str, float | None] = {}
    units: float | None = None
    fit_seconds: float | None = None
    model_uri: str | None = None
    cause: str | None = None


class Standing(BaseModel):
    """A recipe's place among the others.

    Attributes:
        score: The mean of the study's metric.
        p: Holm's adjusted p-value against the first, where there is a test.
        worse: Whether it is significantly worse than the first.
        too_few: Whether the data sets are so few that no result could be significant.
    """

    recipe: str
    rank: float
    score: float
    p: float | None
    worse: bool
    too_few: bool = False

    @property
    def verdict(self) -> str:
        if self.p is None:
            return ""
        undecided = "too few data sets to tell" if self.too_few else "no significant difference"
        return "worse" if self.worse else undecided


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
