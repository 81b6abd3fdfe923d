"""PPO, A2C and IMPALA. Their names for teams differ only in what the critic sees."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from marl.agents.exploration import Sampler
from marl.algorithms.recipe import Recipe
from marl.buffers.queue import Queue
from marl.config.base import Section
from marl.config.policy import A2CConfig, AdvantageConfig, IMPALAConfig, PolicyConfig, PPOConfig
from marl.runners.system import Pace, System
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.learners.base import Learner
    from marl.networks.heads import PolicyNetwork


class _Central(Section):
    critic: Literal["obs", "state", "shared"] | None = "state"


class MAPPOConfig(_Central, PPOConfig):
    pass


class MAA2CConfig(_Central, A2CConfig):
    pass


def _network(config: PolicyConfig, spec: TeamSpec) -> PolicyNetwork:
    from marl.networks.heads import PolicyNetwork

    return PolicyNetwork(spec, config, config.initial_std)


def _ppo(config: PPOConfig, spec: TeamSpec) -> Learner:
    from marl.learners.ppo import PPOLearner

    return PPOLearner(config, spec)


def a2c_learner(config: AdvantageConfig, spec: TeamSpec) -> Learner:
    from marl.algorithms.policy_gradient.actor_critic import A2CLearner

    return A2CLearner(config, spec)


def _impala(config: IMPALAConfig, spec: TeamSpec) -> Learner:
    from marl.algorithms.policy_gradient.actor_critic import IMPALALearner

    return IMPALALearner(config, spec)


def policy_recipe(
    summary: str, kind: type[PolicyConfig], learner: Callable[[Any, TeamSpec], Learner]
) -> Recipe:
    def build(config: PolicyConfig, spec: TeamSpec, folder: Path) -> System:
        return System(
            learner=learner(config, spec),
            explore=_network(config, spec),
            explorer=Sampler,
            buffer=Queue(),
            pace=Pace.of(config),
        )

    return Recipe(summary=summary, config=kind, network=_network, explorer=Sampler, build=build)


RECIPES = {
    "ppo": policy_recipe("Proximal policy optimisation", PPOConfig, _ppo),
    "ippo": policy_recipe(
        "PPO by its name for a team: each critic sees its agent's observation", PPOConfig, _ppo
    ),
    "mappo": policy_recipe("PPO whose critic sees the state", MAPPOConfig, _ppo),
    "a2c": policy_recipe("Advantage actor-critic", A2CConfig, a2c_learner),
    "maa2c": policy_recipe("A2C whose critic sees the state", MAA2CConfig, a2c_learner),
    "impala": policy_recipe(
        "Actor-critic with V-trace, which corrects for a lagging actor", IMPALAConfig, _impala
    ),
}
