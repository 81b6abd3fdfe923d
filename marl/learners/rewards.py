"""The rewards and discounts that a learner sees."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.sections import Scaling
from marl.networks.normalisers import Moments


class Rewards(tf.Module):
    """Scales, clips and standardises rewards.

    Taking the mean off each reward would change which policy is best wherever episodes can end:
    CartPole would pay nothing. So the *value* is shifted instead, by the constant `b` that makes the
    mean of `r + γ b (1 − terminated) − b` zero. That is shaping by a constant potential (Ng et al.
    1999), which keeps the order of all policies. Where nothing terminates it is `r − mean(r)`.
    """

    def __init__(self, settings: Scaling, gamma: float, own_weight: float = 0.0) -> None:
        super().__init__(name="rewards")
        self._settings, self._gamma, self._own_weight = settings, gamma, own_weight
        if settings.standardise:
            self.moments = Moments([3])  # of r, of terminated, and of their sum, which gives the covariance

    def __call__(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Rewards and discounts: `[B, T, 1]`, or `[B, T, N]` with `own_reward`."""
        rewards, ended = self._received(batch)
        discounts = self._gamma * (1 - ended)
        if self._settings.standardise:
            offset, std = self._offset_and_std()
            rewards = (rewards + (discounts - 1) * offset) / std
        return rewards, discounts

    def raw_values(self, values: Tensor) -> Tensor:
        """Learnt team values in the env's own reward units (clipping cannot be undone)."""
        if self._settings.standardise:
            offset, std = self._offset_and_std()
            values = values * std + offset
        return tf.math.divide_no_nan(values, self._settings.scale)

    def observe(self, batch: Tensors) -> None:
        if self._settings.standardise:
            rewards, ended = (tf.cast(x, tf.float64) for x in self._received(batch))
            rows = tf.reshape(tf.stack([rewards, ended, rewards + ended], axis=-1), [-1, 3])
            real = tf.broadcast_to(batch["mask"][..., None], tf.shape(rewards))
            self.moments.update(rows, tf.reshape(real, [-1, 1]))

    def _received(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """The scaled rewards, and 1 where nothing follows them."""
        rewards, ended, own = batch["reward"][..., None], batch["terminated"][..., None], self._own_weight
        if own:
            rewards = own * batch["own_reward"] + (1 - own) * rewards
            has_left = batch["alive"][:, :-1] & ~batch["alive"][:, 1:]
            ended |= has_left & (own == 1)  # with a share in the team's reward, its return goes on
        return self._scaled(rewards), tf.cast(ended, tf.float32)

    def _scaled(self, rewards: Tensor) -> Tensor:
        rewards, bound = rewards * self._settings.scale, self._settings.clip
        return tf.clip_by_value(rewards, -bound, bound) if bound else rewards

    def _offset_and_std(self) -> tuple[Tensor, Tensor]:
        mean, end_rate, _ = tf.unstack(self.moments.mean)
        of_reward, of_end, of_sum = tf.unstack(self.moments.variance)
        offset = tf.math.divide_no_nan(mean, 1 - self._gamma * (1 - end_rate))
        lost = self._gamma * offset
        variance = of_reward + lost * lost * of_end - lost * (of_sum - of_reward - of_end)
        std = tf.sqrt(tf.where(variance > 1e-12, variance, tf.ones_like(variance)))
        return tf.cast(offset, tf.float32), tf.cast(std, tf.float32)
