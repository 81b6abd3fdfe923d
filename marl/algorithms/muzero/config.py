"""The settings of MuZero."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from marl.config.base import Section, fixed, follows
from marl.config.common import round_down
from marl.config.replay import ReplayConfig
from marl.config.schedule import Schedule
from marl.config.sections import Exploration, Fraction, ObservationScaling, Priorities, TargetSettings
from marl_envs import TeamSpec


def joint_action_count(spec: TeamSpec) -> int:
    return int(math.prod(spec.action_sizes) ** spec.n_agents)


class SearchSettings(Section):
    simulations: PositiveInt | None = None
    """Nodes added to the tree for each move; by default twice the joint actions, from 16 to 100."""
    c1: PositiveFloat = 1.25
    """The weight of the prior against the value in pUCT."""
    c2: PositiveFloat = 19652.0
    """The number of visits around which that weight starts to grow."""


class SearchExploration(Exploration):
    temperature: Schedule = Schedule(start=1.0, end=0.25)
    """Moves are drawn in proportion to their visits to the power 1 / this. It falls over half the run."""
    root_noise: Fraction = 0.25
    """The share of Dirichlet noise in the prior at the root of the search."""
    root_alpha: PositiveFloat = 0.3
    """That noise's concentration. Less puts it on fewer actions."""

    def final(self, steps: int) -> SearchExploration:
        """The temperature and the root noise that a run of `steps` ends with."""
        temperature = Schedule(shape="constant", start=self.temperature.at(steps, steps))
        return SearchExploration(
            temperature=temperature, root_noise=self.root_noise, root_alpha=self.root_alpha
        )


class MuZeroConfig(ReplayConfig):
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
    obs: ObservationScaling = ObservationScaling(standardise=True)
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
    """How the target copy follows the trained one."""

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

    def resolved(self, spec: TeamSpec) -> Self:
        temperature = self.exploration.temperature.filled(steps=self.steps // 2)
        config = self.replaced(
            search=self.search.filled(simulations=min(100, max(16, 2 * joint_action_count(spec)))),
            exploration=self.exploration.replaced(temperature=temperature),
        ).filled(
            num_envs=min(20 if spec.obs_images else 50, round_down(self.steps / 400)),  # they share each call
            steps_per_update=float(min(40, max(2, self.steps // 5000))),
            buffer_episodes=500,
            buffer_gb=None if self.buffer_episodes else 4.0,
        )
        return ReplayConfig.resolved(config, spec)
