"""A3C and asynchronous Q-learning (Mnih et al. 2016): workers that each send a gradient for a rollout."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from marl.agents.exploration import Explorer
from marl.algorithms.policy_gradient.recipes import a2c_learner, policy_recipe
from marl.algorithms.value.recipes import q_network, q_recipe
from marl.buffers.queue import Queue
from marl.config.on_policy import WorkerConfig
from marl.config.policy import A3CConfig
from marl.config.q import QSettings
from marl.config.sections import ObservationScaling, OptimizerSettings
from marl.runners.system import Pace, System
from marl_envs import TeamSpec


class AsyncDQNConfig(QSettings, WorkerConfig):
    usual_rollout: ClassVar[int] = 5
    usual_envs: ClassVar[int] = 10

    core: Literal["gru", "lstm", "none"] = "none"
    obs: ObservationScaling = ObservationScaling(standardise=True)
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")
    grad_clip: PositiveFloat | None = 10.0

    def _default_target(self) -> dict[str, Any]:
        return {"n_step": 5}


def build_async_dqn(config: AsyncDQNConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.learners.minibatches import Epochs
    from marl.learners.q import QLearner

    return System(
        learner=QLearner(config, spec, lambda: {"agent": q_network(config, spec)}, Epochs()),
        explore=q_network(config, spec),
        explorer=Explorer,
        buffer=Queue(),
        pace=Pace.of(config),
    )


RECIPES = {
    "a3c": policy_recipe(
        "Actor-critic whose workers send gradients to a shared RMSProp", A3CConfig, a2c_learner
    ),
    "async_dqn": q_recipe(
        "n-step Q-learning whose workers send gradients, with no replay", AsyncDQNConfig, build_async_dqn
    ),
}
