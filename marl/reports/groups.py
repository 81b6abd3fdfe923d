"""The runs of one method on one task, and the methods on a task."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from marl.reports.records import MISSING, Record, seed_order
from marl.reports.reductions import ReportedMetric
from marl.reports.settings import Settings

T = TypeVar("T")


@dataclass
class Group:
    """One method on one task."""

    records: list[Record]
    """Each run once, by seed. Where two runs share a seed, the first one stands for it."""
    label: str = ""
    expected: set[int | str] = field(default_factory=set)
    """The seeds that it should have."""
    names: list[str] = field(default_factory=list)
    """What a style may call it. The first is its label without the mark of a centralised method."""

    @property
    def settings(self) -> Settings:
        return self.records[0].settings

    @property
    def origin(self) -> str:
        return self.records[0].origin

    @property
    def started(self) -> bool:
        return self.records[0].team_reward is not None

    @property
    def planned(self) -> bool:
        return all(record.planned for record in self.records)

    @cached_property
    def runs(self) -> list[Record]:
        """The runs that count."""
        firsts = (same[0] for same in split(self.records, lambda record: seed_order(record.seed)))
        return [record for record in firsts if not record.problem]

    @property
    def steps(self) -> int:
        """The length of its runs, or 0 if that is not known. Outside runs may end short of their plans."""
        reached = int(max((run.table[-1, 0] for run in self.runs), default=0))
        return reached if self.origin else self.records[0].budget or reached

    @property
    def is_centralised(self) -> bool:
        """Whether its agents read each other's observations in order to act."""
        if self.origin or self.records[0].agents == 1:
            return False
        is_by_name = self.settings["algo"] in ("mat", "muzero") or self.settings.get("network") == "comm"
        return is_by_name or any(record.centralised for record in self.records)

    @property
    def method(self) -> str:
        """The name of its algorithm, or of the class of a user's own."""
        return str(self.settings["algo"]).rpartition(":")[2]

    @property
    def final(self) -> np.ndarray:
        """Each run's last value, `[seeds]`."""
        return np.array([run.table[-1, 2] for run in self.runs])

    @property
    def best(self) -> np.ndarray:
        """Each run's best value, `[seeds]`."""
        return np.array([run.metric.sign * (run.metric.sign * run.table[:, 2]).max() for run in self.runs])

    @property
    def seeds(self) -> str:
        """How many runs count, as `3` or `2 of 3`."""
        counted = len(self.runs)
        expected = len(self.expected)
        return str(counted) if counted == expected else f"{counted} of {expected}"

    def problems(self) -> Iterable[tuple[int | str, str]]:
        """Give each seed that does not count or is in doubt, with the reason."""
        for seed in sorted(self.expected, key=seed_order):
            same = [record for record in self.records if record.seed == seed]
            if problem := same[0].problem if same else MISSING:
                yield seed, problem
            elif len(same) > 1:
                yield seed, f"{len(same)} runs with different evaluations; the first finished one counts"


@dataclass
class Task:
    """One env with its arguments, and the methods that were scored on it."""

    label: str
    title: str
    """A shorter label, for a panel or a column."""
    names: list[str]
    """What a style or a CSV file may call it."""
    team_reward: str = ""
    groups: list[Group] = field(default_factory=list)
    metric: ReportedMetric = field(default_factory=ReportedMetric)
    chosen_bounds: tuple[float, float] | None = None
    """The style's."""
    references: dict[str, float] = field(default_factory=dict)
    """The style's level lines, by name."""
    short_names: list[str] = field(default_factory=list)
    """Its map, or the end of its name. A style's `tasks` picks all tasks that have such a name."""

    @property
    def scored(self) -> dict[str, Group]:
        """The methods that have a run that counts, by label."""
        return {group.label: group for group in self.groups if group.runs}

    @property
    def fixed_bounds(self) -> tuple[float, float] | None:
        """Bounds that do not depend on the runs, if there are any."""
        return self.chosen_bounds or ((0.0, 1.0) if self.metric.is_win_rate else None)

    @property
    def data_bounds(self) -> tuple[float, float]:
        """The lowest and highest value, at any step, of the runs that count."""
        values = np.concatenate([run.table[:, 2] for group in self.groups for run in group.runs])
        return float(values.min()), float(values.max())

    @property
    def bounds(self) -> tuple[float, float]:
        """The values that are normalised to 0 and 1."""
        return self.fixed_bounds or self.data_bounds

    def under(self, metric: ReportedMetric) -> Task:
        """Score the same methods by another metric."""
        groups = [
            replace(group, records=[replace(record, metric=metric) for record in group.records])
            for group in self.groups
        ]
        return replace(self, groups=groups, metric=metric, chosen_bounds=None, references={})


def split(items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    """Group the items by `key`, in the order of its values."""
    parts: dict[Any, list[T]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return [parts[value] for value in sorted(parts)]


def unique(names: list[str], pattern: str = "{} #{}") -> list[str]:
    """Number the names that occur more than once."""
    return [
        pattern.format(name, names[: i + 1].count(name)) if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]
