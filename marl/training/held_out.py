"""Compare a policy with the episodes of its dataset that it did not learn from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from marl import batch as batches
from marl.agents.agent import TeamAgent
from marl_envs.spec import Arrays


def departures(new_agent: Callable[[int], TeamAgent], episodes: Iterable[Arrays]) -> dict[str, Any]:
    """Show a greedy agent the logged history, and measure how its actions differ from the logged ones.

    Args:
        new_agent: Makes the agent for so many episodes at once.

    Returns:
        The number of `episodes` and their `return_mean`. For choices, `departures` is the share that differ,
        among those with more than one legal answer. For controls, `distance` is the mean, in whole ranges.
    """
    returns: list[float] = []
    sums = {"departures": np.zeros(2), "distance": np.zeros(2)}  # a total and its count
    for batch in episodes:
        returns += (batch["reward"] * batch["mask"]).sum(axis=1).tolist()
        agent = new_agent(len(batch["mask"]))
        spec = agent.spec
        for t in range(batch["mask"].shape[1]):
            envs = np.flatnonzero(batch["mask"][:, t])
            for key in batches.history_layout(spec):
                agent.carried[key][envs] = batch[key][envs, t]
            seen = {key: batch[key][envs, t] for key in spec.observation_layout() if key in batch}
            chosen = agent.act(envs, seen)
            if spec.action_sizes:
                is_open = seen["acting"] & (seen["legal"].sum(axis=-1) > len(spec.action_sizes))
                differs = (chosen["actions"] != batch["actions"][envs, t]).any(axis=-1)
                sums["departures"] += differs[is_open].sum(), is_open.sum()
            if spec.n_controls:
                used = seen["acting"][..., None] * batches.used_controls(spec)
                distance = np.abs(chosen["controls"].clip(-1, 1) - batch["controls"][envs, t].clip(-1, 1)) / 2
                sums["distance"] += (distance * used).sum(), used.sum()
    means = {name: float(total / count) for name, (total, count) in sums.items() if count}
    return {"episodes": len(returns), "return_mean": float(np.mean(returns)), **means} if returns else {}
