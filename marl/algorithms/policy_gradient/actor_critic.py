"""One gradient step a round: A2C (Mnih et al. 2016) and IMPALA (Espeholt et al. 2018)."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.policy import AdvantageConfig, IMPALAConfig, PolicyConfig
from marl.learners.base import Loss
from marl.learners.minibatches import Epochs
from marl.learners.policy import Judged, PolicyLearner
from marl.ops import returns
from marl_envs import TeamSpec


class ActorCritic(PolicyLearner):
    """Raises the log-probability of each action by its advantage. A subclass says what that is."""

    def __init__(self, config: PolicyConfig, spec: TeamSpec) -> None:
        super().__init__(config, spec, Epochs())

    def targets(self, batch: Tensors, now: Judged) -> tuple[Tensor, Tensor]:
        """Value targets and advantages, `[B, T, N]`, in raw units."""
        raise NotImplementedError

    def prepare(self, batch: Tensors) -> Tensors:
        return self.with_targets(batch, *self.targets(batch, self.judge(batch, final=True, training=False)))

    def loss(self, batch: Tensors) -> Loss:
        return self.objective(batch, self.judge(batch, final=False, training=True))

    def objective(self, batch: Tensors, now: Judged) -> Loss:
        """The loss of a batch that has its targets."""
        gains = now.log_prob * batch["advantages"] / self.critic.units()[1]
        drift = tf.abs(self.log_ratios(batch, now))
        return self.combine(batch, now, gains, tf.square(now.values - batch["returns"]), {"log_ratio": drift})

    def log_ratios(self, batch: Tensors, now: Judged) -> Tensor:
        """`[B, T, N]`: log π − log μ of the actions that agents really chose."""
        return tf.where(self.acting(batch) > 0, now.log_prob - batch["log_prob"], 0.0)


class A2CLearner(ActorCritic):
    def __init__(self, config: AdvantageConfig, spec: TeamSpec) -> None:
        self.config = config
        super().__init__(config, spec)

    def targets(self, batch: Tensors, now: Judged) -> tuple[Tensor, Tensor]:
        inputs = (*self.rewards(batch), now.values, self.mask(batch))
        if self.config.n_step:
            targets = returns.n_step_returns(*inputs, min(self.config.n_step, self.config.rollout_steps or 1))
        else:
            targets = returns.lambda_returns(*inputs, self.config.gae_lambda or 0.0)
        return targets, (targets - now.values[:, :-1]) * self.acted_log_prob(batch)[1]


class IMPALALearner(ActorCritic):
    """Each agent's V-trace corrects for its own policy, and takes its teammates as part of the env."""

    def __init__(self, config: IMPALAConfig, spec: TeamSpec) -> None:
        self.config = config
        super().__init__(config, spec)

    def targets(self, batch: Tensors, now: Judged) -> tuple[Tensor, Tensor]:
        log_ratios = self.log_ratios(batch, now)
        clips = (self.config.td_lambda, self.config.rho_clip, self.config.c_clip)
        return returns.vtrace(*self.rewards(batch), now.values, self.mask(batch), log_ratios, *clips)
