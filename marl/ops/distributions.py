"""A policy's distribution over one agent's action."""

from __future__ import annotations

import math
from collections.abc import Sequence

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.kernels.backend import active_backend
from marl.kernels.categorical import log_softmax
from marl.ops.choices import best_legal, pick

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """Independent categoricals (a Bernoulli is one of size 2) and a diagonal Gaussian.

    Args:
        scores: `[..., A + 2C]`: the logits of each branch, then C means, then C log standard deviations.
        sizes: The size of each discrete branch.
        legal: `[..., A]`, where there are branches.
        used: 1 for each of the C controls that the agent has. Broadcasts against `[..., C]`.
    """

    def __init__(self, scores: Tensor, sizes: Sequence[int], legal: Tensor, used: Tensor) -> None:
        controls = (scores.shape[-1] - sum(sizes)) // 2
        self._branches = []
        start = 0
        for size in sizes:
            self._branches.append((scores[..., start : start + size], legal[..., start : start + size]))
            start += size
        self._gaussian = (scores[..., start : start + controls], scores[..., start + controls :])
        self._used = used if controls else None

    def mode(self) -> Tensors:
        """Return the likeliest `actions [..., K]` and `controls [..., C]`."""
        mode = {}
        if self._branches:
            mode["actions"] = tf.stack([best_legal(*branch) for branch in self._branches], axis=-1)
        if self._used is not None:
            mode["controls"] = self._gaussian[0] * self._used
        return mode

    def log_prob_and_entropy(self, taken: Tensors) -> tuple[Tensor, Tensor]:
        """Compute the log-probability of the actions `taken`, and the entropy, both `[...]`."""
        terms = [
            active_backend().categorical(logits, legal, taken["actions"][..., k])
            for k, (logits, legal) in enumerate(self._branches)
        ]
        if self._used is not None:
            mean, log_std = self._gaussian
            z = (taken["controls"] - mean) * tf.exp(-log_std)
            log_prob = -tf.reduce_sum(self._used * (0.5 * z * z + log_std + _LOG_ROOT_TWO_PI), axis=-1)
            entropy = tf.reduce_sum(self._used * (0.5 + log_std + _LOG_ROOT_TWO_PI), axis=-1)
            terms.append((log_prob, entropy))
        log_probs, entropies = zip(*terms, strict=True)
        return tf.add_n(log_probs), tf.add_n(entropies)

    def cloning_loss(self, taken: Tensors, smoothing: float) -> Tensor:
        """Sum the cross-entropy of the choices `taken` and the squared error of the likeliest controls.

        The share `smoothing` of each choice is spread over all the legal ones.
        """
        terms = []
        for k, ((_, legal), log_p) in enumerate(zip(self._branches, self._log_softmaxes(), strict=True)):
            count = tf.maximum(tf.reduce_sum(tf.cast(legal, tf.float32), axis=-1), 1.0)
            of_any = tf.reduce_sum(tf.where(legal, log_p, 0.0), axis=-1) / count
            terms.append(-(1 - smoothing) * pick(log_p, taken["actions"][..., k]) - smoothing * of_any)
        if self._used is not None:
            errors = self.mode()["controls"] - taken["controls"] * self._used
            terms.append(tf.reduce_sum(tf.square(errors), axis=-1))
        return tf.add_n(terms)

    def _log_softmaxes(self) -> list[Tensor]:
        return [log_softmax(logits, legal) for logits, legal in self._branches]


class SquashedDistribution(ActionDistribution):
    """Controls are the tanh of the Gaussian, and a draw is an `action_vector` that carries a gradient."""

    def mode(self) -> Tensors:
        return {key: tf.tanh(x) if key == "controls" else x for key, x in super().mode().items()}

    def draw(self, seed: Tensor, with_noise: bool) -> tuple[Tensor, Tensor]:
        """Sample an action vector `[..., A + C]` by reparameterisation, and estimate the entropy `[...]`.

        A choice is one-hot, with the gradient of a Gumbel-softmax (Jang et al. 2017). Without `with_noise`,
        the controls are the likeliest ones.
        """
        parts = []
        entropies = []
        for k, log_p in enumerate(self._log_softmaxes()):
            noisy = log_p + gumbel(tf.shape(log_p), seed + tf.constant([(k + 1) << 54, 0], tf.int64))
            soft = tf.nn.softmax(noisy)
            hard = tf.one_hot(tf.argmax(noisy, -1), log_p.shape[-1])
            parts.append(soft + tf.stop_gradient(hard - soft))
            entropies.append(-tf.reduce_sum(tf.exp(log_p) * log_p, axis=-1))
        if self._used is not None:
            mean, log_std = self._gaussian
            x = mean
            if with_noise:
                x = mean + tf.exp(log_std) * tf.random.stateless_normal(tf.shape(mean), seed)
            log_slope = 2 * (math.log(2) - x - tf.nn.softplus(-2 * x))  # of tanh at x
            parts.append(tf.tanh(x) * self._used)
            entropies.append(tf.reduce_sum(self._used * (0.5 + log_std + _LOG_ROOT_TWO_PI + log_slope), -1))
        return tf.concat(parts, axis=-1), tf.add_n(entropies)

    def target_entropy(self, per_control: float, share: float) -> Tensor:
        """Compute the target entropy `[...]`.

        It is `per_control` for each control, plus `share` of the maximum entropy of the legal choices.
        """
        counts = (tf.reduce_sum(tf.cast(legal, tf.float32), axis=-1) for _, legal in self._branches)
        total = sum(share * tf.math.log(tf.maximum(count, 1.0)) for count in counts)
        return total if self._used is None else total + per_control * tf.reduce_sum(self._used, axis=-1)


def gumbel(shape: Tensor, seed: Tensor) -> Tensor:
    """Sample Gumbel noise. The argmax of logits plus this noise is a sample from their softmax."""
    return -tf.math.log(-tf.math.log(tf.random.stateless_uniform(shape, seed, 1e-7, 1 - 1e-7)))


def action_vector(actions: Tensors, sizes: Sequence[int]) -> Tensor:
    """Encode actions as a vector `[..., A + C]`: each branch one-hot, and then the `controls`."""
    parts = [tf.one_hot(actions["actions"][..., k], size) for k, size in enumerate(sizes)]
    return tf.concat([*parts, *([actions["controls"]] if "controls" in actions else [])], axis=-1)
