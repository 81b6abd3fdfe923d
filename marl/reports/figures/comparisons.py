"""Figures of the statistics across tasks."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib import style

from marl.reports import statistics
from marl.reports.comparisons import Comparison
from marl.reports.figures import canvas
from marl.reports.figures.canvas import Look, Looks, PaperFigure

_MOST_PAIRS = 15


@style.context(canvas.PAPER)
def profiles(comparison: Comparison, looks: Looks) -> PaperFigure:
    """Draw the share of each method's runs that score above each threshold."""
    scores = np.concatenate([s for method in comparison.methods for s in comparison.scores[method]])
    start = scores.min() - 0.05  # below the lowest score every share is 1
    end = max(1, scores.max())
    start = max(0, start) if scores.min() >= 0 else start
    figure, axes = canvas.one_panel(2.3, _title(comparison))
    thresholds = np.linspace(start, end, 500, endpoint=False)
    for method in comparison.methods:
        shares = statistics.profile(comparison.scores[method], thresholds)
        canvas.draw_band(axes, thresholds, shares, looks[method], 0.25 / max(2, len(comparison.methods)))
    axes.set(xlabel=f"final {_scores(comparison)} τ", xlim=(start, end))
    axes.set(ylabel="share of runs above τ", ylim=(-0.03, 1.03))
    entries = {f"{method} ({comparison.runs(method)})": looks[method] for method in comparison.methods}
    canvas.add_legend(figure, entries, "share and 95% interval (runs)")
    return figure


@style.context(canvas.PAPER)
def iqm(comparison: Comparison, looks: Looks) -> PaperFigure:
    """Draw each method's interquartile mean, with its interval."""
    bars = [(f"{m} ({comparison.runs(m)} runs)", comparison.iqm[m], looks[m]) for m in comparison.methods]
    bounds = "\nby the data's own bounds" if comparison.unbounded else ""
    return _intervals(bars, _title(comparison), f"IQM of {_scores(comparison)}{bounds}")


@style.context(canvas.PAPER)
def improvement(comparison: Comparison, looks: Looks) -> PaperFigure:
    """Draw every pair of methods or, where they are too many, the best against each other one."""
    bars = [
        (f"{x} ({comparison.runs(x)}) > {y} ({comparison.runs(y)})", probability, looks[x])
        for (x, y), probability in comparison.improvement.items()
        if len(comparison.improvement) <= _MOST_PAIRS or x == comparison.methods[0]
    ]
    figure = _intervals(bars, _title(comparison), "probability of improvement")
    figure.axes[0].set_xlim(-0.03, 1.03)
    figure.axes[0].axvline(0.5, color="0.4", linewidth=0.7, zorder=1)
    return figure


def _title(comparison: Comparison) -> str:
    return comparison.tasks[0].label if len(comparison.tasks) == 1 else f"{len(comparison.tasks)} tasks"


def _scores(comparison: Comparison) -> str:
    metric = comparison.tasks[0].metric
    is_unscaled = metric.sign > 0 and all(task.fixed_bounds == (0, 1) for task in comparison.tasks)
    return metric.title if is_unscaled else f"normalised {metric.title}"


def _intervals(bars: list[tuple[str, statistics.Estimate, Look]], title: str, what: str) -> PaperFigure:
    labels = [textwrap.fill(label, 28) for label, _, _ in bars]
    pitch = 0.06 + 0.12 * max(label.count("\n") + 1 for label in labels)
    figure, axes = canvas.one_panel(0.7 + 0.13 * what.count("\n") + pitch * len(bars), title)
    for y, (_, estimate, look) in enumerate(bars):
        axes.hlines(y, estimate.low, estimate.high, color=look["color"], linewidth=1.5)
        axes.plot(estimate.value, y, **look, markersize=4.5)
    axes.set_yticks(range(len(bars)), labels)
    axes.set(xlabel=f"{what},\nwith 95% interval", ylim=(len(bars) - 0.5, -0.5))
    axes.grid(False, axis="y")
    return figure
