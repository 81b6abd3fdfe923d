"""The keys and defaults of ICQ."""

from __future__ import annotations

from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from marl import InputError
from marl.learners import (
    CoreName,
    Defaults,
    Fraction,
    PartName,
    ReplaySettings,
    TargetSettings,
    discrete_only,
    fixed,
)
from marl_envs import TeamSpec


class ICQSettings(ReplaySettings):
    replay_from: None = fixed(None)
    replay_share: None = fixed(None)

    core: CoreName = "none"
    layer_norm: bool = True
    lr: NonNegativeFloat = 3e-3
    batch_size: PositiveInt = 32
    mixer: PartName | None = None
    """A built-in mixer, or your own as `file.py:Class`. By default `vdn`, or with `own_reward` none."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""
    own_reward: Fraction = 0.0
    """The weight of an agent's own reward, against the team's, in what it learns from."""
    td_lambda: Fraction = 0.6
    """λ of the TD(λ) targets."""
    temperature: PositiveFloat | None = None
    """Less makes ICQ prefer the data's better actions more. By default 2; with `own_reward: 1`, 0.5."""
    value_temperature: PositiveFloat = 1000.0
    """Likewise for the values in a target, in standardised rewards. At 1000 they are the data's own."""
    target: TargetSettings = TargetSettings(tau=0.05)
    """How the target network follows the online one."""

    @property
    def lookahead(self) -> int:
        return 2

    @property
    def on_transitions(self) -> bool:
        return False

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        is_compound = len(team.action_sizes) > 1
        return discrete_only(team) or ("it takes one choice for each agent" if is_compound else None)

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team)
        defaults["gamma"] = min(defaults.get("gamma", 1.0), 0.97)
        defaults["mixer"] = None if self.own_reward else "vdn"
        defaults["temperature"] = (
            0.5 if self.own_reward == 1 else 2.0
        )  # the team's reward is the noisier guide
        return defaults | ({"window": 4} if self.core == "none" else {})

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        if not self.dataset:
            raise InputError("icq learns from stored episodes. Set `dataset`; `marl-run import` writes one.")
        if self.own_reward and self.mixer:
            raise InputError("A mixer has one value for the team, and own_reward needs one each. Remove one.")
