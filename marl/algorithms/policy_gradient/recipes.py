"""The on-policy policy gradients. PPO's and A2C's names for teams differ only in what the critic sees."""

from marl.algorithms.policy_gradient.config import (
    COMAConfig,
    HAPPOConfig,
    IMPALAConfig,
    MAA2CConfig,
    MAPPOConfig,
    MATConfig,
)
from marl.algorithms.policy_gradient.selector import Decoding
from marl.algorithms.recipe import discrete_only, policy_recipe
from marl.config.policy import A2CConfig, A3CConfig, PPOConfig
from marl_envs import TeamSpec

_PPO, _A2C = "marl.learners.ppo:PPOLearner", "marl.learners.a2c:A2CLearner"
_IMPALA = f"{__package__}.impala:IMPALALearner"


def _one_choice_only(spec: TeamSpec) -> str | None:
    several = "it scores each action, and an agent makes several choices" if spec.action_sizes[1:] else None
    return discrete_only(spec) or several


RECIPES = {
    "ppo": policy_recipe("Proximal policy optimisation", PPOConfig, _PPO),
    "ippo": policy_recipe(
        "PPO by its name for a team: each critic sees its agent's observation", PPOConfig, _PPO
    ),
    "mappo": policy_recipe("PPO whose critic sees the state", MAPPOConfig, _PPO),
    "happo": policy_recipe(
        "PPO with an actor for each agent, updated one after another",
        HAPPOConfig,
        f"{__package__}.happo:HAPPOLearner",
    ),
    "mat": policy_recipe(
        "PPO with a transformer that decodes the team's action, agent by agent",
        MATConfig,
        _PPO,
        network=f"{__package__}.mat:MATNetwork",
        selector=Decoding,
    ),
    "coma": policy_recipe(
        "Actor-critic with a counterfactual baseline for each agent",
        COMAConfig,
        f"{__package__}.coma:COMALearner",
        why_unfit=_one_choice_only,
    ),
    "a2c": policy_recipe("Advantage actor-critic", A2CConfig, _A2C),
    "maa2c": policy_recipe("A2C whose critic sees the state", MAA2CConfig, _A2C),
    "impala": policy_recipe(
        "Actor-critic with V-trace, which corrects for a lagging actor", IMPALAConfig, _IMPALA
    ),
    "a3c": policy_recipe("Actor-critic whose workers send gradients to a shared RMSProp", A3CConfig, _A2C),
}
