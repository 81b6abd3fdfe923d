"""What passes between the driver and an actor. Loads neither TensorFlow nor Ray."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from marl.config.common import Config
from marl_envs import TeamSpec
from marl_envs.config import EnvConfig
from marl_envs.spec import Arrays


@dataclass(frozen=True)
class ActorSpec:
    """What an actor is built from.

    Attributes:
        config: The run's settings.
        spec: The description of the team and its env.
        env: Gives the env's settings from the run's.
        fill_pool: Seats the partners and opponents, as `fill_for_training` does.
    """

    config: Config
    spec: TeamSpec
    env: Callable[[Config], EnvConfig]
    fill_pool: Callable[..., None]

    def num_envs(self, actor: int) -> int:
        """Count the envs of this actor: its share of `num_envs`, or all of them for a gradient worker."""
        config = self.config
        assert config.num_envs and config.actors
        return config.num_envs if config.has_workers else len(range(actor, config.num_envs, config.actors))


@dataclass(frozen=True)
class RolloutRequest:
    """The driver's request to one actor for one rollout.

    Attributes:
        step: The run's step at which the rollout counts as starting, for schedules such as epsilon's.
        steps: The env steps to take.
        version: Names the weights to act with. It is the driver's step when it published them.
        updates: The updates that those weights have had, from which the policy's lag is measured.
    """

    step: int
    steps: int
    version: int
    updates: int


@dataclass(frozen=True)
class Rollout:
    """An actor's answer to a `RolloutRequest`.

    Attributes:
        content: The finished sequences of experience or, from a gradient worker, its gradients.
        episodes: The episodes that ended during the rollout.
        sums: The total and the count of each metric.
        seconds: The time spent in each phase, such as "env" and "acting".
        warnings: What the env warned of, for the driver to repeat.
    """

    content: Arrays | None
    episodes: int
    sums: dict[str, list[float]]
    seconds: dict[str, float]
    warnings: tuple[str, ...] = ()
