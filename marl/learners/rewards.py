"""The rewards and discounts that a learner sees."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.sections import Scaling
from marl.kernels.hoisting import hoisted
from marl.networks.normalisers import Moments, varies
from marl.ops.batches import at_steps


class Rewards(tf.Module):
    """Scales, clips and standardises rewards, so that neither their units nor their offset matter.

    While every episode has had the same length, the mean is taken off each reward. Otherwise that would
    change which policy is best: CartPole would pay nothing. So a step that terminates is then also charged
    the value `b` of the mean rewards that it forgoes, and the others share that charge out. This is shaping
    by the constant potential `b` (Ng et al. 1999), which keeps the order of all policies.

    With a `clock` a step's discount is γ^(τ / τ̄). The number of steps is then the policy's to choose, so the
    shaping always applies, and a step is charged for as much of `b` as its duration discounts away.

    Attributes:
        moments: Of the reward, of whether the step terminated, and of their product.
        shortest: The fewest steps after which an episode terminated.
        longest: The most steps after which an episode had not terminated.
    """

    def __init__(
        self, settings: Scaling, gamma: float, own_weight: float = 0.0, clock: tuple[str, float] | None = None
    ) -> None:
        super().__init__(name="rewards")
        self._settings = settings
        self._gamma = gamma
        self._own_weight = own_weight
        self._clock = clock
        if settings.standardise:
            self.moments = Moments([3])
            self.shortest = tf.Variable(np.inf, trainable=False)
            self.longest = tf.Variable(0.0, trainable=False)

    def rewards(self, batch: Tensors) -> Tensor:
        """Give the rewards to learn from: `[B, T, 1]`, or `[B, T, N]` with `own_reward`."""
        rewards = self._received(batch)
        if not self._settings.standardise:
            return rewards
        mean, end_rate, charge, std = hoisted(self._statistics)
        return (rewards - mean + charge * (end_rate - self._ended(batch))) / std

    def discounts(self, batch: Tensors) -> Tensor:
        """Give γ, or 0 where nothing follows a step."""
        return self._step_discounts(batch) * (1 - self._terminated(batch) - self._truncated_alone(batch))

    def bootstrap_truncated_agents(self, rewards: Tensor, values: Tensor, batch: Tensors) -> Tensor:
        """Add γ V to the last reward of an agent whose own time runs out while the others play on.

        It gets no final observation, so V is its value before that step, from `values [B, T + 1, N]`.
        """
        if self._own_weight != 1:
            return rewards
        discounts = self._step_discounts(batch) * self._truncated_alone(batch)
        return rewards + discounts * tf.stop_gradient(values[:, :-1])

    def raw_values(self, values: Tensor) -> Tensor:
        """Give learnt values in the env's own units. Clipping cannot be undone.

        With episodes of one length, the result is right on average over an episode's steps.
        """
        if self._settings.standardise:
            values = values * hoisted(self._statistics)[-1] + hoisted(self._value_of_the_mean)
        return values if self._settings.scale == 1 else tf.math.divide_no_nan(values, self._settings.scale)

    def observe(self, batch: Tensors) -> None:
        """Add a batch's rewards and endings to the running statistics."""
        if not self._settings.standardise:
            return
        rewards = tf.cast(self._received(batch), tf.float64)
        ended = tf.cast(self._ended(batch), tf.float64) + tf.zeros_like(rewards)
        real = tf.broadcast_to(batch["mask"][..., None], tf.shape(rewards))
        rows = tf.reshape(tf.stack([rewards, ended, rewards * ended], axis=-1), [-1, 3])
        self.moments.update(rows, tf.reshape(real, [-1, 1]))

        steps = tf.cumsum(tf.ones_like(rewards, tf.float32), axis=1)
        if "start_step" in batch:
            steps += tf.cast(batch["start_step"], tf.float32)[:, None, None]
        shortest = tf.reduce_min(tf.where(real & (ended > 0), steps, np.inf))
        longest = tf.reduce_max(tf.where(real & (ended == 0), steps, 0.0))
        self.shortest.assign(tf.minimum(self.shortest, shortest))
        self.longest.assign(tf.maximum(self.longest, longest))

    def _received(self, batch: Tensors) -> Tensor:
        rewards = batch["reward"][..., None]
        if self._own_weight:
            rewards = self._own_weight * batch["own_reward"] + (1 - self._own_weight) * rewards
        if self._settings.scale != 1:
            rewards *= self._settings.scale
        bound = self._settings.clip
        return tf.clip_by_value(rewards, -bound, bound) if bound else rewards

    def _step_discounts(self, batch: Tensors) -> Tensor:
        """Give γ or, with a clock, γ^(τ / τ̄) as `[B, T, 1]`. Any agent may report the duration τ."""
        if not self._clock:
            return self._gamma
        field, typical = self._clock
        durations = tf.nn.relu(tf.reduce_max(batch[field], axis=-1, keepdims=True))
        return tf.exp(durations * (math.log(self._gamma) / typical))

    def _ended(self, batch: Tensors) -> Tensor:
        """Give the share of the discounted future that a step loses, beyond the 1 − γ that all steps do."""
        terminated = self._terminated(batch)
        return 1 - (1 - terminated) * self._step_discounts(batch) / self._gamma if self._clock else terminated

    def _terminated(self, batch: Tensors) -> Tensor:
        """Give 1 where no reward can follow. An agent with a share in the team's reward never leaves."""
        ended = batch["terminated"][..., None]
        if self._own_weight == 1:
            ended |= at_steps(batch["alive"], batch) & ~batch["alive"][:, 1:]
        return tf.cast(ended, tf.float32) * (1 - self._truncated_alone(batch))

    def _truncated_alone(self, batch: Tensors) -> Tensor:
        """Give 1 where an agent that learns from its own reward leaves because its time has run out."""
        if self._own_weight != 1 or "own_truncated" not in batch:
            return 0.0
        return tf.cast(batch["own_truncated"], tf.float32)

    def _statistics(self) -> list[Tensor]:
        """Give the mean reward, the share of steps that terminate, their charge, and the deviation."""
        mean, end_rate, product = tf.unstack(self.moments.mean)
        of_reward, of_end, _ = tf.unstack(self.moments.variance)
        potential = tf.math.divide_no_nan(mean, 1 - self._gamma * (1 - end_rate))
        charge = self._gamma * potential * tf.cast(self._lengths_vary(), tf.float64)
        covariance = product - mean * end_rate
        variance = of_reward + charge * charge * of_end - 2 * charge * covariance
        size = tf.where(mean != 0, tf.abs(mean), tf.ones_like(mean))
        std = tf.where(varies(variance, mean), tf.sqrt(tf.abs(variance)), size)
        return tf.unstack(tf.cast([mean, end_rate, charge, std], tf.float32))

    def _lengths_vary(self) -> Tensor:
        return tf.constant(True) if self._clock else self.longest >= self.shortest

    def _value_of_the_mean(self) -> Tensor:
        """Give what standardising took off a value: the mean reward, discounted over the steps to come."""
        mean, end_rate, _ = tf.unstack(tf.cast(self.moments.mean, tf.float32))
        gamma = self._gamma
        open_ended = tf.math.divide_no_nan(mean, 1 - gamma * (1 - end_rate))
        is_fixed = ~self._lengths_vary() & tf.math.is_finite(self.shortest)
        length = tf.where(is_fixed, self.shortest, 1.0)
        if gamma == 1:
            horizon = (length + 1) / 2
        else:
            horizon = (1 - gamma * (1 - gamma**length) / ((1 - gamma) * length)) / (1 - gamma)
        return tf.where(is_fixed, mean * horizon, open_ended)
