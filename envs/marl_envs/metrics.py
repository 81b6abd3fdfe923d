"""Averages the numbers that an env reports at the ends of episodes, which not every episode may do."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence

from marl_envs.errors import EnvWarning


def average_metrics(episodes: Sequence[Mapping[str, float]]) -> tuple[dict[str, float], dict[str, int]]:
    """The mean of each number that `episodes` report, and how many of them report it.

    A number that is 1 whenever it is reported is a flag, such as a win, and counts as 0 elsewhere.
    Any other is averaged over the episodes that report it.
    """
    reports: dict[str, list[float]] = defaultdict(list)
    for metrics in episodes:
        for name, value in metrics.items():
            reports[name].append(float(value))
    means, counts = {}, {}
    for name, values in sorted(reports.items()):
        is_flag = set(values) == {1.0}
        means[name], counts[name] = sum(values) / len(episodes if is_flag else values), len(values)
    return means, counts


def partial_metric(name: str) -> tuple[str, str]:
    """The warning about a number `name` that only some episodes report, and its remedy."""
    return (
        f"Only some episodes report '{name}'. Where it is always 1 it counts as 0 in the others; "
        "otherwise its mean leaves them out.",
        "Put it in the last info of every episode.",
    )


def warn_of_partial_metric(name: str) -> None:
    """Warn that only some episodes report `name`. Python shows each such warning once."""
    warnings.warn(" ".join(partial_metric(name)), EnvWarning, stacklevel=1)
