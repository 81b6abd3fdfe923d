"""Networks in which an agent's policy depends on the actions of the agents before it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, select
from marl.config.common import Config
from marl.kernels.backend import packing_of
from marl.networks.base import Network, NetworkInputs
from marl.networks.heads import Head
from marl.networks.team import TeamNetwork
from marl.ops.distributions import action_vector
from marl_envs import TeamSpec


class AutoregressiveNetwork(Network):
    """Encodes the team's observations in `call`, once a step. `decode` then runs once for each agent."""

    communicates = True

    def decode(self, encoded: Tensor, actions: Tensor, inputs: NetworkInputs) -> Tensor:
        """Return the features `[..., N, F]` that the head reads, as wide as those of `call`.

        Args:
            encoded: What `call` gave.
            actions: `[..., N, U]`, one-hot choices and then controls. An agent may read only earlier ones'.
        """
        raise NotImplementedError


class AutoregressiveTeam(TeamNetwork):
    """Hosts an `AutoregressiveNetwork`, which is feed-forward and shared by the whole team.

    To act, it settles one agent's action after another, and draws with the input `noise`.
    To learn, it scores all agents at once, given the actions that were taken.
    """

    def __init__(self, config: Config, spec: TeamSpec, head: Head, network: type[AutoregressiveNetwork]):
        super().__init__(config, spec, head, network)
        self.about = "Each row is a whole team at one step. The agents' actions are decoded in their order."
        self.tied_by = dict.fromkeys(("agents", "entities"), "the algorithm")
        self.input_layout["noise"] = ((spec.n_agents, head.outputs), np.dtype(np.float32))
        blank = {key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()}
        self.step(blank)  # which builds the decoder

    def facts(self) -> dict[str, Any]:
        return {"rows": "teams", "communicates": True}

    def step(self, inputs: Tensors) -> Tensors:
        steps = self.inputs.preprocessed(inputs, self.counts)
        seen = self.named(self.towers[0], steps, self.counts, training=False)
        encoded = self.towers[0].network(seen)
        actions = tf.zeros_like(inputs["noise"])
        for _ in range(self.spec.n_agents):
            outputs = {"scores": self.scores(self._decoded(encoded, actions, seen), steps)}
            outputs |= self.decide(inputs, outputs)
            actions = action_vector(outputs, self.spec.action_sizes)
        return outputs

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        centres = outputs["scores"][..., : self.head.outputs]
        log_std = outputs["scores"][..., self.head.outputs :]
        logits = centres[..., : sum(self.spec.action_sizes)]
        scale = tf.concat([tf.ones_like(logits), tf.exp(log_std)], axis=-1)
        noisy = tf.concat([centres + scale * inputs["noise"], log_std], axis=-1)
        return super().decide(inputs, {"scores": noisy})

    def run_sequences(self, batch: Tensors, training: bool) -> tuple[Tensor, Tensor]:
        taken = action_vector(select(batch, "actions", "controls"), self.spec.action_sizes)
        taken = tf.pad(taken, [[0, 0], [0, 1], [0, 0], [0, 0]])  # no action follows the final observation
        seen = self.named(self.towers[0], self.packed_inputs(batch), self.counts, training)
        encoded = self.towers[0].network(seen, training=training)
        return self._decoded(encoded, packing_of(batch).pack(taken), seen), encoded

    def _decoded(self, encoded: Tensor, actions: Tensor, seen: NetworkInputs) -> Tensor:
        tower: Any = self.towers[0]
        return tower.outputs(tower.network.decode(encoded, actions, seen), {})
