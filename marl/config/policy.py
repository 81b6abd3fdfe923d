"""The settings of methods with a critic, and of policy gradients."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from marl.config.common import Config, Defaults
from marl.config.keys import Activation, PartName, usual_layers
from marl.config.rollouts import RolloutSettings
from marl.config.sections import Fraction
from marl_envs import TeamSpec


class CriticSettings(Config):
    """The keys of every actor-critic."""

    starts: ClassVar[tuple[str, ...]] = ("correction", "clone")

    critic: PartName | None = None
    """The critic: `obs`, `state`, `shared`, `pooled`, or yours as `file.py:Class`."""
    critic_args: dict[str, Any] = {}
    """Passed to `pooled` or to your own `critic`."""
    critic_head_start: NonNegativeInt | None = None
    """Env steps in which only the critic learns; by default none, or with `init_from` a tenth of the run."""

    @model_validator(mode="after")
    def _check_critic_args(self) -> Self:
        if self.critic_args and ":" not in (self.critic or "") and self.critic != "pooled":
            raise ValueError("critic_args would be ignored. Set `critic` to `pooled`, or to your own.")
        return self


class PolicySettings(CriticSettings, RolloutSettings):
    """The keys of a stochastic policy that learns from fresh experience, beside a critic."""

    activation: Activation = "tanh"
    grad_clip: PositiveFloat | None = 1.0
    own_reward: Fraction = 0.0
    """The weight of an agent's own reward, against the team's, in what it learns from. From a `baseline`,
    N agents whose rewards differ get 1 − 0.5 / N."""
    entropy: NonNegativeFloat = 0.01
    """Weight of the entropy bonus. PPO's is 0.001 for one agent without images."""
    entropy_end: NonNegativeFloat | None = None
    """That weight at the end of the run, which it reaches linearly. By default it stays at `entropy`."""
    value_weight: NonNegativeFloat = 0.5
    """Weight of the critic's loss."""
    normalise_values: bool = True
    """Let the critic predict returns in running standard units."""
    initial_std: PositiveFloat = 0.5
    """The first standard deviation of continuous actions, whose range counts as -1 to 1."""
    squash: bool = False
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    def entropy_at(self, progress: Any) -> Any:
        """Give the weight of the entropy bonus once this share of the run is done."""
        if self.entropy_end is None:
            return self.entropy
        return self.entropy + (self.entropy_end - self.entropy) * progress

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team)
        if self.critic is None:
            defaults["critic"] = "shared" if team.obs_images or self.encoder else "obs"
        if self.own_reward and not team.max_episode_steps:
            defaults["gamma"] = 0.97  # an agent's own reward follows soon on its action
        has_usual_core = self.core == "gru" and self.core_layers == 1 and "core" not in self.model_fields_set
        # One agent usually sees all that matters, and so do agents that a rule steers well.
        if (team.n_agents == 1 or self.starts_from_baseline) and has_usual_core:
            defaults |= {"core": "none", "layers": usual_layers("none", self.cnn)}
        if self.starts_from_baseline:
            horizon = min(max(team.typical_steps / 3, 30), 50)
            defaults |= {"initial_std": 0.25, "entropy": 0.002, "gamma": round(1 - 1 / horizon, 3)}
            if team.own_rewards:  # the more teammates there are, the more noise their rewards add
                defaults["own_reward"] = round(1 - 0.5 / team.n_agents, 3)
        return defaults
