"""Learning curves: all tasks in one figure, and each task in a figure of its own."""

from __future__ import annotations

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from marl.reports import statistics, wording
from marl.reports.figures import canvas
from marl.reports.figures.canvas import Looks, PaperFigure
from marl.reports.groups import Group, Task

_MOST_COLUMNS = 4
_MOST_POINTS = 1000  # of a curve, whose seeds may each have steps of their own


def seed_curves(group: Group) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the steps `[points]` that all seeds span, and the seconds and values there `[seeds, points]`."""
    tables = [run.table for run in group.runs]
    first = max(table[0, 0] for table in tables)
    last = min(table[-1, 0] for table in tables)
    steps = np.unique(np.concatenate([table[:, 0] for table in tables]).clip(min(first, last), last))
    if len(steps) > _MOST_POINTS:
        steps = np.linspace(steps[0], last, _MOST_POINTS)
    seconds, values = (np.array([np.interp(steps, t[:, 0], t[:, i]) for t in tables]) for i in (1, 2))
    return steps, seconds, values


@style.context(canvas.PAPER)
def all_tasks(tasks: list[Task], looks: Looks, band: str) -> PaperFigure:
    """Draw a panel for each task, over one legend. One task is a column wide, and several a page."""
    rows = math.ceil(len(tasks) / _MOST_COLUMNS)
    columns = math.ceil(len(tasks) / rows)
    width = canvas.COLUMN if columns == 1 else canvas.PAGE
    height = 0.3 + rows * min(1.9, 0.95 * width / columns)
    figure = PaperFigure(figsize=(width, height), layout="constrained")
    for i, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, i + 1)
        _draw_curves(axes, task, looks, band)
        axes.set_title(textwrap.fill(task.title, int(13 * width / columns), max_lines=3, placeholder=" …"))
        if i % columns == 0:
            axes.set_ylabel(wording.axis_label(task.metric))
        elif task.metric.is_win_rate:
            axes.tick_params(labelleft=False)
        if i + columns >= len(tasks):
            axes.set_xlabel("environment steps")
        if columns > 2:
            axes.xaxis.set_major_locator(MaxNLocator(8 - columns, steps=[1, 2, 5, 10]))
    entries = {}
    for method, look in looks.items():
        groups = [task.scored[method] for task in tasks if method in task.scored]
        counted = sum(len(g.runs) for g in groups)
        expected = sum(len(g.expected) for g in groups)
        if groups:
            entries[method if counted == expected else f"{method} ({counted} of {expected} runs)"] = look
    canvas.add_legend(figure, entries)
    return figure


def timed(task: Task) -> dict[str, Group]:
    """Select the methods whose wall time is known."""
    return {
        method: group
        for method, group in task.scored.items()
        if all(np.isfinite(run.table[:, 1]).all() for run in group.runs)
    }


@style.context(canvas.PAPER)
def one_task(task: Task, looks: Looks, band: str, by_time: bool = False) -> PaperFigure:
    """Draw each method's curve against steps or wall time, over a legend that counts the seeds."""
    figure, axes = canvas.one_panel(2.3, task.label)
    groups = timed(task) if by_time else task.scored
    if by_time:
        longest = max(run.table[-1, 1] for group in groups.values() for run in group.runs)
        unit, size = _time_unit(longest)
        _draw_curves(axes, task, looks, band, unit_seconds=size)
        axes.set_xlabel(f"wall time ({unit})")
    else:
        _draw_curves(axes, task, looks, band)
        axes.set_xlabel("environment steps")
    axes.set_ylabel(wording.axis_label(task.metric, task.team_reward))
    entries = {f"{method} ({group.seeds})": looks[method] for method, group in groups.items()}
    canvas.add_legend(figure, entries, wording.legend_title(list(groups.values()), band))
    return figure


def _time_unit(longest: float) -> tuple[str, int]:
    """Choose the unit, and its length in seconds, for an axis that ends at `longest` seconds."""
    if longest > 10_800:
        return "hours", 3600
    return ("minutes", 60) if longest > 300 else ("seconds", 1)


def _draw_curves(axes: Axes, task: Task, looks: Looks, band: str, unit_seconds: int | None = None) -> None:
    """Draw against steps or, given the length of a unit of time, against wall time."""
    groups = timed(task) if unit_seconds else task.scored
    for method, group in groups.items():
        steps, seconds, values = seed_curves(group)
        x = seconds.mean(axis=0) / unit_seconds if unit_seconds else steps
        if band == "seeds" and len(values) > 1:
            axes.plot(x, values.T, color=looks[method]["color"], linewidth=0.5, alpha=0.4, zorder=1.9)
        estimates = statistics.band(values, "none" if band == "seeds" and len(x) > 1 else band)
        if task.metric.is_win_rate:
            estimates = estimates.clip(0, 1)
        canvas.draw_band(axes, x, estimates, looks[method], opacity=min(0.15, 1 / len(groups)))
    for name, level in task.references.items():
        axes.axhline(level, color="#555555", linewidth=0.7, linestyle=(0, (1, 1.5)), zorder=1.8)
        place: dict[str, Any] = {
            "xycoords": ("axes fraction", "data"),
            "xytext": (0, 1),
            "textcoords": "offset points",
        }
        axes.annotate(name, (0.02, level), va="bottom", color="#555555", size=6, parse_math=False, **place)
    levels = [*task.data_bounds, *task.references.values()]
    low = min(levels)
    high = max(levels)
    if task.metric.is_win_rate:
        axes.set(ylim=(-0.03, 1.03), yticks=np.linspace(0, 1, 6))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}"))
    elif high > low:  # few seeds give bands that would flatten every curve
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - 0.15 * (high - low)), min(top, high + 0.15 * (high - low)))
    axes.margins(x=0.02)
    axes.set_xlim(0, None)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    if not unit_seconds:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
