"""The largest sizes that a run may ask for. They lie far above any useful value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from marl.errors import InputError

LARGEST_NUMBER = 10**18  # of any whole number, which must fit in 64 bits
LIMITS = {
    "num_envs": 5_000_000,
    "actors": 10_000,
    "lag": 10_000,
    "threads": 4096,
    "batch_splits": 1024,
    "layers": 10_000,
    "core_layers": 1000,
    "frame_stack": 100_000,
    "eval_episodes": 10_000_000,
}
MOST_WORKERS = 1024
MOST_PIXELS = 100_000_000  # in one stack of frames
MOST_ROUND_UPDATES = 10_000_000


def check_size(key: str, value: Any) -> None:
    """Raise a ValueError for a whole number, or a list of them, beyond the key's limit."""
    if isinstance(value, list | tuple):
        for item in value:
            check_size("", item)
        value = len(value) if key == "layers" else None
    limit = LIMITS.get(key, LARGEST_NUMBER)
    if isinstance(value, int) and value > limit:
        raise ValueError(f"the limit is {limit:,}. Lower it.")


def check_episodes(episodes: int) -> None:
    """Refuse to evaluate or collect more episodes than `eval_episodes` may have."""
    if episodes > LIMITS["eval_episodes"]:
        raise InputError(f"The limit is {LIMITS['eval_episodes']:,} episodes. Ask for fewer.")


def check_pixels(resize: tuple[int, int] | None, frame_stack: int | None) -> None:
    """Raise a ValueError for frames that are too large to make even once."""
    if resize and math.prod(resize) * (frame_stack or 1) > MOST_PIXELS:
        raise ValueError(f"resize × frame_stack is over the limit of {MOST_PIXELS:,} pixels. Lower them.")


def check_products(settings: Mapping[str, Any], envs: int, round_steps: int) -> None:
    """Refuse sizes that pass alone, but not together.

    Args:
        settings: A run's resolved settings, by dotted key.
        envs: The copies of the env, over all actors.
    """
    passes = settings.get("epochs", 1) * min(settings.get("minibatches", 1), round_steps)
    replays = round_steps / (settings.get("steps_per_update") or round_steps)
    products = [
        ("actors × num_envs", envs, LIMITS["num_envs"], "envs"),
        ("workers", min(settings["workers"] or 0, envs), MOST_WORKERS, "processes"),
        ("epochs × minibatches", passes, MOST_ROUND_UPDATES, "updates a round"),
        ("num_envs × rollout_steps / steps_per_update", replays, MOST_ROUND_UPDATES, "updates a round"),
    ]
    for what, size, limit, unit in products:
        if size > limit:
            raise InputError(f"{what} comes to {size:,.0f} {unit}, and the limit is {limit:,}. Lower it.")
