"""The Multi-Agent Transformer (Wen et al. 2022): a network for PPO that decodes the team's action."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl.algorithms.policy_gradient.config import MATConfig
from marl.batch import Tensor, Tensors, select
from marl.kernels.packing import Packing
from marl.networks.custom.blocks import masked_softmax
from marl.networks.custom.inputs import TeamInputs
from marl.networks.encoders import MLP
from marl.networks.groups import merge_leading, split_leading
from marl.networks.heads import PolicyHead
from marl.networks.team import TeamNetwork, Unrolled, head_inputs, packed_steps
from marl.ops.distributions import action_vector
from marl_envs import TeamSpec


class EachAgent(MLP):
    """One dense layer over `[R, N, D]`."""

    def __init__(self, config: MATConfig) -> None:
        super().__init__([config.hidden_size], config)

    def call(self, x: Tensor, skip: int = 0) -> Tensor:
        return split_leading(super().call(merge_leading(x)), x)


class Attend(keras.layers.Layer):
    """One head of attention over the agents, added to its input, and then a dense layer added to that."""

    def __init__(self, config: MATConfig) -> None:
        super().__init__()
        self.query = keras.layers.Dense(config.hidden_size)
        self.key_value = keras.layers.Dense(2 * config.hidden_size)
        self.mix = EachAgent(config)
        self.built = True

    def call(self, x: Tensor, sources: Tensor, visible: Tensor) -> Tensor:
        """`x [R, N, H]` reads `sources [R, N, H]` where `visible [..., reader, source]` is 1."""
        key, value = tf.split(self.key_value(sources), 2, axis=-1)
        logits = tf.matmul(self.query(x), key, transpose_b=True) * x.shape[-1] ** -0.5
        x += masked_softmax(logits, visible) @ value
        return x + self.mix(x)


class MATNetwork(TeamNetwork):
    """An encoder attends over all observations. A decoder scores an agent given the earlier actions."""

    about = "Each row is a whole team at one step. The agents' actions are decoded together, in their order."
    meanings = TeamNetwork.meanings | {
        "alive": "False for an agent that has left, or has not yet come. It observes zeros.",
        "noise": "Zeros for the likeliest actions. To draw them: Gumbel noise for each logit, and then "
        "standard normal noise for each control.",
    }

    def __init__(self, config: MATConfig, spec: TeamSpec) -> None:
        super().__init__(
            spec, config, PolicyHead(spec, np.zeros(spec.n_agents, np.int32), config.initial_std)
        )

    def _build_layers(self, tower: object) -> None:
        config: Any = self._config
        n, self.hidden_size = self.spec.n_agents, config.hidden_size
        self.inputs, self.embed_obs = TeamInputs(self.spec, config), EachAgent(config)
        self.encoder = [Attend(config) for _ in range(config.blocks)]
        self.embed_action = EachAgent(config)
        self.decoder = [Attend(config) for _ in range(config.blocks)]
        self.last = self.head.layer()
        own = self._input_layout() | {"alive": ((), np.dtype(np.bool_))}
        own["noise"] = ((self.head.outputs,), np.dtype(np.float32))
        self.input_layout = {key: ((n, *shape), dtype) for key, (shape, dtype) in own.items()}
        self.step({key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()})

    def facts(self) -> dict[str, Any]:
        return {"rows": "teams", "communicates": True}

    def observe(self, batch: Tensors) -> None:
        self.inputs.observe(batch)

    def step(self, inputs: Tensors) -> Tensors:
        """Decode the actions of E teams. Each pass settles one more agent's."""
        encoded = self._encode(self.inputs.scaled(inputs, self.inputs.counts), training=False)
        actions = tf.zeros_like(inputs["noise"])
        for _ in range(self.spec.n_agents):
            outputs = {"scores": self._decode(encoded, actions, inputs)}
            outputs |= self.decide(inputs, outputs)
            actions = action_vector(outputs, self.spec.action_sizes)
        return outputs

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        scores, choices = outputs["scores"], sum(self.spec.action_sizes)
        centres, log_std = scores[..., : self.head.outputs], scores[..., self.head.outputs :]
        scale = tf.concat([tf.ones_like(centres[..., :choices]), tf.exp(log_std)], axis=-1)
        noisy = tf.concat([centres + scale * inputs["noise"], log_std], axis=-1)
        chosen = self.head.greedy(merge_leading(noisy), head_inputs(inputs))
        return {key: split_leading(value, scores) for key, value in chosen.items()}

    def unroll(self, batch: Tensors, packing: Packing, training: bool = False) -> Unrolled:
        """Score all agents at once, given the actions that were taken."""
        steps = self.packed_inputs(batch, packing)
        taken = action_vector(select(batch, "actions", "controls"), self.spec.action_sizes)
        taken = packing.pack(tf.pad(taken, [[0, 0], [0, 1], [0, 0], [0, 0]]))
        encoded = self._encode(steps, training)
        return Unrolled(packing.unpack(self._decode(encoded, taken, steps)), packing.unpack(encoded))

    def packed_inputs(self, batch: Tensors, packing: Packing) -> Tensors:
        steps = packed_steps(
            batch, packing, [key for key in self.input_layout if key != "noise"], self.spec.n_agents
        )
        return self.inputs.scaled(steps, self.inputs.counts)

    def _encode(self, steps: Tensors, training: bool) -> Tensor:
        seen = self.inputs.named(steps, self.inputs.counts, None, training)
        x = self.embed_obs(tf.concat([seen.obs, *seen.extras.values()], axis=-1))
        for block in self.encoder:
            x = block(x, x, seen.alive[:, None])
        return x

    def _decode(self, encoded: Tensor, actions: Tensor, steps: Tensors) -> Tensor:
        """The scores `[R, N, P]`. An agent's depend only on the `actions [R, N, U]` of those before it."""
        n = self.spec.n_agents
        earlier = self.embed_action(actions) + encoded  # what each agent did, beside what it saw
        is_earlier = np.tri(n, k=-1, dtype=np.float32) * tf.cast(steps["alive"], tf.float32)[:, None]
        x = encoded
        for block in self.decoder:
            x = block(x, earlier, is_earlier)
        return split_leading(self.head.scores(merge_leading(self.last(x)), head_inputs(steps)), x)
