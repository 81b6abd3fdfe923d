"""Sort runs into tasks and methods, and name both."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from marl.errors import InputError
from marl.reports.records import MISSING, Record
from marl.reports.settings import Settings, describe, differing, identity, label_keys, task_of

T = TypeVar("T")
_LONGEST_LABEL = 44


@dataclass
class Group:
    """One method on one task."""

    records: list[Record]
    """Each run once, by seed. Where two runs share a seed, the first one stands for it."""
    label: str = ""
    expected: set[int] = field(default_factory=set)

    @property
    def settings(self) -> Settings:
        return self.records[0].settings

    @property
    def started(self) -> bool:
        return self.records[0].team_reward is not None

    @property
    def planned(self) -> bool:
        return all(record.planned for record in self.records)

    @property
    def runs(self) -> list[Record]:
        """The runs that count."""
        firsts = (same[0] for same in split(self.records, lambda record: record.seed))
        return [record for record in firsts if not record.problem]

    @property
    def final(self) -> np.ndarray:
        return np.array([run.table[-1, 2] for run in self.runs])

    @property
    def best(self) -> np.ndarray:
        return np.array([run.table[:, 2].max() for run in self.runs])

    @property
    def seeds(self) -> str:
        counted, expected = len(self.runs), len(self.expected)
        return str(counted) if counted == expected else f"{counted} of {expected}"

    def problems(self) -> Iterable[tuple[int, str]]:
        """Each seed that does not count or is in doubt, with the reason."""
        for seed in sorted(self.expected):
            same = [record for record in self.records if record.seed == seed]
            if problem := same[0].problem if same else MISSING:
                yield seed, problem
            elif len(same) > 1:
                yield seed, f"{len(same)} runs with different evaluations; the first finished one counts"


@dataclass
class Task:
    """One env with its arguments, and the methods that were scored on it."""

    label: str
    team_reward: str
    groups: list[Group]

    @property
    def scored(self) -> dict[str, Group]:
        return {group.label: group for group in self.groups if group.runs}


def split(items: Iterable[T], key: Callable[[T], str | int]) -> list[list[T]]:
    """The items with each value of `key`, in the order of those values."""
    parts: dict[str | int, list[T]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return [parts[value] for value in sorted(parts)]


def unique(names: list[str], pattern: str = "{} #{}") -> list[str]:
    """The names, with numbers on those that occur more than once."""
    return [
        pattern.format(name, names[: i + 1].count(name)) if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]


def arrange(records: list[Record]) -> list[Task]:
    """Sort runs into named tasks, each with its named methods."""
    tasks = [_task(same) for same in split(records, lambda record: identity(task_of(record.settings)))]
    for task, label in zip(tasks, unique([task.label for task in tasks]), strict=True):
        task.label = label
    for algo in {record.settings["algo"] for record in records}:
        rivals = [[group for group in task.groups if group.settings["algo"] == algo] for task in tasks]
        _name(algo, [groups for groups in rivals if groups])
    for task in tasks:
        task.groups.sort(key=lambda group: group.label)
    return sorted(tasks, key=lambda task: task.label.lower())


def _task(records: list[Record]) -> Task:
    arguments = task_of(records[0].settings)
    env = arguments.pop("eval_env")
    label = f"{env} ({describe(arguments, sorted(arguments))})" if arguments else env
    rules = {record.team_reward: record for record in records if record.team_reward}
    if len(rules) > 1:
        users = " and ".join(f"{rule} ({r.settings['algo']}, seed {r.seed})" for rule, r in rules.items())
        raise InputError(
            f"The runs on {label} have different reward rules: team_reward is {users}. Their returns "
            "are in different units. Report them apart, or train them again with one rule."
        )
    groups = []
    for same in split(records, lambda record: f"{record.settings['algo']} {record.team_reward}"):
        keys = differing([record.settings for record in same])
        groups += [Group(_distinct(runs)) for runs in split(same, lambda r: identity(r.settings, keys))]  # noqa: B023
    for group in groups:
        # A plan says which seeds a method should have. Without one, the other methods' seeds do.
        group.expected = {record.seed for record in (group.records if group.planned else records)}
    return Task(label, next(iter(rules), ""), groups)


def _distinct(records: list[Record]) -> list[Record]:
    kept: list[Record] = []
    # The finished runs of a seed come first, in the order given, and then the one that got furthest.
    for record in sorted(
        records, key=lambda r: (r.seed, (-len(r.rows), r.status == MISSING) if r.problem else ())
    ):
        same = next((other for other in kept if other.seed == record.seed and other.holds(record)), None)
        if same:
            same.planned |= record.planned
        else:
            kept.append(record)
    return kept


def _name(algo: str, tasks: list[list[Group]]) -> None:
    """Label an algorithm's groups. Only what differs within a task is named, so labels match across tasks."""
    started = [some for groups in tasks if (some := [group for group in groups if group.started])]
    every = {key for groups in started for key in label_keys([group.settings for group in groups])}
    for fewest in (False, True):
        keys = sorted({key for groups in started for key in label_keys([g.settings for g in groups], fewest)})
        for groups in tasks:
            given = label_keys([group.settings for group in groups], fewest)
            for group in groups:
                own = keys if group.started else given
                group.label = f"{algo} {describe(group.settings, own, rounded=True)}".strip()
                if unnamed := len(every - set(own)) if group.started else 0:
                    group.label += f", +{unnamed} more"  # or one key would get the credit of several
        if all(len(group.label) <= _LONGEST_LABEL for groups in started for group in groups):
            break
    # Beside the variants that every task has, one more on each task is one method with its own tuning.
    labels = [{group.label for group in groups} for groups in started]
    local = [[g for g in groups if not all(g.label in own for own in labels)] for groups in started]
    local = [[g for g in groups if g.planned] or groups for groups in local]  # a sweep's, before a lone run
    parts = {identity(g.settings, every & {"mixer", "encoder"}) for groups in local for g in groups}
    if len(parts) == 1 and all(len(groups) == 1 for groups in local):
        for (group,) in local:
            group.label = f"{algo}, tuned per task"
    everyone = [group for groups in tasks for group in groups]
    long = sorted({group.label for group in everyone if len(group.label) > _LONGEST_LABEL})
    for group in everyone:
        if group.label in long:
            group.label = f"{algo} variant {long.index(group.label) + 1}"
    for groups in tasks:
        taken = {group.label for group in groups if group.started}
        names = [f"{g.label} (planned)" if not g.started and g.label in taken else g.label for g in groups]
        for group, label in zip(groups, unique(names), strict=True):
            group.label = label
