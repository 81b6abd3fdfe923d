"""What passes between the driver and an actor. Loads neither TensorFlow nor Ray."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.agents.exploration import Explorer
from marl.config.common import Config
from marl.runners.system import Pace, System
from marl_envs import TeamSpec
from marl_envs.config import EnvConfig
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.team import TeamNetwork


@dataclass(frozen=True)
class Brief:
    """What an actor is built from: the run's settings, and the functions of its recipe."""

    config: Config
    spec: TeamSpec
    env: Callable[[Config], EnvConfig]
    network: Callable[[Any, TeamSpec], TeamNetwork]
    explorer: type[Explorer]
    build: Callable[[Any, TeamSpec, Path], System]

    def num_envs(self, actor: int) -> int:
        config = self.config
        assert config.num_envs and config.actors
        return config.num_envs if config.has_workers else len(range(actor, config.num_envs, config.actors))


@dataclass(frozen=True)
class Order:
    """Take `steps` steps, as the run's from `step` on, with the weights of `version`.

    A version is the driver's step when it published them, after so many `updates`.
    """

    step: int
    steps: int
    version: int
    updates: int
    pace: Pace


@dataclass(frozen=True)
class Rollout:
    """`content` is the rows of experience that closed or, from a worker, its gradient's message."""

    content: Arrays | None
    episodes: int
    sums: dict[str, list[float]]
    seconds: dict[str, float]
