"""What the last layer of the agents' network means: action values, or a stochastic policy."""

from __future__ import annotations

import copy
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, used_controls
from marl.networks.correction import Correction, rules_margin
from marl.networks.groups import Groups
from marl.ops import choices
from marl.ops.distributions import ActionDistribution, SquashedDistribution
from marl_envs import TeamSpec

_LOG_STD_RANGE = -5.0, 0.5
_LARGEST_CONTROL = 0.9999  # the inverse of tanh is infinite at 1


class Head:
    """Turns the last layer's outputs into scores, and scores into a greedy action.

    `inputs` holds `legal [R, A]` and the index `agent [R]` for the same R agents as the outputs.

    Attributes:
        outputs: The width of the last layer.
        gain: The scale of its initial weights.
        log_std: The variables of a Gaussian policy, one for each group of agents.
    """

    gain: float
    outputs: int
    log_std: tuple[tf.Variable, ...] = ()
    correction: Correction | None = None

    def layer(self, outputs: int | None = None) -> keras.layers.Layer:
        """Make a new last layer."""
        initializer = keras.initializers.VarianceScaling(self.gain**2, "fan_in", "uniform")
        return keras.layers.Dense(outputs or self.outputs, kernel_initializer=initializer)

    def correct(self, spec: TeamSpec) -> None:
        """Make this a policy's head that starts as the rule, if the team is `advised` by one."""
        if spec.advised:
            self.correction = Correction(spec)
            self.outputs += self.correction.nudges
            self.gain = 1e-9

    def scores(self, outputs: Tensor, inputs: Tensors) -> Tensor:
        """Turn the last layer's outputs into scores `[R, P]`."""
        raise NotImplementedError

    def greedy(self, scores: Tensor, inputs: Tensors) -> Tensors:
        """Choose the best `actions [R, K]` and `controls [R, C]`."""
        raise NotImplementedError

    def favouring_rule(self, scores: Tensor, advice: Tensor, progress: Tensor) -> Tensor:
        """Give the scores that `greedy` goes by in a correction. A policy's own favour the rule already."""
        return scores

    def of_group(self, group: int) -> Self:
        """Return a head whose `scores` serve one group's agents, and read no other group's variables."""
        return self


class QHead(Head):
    """Scores are Q-values, one for each combination of the agent's discrete branches."""

    gain = 0.3

    def __init__(self, spec: TeamSpec, dueling: bool = False) -> None:
        self.flat = choices.FlatActions(spec.action_sizes)
        self._dueling = dueling
        self.outputs = self.flat.size + dueling

    def scores(self, outputs: Tensor, inputs: Tensors) -> Tensor:
        return choices.dueling(outputs, self.flat.legal(inputs["legal"])) if self._dueling else outputs

    def greedy(self, scores: Tensor, inputs: Tensors) -> Tensors:
        best = choices.best_legal(scores, self.flat.legal(inputs["legal"]))
        return {"actions": self.flat.branches(best)}

    def favouring_rule(self, scores: Tensor, advice: Tensor, progress: Tensor) -> Tensor:
        """Add a fading margin to the value of the rule's choice. The values that are learnt have none."""
        return scores + rules_margin(progress) * tf.cast(self.flat.legal(advice > 0.5), tf.float32)


class PolicyHead(Head):
    """Scores are the parameters of an `ActionDistribution`, whose deviations do not depend on the input.

    Each group of agents that `sharing` makes has deviations of its own, which start at `initial_std`.
    With `squash` a mean is the tanh of an output.
    """

    gain = 0.01

    def __init__(self, spec: TeamSpec, sharing: str, initial_std: float, squash: bool = False) -> None:
        self._sizes = spec.action_sizes
        self._groups = Groups(spec, sharing).of_agent
        self._squash = squash
        self._used = used_controls(spec)
        self.outputs = sum(spec.action_sizes) + spec.n_controls
        self.correct(spec)
        if spec.n_controls:
            start = tf.fill([spec.n_controls], keras.ops.log(float(initial_std)))
            self.log_std = tuple(tf.Variable(start) for _ in range(self._groups.max() + 1))

    def scores(self, outputs: Tensor, inputs: Tensors) -> Tensor:
        if self._squash and self.log_std:
            outputs = _with_tanh(outputs, sum(self._sizes), self._used.shape[1], 2 if self.correction else 1)
        if self.correction:
            outputs = self.correction(outputs, inputs["advice"])
        if not self.log_std:
            return outputs
        group = tf.one_hot(tf.gather(self._groups, inputs["agent"]), len(self.log_std))
        return tf.concat([outputs, group @ tf.stack(self.log_std)], axis=1)

    def greedy(self, scores: Tensor, inputs: Tensors) -> Tensors:
        used = tf.gather(self._used, inputs["agent"])
        return ActionDistribution(scores, self._sizes, inputs.get("legal"), used).mode()

    def distribution(self, scores: Tensor, legal: Tensor) -> ActionDistribution:
        """Build the team's action distributions from `scores [..., N, P]`."""
        return ActionDistribution(scores, self._sizes, legal, self._used)

    def of_group(self, group: int) -> Self:
        """Return a head for the `scores` and the `distribution` of one group's agents alone."""
        head = copy.copy(self)
        head.log_std = self.log_std[group : group + 1]
        head._groups = np.zeros_like(self._groups)
        head._used = self._used[self._groups == group]
        return head


class SquashedHead(Head):
    """Scores are logits, then means, then log standard deviations. A control is the tanh of a draw.

    Without `squash` an output is the likeliest control itself, as in a `PolicyHead`.
    """

    gain = 0.01

    def __init__(self, spec: TeamSpec, squash: bool = True) -> None:
        self._sizes = spec.action_sizes
        self._used = used_controls(spec)
        self._squash = squash
        self.outputs = sum(spec.action_sizes) + 2 * spec.n_controls
        self.correct(spec)

    def scores(self, outputs: Tensor, inputs: Tensors) -> Tensor:
        controls = self._used.shape[1]
        if self.correction:  # which adds to the control itself, and not to what is squashed
            if self._squash:
                outputs = _with_tanh(outputs, sum(self._sizes), controls, 2)
            outputs = self.correction(outputs, inputs["advice"])
        if not controls:
            return outputs
        low, high = _LOG_STD_RANGE
        log_std = low + (high - low) * tf.sigmoid(outputs[:, -controls:] + 1.5)  # it starts near 0.6
        if self._squash and not self.correction:
            return tf.concat([outputs[:, :-controls], log_std], axis=1)
        logits = sum(self._sizes)
        own = outputs[:, logits:-controls]
        means = tf.atanh(tf.clip_by_value(own, -_LARGEST_CONTROL, _LARGEST_CONTROL))
        # The true slope is huge near a bound, and 0 beyond it.
        means = own + tf.stop_gradient(means - own)
        return tf.concat([outputs[:, :logits], means, log_std], axis=1)

    def greedy(self, scores: Tensor, inputs: Tensors) -> Tensors:
        used = tf.gather(self._used, inputs["agent"])
        return SquashedDistribution(scores, self._sizes, inputs.get("legal"), used).mode()

    def distribution(self, scores: Tensor, legal: Tensor) -> SquashedDistribution:
        """Build the team's action distributions from `scores [..., N, P]`."""
        return SquashedDistribution(scores, self._sizes, legal, self._used)


def _with_tanh(outputs: Tensor, start: int, count: int, reach: int) -> Tensor:
    """Squash `count` columns of `outputs [R, P]`, from `start` on, to ±`reach`. A correction needs ±2."""
    stop = start + count
    squashed = tf.tanh(outputs[:, start:stop])
    return tf.concat([outputs[:, :start], squashed if reach == 1 else reach * squashed, outputs[:, stop:]], 1)
