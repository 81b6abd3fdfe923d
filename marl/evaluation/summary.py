"""The scores of some episodes, and how they are put into words."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marl.config.constraints import limit_text
from marl.config.metric import number_text
from marl_envs.limits import Limit
from marl_envs.metrics import SUMMED, average_metrics, reduction, reduction_text

ROUNDING = 1e-6  # as a share of a return or a limit: what float32 can add to a sum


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
    costs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For `cost` and each name in `limits`: the `mean` and the `worst` of the episodes' sums. A limit adds
    `limit`, any `share` that it allows, the `share_over` it of the episodes, and whether it is `met`."""
    clipped: float = 0.0
    """The share of a rule's actions that lay outside their bounds."""
    sums: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """For each name in `costs`, the episodes' sums, in the order of `returns`."""
    against: dict[str, Any] | None = None
    """Given a rival: its scores on the same episodes, and the `gain` over it with its `interval`."""

    @property
    def meets_limits(self) -> bool:
        """Whether these episodes keep to every limit."""
        return all(cost.get("met", True) for cost in self.costs.values())


def summarised(
    returns: np.ndarray,
    lengths: np.ndarray,
    metrics: Sequence[dict[str, float]],
    summed: Collection[str] = SUMMED,
    clipped: float = 0.0,
    limits: Mapping[str, Limit] | None = None,
) -> Evaluation:
    """Score episodes by their `returns [E]`, `lengths [E]` and `metrics`."""
    limits = limits or {}
    info, counts = average_metrics(metrics, summed)
    sums = {
        name: tuple(float(episode.get(name, 0)) for episode in metrics)
        for name in summed
        if name in info or name in limits
    }
    return Evaluation(
        return_mean=float(returns.mean()),
        return_std=float(returns.std()),
        length_mean=float(lengths.mean()),
        episodes=len(returns),
        returns=tuple(returns.tolist()),
        info=info,
        info_counts={name: count for name, count in counts.items() if count < len(metrics)},
        reductions={name: reduction(name, summed) for name in info},
        costs={name: _cost(np.array(values), limits.get(name)) for name, values in sums.items()},
        clipped=clipped,
        sums=sums,
    )


def snapped(sums: ArrayLike, bound: float) -> np.ndarray:
    """Put `bound` in place of the `sums` that differ from it only by rounding, as ten float32 tenths do."""
    values = np.asarray(sums, float)
    return np.where(np.abs(values - bound) <= ROUNDING * abs(bound), bound, values)


def _cost(sums: np.ndarray, limit: Limit | None) -> dict[str, Any]:
    cost = {"mean": float(sums.mean()), "worst": float(sums.max())}
    if limit is None:
        return cost
    cost |= {"limit": limit.above} | ({} if limit.share is None else {"share": limit.share})
    sums = snapped(sums, limit.above)
    return cost | {"share_over": float((sums > limit.above).mean()), "met": limit.is_met(sums)}


def limit_verdict(cost: Mapping[str, Any]) -> str:
    """Say how an entry of `Evaluation.costs` stands against its limit."""
    limit = limit_text(Limit(cost["limit"], cost.get("share")))
    over = f"{number_text(100 * cost['share_over'], 3)}% of episodes above {number_text(cost['limit'], 6)}"
    return f"{over}; {'meets' if cost['met'] else 'BREAKS'} the limit: {limit}"


def metric_lines(result: Evaluation) -> Iterator[str]:
    """Yield a line for each of the env's metrics, which says how it was reduced over an episode."""
    for name, value in result.info.items():
        notes = [reduction_text(name, result.costs)]
        if name in result.costs:
            notes.append(f"worst {number_text(result.costs[name]['worst'])}")
        if "met" in result.costs.get(name, {}):
            notes.append(limit_verdict(result.costs[name]))
        if name in result.info_counts:
            notes.append(f"reported in {result.info_counts[name]} of {result.episodes} episodes")
        yield f"{name}: {number_text(value)} ({'; '.join(notes)})"
    if result.clipped:
        yield clipped_text(result.clipped)


def clipped_text(share: float) -> str:
    return f"{number_text(100 * share, 3)}% of the rule's actions lay outside their bounds, and were clipped."
