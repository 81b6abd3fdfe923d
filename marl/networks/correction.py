"""Makes a network's last layer a correction to a rule (Silver et al. 2018): at zero it acts as the rule does.

    control  = the rule's + output
    logit(a) = prior(a − r) + output(a) + nudge(a − r)        r is the rule's choice

The prior leaves the rule a fifth of the time, and mostly for a neighbouring choice. The nudges are further
outputs, so that "one less than the rule" is as easy to learn as "choice 3".
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts

_DEPARTURES = 0.2  # the share of the first draws that are not the rule's choice
_REACH = 2  # choices that are this far from the rule's, or further, share a nudge
_FALL = 2.0
_FIRST_MARGIN = 2.0


class Correction:
    """Adds the rule's action `advice [R, A + C]` to a policy's outputs.

    Attributes:
        nudges: The number of outputs that it needs beyond the head's own, which come first.
    """

    def __init__(self, spec: TeamSpec) -> None:
        self._sizes = spec.action_sizes
        self._controls = spec.n_controls
        self.nudges = len(self._sizes) * (2 * _REACH + 1)

    def __call__(self, outputs: Tensor, advice: Tensor) -> Tensor:
        """Correct `outputs [R, P]`, which begin with the logits and the controls, and drop the nudges."""
        own = outputs.shape[-1] - self.nudges
        nudges = outputs[:, own:]
        terms = []
        for k, (start, size) in enumerate(zip(branch_starts(self._sizes), self._sizes, strict=True)):
            choice = advice[:, start : start + size]
            offsets = np.arange(size) - np.arange(size)[:, None]  # [r, a]
            logits = choice @ _prior(offsets)
            for i, offset in enumerate(range(-_REACH, _REACH + 1), k * (2 * _REACH + 1)):
                is_nudged = (np.clip(offsets, -_REACH, _REACH) == offset).astype(np.float32)
                if is_nudged.any():
                    logits += nudges[:, i : i + 1] * (choice @ is_nudged)
            terms.append(logits)
        if self._controls:
            terms.append(advice[:, sum(self._sizes) :])
        return outputs[:, :own] + tf.pad(tf.concat(terms, axis=-1), [[0, 0], [0, own - advice.shape[-1]]])


def rules_margin(progress: Tensor) -> Tensor:
    """Give the lead in Q-value that another choice needs over the rule's, in standardised rewards."""
    return _FIRST_MARGIN * tf.square(1 - progress) * tf.where(progress > 0, 1.0, 1e6)


def _prior(offsets: np.ndarray) -> np.ndarray:
    """Give the log-probabilities `[r, a]` of each choice a, where the rule's is r."""
    weights = (offsets != 0) / np.maximum(np.abs(offsets), 1) ** _FALL
    others = _DEPARTURES * weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    return np.log(np.where(offsets == 0, 1 - _DEPARTURES, others)).astype(np.float32)
