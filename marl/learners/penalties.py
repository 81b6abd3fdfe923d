"""The rewards of a run with `limits`: the Lagrangian r − Σ λ c, in standard units."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import Config
from marl.config.sections import Scaling
from marl.learners.rewards import Rewards
from marl_envs.fields import CHARGE


def rewards_for(config: Config) -> Rewards:
    """Make the rewards that a run learns from. A dataset holds no costs, so there limits only select."""
    if config.penalised:
        return Penalised(config)
    return Rewards(config.reward, config.gamma, config.own_reward, config.clock)


class Penalised(Rewards):
    """Takes each limited cost off the rewards. Both are standardised, so a multiplier has no unit.

    Replay stores the costs, so old experience is priced at today's multipliers.

    Attributes:
        multipliers: `[L]`, one for each limit. `marl.training.multipliers` moves them.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config.reward, config.gamma, config.own_reward, config.clock)
        self.costs = [Costs(config, name) for name in config.penalised]
        self.multipliers = tf.Variable(tf.ones(len(self.costs)), trainable=False)

    def rewards(self, batch: Tensors) -> Tensor:
        """Give (r − Σ λ c) / √(1 + Σ λ²), whose size stays near 1 as the multipliers move."""
        rewards = super().rewards(batch)
        for i, cost in enumerate(self.costs):
            rewards -= self.multipliers[i] * cost.rewards(batch)
        return rewards * tf.math.rsqrt(1 + tf.reduce_sum(tf.square(self.multipliers)))

    def observe(self, batch: Tensors) -> None:
        super().observe(batch)
        for cost in self.costs:
            cost.observe(batch)


class Costs(Rewards):
    """Standardises what each step counts against the limit `name`, exactly as rewards are."""

    def __init__(self, config: Config, name: str) -> None:
        super().__init__(Scaling(standardise=True), config.gamma, config.own_reward, config.clock)
        self._field = CHARGE + name

    def total(self) -> float:
        """Add up all the charges that training has seen."""
        return float(self.moments.mean[0] * self.moments.count[0])

    def _received(self, batch: Tensors) -> Tensor:
        own = batch[self._field]
        team = tf.reduce_mean(own, axis=-1, keepdims=True)
        return self._own_weight * own + (1 - self._own_weight) * team if self._own_weight else team
