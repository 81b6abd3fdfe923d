"""Reduces the numbers in an env's `info` to one per episode, and averages those over episodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

SUMMED = ("cost",)  # the names that are summed over an episode, unless `EnvConfig.summed` gives others
WHEN_REPORTED = "_when_reported"


class Share(float):
    """The fraction of agents that have set a flag. It still counts as a flag, though it may not be 0 or 1."""


def is_flag(value: float) -> bool:
    """Say whether `value` can be that of a flag, such as a win."""
    return value in (0, 1) or isinstance(value, Share)


def reduction(name: str, summed: Collection[str] = SUMMED) -> Literal["sum", "last"]:
    """Say whether an episode's number `name` is the sum over its steps, or that of its last step."""
    return "sum" if name.removesuffix(WHEN_REPORTED) in summed else "last"


def reduction_text(name: str, summed: Collection[str] = SUMMED) -> str:
    """Describe `reduction` in words, to print beside the number."""
    return "sum over the episode" if reduction(name, summed) == "sum" else "last step"


def means_of(name: str, total: float, count: float, episodes: float, absent_is_0: bool) -> dict[str, float]:
    """Average a number that `count` of `episodes` report, and that adds up to `total` in those.

    If `absent_is_0`, the other episodes count too, and the mean without them gets a name of its own.
    """
    if absent_is_0 and 0 < count < episodes:
        return {name: total / episodes, name + WHEN_REPORTED: total / count}
    return {name: total / count if count else 0.0}


def average_metrics(
    episodes: Sequence[Mapping[str, float]], summed: Collection[str] = SUMMED
) -> tuple[dict[str, float], dict[str, int]]:
    """Average each metric that `episodes` report, and count the episodes that report it.

    A flag or a sum counts as 0 where it is absent. Any other is averaged over the episodes that report it.
    """
    reports: dict[str, list[float]] = defaultdict(list)
    for metrics in episodes:
        for name, value in metrics.items():
            reports[name].append(value)
    means: dict[str, float] = {}
    for name, values in sorted(reports.items()):
        absent_is_0 = name in summed or all(map(is_flag, values))
        means |= means_of(name, sum(map(float, values)), len(values), len(episodes), absent_is_0)
    return means, {name: len(values) for name, values in sorted(reports.items())}
