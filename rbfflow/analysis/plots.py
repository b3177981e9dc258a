"""The pictures of a run, all drawn from held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import beta
from sklearn.metrics import precision_recall_curve, roc_curve

from rbfflow.analysis.painter import Painter
from rbfflow.analysis.scores import CVScores
from rbfflow.data.arrays import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 8
# Points of a curve that are closer than one part in so many are drawn as one.
_RESOLUTION = 2_000
# With more classes than this, the confusion matrix has no room for its figures.
_MAX_ANNOTATED = 15
_GUIDE = {"color": "0.6", "linestyle": "--", "linewidth": 1}


def plot_scores(cv_scores: CVScores, painter: Painter) -> None:
    for name, draw in {"confusion_matrix": _confusion, **curves(cv_scores)}.items():
        with painter.picture(f"{name}.png") as axes:
            draw(axes, cv_scores)


def curves(cv_scores: CVScores) -> dict[str, Callable[[Axes, CVScores], None]]:
    """What draws each curve, by name. There are none for rows of one class."""
    if not _curved_classes(cv_scores):
        return {}
    return {"precision_recall": _precision_recall, "roc": _roc, "reliability": _reliability}


def _confusion(axes: Axes, cv_scores: CVScores) -> None:
    counts, totals = cv_scores.confusion, cv_scores.weighted_confusion
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    axes.imshow(shares.round(3), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    labels, size = [short_label(label) for label in cv_scores.classes], len(counts)
    font = min(11, 90 / size) if size <= _MAX_ANNOTATED else 6
    if size <= 3 * _MAX_ANNOTATED:
        turn = 0 if size * max(map(len, labels)) <= 36 else 90
        axes.set_xticks(range(size), labels, rotation=turn, fontsize=max(font, 6))
        axes.set_yticks(range(size), labels, fontsize=max(font, 6))
    if size <= _MAX_ANNOTATED:
        for (actual, predicted), count in np.ndenumerate(counts):
            share = shares[actual, predicted]
            color = "white" if share > 0.55 else "black" if count else "0.75"
            text = f"{count:,}\n{share:.0%}" if count else "0"
            axes.text(predicted, actual, text, ha="center", va="center", color=color, size=font)
    summed = f", summed over {cv_scores.repeats} repeats" if cv_scores.repeats > 1 else ""
    weighted = "" if np.array_equal(counts, totals.round()) else " (shares by weight)"
    axes.set(xlabel="Predicted", ylabel="Actual", title=f"Held-out rows{summed}{weighted}")


def _precision_recall(axes: Axes, cv_scores: CVScores) -> None:
    for n, (label, actual, flagged, probability, weights) in enumerate(_curves(cv_scores)):
        precision, recall, _ = precision_recall_curve(
            actual, probability, sample_weight=weights, drop_intermediate=True
        )
        axes.step(*_visible(recall[:-1], precision[:-1]), where="post", color=f"C{n}", label=label)
        cut = _share(flagged, actual, weights), _share(actual, flagged, weights)
        axes.plot(*cut, "o", color=f"C{n}")
        chance = np.average(actual, weights=weights)
        axes.axhline(chance, color=f"C{n}", linestyle=":", linewidth=1)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _finish(axes, "Precision and recall (dot: the threshold; dotted: chance)", "upper right")


def _roc(axes: Axes, cv_scores: CVScores) -> None:
    axes.plot([0, 1], [0, 1], **_GUIDE)  # type: ignore[arg-type]
    for n, (label, actual, flagged, probability, weights) in enumerate(_curves(cv_scores)):
        false, found, _ = roc_curve(actual, probability, sample_weight=weights)
        axes.plot(*_visible(false, found), color=f"C{n}", label=label)
        rates = _share(flagged, ~actual, weights), _share(flagged, actual, weights)
        axes.plot(*rates, "o", color=f"C{n}")
    axes.set(xlabel="False positive rate", ylabel="Recall")
    _finish(axes, "ROC (dot: the threshold)", "lower right")


def _reliability(axes: Axes, cv_scores: CVScores) -> None:
    """Bins hold equal expected numbers of the class, since most rows are near probability 0."""
    # The probabilities of a rare class may all be small, and would huddle in a corner.
    top = 0.0
    for n, (label, actual, _, probability, weights) in enumerate(_curves(cv_scores)):
        order = np.argsort(probability)
        expected = (probability * weights)[order].cumsum() / max(probability @ weights, 1e-300)
        count = int(np.clip(actual.sum() // (8 * cv_scores.repeats), 2, 10))
        edges = np.searchsorted(expected, np.arange(1, count) / count)
        bins = [rows for rows in np.split(order, edges) if len(rows)]
        predicted, observed = (
            np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])
            for values in (probability, actual)
        )
        # Unequal weights leave a bin as uncertain as fewer rows would (Kish's effective size).
        sizes = np.array([weights[rows].sum() ** 2 / (weights[rows] ** 2).sum() for rows in bins])
        sizes /= cv_scores.repeats
        axes.plot(predicted, observed, "o-", color=f"C{n}", label=label)
        low, high = beta.interval(0.9, observed * sizes + 0.5, (1 - observed) * sizes + 0.5)
        axes.vlines(predicted, low, high, color=f"C{n}", alpha=0.4)
        top = max(top, *predicted, *observed, *high)
    axes.plot([0, top], [0, top], zorder=1, **_GUIDE)  # type: ignore[arg-type]
    axes.set(xlabel="Predicted probability", ylabel="Observed share")
    _finish(axes, "Reliability (bars: 90% intervals)", "upper left")


def _curved_classes(cv_scores: CVScores) -> list[int]:
    """The positive class; with many classes, the rarest others too, each against the rest."""
    rows = cv_scores.confusion.sum(axis=1)
    others = np.argsort(rows, kind="stable").tolist() if len(rows) > 2 else []
    wanted = dict.fromkeys([cv_scores.positive, *others])
    return [index for index in wanted if 0 < rows[index] < rows.sum()][:_MAX_CURVES]


def _curves(cv_scores: CVScores) -> Iterator[tuple[str, Bools, Bools, Floats, Floats]]:
    """Folds are pooled by probability, the one score that means the same in all of them."""
    folds = [fold.predictions for fold in cv_scores.folds]
    weights = np.concatenate(
        [np.ones(len(f.truth)) if f.sample_weight is None else f.sample_weight for f in folds]
    )
    for index in _curved_classes(cv_scores):
        probability = np.concatenate([fold.probabilities[:, index] for fold in folds])
        # scikit-learn sorts them again, but stably, which is slow unless they are in order.
        order = np.argsort(-probability)
        yield (
            # matplotlib leaves a label that starts with an underscore out of the legend.
            f" {short_label(cv_scores.classes[index])}",
            np.concatenate([fold.truth == index for fold in folds])[order],
            np.concatenate([fold.predicted == index for fold in folds])[order],
            probability[order],
            weights[order],
        )


def _visible(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of a long curve, the points at which it has moved, and its ends."""
    if len(x) <= _RESOLUTION:
        return x, y
    cells = (np.array([x, y]) * _RESOLUTION).astype(int)
    kept = np.union1d(np.nonzero(np.diff(cells))[1] + 1, [0, len(x) - 1])
    return x[kept], y[kept]


def _share(these: Bools, among: Bools, weights: Floats) -> float:
    return float(np.average(these[among], weights=weights[among])) if among.any() else 0.0


def _finish(axes: Axes, title: str, corner: str) -> None:
    axes.set_title(title, fontsize=11)
    axes.grid(alpha=0.25)
    axes.legend(title="Class", loc=corner, fontsize=9)  # type: ignore[call-overload]


def short_label(label: str) -> str:
    """Long names often differ only at their ends."""
    return label if len(label) <= 24 else f"{label[:14]}…{label[-9:]}"
