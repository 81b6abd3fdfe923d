"""Networks in which an agent's policy depends on the actions of the agents before it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, select
from marl.config.common import Config
from marl.kernels.backend import packing_of
from marl.networks.base import Network
from marl.networks.heads import Head
from marl.networks.team import TeamNetwork
from marl.ops.distributions import action_vector
from marl_envs import TeamSpec


class AutoregressiveNetwork(Network):
    """Encodes the team's observations in `call`, once a step. `decode` then runs once for each agent."""

    communicates = True

    def message(self, encoded: Tensor, actions: Tensor) -> list[Tensor]:
        """Return what n agents that have acted pass on to later ones, as arrays `[..., n, M]`.

        Args:
            encoded: What `call` gave for these agents.
            actions: `[..., n, U]`, their one-hot choices and then their controls.
        """
        raise NotImplementedError

    def decode(self, encoded: Tensor, messages: list[Tensor], visible: Tensor) -> Tensor:
        """Return the features `[..., n, F]` that the head reads for n agents, as wide as those of `call`.

        Args:
            encoded: What `call` gave for these agents.
            messages: What `message` gave, for all N agents.
            visible: `[..., n, N]`, 1 for the living agents that come before each of the n.
        """
        raise NotImplementedError


class AutoregressiveTeam(TeamNetwork):
    """Hosts an `AutoregressiveNetwork`, which is feed-forward and shared by the whole team.

    To act, it decodes one agent after another in a loop of the graph, and draws with the input `noise`.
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
        network: Any = self.towers[0].network
        encoded = network(seen)
        n = self.spec.n_agents

        def decode_next(
            i: Tensor, messages: list[Tensor], scores: Tensor
        ) -> tuple[Tensor, list[Tensor], Tensor]:
            def own(x: Tensor) -> Tensor:
                return tf.expand_dims(tf.gather(x, i, axis=1), 1)

            given = {key: own(x) for key, x in select(inputs, "legal", "agent", "noise").items()}
            visible = tf.cast(tf.range(n) < i, tf.float32) * seen.alive[:, None]
            outputs = {"scores": self.scores(self._decoded(own(encoded), messages, visible), given)}
            actions = action_vector(self.decide(given, outputs), self.spec.action_sizes)
            is_own = tf.cast(tf.range(n) == i, tf.float32)[:, None]
            sent = network.message(own(encoded), actions)
            messages = [old + is_own * new for old, new in zip(messages, sent, strict=True)]
            return i + 1, messages, scores + is_own * outputs["scores"]

        messages = [tf.zeros_like(x) for x in network.message(encoded, tf.zeros_like(inputs["noise"]))]
        scores = tf.zeros_like(self.scores(inputs["noise"], steps))
        _, _, scores = tf.while_loop(lambda i, *_: i < n, decode_next, (tf.constant(0), messages, scores))
        return {"scores": scores} | self.decide(inputs, {"scores": scores})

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
        network: Any = self.towers[0].network
        encoded = network(seen, training=training)
        messages = network.message(encoded, packing_of(batch).pack(taken))
        visible = np.tri(self.spec.n_agents, k=-1, dtype=np.float32) * seen.alive[:, None]
        return self._decoded(encoded, messages, visible), encoded

    def _decoded(self, encoded: Tensor, messages: list[Tensor], visible: Tensor) -> Tensor:
        tower: Any = self.towers[0]
        return tower.outputs(tower.network.decode(encoded, messages, visible), {})
