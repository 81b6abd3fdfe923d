"""The keys and defaults of Q-learning: QMIX, VDN, QPLEX, Qatten, IQL, DQN and its asynchronous form."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.learners import (
    Config,
    CoreName,
    Defaults,
    Epsilon,
    Fraction,
    OptimizerSettings,
    PartName,
    ReplaySettings,
    Share,
    TargetSettings,
    WorkerSettings,
    discrete_only,
    fixed,
    follows,
    has_short_episodes,
)
from marl_envs import TeamSpec


class QuickTarget(TargetSettings):
    """The target network of Q-learning, which follows closely."""

    tau: Share = follows(lambda keys: 0.05 if keys["every"] == 1 else 1.0)


class QSettings(Config):
    """What the Q-learning loss reads."""

    lr: NonNegativeFloat = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    own_reward: Fraction = 0.0
    """The weight of an agent's own reward, against the team's, in what it learns from."""
    td_lambda: Fraction | None = None
    """λ of the TD(λ) targets; by default 0.6. 0 is one-step Q-learning."""
    n_step: Annotated[int, Field(ge=1, le=100)] | None = None
    """Use n-step targets instead of TD(λ). dqn does by default, with 5."""
    double_q: bool = True
    """Choose the next action with the online network, and value it with the target network."""
    dueling: bool = False
    """Split the head into a value and advantages."""
    huber: PositiveFloat | None = None
    """Make the loss linear beyond this TD error. By default it is squared throughout."""
    cql_weight: NonNegativeFloat | None = fixed(None)
    target: QuickTarget = QuickTarget()
    """How the target network follows the online one."""
    epsilon_spread: Annotated[float, Field(ge=1)] | None = follows(
        lambda keys: 2.0 if keys["runner"] == "ray" or keys["actors"] else None
    )
    """Actors raise ε to powers from 1 / this to this, so that some explore more than others. By default 2."""

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if self.n_step is not None and self.td_lambda is not None:
            raise ValueError(
                "n_step and td_lambda are two kinds of target. Keep one, and set the other to null."
            )
        if self.epsilon_spread is not None and self.runner == "local" and not self.has_workers:
            raise ValueError("epsilon_spread would be ignored without actors. Remove it, or set runner=ray.")
        return self

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        return discrete_only(team)

    def target_kind(self, n_step: int | None = None, td_lambda: float | None = None) -> Defaults:
        """Give this kind of target as the default, unless the user chose a kind."""
        is_chosen = self.n_step is not None or self.td_lambda is not None
        return {} if is_chosen else {"n_step": n_step, "td_lambda": td_lambda}

    def epsilon_power(self, actor: int) -> float:
        others = (self.actors or 1) - 1
        return (self.epsilon_spread or 1.0) ** (2 * actor / others - 1) if others else 1.0


class ReplayQSettings(QSettings, ReplaySettings):
    """Q-learning from replay or a dataset."""

    cql_weight: NonNegativeFloat | None = None
    """Weight of the conservative (CQL) penalty; by default none, or as datasets.md says for a `dataset`."""

    @property
    def lookahead(self) -> int:
        return self.n_step - 1 if self.n_step else 4 if self.td_lambda else 0

    @property
    def on_transitions(self) -> bool:
        return super().on_transitions and not self.td_lambda

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team) | self.target_kind(td_lambda=0.6)
        if self.dataset:  # an agent's part in a team's reward is small beside the errors of its values
            defaults["cql_weight"] = 4.0 if team.n_agents == 1 else 0.1 if self.own_reward == 1 else 30.0
        return defaults


class IQLSettings(ReplayQSettings):
    """Q-learning for a team, with defaults that keep an update's cost and its data's age in bounds."""

    layer_norm: bool = True
    batch_size: PositiveInt = 16
    """Episodes or windows in an update. By default a team's Q-learner takes from 4 to 128: more where
    episodes are under 25 steps, and fewer with over 6 agents."""

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team)
        steps = min(team.max_episode_steps or 25, 25)
        defaults["batch_size"] = min(128, max(4, 400 * min(6, team.n_agents) // (steps * team.n_agents)))
        if not (has_short_episodes(team) or self.dataset):
            defaults["gamma"] = 0.95  # through a mixer, a longer horizon makes values run away
        if not (self.buffer_episodes or self.dataset):
            # The first, wild episodes would otherwise keep the largest errors for the whole run.
            gigabytes = max(self.steps / 5, 40_000) * self.step_bytes(team) / 1e9
            defaults["buffer_gb"] = min(4.0, float(f"{gigabytes:.2g}"))
            defaults["buffer_episodes"] = 125_000 // steps
        return defaults | (self._offline_defaults(defaults.get("gamma", 1.0)) if self.dataset else {})

    def _offline_defaults(self, gamma: float) -> Defaults:
        """Learn from single transitions with no core, unless the user chose a core, a window or TD(λ)."""
        has_chosen_core = "core" in self.model_fields_set or self.init_from
        if self.core_layers > 1 or (self.core != "none" and has_chosen_core):
            return {}
        if self.window or self.burn_in or self.td_lambda:
            return {}
        network = {} if self.init_from else {"core": "none", "layers": 2, "dueling": True}
        sampling = {"window": 1, "batch_size": 128} | self.target_kind(n_step=3)
        return network | sampling | {"gamma": min(gamma, 0.97), "lr": 3e-3}


class QMIXSettings(IQLSettings):
    mixer: PartName = "qmix"
    """A built-in mixer, or your own as `file.py:Class`."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""
    own_reward: float = fixed(0.0)  # a mixer has one value for the team


class VDNSettings(QMIXSettings):
    mixer: PartName = "vdn"


class QPLEXSettings(QMIXSettings):
    mixer: PartName = "qplex"


class QattenSettings(QMIXSettings):
    mixer: PartName = "qatten"


class DQNSettings(ReplayQSettings):
    suits_xla: ClassVar[bool] = True

    core: CoreName = "none"
    hidden_size: PositiveInt = 128
    batch_size: PositiveInt = 128

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team) | self.target_kind(n_step=5)
        defaults["window"] = 1 if self.core == "none" else 16
        defaults["steps_per_update"] = float(min(16, max(4, self.steps // 6000)))
        return defaults


class AsyncDQNSettings(QSettings, WorkerSettings):
    core: CoreName = "none"
    target: TargetSettings = TargetSettings()  # type: ignore[assignment]
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")

    def defaults(self, team: TeamSpec) -> Defaults:
        rounds = self.round_size(envs=10, steps=5, least_rounds=400)
        return super().defaults(team) | rounds | self.target_kind(n_step=5)
