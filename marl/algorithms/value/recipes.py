"""The Q-learning algorithms. Most are one learner under different defaults and mixers."""

from marl.algorithms.recipe import q_recipe
from marl.algorithms.value import config
from marl.config.q import TeamQConfig

RECIPES = {
    "iql": q_recipe("Independent Q-learning: each agent learns from the team's reward", TeamQConfig),
    "vdn": q_recipe("Q-learning on the sum of the agents' values", config.VDNConfig),
    "qmix": q_recipe("Q-learning through a monotonic mixer that reads the state", config.QMIXConfig),
    "dqn": q_recipe(
        "IQL with the usual one-agent defaults: feed-forward, single transitions", config.DQNConfig
    ),
    "qplex": q_recipe(
        "Q-learning through a dueling mixer that can rank joint actions freely", config.QPLEXConfig
    ),
    "qatten": q_recipe("Q-learning through a mixer of multi-head attention", config.QattenConfig),
    "wqmix": q_recipe(
        "Weighted QMIX: a central critic, and more weight on the best joint actions",
        config.WQMIXConfig,
        learner=f"{__package__}.wqmix:WQMIXLearner",
    ),
    "qtran": q_recipe(
        "An unrestricted joint value, tied to the agents' sum by two penalties",
        config.QTRANConfig,
        learner=f"{__package__}.qtran:QTRANLearner",
    ),
    "pqn": q_recipe(
        "Q(λ) on fresh experience with layer norm: no replay, no target network",
        config.PQNConfig,
        learner=f"{__package__}.pqn:PQNLearner",
        acting_copy_first=False,
    ),
    "async_dqn": q_recipe(
        "n-step Q-learning whose workers send gradients, with no replay",
        config.AsyncDQNConfig,
        learner="marl.learners.q:QLearner",
        acting_copy_first=False,
    ),
}
