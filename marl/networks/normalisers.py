"""Running statistics, and the preprocessing of observations that uses them."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl.config.sections import ObservationScaling, Scaling
from marl.kernels.backend import active_backend
from marl.kernels.hoisting import hoisted
from marl.networks.entities import presence
from marl.networks.groups import sizes
from marl_envs import TeamSpec

STATISTIC = "input_statistic"  # names the variables that change between updates, and never within one
_ROUNDING = 1e-8
_LEAST_VARIANCE = 1e-70  # below this, 1 / std overflows float32
_MOST_DEVIATIONS = 10.0  # unless `clip` says otherwise: a column that was constant so far can jump by many


class Moments(tf.Module):
    """The mean and variance of all that was seen, merged batch by batch (Chan et al. 1979)."""

    def __init__(self, shape: Sequence[int], name: str | None = None) -> None:
        super().__init__(name="moments")
        self.count = tf.Variable(np.full(shape, 0.0), trainable=False, name=name)
        self.mean = tf.Variable(np.full(shape, 0.0), trainable=False, name=name)
        self.variance = tf.Variable(np.full(shape, 1.0), trainable=False, name=name)

    def update(self, x: Tensor, weight: Tensor, horizon: float = np.inf) -> None:
        """Add rows `x [R, *shape]` with `weight`, which broadcasts against them.

        The past counts for at most `horizon` rows.
        """
        new, mean, variance = active_backend().moments(x, weight)
        count = tf.minimum(self.count, tf.constant(horizon, tf.float64)) + new
        share = tf.math.divide_no_nan(new, count)
        shift = mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * shift * shift) + share * variance)
        self.mean.assign_add(share * shift)
        self.count.assign(count)

    def has_varied(self) -> Tensor:
        """Say where the values differ by more than rounding."""
        return varies(self.variance, self.mean)

    def std(self) -> Tensor:
        """Return the standard deviation. What has never varied gets its own size instead, and zeros get 1."""
        mean = self.mean.read_value()
        variance = self.variance.read_value()
        size = tf.where(mean != 0, tf.abs(mean), tf.ones_like(mean))
        return tf.where(varies(variance, mean), tf.sqrt(variance), size)


def varies(variance: Tensor, mean: Tensor) -> Tensor:
    """Say whether a variance is more than float32's rounding of the mean, whatever the units are."""
    return variance > tf.square(_ROUNDING * mean) + _LEAST_VARIANCE


def column_scalings(spec: TeamSpec, settings: ObservationScaling) -> list[list[Scaling]]:
    """List the scaling settings for each column of each agent's observation."""
    scalings: list[list[Scaling]] = [[settings] * spec.obs_size for _ in spec.agents]
    for part in spec.parts:
        if part.array == "obs" and part.name in settings.parts:
            width = part.stop - part.start
            scalings[part.agent][part.start : part.stop] = [settings.parts[part.name]] * width
    return scalings


class Normaliser(keras.layers.Layer):
    """Scales, standardises and clips the columns of vectors, with settings for each of N agents.

    Agents of one group pool their statistics. With `keeps_constant`, a vector that has never varied is not
    centred: from nothing but zeros a mixer would make weights of zero, which pass no gradient.
    """

    def __init__(
        self, scalings: Sequence[Sequence[Scaling]], groups: Sequence[int], keeps_constant: bool = False
    ) -> None:
        super().__init__()
        self._keeps_constant = keeps_constant
        self._groups = np.asarray(groups, np.int32)
        self._scale = np.array([[s.scale for s in row] for row in scalings], np.float32)
        self._clip = np.array([[s.clip or np.inf for s in row] for row in scalings], np.float32)
        self._standardise = np.array([[s.standardise for s in row] for row in scalings], bool)
        self._clip[self._standardise & np.isinf(self._clip)] = _MOST_DEVIATIONS
        if self._standardise.any():
            self.moments = [Moments(self._scale.shape[1:], STATISTIC) for _ in range(max(groups) + 1)]
        self.built = True

    def call(self, x: Tensor, agent: Tensor) -> Tensor:
        """Preprocess rows `x [R, D]` that belong to `agent [R]`."""
        if (self._scale != 1).any():
            x *= tf.gather(self._scale, agent)
        if self._standardise.any():
            mean, factor = hoisted(self._tables)
            return active_backend().standardise(x, mean, factor, self._clip, agent)
        if np.isfinite(self._clip).any():
            bound = tf.gather(self._clip, agent)
            x = tf.maximum(tf.minimum(x, bound), -bound)
        return x

    def _tables(self) -> tuple[Tensor, Tensor]:
        """Compute what to subtract from each agent's columns, and what to multiply by then, as `[N, D]`."""
        mean = tf.gather(tf.cast([m.mean for m in self.moments], tf.float32), self._groups)
        factor = 1 / tf.gather(tf.cast([m.std() for m in self.moments], tf.float32), self._groups)
        if self._keeps_constant:
            mean *= tf.cast(tf.reduce_any([m.has_varied() for m in self.moments]), tf.float32)
        if self._standardise.all():
            return mean, factor
        return tf.where(self._standardise, mean, 0.0), tf.where(self._standardise, factor, 1.0)

    def observe(self, x: Tensor, present: Tensor) -> None:
        """Add `x [R, N, D]`, where `present [R, N]` or `[R, N, D]`, to the statistics."""
        if (self._scale != 1).any():
            x *= self._scale
        for group, moments in enumerate(self.moments if self._standardise.any() else []):
            rows = x
            weight = present
            if len(self.moments) > 1:
                members = np.flatnonzero(self._groups == group)
                rows = tf.gather(x, members, axis=1)
                weight = tf.gather(present, members, axis=1)
            rows = tf.reshape(rows, [-1, x.shape[-1]])
            moments.update(rows, tf.reshape(weight, [-1, x.shape[-1] if present.shape.rank == 3 else 1]))


class EntityNormaliser(keras.layers.Layer):
    """Treats all the entities of a list alike, and leaves the zeros of absent ones as they are.

    A feature that never varies, such as a flag for presence, is not centred, so it still marks an entity.
    """

    def __init__(self, settings: Scaling, features: int) -> None:
        super().__init__()
        self._settings = settings
        if settings.standardise:
            self.moments = Moments([features], STATISTIC)
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        """Preprocess entities `x [..., F]`."""
        settings = self._settings
        y = x * settings.scale if settings.scale != 1 else x
        if settings.standardise:
            picks = tf.cast(tf.reshape(presence(x), [-1]), tf.int32)
            bound = np.full((2, x.shape[-1]), settings.clip or _MOST_DEVIATIONS, np.float32)
            rows = tf.reshape(y, [-1, x.shape[-1]])
            rows = active_backend().standardise(rows, *hoisted(self._tables), bound, picks)
            return tf.reshape(rows, [-1, *sizes(x)[1:]])
        return tf.maximum(tf.minimum(y, settings.clip), -settings.clip) if settings.clip else y

    def _tables(self) -> tuple[Tensor, Tensor]:
        """Compute what to subtract and to multiply by, as `[2, F]`: for an absent entity, and any other."""
        mean = tf.cast(self.moments.mean * tf.cast(self.moments.has_varied(), tf.float64), tf.float32)
        factor = 1 / tf.cast(self.moments.std(), tf.float32)
        is_there = np.array([[0], [1]], np.float32)
        return is_there * mean, is_there * factor

    def observe(self, x: Tensor, present: Tensor) -> None:
        """Add the entities `x [R, N, K, F]` of the agents that are `present [R, N]` to the statistics."""
        settings = self._settings
        if settings.standardise:
            weight = presence(x) * tf.cast(present, tf.float32)[..., None]
            rows = tf.reshape(x * settings.scale if settings.scale != 1 else x, [-1, x.shape[-1]])
            self.moments.update(rows, tf.reshape(weight, [-1, 1]))
