"""Value decomposition beyond VDN and QMIX."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from marl.agents.exploration import Explorer
from marl.algorithms.replay import replay_system
from marl.algorithms.value.recipes import QMIXConfig, q_network, q_recipe
from marl.buffers.queue import Queue
from marl.config.on_policy import EpochSettings, LagSettings, OnPolicyConfig
from marl.config.q import MixerSettings, QConfig
from marl.config.sections import Epsilon, Fraction, Scaling
from marl.runners.system import Pace, System
from marl_envs import TeamSpec


class QPLEXConfig(QMIXConfig):
    mixer: str = "qplex"


class QattenConfig(QMIXConfig):
    mixer: str = "qatten"


class WQMIXConfig(QMIXConfig):
    weighting: Literal["optimistic", "central"] = "optimistic"
    """Which joint actions count in full: those the mixer underrates, or those the critic rates best."""
    alpha: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The weight of all other joint actions in the mixer's loss."""
    critic_size: PositiveInt = 128
    """The width of the central critic's hidden layers."""


class QTRANConfig(QConfig):
    opt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that ties the agents' sum to the joint value at the greedy joint action."""
    nopt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that keeps the agents' sum above the joint value at the joint action taken."""
    critic_size: PositiveInt = 64
    """The width of the hidden layers of the joint value and the state's value."""


class PQNConfig(MixerSettings, EpochSettings, LagSettings, OnPolicyConfig):
    usual_rollout: ClassVar[int] = 25

    mixer: str = "vdn"
    core: Literal["gru", "lstm", "none"] = "none"
    hidden_size: PositiveInt = 128
    layer_norm: bool = True
    lr: NonNegativeFloat = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    reward: Scaling = Scaling(standardise=True)

    td_lambda: Fraction = 0.5
    """λ of the Q(λ) targets. 0 is one-step Q-learning."""


def build_wqmix(config: WQMIXConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.algorithms.value.wqmix import WQMIXLearner, wqmix_networks

    agent = partial(q_network, config, spec)
    networks = partial(wqmix_networks, config, spec, agent, config.critic_size)
    learner = partial(WQMIXLearner, weighting=config.weighting, alpha=config.alpha)
    return replay_system(config, spec, folder, learner, networks, agent())


def build_qtran(config: QTRANConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.algorithms.value.qtran import QTRANLearner, qtran_networks

    def networks() -> dict[str, Any]:
        return qtran_networks(config, spec, q_network(config, spec), config.critic_size)

    learner = partial(QTRANLearner, opt_weight=config.opt_weight, nopt_weight=config.nopt_weight)
    return replay_system(config, spec, folder, learner, networks, q_network(config, spec))


def build_pqn(config: PQNConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.algorithms.value.pqn import PQNLearner
    from marl.learners.minibatches import Epochs
    from marl.learners.mixing import q_networks

    def networks() -> dict[str, Any]:
        return q_networks(config, spec, q_network(config, spec))

    epochs = Epochs(config.epochs, config.minibatches, by_step=config.core == "none")
    return System(
        learner=PQNLearner(config, spec, networks, epochs, config.td_lambda),
        explore=q_network(config, spec),
        explorer=Explorer,
        buffer=Queue(),
        pace=Pace.of(config),
    )


RECIPES = {
    "qplex": q_recipe("Q-learning through a dueling mixer that can rank joint actions freely", QPLEXConfig),
    "qatten": q_recipe("Q-learning through a mixer of multi-head attention", QattenConfig),
    "wqmix": q_recipe(
        "Weighted QMIX: a central critic, and more weight on the best joint actions", WQMIXConfig, build_wqmix
    ),
    "qtran": q_recipe(
        "An unrestricted joint value, tied to the agents' sum by two penalties", QTRANConfig, build_qtran
    ),
    "pqn": q_recipe(
        "Q(λ) on fresh experience with layer norm: no replay, no target network", PQNConfig, build_pqn
    ),
}
