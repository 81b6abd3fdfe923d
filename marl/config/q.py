"""The settings of Q-learning objectives."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import Section, follows
from marl.config.common import Config, LearnerSettings, PartName
from marl.config.replay import ReplayConfig
from marl.config.sections import Epsilon, Fraction, Scaling, Share, TargetSettings


class MixerSettings(Section):
    mixer: PartName = "qmix"
    """A built-in mixer, or your own as `file.py:Class`."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""


class QuickTarget(TargetSettings):
    """The target copy of DQN and its kin, which follows more closely than a team's."""

    tau: Share = follows(lambda keys: 0.05 if keys["every"] == 1 else 1.0)


class QSettings(LearnerSettings, Config):
    usual_target: ClassVar[dict[str, float]] = {"td_lambda": 0.3}

    lr: Annotated[float, Field(ge=0)] = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    reward: Scaling = Scaling(standardise=True)

    td_lambda: Fraction | None = None
    """λ of the TD(λ) targets; by default 0.3. 0 is one-step Q-learning."""
    n_step: Annotated[int, Field(ge=1, le=100)] | None = None
    """Use n-step targets instead of TD(λ). dqn does by default, with 5."""
    double_q: bool = True
    """Choose the next action with the trained copy, and value it with the target copy."""
    dueling: bool = False
    """Split the head into a value and advantages."""
    huber: PositiveFloat | None = None
    """Make the loss linear beyond this TD error. By default it is squared throughout."""
    target: TargetSettings = TargetSettings()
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


class QConfig(QSettings, ReplayConfig):
    dataset: str | None = None
    """Learn from stored episodes instead of an env: an HDF5 file, or a run folder for its replay."""
    dataset_time_limit: PositiveInt | None = None
    """Stored episodes of this length were cut by a time limit, even where they are marked terminated."""
    cql_weight: NonNegativeFloat | None = None
    """Weight of the conservative (CQL) penalty; by default 4 with a `dataset`, and otherwise none."""

    @property
    def lookahead(self) -> int:
        return self.n_step - 1 if self.n_step else 4 if self.td_lambda else 0
