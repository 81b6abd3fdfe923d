"""Figures one column wide. Methods differ in marker and dashes as well as in colour."""

from __future__ import annotations

import io
import itertools
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from marl.reports import statistics
from marl.reports.comparisons import Comparison, bounds
from marl.reports.groups import Group, Task

Styles = dict[str, dict[str, Any]]

_WIDTH = 3.3  # inches
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), (0, (4, 1, 1, 1)))
_MOST_PAIRS = 15
_LOOK: dict[str, Any] = {
    **{"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "legend.title_fontsize": 7},
    **{"xtick.labelsize": 7, "ytick.labelsize": 7, "lines.linewidth": 1.1, "lines.markersize": 3},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25},
    **{"legend.frameon": False, "legend.columnspacing": 1, "legend.handlelength": 2.6},
    **{"text.parse_math": False, "pdf.fonttype": 42, "savefig.dpi": 300, "axes.formatter.useoffset": False},
}


@dataclass
class Picture:
    """A figure in both file formats, and its text for a screen reader."""

    description: str
    png: bytes
    pdf: bytes


def method_styles(tasks: list[Task]) -> Styles:
    """One look for each method in all figures, unlike that of any method that it meets."""
    numbers: dict[str, int] = {}
    for method in sorted({method for task in tasks for method in task.scored}):
        taken = {numbers.get(other) for task in tasks if method in task.scored for other in task.scored}
        numbers[method] = next(n for n in itertools.count() if n not in taken)
    looks = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {
        method: {key: ways[n % len(ways)] for key, ways in looks.items()} for method, n in numbers.items()
    }


def mean_curve(group: Group) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps `[P]`, mean seconds `[P]` and the mean return with its interval `[P, 3]`."""
    tables = [run.table for run in group.runs]
    steps = np.unique(np.concatenate([table[:, 0] for table in tables]))
    steps = steps[steps >= max(table[0, 0] for table in tables)]
    seconds, returns = (np.array([np.interp(steps, t[:, 0], t[:, i]) for t in tables]) for i in (1, 2))
    return steps, seconds.mean(axis=0), np.array([statistics.mean(values) for values in returns.T])


@style.context(["default", _LOOK])
def curves(task: Task, styles: Styles, by_time: bool) -> Picture:
    """Each method's learning curve on one task, against steps or wall time."""
    axes = _axes(2.3, task.label)
    found = {method: mean_curve(group) for method, group in task.scored.items()}
    longest = max(seconds[-1] for _, seconds, _ in found.values())
    unit, size = ("hours", 3600) if longest > 10_800 else ("minutes", 60) if longest > 300 else ("seconds", 1)
    for method, (steps, seconds, estimates) in found.items():
        _band(
            axes, seconds / size if by_time else steps, estimates, styles[method], min(0.13, 1 / len(found))
        )
    low, high = bounds(task)
    if high > low:  # few seeds give bands that would flatten every curve
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - 0.15 * (high - low)), min(top, high + 0.15 * (high - low)))
    axes.set(ylabel=f"team return ({task.team_reward} over agents)", xlim=(0, None))
    axes.set_xlabel(f"wall time ({unit})" if by_time else "steps")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if not by_time:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    labels = [f"{method} ({group.seeds})" for method, group in task.scored.items()]
    _legend(axes, labels, "mean and 95% interval (seeds)")
    return _picture(axes, f"Return on {task.label} by {'wall time' if by_time else 'step'}")


@style.context(["default", _LOOK])
def profiles(comparison: Comparison, styles: Styles) -> Picture:
    """The share of each method's runs that score above each threshold."""
    lowest = min(scores.min() for method in comparison.methods for scores in comparison.scores[method])
    start = max(0, lowest - 0.05)  # below the lowest score every share is 1
    axes, thresholds = _axes(2.3, _title(comparison)), np.linspace(start, 1, 500, endpoint=False)
    for method in comparison.methods:
        shares = statistics.profile(comparison.scores[method], thresholds)
        _band(axes, thresholds, shares, styles[method], shade=0.25 / max(2, len(comparison.methods)))
    axes.set(
        xlabel="normalised final score τ", ylabel="share of runs above τ", xlim=(start, 1), ylim=(-0.03, 1.03)
    )
    labels = [f"{method} ({comparison.runs(method)})" for method in comparison.methods]
    _legend(axes, labels, "share and 95% interval (runs)")
    return _picture(axes, "Performance profiles")


@style.context(["default", _LOOK])
def iqm(comparison: Comparison, styles: Styles) -> Picture:
    """Each method's interquartile mean, with its interval."""
    rows = [(f"{m} ({comparison.runs(m)} runs)", comparison.iqm[m], styles[m]) for m in comparison.methods]
    return _picture(_intervals(rows, _title(comparison), "IQM of normalised scores"), "Interquartile means")


@style.context(["default", _LOOK])
def improvement(comparison: Comparison, styles: Styles) -> Picture:
    """Every pair or, where they are too many, the best method against each other one."""
    rows = [
        (f"{x} ({comparison.runs(x)}) > {y} ({comparison.runs(y)})", probability, styles[x])
        for (x, y), probability in comparison.improvement.items()
        if len(comparison.improvement) <= _MOST_PAIRS or x == comparison.methods[0]
    ]
    axes = _intervals(rows, _title(comparison), "probability of improvement")
    axes.set_xlim(-0.03, 1.03)
    axes.axvline(0.5, color="0.4", linewidth=0.7, zorder=1)
    return _picture(axes, "Probabilities of improvement")


def _title(comparison: Comparison) -> str:
    return comparison.tasks[0].label if len(comparison.tasks) == 1 else f"{len(comparison.tasks)} tasks"


def _axes(height: float, title: str) -> Axes:
    lines = textwrap.wrap(title, 46, max_lines=4, placeholder=" …")
    figure = Figure(figsize=(_WIDTH, height + 0.13 * len(lines)), layout="constrained")
    figure.suptitle("\n".join(lines), fontsize=8)
    return figure.subplots()


def _band(axes: Axes, x: np.ndarray, estimates: np.ndarray, look: dict[str, Any], shade: float) -> None:
    value, low, high = estimates.T
    every = max(1, len(x) // 8)
    axes.plot(x, value, markevery=(len(axes.lines) * max(1, every // 7) % every, every), **look)
    if len(x) > 1:
        axes.fill_between(x, low, high, color=look["color"], alpha=shade, linewidth=0)
    else:
        axes.vlines(x, low, high, color=look["color"])


def _legend(axes: Axes, labels: list[str], title: str) -> None:
    figure, longest = axes.figure, max(map(len, labels))
    assert isinstance(figure, Figure)
    columns = 3 if longest <= 10 else 2 if longest <= 20 else 1
    legend = figure.legend(
        axes.lines, [""] * len(labels), loc="outside lower center", ncols=columns, title=title
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):  # given above, `_name` could be dropped
        entry.set_text(textwrap.fill(label, 46))
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _intervals(rows: list[tuple[str, statistics.Estimate, dict[str, Any]]], title: str, what: str) -> Axes:
    labels = [textwrap.fill(label, 28) for label, _, _ in rows]
    pitch = 0.06 + 0.12 * max(label.count("\n") + 1 for label in labels)
    axes = _axes(0.7 + pitch * len(rows), title)
    for y, (_, estimate, look) in enumerate(rows):
        axes.hlines(y, estimate.low, estimate.high, color=look["color"], linewidth=1.5)
        axes.plot(estimate.value, y, **look, markersize=4.5)
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xlabel=f"{what},\nwith 95% interval", ylim=(len(rows) - 0.5, -0.5))
    axes.grid(False, axis="y")
    return axes


def _picture(axes: Axes, description: str) -> Picture:
    figure, png, pdf = axes.figure, io.BytesIO(), io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(png, format="png")
    figure.set_layout_engine("none")  # laid out once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(description, png.getvalue(), pdf.getvalue())
