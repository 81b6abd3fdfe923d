"""Opens any env by its name, for a program of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from marl_envs.batched import BatchedEnv
from marl_envs.config import EnvConfig


def make(
    env: str | Callable[..., Any], num_envs: int = 1, *, team: Sequence[str] | None = None, **env_args: Any
) -> BatchedEnv:
    """Build `num_envs` copies of an env, as the arrays that training sees. The caller closes them.

    Args:
        env: Any name that `--env` takes, or a factory or class.
        team: The agents to play, by name or prefix, where the env has opponents. The others act at random.
        env_args: Passed to the env.
    """
    # A program that only serves a policy need not have the libraries that these import.
    from marl_envs.check.copies import try_copies
    from marl_envs.team import open_env

    config = EnvConfig(env, env_args, team=(team,) if isinstance(team, str) else tuple(team or ()) or None)
    if num_envs > 1 and try_copies(config) in ("disturbed", "unrepeatable"):
        config = replace(config, isolate=True)
    return open_env(config, num_envs).batch
