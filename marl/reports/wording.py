"""Axis labels and captions that say what a line, a band or a cell stands for."""

from __future__ import annotations

from collections.abc import Iterable

from marl.config.metric import RETURN, Metric
from marl.reports.groups import Group, Task

# For each kind of band, its line and the band itself.
_BANDS = {
    "interval": ("mean", "95% interval"),
    "stderr": ("mean", "standard error"),
    "quartiles": ("median", "quartiles"),
    "seeds": ("mean", "single seeds"),
    "none": ("mean", ""),
}


def axis_label(metric: Metric, team_reward: str = "") -> str:
    """Name the metric with its unit."""
    if metric.name == RETURN:
        return f"team return ({team_reward} over agents)" if team_reward else "team return"
    return f"{metric.title} (%)" if metric.is_win_rate else metric.title


def legend_title(groups: list[Group], band: str) -> str:
    """Say what the lines and bands are, above entries that end with their number of seeds."""
    counts = {len(group.runs) for group in groups}
    line, around = _BANDS[band]
    if band == "interval" and 2 in counts:
        around = "range" if max(counts) == 2 else f"{around}, or range of two"
    return f"{line} and {around} (seeds)" if around and max(counts) > 1 else f"{line} (seeds)"


def caption(tasks: list[Task], band: str, in_table: bool) -> str:
    """Write a paper's caption for the curves of these tasks, or for the table of their final values."""
    metric = tasks[0].metric
    counts = sorted({len(group.runs) for task in tasks for group in task.scored.values()})
    seeds = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    line, around = _BANDS[band]
    if in_table and band == "seeds":
        around = "lowest and highest"
    if band == "interval" and counts[-1] == 2:
        around = "range"
    text = f"Final {metric.title}" if in_table else metric.title[0].upper() + metric.title[1:]
    text += " in percent" if metric.is_win_rate else ""
    if counts == [1]:
        text += ", from one seed."
    elif around:
        text += f": the {line} of {seeds} seeds, with the {around}."
    else:
        text += f": the {line} of {seeds} seeds."
    if band == "interval" and 2 in counts and counts[-1] > 2:
        text += " Where there are two seeds, their range stands in for the interval."
    rules = {task.team_reward for task in tasks} - {""}
    if metric.name == RETURN and len(rules) == 1:
        text += f" A team's reward is the {rules.pop()} of its agents'."
    elif metric.name == RETURN and rules:
        means = "; ".join(task.title for task in tasks if task.team_reward == "mean")
        text += f" A team's reward is the sum of its agents', but their mean on: {means}."
    return text + centralised(group for task in tasks for group in task.scored.values())


def centralised(groups: Iterable[Group]) -> str:
    """Write a sentence on the methods whose agents do not act alone, if there are any."""
    names = sorted({group.names[0] for group in groups if group.is_centralised})
    if not names:
        return ""
    return f" Centralised, and so not like for like with agents that act alone: {', '.join(names)}."
