"""The report: one HTML file that needs nothing else, and the tidy results as CSV."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rbfflow.data.files import replacing
from rbfflow.io.writing import write_csv
from rbfflow.reports.pages import render_page, svg
from rbfflow.study import conclusions
from rbfflow.study.findings import Effect, Findings
from rbfflow.study.statistics import ALPHA, Scope

REPORT = "report.html"
RESULTS = "results.csv"


def render(findings: Findings, run_id: str) -> dict[str, str]:
    """Return the text of each file, by its name."""
    table = io.StringIO()
    write_csv([findings.table], table)
    page = render_page(
        "reports/study.html.jinja",
        findings=findings,
        job=findings.grid.job,
        conclusions=conclusions,
        critical_difference=critical_difference,
        score_against_ir=score_against_ir,
        score_against_cost=score_against_cost,
        contrasts=contrasts,
        csv=table.getvalue().encode(),
        run_id=run_id,
        alpha=ALPHA,
    )
    return {REPORT: page, RESULTS: table.getvalue()}


def save(files: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="")


# In inches, by whether the form is narrow.
_WIDTHS = {False: 9.5, True: 3.6}
_MAX_LINES = 8
_MAX_BANDS = 5
_LONGEST_LABELS = {False: 44, True: 26}


@svg
def critical_difference(scope: Scope, narrow: bool) -> Figure:
    """Draw Demšar's diagram: a bar joins recipes that are within the critical difference."""
    assert scope.critical_difference is not None
    ranks, count = [standing.rank for standing in scope.ranking], len(scope.ranking)
    bars = list(cliques(ranks, scope.critical_difference))
    on_left, top = count if narrow else (count + 1) // 2, 0.5 * len(bars) + 1
    figure = Figure((_WIDTHS[narrow], 0.9 + 0.21 * (top + on_left)), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(1, count), ylim=(top + on_left, 0), yticks=[])
    axes.xaxis.tick_top()
    axes.xaxis.set_major_locator(MaxNLocator(min(count, 5 if narrow else 15), integer=True))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    figure.suptitle(f"Mean rank (critical difference {scope.critical_difference:.2f})", size=9)
    for place, standing in enumerate(scope.ranking):
        left = place < on_left
        edge, height = (1, top + place) if left else (count, top + count - 1 - place)
        path = [standing.rank, standing.rank, edge], [0, height, height]
        axes.plot(*path, color="0.55", linewidth=0.8, clip_on=False)
        axes.annotate(
            f"{_short(standing.recipe, narrow)}  ({standing.rank:.2f})",
            (edge, height),
            (-4 if left else 4, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
        )
    for level, (first, last) in enumerate(bars, start=1):
        ends = [ranks[first], ranks[last]], [0.5 * level] * 2
        axes.plot(*ends, color="C0", linewidth=3.5, solid_capstyle="round", clip_on=False)
    return figure


def cliques(ranks: Sequence[float], reach: float) -> Iterator[tuple[int, int]]:
    """Return the ends of each longest run of sorted ranks that spans less than `reach`."""
    covered = 0
    for first, rank in enumerate(ranks):
        last = int(np.searchsorted(ranks, rank + reach)) - 1
        if last > max(first, covered):
            covered = last
            yield first, last


@svg
def score_against_ir(findings: Findings, narrow: bool) -> Figure:
    """Points are data sets. A line joins a recipe's means over bands of equally many."""
    ratios = np.array([subject.dataset.imbalance_ratio for subject in findings.subjects])
    count = len(ratios) if len(ratios) <= 2 * _MAX_BANDS else _MAX_BANDS
    bands = np.array_split(np.argsort(ratios, kind="stable"), count)
    middles = [np.exp(np.log(ratios[band]).mean()) for band in bands]
    ranking = findings.scopes[0].ranking
    figure = Figure((_WIDTHS[narrow], 4.2 + narrow), layout="constrained")
    axes, lines, labels = figure.subplots(), [], []
    for place in np.unique(np.linspace(0, len(ranking) - 1, _MAX_LINES).round().astype(int)):
        scores = findings.scores[ranking[place].recipe].to_numpy()
        [line] = axes.plot(middles, [scores[band].mean() for band in bands], marker="o", ms=4)
        axes.scatter(ratios, scores, s=7, color=line.get_color(), alpha=0.3, linewidths=0)
        lines.append(line)
        labels.append(f"{place + 1}. {_short(ranking[place].recipe, narrow)}")
    axes.set(xlabel="Imbalance ratio", ylabel=findings.grid.job.rank_by)
    _scale_to_fit(axes)
    figure.legend(lines, labels, loc="outside lower center" if narrow else "outside right upper")
    return figure


@svg
def score_against_cost(findings: Findings, narrow: bool) -> Figure:
    """Draw each recipe's score against its time and size, marked by its place in the ranking."""
    figure = Figure((_WIDTHS[narrow], 5.5 if narrow else 3.8), layout="constrained")
    costs = {"fit_seconds": "Seconds a fit", "units": "Units"}
    panels = figure.subplots(*(2, 1) if narrow else (1, 2), sharey=True)
    for axes, (cost, label) in zip(panels, costs.items(), strict=True):
        means = findings.mean(cost)
        for place, standing in enumerate(findings.scopes[0].ranking, start=1):
            point = means[standing.recipe], standing.score
            if point[0] > 0:
                color = "C1" if standing.recipe in findings.grid.job.baselines else "C0"
                axes.scatter(*point, s=150, color=color, alpha=0.8, linewidths=0)
                axes.text(*point, str(place), color="white", size=8, ha="center", va="center")
        axes.set_xlabel(label)
        _scale_to_fit(axes)
    figure.supylabel(findings.grid.job.rank_by, size=9)
    return figure


@svg
def contrasts(effect: Effect, scopes: Sequence[Scope], metric: str, narrow: bool) -> Figure:
    """Draw a bar for each pair of levels in each scope, pale where it is not significant."""
    count, step = len(effect.overall), 0.8 / len(scopes)
    height = 0.9 + count * (0.15 + 0.11 * len(scopes)) + narrow * 0.2 * (count + len(scopes))
    figure = Figure((_WIDTHS[narrow], height), layout="constrained")
    axes = figure.subplots()
    for index in range(len(scopes)):
        duels = [contrast.duels[index] for contrast in effect.overall]
        colors = [(f"C{index}", 1 if duel.significant else 0.3) for duel in duels]
        heights = np.arange(count) - 0.4 + step * (index + 0.5)
        axes.barh(heights, [duel.gain for duel in duels], 0.9 * step, color=colors)
    against = "\nagainst\n" if narrow else " against "
    labels = [_short(c.first, narrow) + against + _short(c.second, narrow) for c in effect.overall]
    axes.set_yticks(range(count), labels)
    axes.set(ylim=(count - 0.5, -0.5), xlabel=f"Mean gain in {metric}")
    axes.axvline(0, color="0.3", linewidth=0.8)
    keys = [Patch(color=f"C{index}") for index in range(len(scopes))]
    titles = [_short(scope.title, narrow) for scope in scopes]
    figure.legend(keys, titles, loc="outside upper center", ncols=1 if narrow else 5)
    return figure


def _scale_to_fit(axes: Axes) -> None:
    """Make the x-axis logarithmic where the values span enough to call for it."""
    low, high = axes.dataLim.intervalx
    if high > 5 * low > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.93")
    axes.set_axisbelow(True)


def _short(label: str, narrow: bool) -> str:
    label = "".join(c if c.isprintable() else " " for c in label)
    half = _LONGEST_LABELS[narrow] // 2
    return label if len(label) <= 2 * half else f"{label[: half - 1]}…{label[-half:]}"
