"""The scores of some episodes, and how they are put into words."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from marl.config.metric import number_text
from marl_envs.metrics import SUMMED, average_metrics, reduction, reduction_text


@dataclass(frozen=True)
class Evaluation:
    """Unscaled team returns over some episodes, by the run's `team_reward` rule."""

    return_mean: float
    return_std: float
    length_mean: float
    episodes: int
    returns: tuple[float, ...]
    info: dict[str, float]
    """Means over the episodes of the numbers that the env reported, such as a win flag."""
    info_counts: dict[str, int] = field(default_factory=dict)
    """For each of those numbers that only some of the episodes reported, how many did."""
    reductions: dict[str, str] = field(default_factory=dict)
    """For each of those numbers, whether an episode's is the "sum" of its steps' or the "last" step's."""
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    """For `cost`, if the env reports it: the `mean` and the `worst` of the episodes' sums."""
    clipped: float = 0.0
    """The share of a rule's actions that lay outside their bounds."""


def summarised(
    returns: np.ndarray,
    lengths: np.ndarray,
    metrics: Sequence[dict[str, float]],
    summed: Collection[str] = SUMMED,
    clipped: float = 0.0,
) -> Evaluation:
    """Score episodes with `returns [E]` and `lengths [E]`, and `metrics` of those that ended."""
    info, counts = average_metrics(metrics, summed)
    return Evaluation(
        return_mean=float(returns.mean()),
        return_std=float(returns.std()),
        length_mean=float(lengths.mean()),
        episodes=len(returns),
        returns=tuple(returns.tolist()),
        info=info,
        info_counts={name: count for name, count in counts.items() if count < len(metrics)},
        reductions={name: reduction(name, summed) for name in info},
        costs={
            name: {"mean": info[name], "worst": max(float(episode.get(name, 0)) for episode in metrics)}
            for name in summed
            if name in info
        },
        clipped=clipped,
    )


def metric_lines(result: Evaluation) -> Iterator[str]:
    """Yield a line for each of the env's metrics, which says how it was reduced over an episode."""
    for name, value in result.info.items():
        notes = [reduction_text(name, result.costs)]
        if name in result.costs:
            notes.append(f"worst {number_text(result.costs[name]['worst'])}")
        if name in result.info_counts:
            notes.append(f"reported in {result.info_counts[name]} of {result.episodes} episodes")
        yield f"{name}: {number_text(value)} ({'; '.join(notes)})"
    if result.clipped:
        yield clipped_text(result.clipped)


def clipped_text(share: float) -> str:
    return f"{number_text(100 * share, 3)}% of the rule's actions lay outside their bounds, and were clipped."
