"""Fit a mixer and a table of agents' values to a matrix game, with every joint action in each step."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl.checks import common, mixer_inputs
from marl.kernels.compiled import one_thread
from marl.mixers import Mixer, MixerInputs
from marl.networks import weights

SPEC = mixer_inputs.sizes(n_agents=2, n_actions=3, state_size=1)
# The number of steps, and the first learning rate.
_COMPILED = (3000, 0.01)
_EAGER = (150, 0.03)


class MatrixFit:
    """Fits by least squares. Each game starts from the same weights, so that one graph serves them all."""

    def __init__(self, mixer: Mixer, rng: np.random.Generator, compiled: bool) -> None:
        self._mixer = mixer
        drawn = mixer_inputs.random_inputs(SPEC, rng, 1, 1)
        ones = {key: tf.ones_like(getattr(drawn, key)) for key in ("legal", "alive", "state")}
        self._inputs = mixer_inputs.every_joint_action(drawn._replace(**ones))
        self._q = tf.Variable(rng.normal(0, 0.01, (SPEC.n_agents, SPEC.n_actions)), dtype=tf.float32)
        self._trained = [self._q, *common.trainable(mixer).values()]
        self._slots = [[tf.Variable(tf.zeros_like(v)) for _ in range(2)] for v in self._trained]
        self._variables = weights.named_variables([mixer, self._q, self._slots])
        self._start = weights.read(self._variables)
        self._steps, self._rate = _COMPILED if compiled else _EAGER
        self._descend = tf.function(self._descent, autograph=False) if compiled else self._descent

    def __call__(self, payoffs: np.ndarray) -> dict[str, Any]:
        """Fit the standardised payoffs, and return the learned `q_tot [3, 3]` and greedy joint action."""
        weights.load(self._variables, self._start, "memory")
        with one_thread():
            self._descend(tf.constant((payoffs.reshape(1, -1) - payoffs.mean()) / payoffs.std(), tf.float32))
        fitted = mixer_inputs.outputs(self._mixer, self._now()).reshape(payoffs.shape)
        table = fitted * payoffs.std() + payoffs.mean()
        greedy = self._q.numpy().argmax(axis=1)
        return {
            "payoffs": payoffs.tolist(),
            "q_tot": [[q if np.isfinite(q) else None for q in row] for row in table.round(3).tolist()],
            "greedy": greedy.tolist(),
            "greedy_payoff": float(payoffs[tuple(greedy)]),
            "optimum": float(payoffs.max()),
        }

    def _now(self) -> MixerInputs:
        return mixer_inputs.with_values(self._inputs, tf.broadcast_to(self._q, self._inputs.q.shape))

    def _descent(self, targets: Tensor) -> None:
        def step(count: Tensor) -> list[Tensor]:
            # Fading noise on the cells' weights stands in for sampling, without which a fit stalls at ties.
            noise = tf.random.stateless_uniform(targets.shape, [tf.cast(count, tf.int32), 0], -1, 1)
            shares = 1 + noise * tf.maximum(0.0, 1 - 1.3 * count / self._steps)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(shares * tf.square(self._mixer(self._now(), training=True) - targets))
                loss += sum(tf.reduce_sum(added) for added in self._mixer.losses)
            gradients = tape.gradient(loss, self._trained, unconnected_gradients="zero")
            for variable, (m, v), gradient in zip(self._trained, self._slots, gradients, strict=True):
                tf.raw_ops.ResourceApplyAdam(
                    var=variable.handle,
                    m=m.handle,
                    v=v.handle,
                    grad=tf.convert_to_tensor(gradient),
                    lr=self._rate * (1 - count / self._steps),
                    beta1=0.9,
                    beta2=0.99,
                    beta1_power=0.9**count,
                    beta2_power=0.99**count,
                    epsilon=1e-7,
                )
            common.constrain(self._mixer)
            return [count + 1]

        tf.while_loop(lambda count: count < self._steps, step, [tf.constant(1.0)], parallel_iterations=1)
