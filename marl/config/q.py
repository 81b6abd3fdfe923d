"""The settings of Q-learning objectives."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import Section, fixed, follows
from marl.config.common import Config
from marl.config.keys import LearnerSettings, OwnRewardSettings, PartName
from marl.config.replay import DatasetSettings, ReplayConfig, has_short_episodes
from marl.config.sections import Epsilon, Fraction, ObservationScaling, Scaling, Share, TargetSettings
from marl_envs import TeamSpec

_LEAST_REPLAY_STEPS = 40_000


class MixerSettings(Section):
    mixer: PartName = "qmix"
    """A built-in mixer, or your own as `file.py:Class`."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""
    own_reward: float = fixed(0.0)  # a mixer has one value for the team


class QuickTarget(TargetSettings):
    """The target copy of Q-learning, which follows closely."""

    tau: Share = follows(lambda keys: 0.05 if keys["every"] == 1 else 1.0)


class QSettings(LearnerSettings, OwnRewardSettings, Config):
    usual_target: ClassVar[dict[str, float]] = {"td_lambda": 0.6}

    lr: Annotated[float, Field(ge=0)] = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    obs: ObservationScaling = ObservationScaling(standardise=True)
    reward: Scaling = Scaling(standardise=True)

    td_lambda: Fraction | None = None
    """λ of the TD(λ) targets; by default 0.6. 0 is one-step Q-learning."""
    n_step: Annotated[int, Field(ge=1, le=100)] | None = None
    """Use n-step targets instead of TD(λ). dqn does by default, with 5."""
    double_q: bool = True
    """Choose the next action with the trained copy, and value it with the target copy."""
    dueling: bool = False
    """Split the head into a value and advantages."""
    huber: PositiveFloat | None = None
    """Make the loss linear beyond this TD error. By default it is squared throughout."""
    target: QuickTarget = QuickTarget()
    """How the target copy follows the trained one."""
    epsilon_spread: Annotated[float, Field(ge=1)] | None = follows(
        lambda keys: 2.0 if keys["runner"] == "ray" or keys["actors"] else None
    )
    """Actors raise ε to powers from 1 / this to this, so that some explore more than others. By default 2."""

    @model_validator(mode="before")
    @classmethod
    def _usual_target(cls, values: dict[str, Any]) -> dict[str, Any]:
        chosen = values.get("n_step") is not None or values.get("td_lambda") is not None
        return values if chosen else values | cls.usual_target

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if self.n_step is not None and self.td_lambda is not None:
            raise ValueError(
                "n_step and td_lambda are two kinds of target. Keep one, and set the other to null."
            )
        if self.epsilon_spread is not None and self.runner == "local" and not self.has_workers:
            raise ValueError("epsilon_spread would be ignored without actors. Remove it, or set runner=ray.")
        return self

    def epsilon_power(self, actor: int) -> float:
        others = (self.actors or 1) - 1
        return (self.epsilon_spread or 1.0) ** (2 * actor / others - 1) if others else 1.0


class QConfig(DatasetSettings, QSettings, ReplayConfig):
    cql_weight: NonNegativeFloat | None = None
    """Weight of the conservative (CQL) penalty; by default 4 with a `dataset`, and otherwise none."""

    @property
    def lookahead(self) -> int:
        return self.n_step - 1 if self.n_step else 4 if self.td_lambda else 0


class TeamQConfig(QConfig):
    """The defaults of Q-learning for a team, which keep an update's cost and its data's age in bounds."""

    layer_norm: bool = True
    batch_size: PositiveInt = 16
    """Episodes or windows in an update. By default a team's Q-learner takes from 4 to 128: more where
    episodes are under 25 steps, and fewer with over 6 agents."""

    def resolved(self, spec: TeamSpec) -> Self:
        steps, n = min(spec.max_episode_steps or 25, 25), spec.n_agents
        config = self.with_defaults(batch_size=min(128, max(4, 400 * min(6, n) // (steps * n))))
        if not (has_short_episodes(spec) or self.dataset):
            # Through a mixer, a longer horizon makes values run away.
            config = config.with_defaults(gamma=0.95)
        if not (self.buffer_episodes or self.dataset):
            # The first, wild episodes would otherwise keep the largest errors for the whole run.
            kept = max(self.steps / 5, _LEAST_REPLAY_STEPS) * self.step_bytes(spec) / 1e9
            config = config.filled(buffer_gb=min(4.0, float(f"{kept:.2g}")), buffer_episodes=125_000 // steps)
        return QConfig.resolved(config, spec)
