"""The off-policy actor-critics. With one agent, a team's algorithm is the one that it was derived from."""

from functools import partial

from marl.algorithms.off_policy import config
from marl.algorithms.off_policy.selector import Noisy, Stochastic
from marl.algorithms.recipe import Recipe, bounded_only

_recipe = partial(Recipe, network="marl.networks.factories:squashed_network", why_unfit=bounded_only)
_ddpg = partial(_recipe, config=config.DDPGConfig, learner=f"{__package__}.ddpg:DDPGLearner", selector=Noisy)
_td3 = partial(_recipe, config=config.TD3Config, learner=f"{__package__}.ddpg:TD3Learner", selector=Noisy)
_sac = partial(_recipe, config=config.SACConfig, learner=f"{__package__}.sac:SACLearner", selector=Stochastic)

RECIPES = {
    "maddpg": _ddpg("Deterministic actors that ascend a central critic of the joint action"),
    "matd3": _td3("MADDPG with twin critics, noise on the targets, and slower actors"),
    "masac": _sac("Stochastic actors that ascend twin central critics and their own entropy"),
    "hasac": _sac(
        "MASAC with an actor for each agent, updated one after another",
        config=config.HASACConfig,
        learner=f"{__package__}.sac:HASACLearner",
    ),
    "facmac": _ddpg(
        "Deterministic actors that ascend their own critics through a mixer",
        config=config.FACMACConfig,
        learner=f"{__package__}.facmac:FACMACLearner",
    ),
    "ddpg": _ddpg("MADDPG by its name for one agent"),
    "td3": _td3("MATD3 by its name for one agent"),
    "sac": _sac("MASAC by its name for one agent"),
}
