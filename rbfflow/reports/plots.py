"""The pictures of a run: its scores on held-out rows, and what its model has learned."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import beta
from sklearn.metrics import precision_recall_curve, roc_curve
from sklearn.utils.extmath import randomized_svd

from rbfflow.data.arrays import Bools, Floats
from rbfflow.explanation.effects import effects_of
from rbfflow.explanation.prototypes import Prototypes
from rbfflow.explanation.relevance import relevance_method
from rbfflow.io.writing import write_table
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.reports.effects import save_effects
from rbfflow.reports.pages import drawing, short_label
from rbfflow.validation.scores import CVScores
from rbfflow.validation.significance import effective_size

_MAX_CURVES = 8
# Points of a curve that are closer than one part in so many are drawn as one.
_RESOLUTION = 2_000
# With more classes than this, the confusion matrix has no room for its figures.
_MAX_ANNOTATED = 15
_GUIDE = {"color": "0.6", "linestyle": "--", "linewidth": 1}
_MAX_BARS = 20
# The rarest class is red, and gray is left for classes past these.
_COLORS = ("C3", "C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9")
_MAX_CROSSES = 200


def plot_scores(cv_scores: CVScores, folder: Path) -> None:
    """Write the confusion matrix and each of the `curves` as a PNG file."""
    for name, draw in {"confusion_matrix": _confusion, **curves(cv_scores)}.items():
        with _picture(folder / f"{name}.png") as axes:
            draw(axes, cv_scores)


def curves(cv_scores: CVScores) -> dict[str, Callable[[Axes, CVScores], None]]:
    """Return the function that draws each curve, by name. There are none for rows of one class."""
    if not _curved_classes(cv_scores):
        return {}
    return {"precision_recall": _precision_recall, "roc": _roc, "reliability": _reliability}


@contextmanager
def _picture(path: Path, size: tuple[float, float] = (6, 5)) -> Iterator[Axes]:
    """Give the axes of a figure that is saved at the end of the block."""
    # A title at a fixed height, and margins set once, halve the time of measuring text.
    with drawing({"axes.titley": 1}):
        figure = Figure(size, dpi=110)
        yield figure.subplots()
        figure.tight_layout(pad=0.8)
        figure.set_layout_engine(None)
        figure.savefig(path)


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
    """Draw observed against predicted shares, in bins of equal expected numbers of the class."""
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
        # Unequal weights leave a bin as uncertain as fewer rows would.
        sizes = np.array([effective_size(weights[rows]) for rows in bins])
        sizes /= cv_scores.repeats
        axes.plot(predicted, observed, "o-", color=f"C{n}", label=label)
        low, high = beta.interval(0.9, observed * sizes + 0.5, (1 - observed) * sizes + 0.5)
        axes.vlines(predicted, low, high, color=f"C{n}", alpha=0.4)
        top = max(top, *predicted, *observed, *high)
    axes.plot([0, top], [0, top], zorder=1, **_GUIDE)  # type: ignore[arg-type]
    axes.set(xlabel="Predicted probability", ylabel="Observed share")
    _finish(axes, "Reliability (bars: 90% intervals)", "upper left")


def _curved_classes(cv_scores: CVScores) -> list[int]:
    """Return the positive class and, with many classes, the rarest others."""
    rows = cv_scores.confusion.sum(axis=1)
    others = np.argsort(rows, kind="stable").tolist() if len(rows) > 2 else []
    wanted = dict.fromkeys([cv_scores.positive, *others])
    return [index for index in wanted if 0 < rows[index] < rows.sum()][:_MAX_CURVES]


def _curves(cv_scores: CVScores) -> Iterator[tuple[str, Bools, Bools, Floats, Floats]]:
    """Yield each class's name, hits, flags, probabilities and weights, pooled over the folds."""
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
    """Thin a long curve to its ends and the points at which it has visibly moved."""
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


def save_explanation(model: Model, folder: Path) -> None:
    """Write feature_relevance and effects, each as CSV and PNG, and map.png."""
    prototypes = Prototypes.of(model)
    if effects := effects_of(model, prototypes.reference, prototypes.relevance):
        save_effects(effects, folder)
    write_table([prototypes.relevance.reset_index()], folder / "feature_relevance.csv")
    shown = prototypes.relevance[:_MAX_BARS]
    with _picture(folder / "feature_relevance.png", (6, 1.2 + 0.26 * len(shown))) as axes:
        _draw_relevance(axes, shown, len(prototypes.relevance), relevance_method(model))
    with SERIAL_BLAS, _picture(folder / "map.png", (8, 6)) as axes:
        _draw_map(axes, prototypes)


def _draw_relevance(axes: Axes, shown: pd.Series, features: int, method: str) -> None:
    axes.barh(range(len(shown)), shown, tick_label=[short_label(name) for name in shown.index])
    for place, share in enumerate(shown):
        axes.text(share, place, f" {share:.1%}", va="center", size=9)
    axes.set(xlim=(0, 1.18 * shown.max() or 1), ylim=(len(shown) - 0.4, -0.6), xticks=[])
    some = f" (first {len(shown)} of {features:,})" if len(shown) < features else ""
    axes.set(xlabel=f"Share, by {method}", title=f"Feature relevance{some}")


def _draw_map(axes: Axes, prototypes: Prototypes) -> None:
    model, units, y = prototypes.model, prototypes.units, prototypes.reference.y
    rows, centers, names = _project(prototypes)
    rarest_first = np.argsort(model.info.class_counts, kind="stable").tolist()
    colors = dict(zip(rarest_first, _COLORS, strict=False))
    for label, color in reversed(colors.items()):
        # matplotlib leaves a label that starts with an underscore out of the legend.
        name = f" {short_label(model.labels[label])}"
        across, up = rows[y == label].T
        axes.scatter(across, up, s=12, color=color, alpha=0.45, lw=0, label=name)
    if (others := ~np.isin(y, list(colors))).any():
        across, up = rows[others].T
        axes.scatter(across, up, s=8, color="0.8", lw=0, label=" other classes", zorder=0)
    crosses = centers[:: math.ceil(len(centers) / _MAX_CROSSES)]
    some = f" ({len(crosses)} of {len(centers):,})" if len(crosses) < len(centers) else ""
    across, up = crosses.T
    axes.scatter(across, up, marker="+", s=28, color="0.2", lw=0.8, label=f" units{some}")
    for unit in prototypes.leading():
        if edge := colors.get(units.favors[unit]):
            frame = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": edge}
            place = tuple(centers[unit])
            axes.annotate(str(unit), place, size=8, ha="center", va="center", bbox=frame)
            axes.update_datalim([place])
    axes.set(xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])
    axes.set_title("A sample of each class's rows, and the units (numbered: prototypes)", size=11)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, frameon=False)


def _project(prototypes: Prototypes) -> tuple[Floats, Floats, list[str]]:
    """Project rows and centers on two principal components, with features weighted by relevance."""
    model, X, cores = prototypes.model, prototypes.reference.X, prototypes.units.cores
    features = np.array(list(model.schema.features))
    mean, variance = X.mean(axis=0), X.var(axis=0) @ prototypes.shares
    relevance = prototypes.relevance[features].to_numpy() + 1e-3
    scale = prototypes.shares @ (relevance / np.sqrt(np.where(variance > 1e-12, variance, np.inf)))
    directions = np.zeros((2, X.shape[1]))
    found = randomized_svd((X - mean) * scale, 2, random_state=0)[2]
    directions[: len(found)] = found
    directions *= np.sign(directions[[0, 1], np.abs(directions).argmax(axis=1)])[:, None]
    names = []
    for loadings in directions**2 @ prototypes.shares:
        main = [j for j in np.argsort(-loadings)[:3] if loadings[j] > 0.1 * loadings.max()]
        names.append(f"Mostly {', '.join(map(short_label, features[main]))}" if main else "")
    # A unit has no place along a column that it ignores, so it is drawn at the rows' mean.
    centers = np.where(np.isfinite(cores.widths), cores.centers, mean)
    projection = (directions * scale).T
    return (X - mean) @ projection, (centers - mean) @ projection, names
