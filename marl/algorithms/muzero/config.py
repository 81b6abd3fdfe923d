"""The settings of MuZero."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import Section
from marl.config.common import round_down
from marl.config.q import TargetSettings
from marl.config.replay import Priorities, ReplayConfig
from marl.config.schedule import Schedule
from marl.config.sections import Exploration, Fraction, ObservationScaling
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

    def last(self, steps: int) -> SearchExploration:
        """The temperature and the root noise that a run of `steps` ends with."""
        temperature = Schedule(shape="constant", start=self.temperature.at(steps, steps))
        return SearchExploration(
            temperature=temperature, root_noise=self.root_noise, root_alpha=self.root_alpha
        )


class _Fixed:
    """Keys that MuZero has no use for. As constants they are no settings, and so are refused."""

    core: ClassVar[Any] = "none"
    core_layers: ClassVar[Any] = 1
    agent_id: ClassVar[Any] = False
    last_action: ClassVar[Any] = False
    last_reward: ClassVar[Any] = False
    sharing: ClassVar[Any] = "all"
    window: ClassVar[Any] = 1
    burn_in: ClassVar[Any] = 0
    dataset: ClassVar[Any] = None
    dataset_time_limit: ClassVar[Any] = None
    cql_weight: ClassVar[Any] = None


class MuZeroConfig(_Fixed, ReplayConfig):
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

    @model_validator(mode="after")
    def _complete_target(self) -> Self:
        self.target.complete()
        return self

    @property
    def usual_layers(self) -> int:
        return 1

    @property
    def lookahead(self) -> int:
        return self.unroll_steps + self.n_step - 1

    def step_bytes(self, spec: TeamSpec) -> int:
        return super().step_bytes(spec) + 4 * joint_action_count(spec)

    def fit(self, spec: TeamSpec) -> None:
        self.search.default(simulations=min(100, max(16, 2 * joint_action_count(spec))))
        self.exploration.temperature.default(steps=self.steps // 2)
        self.default(
            num_envs=min(20 if spec.obs_images else 50, round_down(self.steps / 400)),  # they share each call
            steps_per_update=float(min(40, max(2, self.steps // 5000))),
        )
        if self.buffer_episodes is None:
            self.default(buffer_episodes=500, buffer_gb=4.0)
        super().fit(spec)
