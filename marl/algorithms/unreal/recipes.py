"""UNREAL (Jaderberg et al. 2016): A3C with a replay of its own rollouts, and tasks that learn from it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from marl.algorithms.policy_gradient.recipes import policy_recipe
from marl.algorithms.unreal.config import UnrealConfig
from marl.algorithms.unreal.replay import RecentReplay
from marl.runners.system import System, stream
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.learners.base import Learner


def _learner(config: UnrealConfig, spec: TeamSpec) -> Learner:
    from marl.algorithms.unreal.learner import UnrealLearner

    return UnrealLearner(config, spec)


_WITHOUT_REPLAY = policy_recipe(
    "A3C with pixel control, reward prediction and value replay", UnrealConfig, _learner
)


def _build(config: UnrealConfig, spec: TeamSpec, folder: Path) -> System:
    system = _WITHOUT_REPLAY.build(config, spec, folder)
    if not config.samples:
        return system
    return replace(system, buffer=RecentReplay(config, spec, stream(config.seed, "sampling"), folder))


RECIPES = {"unreal": replace(_WITHOUT_REPLAY, build=_build)}
