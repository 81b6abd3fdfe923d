"""The settings of MuZero."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from marl.learners import (
    Defaults,
    Priorities,
    ReplaySettings,
    SearchExploration,
    SearchSettings,
    TargetSettings,
    fixed,
    follows,
    round_down,
)
from marl_envs import TeamSpec

MOST_ACTIONS = 1024


def joint_action_count(team: TeamSpec) -> int:
    """Count the combinations of all the agents' choices."""
    return int(math.prod(team.action_sizes) ** team.n_agents)


class MuZeroSettings(ReplaySettings):
    starts: ClassVar[tuple[str, ...]] = ()

    elapsed: None = fixed(None)
    typical_elapsed: None = fixed(None)
    dataset: None = fixed(None)
    held_out: None = fixed(None)
    replay_from: None = fixed(None)
    replay_share: None = fixed(None)
    dataset_time_limit: None = fixed(None)
    network: Literal["default"] = fixed("default")
    network_args: dict[str, Any] = fixed({})
    core: Literal["none"] = fixed("none")
    core_layers: int = fixed(1)
    agent_id: bool = fixed(False)
    last_action: bool = fixed(False)
    last_reward: bool = fixed(False)
    sharing: Literal["all"] = fixed("all")
    window: int = fixed(1)
    burn_in: int = fixed(0)

    layers: NonNegativeInt | list[PositiveInt] = follows(lambda keys: 1)
    lr: NonNegativeFloat = 3e-3
    layer_norm: bool = True
    batch_size: PositiveInt = 128
    priorities: Priorities = Priorities(alpha=0.6)
    exploration: SearchExploration = SearchExploration()

    search: SearchSettings = SearchSettings()
    """The tree search."""
    unroll_steps: Annotated[int, Field(ge=1, le=50)] = 5
    """K, the steps that the model is unrolled for in the loss."""
    n_step: Annotated[int, Field(ge=1, le=100)] = 10
    """Rewards in a value target, before it bootstraps."""
    support: PositiveInt = 25
    """Squashed values and rewards lie from minus this to this. 25 reaches ±640, and 300 ±58,000."""
    value_weight: PositiveFloat = 0.25
    """The weight of the value loss beside those of the policy and the reward."""
    target: TargetSettings = TargetSettings()
    """How the target network follows the online one."""

    @property
    def lookahead(self) -> int:
        return self.unroll_steps + self.n_step - 1

    def step_bytes(self, spec: TeamSpec) -> int:
        return super().step_bytes(spec) + 4 * joint_action_count(spec)

    def for_export(self) -> dict[str, Any]:
        exploration = self.exploration.final(self.steps).model_dump(exclude_unset=True)
        return (
            super().for_export() | self.model_dump(include={"search", "gamma"}) | {"exploration": exploration}
        )

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        count = joint_action_count(team)
        if team.n_controls:
            return "it searches a tree of actions, and these are continuous (Box)"
        if count > MOST_ACTIONS:
            return f"it searches all {count:,} joint actions of the team, and takes at most {MOST_ACTIONS:,}"
        return None

    def defaults(self, team: TeamSpec) -> Defaults:
        return super().defaults(team) | {
            "search.simulations": min(100, max(16, 2 * joint_action_count(team))),
            "exploration.temperature.steps": self.steps // 2,
            "num_envs": min(
                20 if team.obs_images else 50, round_down(self.steps / 400)
            ),  # they share each call
            "steps_per_update": float(min(40, max(2, self.steps // 5000))),
            "buffer_episodes": 500,
        }
