"""How UNREAL samples its recent experience. A reward stands out if it differs from the median one."""

from __future__ import annotations

import numpy as np

from marl.learners import Recent
from marl.learners.settings.unreal import UnrealSettings


def draw_sample(config: UnrealSettings, name: str, recent: Recent) -> dict[str, np.ndarray]:
    """Draw a batch of one of three kinds.

    uniform     whole sequences, as they were collected
    rebalanced  whole sequences, of which half hold a reward that stands out
    rewards     single steps, of which half have such a reward, each behind the steps that led to it
    """
    usual = np.quantile(recent.rewards, 0.5, method="lower")
    stands_out = recent.rewards != usual
    firsts = np.cumsum(recent.lengths) - recent.lengths
    if name == "rewards":
        batch = draw_steps(config, recent, stands_out, firsts)
        return batch | {"reward": batch["reward"] - usual}

    count = config.batch_size or 1
    if name == "rebalanced":
        chosen = half_and_half(recent.rng, np.logical_or.reduceat(stands_out, firsts), count)
    else:
        chosen = recent.rng.integers(len(firsts), size=count)
    batch = recent.gather(chosen, np.zeros_like(chosen), recent.lengths[chosen])
    return batch | {"weight": batch["mask"].astype(np.float32)}


def draw_steps(
    config: UnrealSettings, recent: Recent, stands_out: np.ndarray, firsts: np.ndarray
) -> dict[str, np.ndarray]:
    """Draw short sequences, of which only the last step is learnt from."""
    settings = config.reward_prediction
    steps = half_and_half(recent.rng, stands_out, settings.batch_size)
    chosen = np.searchsorted(firsts, steps, side="right") - 1
    stops = steps - firsts[chosen] + 1
    lengths = np.minimum(stops, settings.history)
    batch = recent.gather(chosen, stops - lengths, lengths)
    return batch | {"weight": (np.arange(lengths.max()) == lengths[:, None] - 1).astype(np.float32)}


def half_and_half(rng: np.random.Generator, marked: np.ndarray, count: int) -> np.ndarray:
    """Draw indices into `marked`, half of true entries and half of false. With only one kind, all of that."""
    kinds = [np.flatnonzero(marked), np.flatnonzero(~marked)]
    if not all(map(len, kinds)):
        return rng.integers(len(marked), size=count)
    first = (count + rng.integers(2)) // 2  # a coin settles an odd one
    return np.concatenate([rng.choice(kinds[0], first), rng.choice(kinds[1], count - first)])
