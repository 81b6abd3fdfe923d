"""Methods side by side across the tasks that they share."""

from __future__ import annotations

import itertools

import numpy as np

from marl.reports import statistics
from marl.reports.groups import Task


def is_flat(task: Task) -> bool:
    """Tell whether a task's bounds are equal, so that nothing says if it was solved or never learnt."""
    return bool(task.scored) and len(set(task.bounds)) == 1


def normalised(task: Task, method: str) -> np.ndarray:
    """Scale a method's final scores `[seeds]` so that the task's worse bound is 0 and the better 1."""
    low, high = task.bounds
    scores = (task.scored[method].final - low) / (high - low)
    return scores if task.metric.sign > 0 else 1 - scores


class Comparison:
    """Methods that all have a finished run on each of some tasks."""

    def __init__(self, number: int, tasks: list[Task], methods: list[str]) -> None:
        self.number = number
        self.tasks = tasks
        self.scores = {method: [normalised(task, method) for task in tasks] for method in methods}
        self.iqm = {method: statistics.iqm_interval(self.scores[method]) for method in methods}
        self.methods = sorted(methods, key=lambda method: -round(self.iqm[method].value, 9))
        self.improvement = {
            (first, second): statistics.improvement(self.scores[first], self.scores[second])
            for first, second in itertools.combinations(self.methods, 2)
        }

    def runs(self, method: str) -> str:
        """Say how many of a method's runs count, as `6` or `5 of 6`."""
        counted = sum(map(len, self.scores[method]))
        expected = sum(len(task.scored[method].expected) for task in self.tasks)
        return str(counted) if counted == expected else f"{counted} of {expected}"

    @property
    def unbounded(self) -> list[str]:
        """The tasks whose scores are normalised by the data's own bounds."""
        return [task.label for task in self.tasks if not task.fixed_bounds]

    @property
    def scope(self) -> str:
        """Sentences that name the tasks, and those where the methods did not get the same steps."""
        text = f"Tasks: {'; '.join(task.label for task in self.tasks)}."
        uneven = [t.label for t in self.tasks if not alike([t.scored[m].steps for m in self.methods])]
        return (
            f"{text} The methods took different numbers of steps on: {'; '.join(uneven)}." if uneven else text
        )


def alike(steps: list[int]) -> bool:
    """Tell whether runs of these lengths are equally long. Other toolkits stop near a round number."""
    return min(steps) >= 0.97 * max(steps)


def compare(tasks: list[Task]) -> list[Comparison]:
    """Compare methods on each set of tasks that they share. None is averaged over other tasks."""
    tasks = [task for task in tasks if not is_flat(task)]
    methods = sorted({method for task in tasks for method in task.scored})
    having = {method: {i for i, task in enumerate(tasks) if method in task.scored} for method in methods}
    # Two methods meet on the tasks that both have, even if each has others too.
    common = {tuple(sorted(one & other)) for one in having.values() for other in having.values()}
    sets = sorted(common - {()}, key=lambda own: (-len(own), own))
    blocks = {own: [method for method in methods if having[method] >= set(own)] for own in sets}
    shared = {
        (i, method) for own, rivals in blocks.items() if len(rivals) > 1 for i in own for method in rivals
    }
    kept = [
        own for own in sets if len(blocks[own]) > 1 or any((i, blocks[own][0]) not in shared for i in own)
    ]
    return [Comparison(n, [tasks[i] for i in own], blocks[own]) for n, own in enumerate(kept, 1)]
