"""PPO, A2C, A3C and IMPALA. Their names for teams differ only in what the critic sees."""

from marl.algorithms.policy_gradient.config import IMPALAConfig, MAA2CConfig, MAPPOConfig
from marl.algorithms.recipe import policy_recipe
from marl.config.policy import A2CConfig, A3CConfig, PPOConfig

_PPO, _A2C = "marl.learners.ppo:PPOLearner", "marl.learners.a2c:A2CLearner"
_IMPALA = f"{__package__}.impala:IMPALALearner"

RECIPES = {
    "ppo": policy_recipe("Proximal policy optimisation", PPOConfig, _PPO),
    "ippo": policy_recipe(
        "PPO by its name for a team: each critic sees its agent's observation", PPOConfig, _PPO
    ),
    "mappo": policy_recipe("PPO whose critic sees the state", MAPPOConfig, _PPO),
    "a2c": policy_recipe("Advantage actor-critic", A2CConfig, _A2C),
    "maa2c": policy_recipe("A2C whose critic sees the state", MAA2CConfig, _A2C),
    "impala": policy_recipe(
        "Actor-critic with V-trace, which corrects for a lagging actor", IMPALAConfig, _IMPALA
    ),
    "a3c": policy_recipe("Actor-critic whose workers send gradients to a shared RMSProp", A3CConfig, _A2C),
}
