"""Pictures of effect curves, for a run and for its report."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbfflow.explanation.effects import Effect
from rbfflow.explanation.phrases import CONSTRAINTS, format_value
from rbfflow.io.writing import write_table
from rbfflow.reports.pages import drawing, short_label, svg

_PANEL_INCHES = 3.4, 2.3
_MAX_TICK_CHARACTERS = 34
# The share of a panel's height that the data's spread takes, under the curve.
_SPREAD_HEIGHT = 0.2


def save_effects(effects: Sequence[Effect], folder: Path) -> None:
    """Write effects.csv, with a line for each point, and effects.png."""
    points = pd.concat([pd.DataFrame(asdict(effect)) for effect in effects], ignore_index=True)
    names = {"values": "value", "probabilities": "probability", "shares": "share"}
    write_table([points.astype({"values": str}).rename(columns=names)], folder / "effects.csv")
    with drawing({"axes.titley": 1}):
        label = short_label(effects[0].label)
        title = f"Mean probability of {label} if every row had the value (gray: the rows)"
        _figure(effects, _top(effects), title).savefig(folder / "effects.png")


def effect_charts(effects: Sequence[Effect]) -> dict[str, bytes]:
    """Draw each feature's curve as an SVG file, as wide as a phone's page."""
    return {effect.feature: svg(_figure)([effect], _top(effects)) for effect in effects}


def _top(effects: Sequence[Effect]) -> float:
    """Return where the scale of probability ends. All curves share it, so they can be compared."""
    return 1.05 * max(1e-6, *(max(effect.probabilities) for effect in effects))


def _figure(effects: Sequence[Effect], top: float, title: str = "") -> Figure:
    columns = 3 if len(effects) > 4 else 2 if title else 1
    rows = -(-len(effects) // columns)
    figure = Figure((_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows), dpi=110)
    for place, effect in enumerate(effects, start=1):
        _draw(figure.add_subplot(rows, columns, place), effect, top)
    if title:
        figure.suptitle(title, fontsize=10)
    figure.tight_layout(pad=0.8)
    figure.set_layout_engine(None)
    return figure


def _draw(axes: Axes, effect: Effect, top: float) -> None:
    places, floor = np.arange(len(effect.values)), -_SPREAD_HEIGHT * top / (1 - _SPREAD_HEIGHT)
    heights = -0.85 * floor * np.array(effect.shares) / max(effect.shares)
    axes.bar(places, heights, 0.9, floor, color="0.75")
    axes.axhline(0, color="0.6", linewidth=0.6)
    labels = [short_label(format_value(value)) for value in effect.values]
    if isinstance(effect.values[0], str):
        axes.plot(places, effect.probabilities, "o")
        slanted = len(labels) * max(map(len, labels)) > _MAX_TICK_CHARACTERS
        labels = [short_label(label, 14) for label in labels] if slanted else labels
        axes.set_xticks(places, labels, rotation=35 * slanted, ha="right" if slanted else "center")
    else:
        axes.plot(places, effect.probabilities, linewidth=2)
        step = -(-len(labels) * (2 + max(map(len, labels))) // _MAX_TICK_CHARACTERS)
        axes.set_xticks(places[::step], labels[::step])
    axes.set_ylim(0, top)
    axes.locator_params(axis="y", nbins=4)
    ticks = [tick for tick in axes.get_yticks() if tick <= top]
    axes.set_yticks(ticks, [f"{100 * tick:.3g}%" for tick in ticks])
    axes.set_ylim(floor, top)
    axes.tick_params(labelsize=8)
    axes.grid(axis="y", alpha=0.25)
    way = f" ({CONSTRAINTS[effect.constraint]})" if effect.constraint else ""
    axes.set_title(short_label(effect.feature, 40 - len(way)) + way, fontsize=9)
