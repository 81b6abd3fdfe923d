"""Earlier copies of the agents' network, for the pools' member `past`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from marl.agents.model import NetworkModel
from marl.config.common import Config
from marl.networks import weights
from marl.networks.agent import AgentNetwork

KEPT = 10


class Past:
    """Keeps the latest copies, one every `past_every` steps from step 0 on.

    All of its state is in `variables`, so it goes into checkpoints and to Ray's actors as weights do.
    """

    def __init__(self, config: Config, build: Callable[[], AgentNetwork], graph_key: str | None) -> None:
        assert config.past_every
        self._every = config.past_every
        self._networks = [build() for _ in range(KEPT)]
        self._taken = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._next_step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.models = [NetworkModel(network, config.kernels, like=graph_key) for network in self._networks]
        self.variables = weights.named_variables(
            {"past": {"networks": self._networks, "taken": self._taken, "next_step": self._next_step}}
        )

    def count(self) -> int:
        """Count the `models` that hold a copy. They come first."""
        return int(np.clip(self._taken.numpy(), 1, KEPT))

    def start_from(self, source: AgentNetwork) -> None:
        """Forget all copies, and take that of step 0."""
        for network in self._networks:
            weights.copy(weights.named_variables(source), weights.named_variables(network))
        self._taken.assign(1)
        self._next_step.assign(self._every)

    def follow(self, source: AgentNetwork, step: int) -> None:
        """Take a copy, in place of the oldest, if one is due at `step`."""
        if step < self._next_step.numpy():
            return
        oldest = self._networks[self._taken.numpy() % KEPT]
        weights.copy(weights.named_variables(source), weights.named_variables(oldest))
        self._taken.assign_add(1)
        self._next_step.assign((step // self._every + 1) * self._every)
