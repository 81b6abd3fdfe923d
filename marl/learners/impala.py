"""IMPALA (Espeholt et al. 2018): actor-critic with V-trace, which corrects for a lagging actor."""

from __future__ import annotations

from marl import ops
from marl.learners import A2CLearner
from marl.learners.settings.a2c import IMPALASettings
from marl.ops import Tensor, Tensors


class IMPALALearner(A2CLearner):
    """Each agent's V-trace corrects for its own policy, and takes its teammates as part of the env."""

    settings = IMPALASettings
    config: IMPALASettings

    def returns_and_advantages(self, batch: Tensors, values: Tensor) -> tuple[Tensor, Tensor]:
        config = self.config
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.reward_scaling.bootstrap_truncated_agents(rewards, values, batch)
        log_prob = self.evaluate(batch, training=False).log_prob
        log_ratio = self.log_ratio(log_prob, batch["log_prob"], batch)
        mask = ops.real_steps(batch)
        return ops.vtrace(
            rewards, discounts, values, mask, log_ratio, config.td_lambda, config.rho_clip, config.c_clip
        )
