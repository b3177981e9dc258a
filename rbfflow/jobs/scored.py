"""What the results of a training and of an evaluation share: scores on labeled rows."""

from collections.abc import Collection
from typing import Any

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError
from rbfflow.jobs.results import Result
from rbfflow.promotion.keys import Limits
from rbfflow.reports.summary import Cell, Line, Table
from rbfflow.tracking.record import Record, keys_for
from rbfflow.validation.comparison import Comparison
from rbfflow.validation.fairness import MIN_GROUP_ROWS, GroupFairness, Proxy
from rbfflow.validation.scores import ClassScores, CVScores
from rbfflow.validation.segments import Segment


class ScoredResult(Result):
    """A model's scores on a table.

    Attributes:
        model_uri: The model, as other commands take it.
        dataset: The table's name.
        rows: Its labeled rows.
        target: Its column of labels.
        positive: The label of the positive class.
        imbalance_ratio: The rows of the largest class over those of the smallest.
        metrics: Each metric's mean over folds, or None where no fold could be scored.
        per_class: The scores of each class, by label.
        segments: The scores of each segment of each column of `by`, the weakest first.
        fairness: The figures of each group of each protected column.
        proxies: The features that stand in for a protected column.
        baselines: Other models' scores on the same rows.
    """

    model_uri: str
    dataset: str
    rows: int
    target: str
    positive: str
    imbalance_ratio: float
    metrics: dict[str, float | None]
    per_class: dict[str, ClassScores]
    segments: list[Segment]
    fairness: list[GroupFairness]
    proxies: list[Proxy]
    baselines: list[Comparison]

    @staticmethod
    def fields_from(dataset: Dataset, scores: CVScores) -> dict[str, Any]:
        """Return the fields that the table and its scores decide."""
        return {
            "dataset": dataset.name,
            "rows": dataset.rows,
            "target": str(dataset.y.name),
            "positive": scores.classes[scores.positive],
            "imbalance_ratio": dataset.imbalance_ratio,
            "metrics": scores.means,
            "per_class": scores.per_class,
        }

    @property
    def headline(self) -> str:
        return (
            f"{self.dataset}: {self.rows:,} rows, target {self.target}, "
            f"imbalance ratio {self.imbalance_ratio:,.1f}"
        )

    def score_tables(self, std: dict[str, float]) -> list[Table]:
        """Return the tables of the metrics, the classes and the segments of each column."""
        if std:
            rows = [(name, mean, std.get(name)) for name, mean in self.metrics.items()]
            metrics = Table(("Metric", "Mean", "± std"), rows)
        else:
            metrics = Table(("Metric", "Score"), list(self.metrics.items()))
        columns = dict.fromkeys(segment.column for segment in self.segments)
        return [metrics, self._class_table(), *map(self._segment_table, columns)]

    def baseline_tables(self) -> list[Table]:
        """Return the table of the other models' scores, if there are any."""
        rows = [
            (
                f"{each.baseline}, {each.metric}",
                each.score,
                "{:+.3f} ({:+.3f} to {:+.3f})".format(each.difference, *each.interval),
                each.verdict.replace("no clear difference", "not clearly apart"),
            )
            for each in self.baselines
        ]
        header = ("Baseline", "Its score", "Our lead (95%)", "We are")
        return [Table(header, rows, remark=True)] if rows else []

    def baseline_record(self) -> Record:
        """Return the other models' scores, and the differences from them."""
        keys, metrics = keys_for(each.baseline for each in self.baselines), {}
        for each in self.baselines:
            metrics[f"baseline/{keys[each.baseline]}/{each.metric}"] = each.score
            metrics[f"difference/{keys[each.baseline]}/{each.metric}"] = each.difference
        return Record(metrics=metrics)

    def fairness_parts(self) -> list[Table | Line]:
        """Return a table for each protected column, and a warning for each proxy."""
        columns = dict.fromkeys(group.column for group in self.fairness)
        parts: list[Table | Line] = [*map(self._fairness_table, columns)]
        if any(group.rows < MIN_GROUP_ROWS for group in self.fairness):
            parts.append(Line(f"Groups of under {MIN_GROUP_ROWS} rows are not judged.", "dim"))
        if self.fairness and not self.proxies:
            parts.append(Line("No single feature stands in for a protected column."))
        return [*parts, *(Line.warning(str(proxy)) for proxy in self.proxies)]

    def fairness_record(self) -> Record:
        """Return the groups' figures, as `fairness/FIGURE/COLUMN_GROUP`, and the proxies."""
        groups = {f"{group.column} {group.group}": group for group in self.fairness}
        metrics = {
            f"fairness/{name}/{key}": getattr(groups[text], name)
            for text, key in keys_for(groups).items()
            for name in GroupFairness.FIGURES
        }
        proxies = "\n".join(map(str, self.proxies))
        return Record(metrics=metrics, tags={"proxies": proxies} if proxies else {})

    def _fairness_table(self, column: str) -> Table:
        names = {
            "selection_rate": "Flagged",
            "impact_ratio": "Impact ratio",
            "unflagged_ratio": "Unflagged ratio",
            "false_alarm_rate": "False alarms",
            "miss_rate": "Missed",
            "calibration_error": "Calibration",
        }
        groups = (group for group in self.fairness if group.column == column)
        rows: list[list[Cell]] = [
            [g.group, g.rows, *(getattr(g, name) for name in names)] for g in groups
        ]
        return Table((f"Protected: {column}", "Rows", *names.values()), rows)

    def _class_table(self) -> Table:
        rows = []
        for label, of in sorted(self.per_class.items(), key=lambda pair: pair[1].support):
            role = "← positive" if label == self.positive else ""
            rows.append((label, of.recall, of.precision, of.f1, of.support, role))
        return Table(("Class", "Recall", "Precision", "F1", "Rows", ""), rows, remark=True)

    def _segment_table(self, column: str) -> Table:
        names = {"gmean": "G-mean", "recall": "Recall", "precision": "Precision"}
        segments = [each for each in self.segments if each.column == column]
        head = (f"By {column}", "Positive", "Rows", *names.values())
        rows = [(s.segment, s.support, s.rows, *(_ranged(s, n) for n in names)) for s in segments]
        if len(self.per_class) <= 2:
            return Table(head, rows)
        # The positive class's figures may be sound where another class fails.
        weakest = (f"{each.weakest_class} {each.weakest_recall:.2f}" for each in segments)
        rows = [(*row, text) for row, text in zip(rows, weakest, strict=True)]
        return Table((*head, "Lowest recall"), rows)


def check_limits(limits: Limits, figures: Collection[str], protected: Collection[str]) -> None:
    """Refuse a limit on anything but these figures and those of the protected groups."""
    for name in {*limits.floor, *limits.ceiling}.difference(figures):
        if name in GroupFairness.FIGURES and not protected:
            raise InputError(f"{name} is a figure of groups. Name their column with --protected.")
    limits.check_names([*figures, *GroupFairness.FIGURES])


def _ranged(segment: Segment, name: str) -> str | None:
    if (value := segment.metrics[name]) is None:
        return None
    return "{:.2f} {:.2f}–{:.2f}".format(value, *segment.intervals[name])
