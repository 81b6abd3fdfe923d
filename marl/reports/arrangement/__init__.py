"""Sort runs into tasks and methods, name both, and put them in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from marl.config.metric import Metric
from marl.errors import InputError
from marl.reports.arrangement.methods import group_by_method, name_methods
from marl.reports.arrangement.metric import fill_zeros, with_reduction
from marl.reports.arrangement.tasks import group_by_task
from marl.reports.groups import Task
from marl.reports.records import Record
from marl.reports.style import Style, lookup

T = TypeVar("T")


@dataclass
class Arrangement:
    """A report's tasks and the labels of its methods, each in the order in which they are shown."""

    tasks: list[Task]
    methods: list[str]
    colors: dict[str, str]
    """By label, for the methods that the style gives one."""


def arrange(records: list[Record], metric: Metric | None = None, style: Style | None = None) -> Arrangement:
    """Arrange `records` for a report of `metric`, which is by default the return."""
    metric = with_reduction(metric or Metric(), records)
    style = style or Style()
    tasks = []
    everywhere = group_by_task([replace(record, metric=metric) for record in records], style)
    for task, own in _chosen(
        everywhere, lambda pair: pair[0].names + pair[0].short_names, style.tasks, "tasks"
    ):
        task.team_reward = _reward_rule(task, own)
        fill_zeros(own, metric.name)
        task.groups = group_by_method(own)
        task.metric = metric
        task.chosen_bounds = _chosen_bounds(task, style)
        task.references = lookup(style.references, [*task.names, ""]) or {}
        tasks.append(task)
    name_methods(tasks, style)
    names: dict[str, list[str]] = {}
    for task in tasks:
        for group in task.groups:
            names.setdefault(group.label, []).extend(group.names)
    method_names = [name for own in names.values() for name in own]
    task_names = [name for task, _ in everywhere for name in task.names]
    style.warn_of_unknown(method_names, task_names, [name for task in tasks for name in task.short_names])
    shown = _chosen(list(names), names.__getitem__, style.methods, "methods")
    for task in tasks:
        task.groups = [group for group in task.groups if group.label in shown]
    tasks = [task for task in tasks if task.groups]

    def place(own_names: list[str]) -> tuple[float, str]:
        given = lookup(style.order or style.methods | style.tasks, own_names)
        return math.inf if given is None else given, own_names[0].lower()

    methods = sorted(shown, key=lambda label: place(names[label]))
    for task in tasks:
        task.groups.sort(key=lambda group: methods.index(group.label))
    colors = {label: color for label in methods if (color := lookup(style.colors, names[label]))}
    return Arrangement(sorted(tasks, key=lambda task: place(task.names)), methods, colors)


def _chosen(items: list[T], names_of: Callable[[T], list[str]], wanted: dict[str, int], key: str) -> list[T]:
    """Keep the items that the style's `key` names, or all of them if it names none."""
    kept = [item for item in items if not wanted or lookup(wanted, names_of(item)) is not None]
    if wanted and not kept:
        known = "; ".join(names_of(item)[0] for item in items)
        raise InputError(f"None of the style's {key} is in these runs. Choose from: {known}.")
    return kept


def _reward_rule(task: Task, records: list[Record]) -> str:
    rules = {record.team_reward: record for record in records if record.team_reward}
    if len(rules) > 1:
        users = " and ".join(f"{rule} ({r.settings['algo']}, seed {r.seed})" for rule, r in rules.items())
        raise InputError(
            f"The runs on {task.label} have different reward rules: team_reward is {users}. Their returns "
            "are in different units. Report them apart, or train them again with one rule."
        )
    return next(iter(rules), "")


def _chosen_bounds(task: Task, style: Style) -> tuple[float, float] | None:
    bounds = lookup(style.bounds, task.names)
    if bounds and task.metric.is_win_rate and not 0 <= bounds[0] < bounds[1] <= 1:
        raise InputError(
            f"The style's bounds for {task.label} are {bounds[0]:g} and {bounds[1]:g}, but a win rate lies "
            "from 0 to 1. Remove them, or report the metric that they are for."
        )
    return bounds
