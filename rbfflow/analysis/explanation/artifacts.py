"""What a training run logs about its model: the feature relevance, and a map of rows and units."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from rbfflow.analysis.explanation.prototypes import Prototypes
from rbfflow.analysis.explanation.relevance import MAX_ROWS, relevance_method
from rbfflow.analysis.painter import Painter
from rbfflow.analysis.plots import short_label
from rbfflow.data.arrays import Floats
from rbfflow.model.info import KeptRows
from rbfflow.model.model import Model
from rbfflow.model.parallel import SERIAL_BLAS
from rbfflow.sources.writing import write_table
from rbfflow.training.training_set import TrainingSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 20
# The rarest class is red, and gray is left for classes past these.
_COLORS = ("C3", "C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9")
_MAX_CROSSES = 200


def save_explanation(model: Model, training_set: TrainingSet, painter: Painter) -> None:
    """Write feature_relevance.csv, feature_relevance.png and map.png, from a sample of rows."""
    if model.info.kept is None:
        kept = KeptRows.draw(training_set.features, training_set.y, MAX_ROWS, model.info.seed)
        model = replace(model, info=replace(model.info, kept=kept))
    prototypes = Prototypes.of(model)
    write_table([prototypes.relevance.reset_index()], painter.folder / "feature_relevance.csv")
    shown = prototypes.relevance[:_MAX_BARS]
    with painter.picture("feature_relevance.png", (6, 1.2 + 0.26 * len(shown))) as axes:
        _draw_relevance(axes, shown, len(prototypes.relevance), relevance_method(model))
    with SERIAL_BLAS, painter.picture("map.png", (8, 6)) as axes:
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
        if edge := colors.get(units.speaks_for[unit]):
            frame = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": edge}
            place = tuple(centers[unit])
            axes.annotate(str(unit), place, size=8, ha="center", va="center", bbox=frame)
            axes.update_datalim([place])
    axes.set(xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])
    axes.set_title("A sample of each class's rows, and the units (numbered: prototypes)", size=11)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, frameon=False)


def _project(prototypes: Prototypes) -> tuple[Floats, Floats, list[str]]:
    """Rows and centers on two principal components, in which features count by their relevance."""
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
