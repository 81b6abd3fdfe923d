"""IQL, VDN, QMIX and DQN: one learner under different defaults."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import PositiveInt

from marl.agents.exploration import Explorer
from marl.algorithms.recipe import Recipe
from marl.algorithms.replay import replay_system
from marl.config.common import Config
from marl.config.q import MixerSettings, QConfig
from marl.config.sections import ObservationScaling
from marl.runners.system import System
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.learners.q import QLearner
    from marl.networks.heads import QNetwork

_MOST_ACTIONS = 4096


class QMIXConfig(MixerSettings, QConfig):
    pass


class VDNConfig(QMIXConfig):
    mixer: str = "vdn"


class DQNConfig(QConfig):
    core: Literal["gru", "lstm", "none"] = "none"
    hidden_size: PositiveInt = 128
    batch_size: PositiveInt = 128
    obs: ObservationScaling = ObservationScaling(standardise=True)

    usual_tau: ClassVar[float] = 0.05

    def _default_target(self) -> dict[str, Any]:
        return {"n_step": 5}

    def fit(self, spec: TeamSpec) -> None:
        self.default(
            window=1 if self.core == "none" else 16,
            steps_per_update=float(min(16, max(4, self.steps // 6000))),
        )
        super().fit(spec)


def discrete_only(spec: TeamSpec) -> str | None:
    if spec.n_controls:
        return "it scores each action, and these are continuous (Box)"
    if (count := math.prod(spec.action_sizes)) > _MOST_ACTIONS:
        return f"it scores each of an agent's {count:,} actions, and takes at most {_MOST_ACTIONS:,}"
    return None


def q_network(config: Config, spec: TeamSpec) -> QNetwork:
    from marl.networks.heads import QNetwork

    return QNetwork(spec, config, dueling=getattr(config, "dueling", False))


def q_learner(config: QConfig) -> type[QLearner]:
    from marl.learners.q import QLearner
    from marl.learners.transitions import TransitionLearner

    single_steps = config.core == "none" and config.window == 1 and not config.td_lambda
    return TransitionLearner if single_steps else QLearner


def build(config: QConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.learners.mixing import q_networks

    def networks() -> dict[str, Any]:
        return q_networks(config, spec, q_network(config, spec))

    return replay_system(config, spec, folder, q_learner(config), networks, q_network(config, spec))


def q_recipe(
    summary: str, config: type[Config], build: Callable[[Any, TeamSpec, Path], System] = build
) -> Recipe:
    return Recipe(
        summary=summary,
        config=config,
        network=q_network,
        explorer=Explorer,
        build=build,
        objection=discrete_only,
    )


RECIPES = {
    "iql": q_recipe("Independent Q-learning: each agent learns from the team's reward", QConfig),
    "vdn": q_recipe("Q-learning on the sum of the agents' values", VDNConfig),
    "qmix": q_recipe("Q-learning through a monotonic mixer that reads the state", QMIXConfig),
    "dqn": q_recipe("IQL with the usual one-agent defaults: feed-forward, single transitions", DQNConfig),
}
