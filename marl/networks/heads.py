"""The two kinds of team network: action values, and a stochastic policy."""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import NetworkSettings
from marl.networks.team import TeamNetwork, sharing_groups
from marl.ops import choices
from marl.ops.distributions import ActionDistribution
from marl_envs import TeamSpec


class QNetwork(TeamNetwork):
    """Scores are Q-values, one for each combination of the agent's discrete branches."""

    def __init__(
        self,
        spec: TeamSpec,
        settings: NetworkSettings,
        dueling: bool = False,
        tower: Callable[[], keras.layers.Layer] | None = None,
    ) -> None:
        flat = choices.FlatActions(spec.action_sizes)
        super().__init__(spec, settings, flat.size + dueling, head_gain=0.3, tower=tower)
        self.flat, self._dueling = flat, dueling

    def scores(self, outputs: Tensor, rows: Tensors) -> Tensor:
        return choices.dueling(outputs, self.flat.legal(rows["legal"])) if self._dueling else outputs

    def greedy(self, scores: Tensor, rows: Tensors) -> Tensors:
        return {"actions": self.flat.branches(choices.best_legal(scores, self.flat.legal(rows["legal"])))}


class PolicyNetwork(TeamNetwork):
    """Scores are the parameters of an `ActionDistribution`. Its spread does not depend on the input."""

    def __init__(self, spec: TeamSpec, settings: NetworkSettings, initial_std: float = 1.0) -> None:
        super().__init__(spec, settings, sum(spec.action_sizes) + spec.n_controls, head_gain=0.01)
        self._used = (np.arange(spec.n_controls) < np.array(spec.control_sizes)[:, None]).astype(np.float32)
        self._owner = sharing_groups(spec, settings)
        if spec.n_controls:
            self.log_std = [
                tf.Variable(tf.fill([spec.n_controls], keras.ops.log(float(initial_std))))
                for _ in self.towers
            ]

    def scores(self, outputs: Tensor, rows: Tensors) -> Tensor:
        if not self.spec.n_controls:
            return outputs
        owner = tf.one_hot(tf.gather(self._owner, rows["agent"]), len(self.towers))
        return tf.concat([outputs, owner @ tf.stack(list(self.log_std))], axis=1)

    def greedy(self, scores: Tensor, rows: Tensors) -> Tensors:
        used = tf.gather(self._used, rows["agent"])
        return ActionDistribution(scores, self.spec.action_sizes, rows.get("legal"), used).mode()

    def distribution(self, scores: Tensor, legal: Tensor) -> ActionDistribution:
        """The team's distributions, from `scores [..., N, P]`."""
        return ActionDistribution(scores, self.spec.action_sizes, legal, self._used)
