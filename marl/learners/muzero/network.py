"""MuZero's model of a whole team: representation, dynamics and prediction."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl import ops
from marl.agents import JointActions
from marl.learners.settings.muzero import MuZeroSettings
from marl.networks import (
    MLP,
    AgentNetwork,
    Encoder,
    Function,
    Moments,
    Normaliser,
    column_scalings,
    merge_leading,
)
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class Representation(keras.layers.Layer):
    """The team's observations `[R, N, ...]` to a hidden state `[R, H]`. The agents share the encoder."""

    def __init__(self, spec: TeamSpec, config: MuZeroSettings) -> None:
        super().__init__()
        self._agents = spec.n_agents
        self.normaliser = Normaliser(column_scalings(spec, config.obs), spec.groups)
        self.encoder = Encoder("obs", spec.obs_images, config)
        self.mlp = MLP(config.widths, config)
        self.hidden = keras.layers.Dense(config.hidden_size)
        self.built = True

    def call(self, teams: Tensors, training: bool = False) -> Tensor:
        rows = {key: merge_leading(value) for key, value in ops.select(teams, "obs").items()}
        if "obs" in rows:
            agent = tf.tile(tf.range(self._agents), tf.shape(teams["obs"])[:1])
            rows["obs"] = self.normaliser(rows["obs"], agent)
        features = self.encoder(rows, training=training)
        parts = [tf.reshape(features, [-1, self._agents * features.shape[1]])]
        parts += [tf.cast(teams[key], tf.float32) for key in ("alive", "acting") if key in teams]
        return _rescaled(self.hidden(self.mlp(tf.concat(parts, axis=1))))


class Dynamics(keras.layers.Layer):
    """A hidden state `[R, H]` and a joint action `[R]` to the next state and the reward's logits."""

    def __init__(self, joint: JointActions, config: MuZeroSettings) -> None:
        super().__init__()
        self._codes = joint.codes
        self.mlp = MLP(config.widths, config)
        self.hidden = keras.layers.Dense(config.hidden_size)
        self.reward = _support_head(config.support)
        self.built = True

    def call(self, hidden: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        x = self.mlp(tf.concat([hidden, tf.gather(self._codes, action)], axis=1))
        return _rescaled(self.hidden(x)), self.reward(x)


class Prediction(keras.layers.Layer):
    """A hidden state `[R, H]` to the logits of the joint action `[R, J]` and of the value `[R, 2S + 1]`."""

    def __init__(self, joint: JointActions, config: MuZeroSettings) -> None:
        super().__init__()
        self.mlp = MLP(config.widths, config)
        self.policy = keras.layers.Dense(joint.size, kernel_initializer="zeros")
        self.value = _support_head(config.support)
        self.built = True

    def call(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        x = self.mlp(hidden)
        return self.policy(x), self.value(x)


class MuZeroNetwork(AgentNetwork):
    """The model that the search runs in. Each of its inputs is for a whole team.

    Attributes:
        input_layout: The inputs of `initial_inference`, for one team.
    """

    about = "Each row is one team, or one node of a search. Any number of rows may go in one call."
    meanings = {
        "obs": "Each agent's observation: flat, unscaled and padded with zeros; zeros if it is dead or "
        "waiting.",
        "obs_image": "An image that each agent sees, as [agents, height, width, channels].",
        "alive": "Whether each agent is in the episode.",
        "acting": "Whether it is each agent's turn.",
        "hidden": "A state of the model: a `root_hidden` or a `next_hidden`.",
        "action": "The joint action: all agents' choices as one number, in which the last counts fastest.",
        "reward": "The team's reward for that action, as the learner saw it.",
        "root_hidden": "The model's state for these observations.",
        "root_logits": "The prior over joint actions in that state. Not masked.",
        "root_value": "The team's discounted return from that state.",
        "next_hidden": "The model's state after the action.",
        "next_logits": "The prior over joint actions in that state.",
        "next_value": "The team's discounted return from that state.",
    }

    def __init__(self, config: MuZeroSettings, spec: TeamSpec) -> None:
        super().__init__(spec)
        self.joint = JointActions(spec)
        flags = {"alive": spec.n_agents > 1, "acting": spec.turn_based}
        self.input_layout = ops.select(
            spec.observation_layout(), "obs", *(key for key in flags if flags[key])
        )
        self._node_layout: dict[str, Any] = {
            "hidden": ((config.hidden_size,), np.dtype(np.float32)),
            "action": ((), np.dtype(np.int32)),
        }
        self.representation = Representation(spec, config)
        self.dynamics = Dynamics(self.joint, config)
        self.prediction = Prediction(self.joint, config)
        self.absence_moments = Moments([spec.n_agents])
        for call, layout, _ in self.functions().values():  # which creates the weights
            call({key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in layout.items()})

    def functions(self) -> dict[str, Function]:
        return {
            "initial_inference": Function(self.initial_inference, self.input_layout),
            "recurrent_inference": Function(self.recurrent_inference, self._node_layout),
        }

    def facts(self) -> dict[str, Any]:
        """Mark the agents that were alive at every step observed so far."""
        always = (self.absence_moments.count.numpy() > 0) & (self.absence_moments.mean.numpy() == 0)
        return {"always_present": [self.spec.agents[i] for i in np.flatnonzero(always)]}

    def make_valid(self, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
        if "action" in inputs:
            inputs["action"][:] = rng.integers(self.joint.size, size=len(inputs["action"]))

    def initial_inference(self, teams: Tensors) -> Tensors:
        """Give the observations' `root_hidden [R, H]`, `root_logits [R, J]` and `root_value [R]`."""
        return self._predicted("root", self.representation(teams))

    def recurrent_inference(self, nodes: Tensors) -> Tensors:
        """Give the same, as `next_`, after `hidden` and `action`, and the `reward [R]` on the way."""
        hidden, reward = self.dynamics(nodes["hidden"], nodes["action"])
        return self._predicted("next", hidden) | {"reward": ops.from_support(reward)}

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        alive = merge_leading(batch[ops.presence_key(self.spec)][:, :-1])
        real = tf.reshape(batch["mask"], [-1, 1])
        self.absence_moments.update(~alive, real)
        if "obs" in batch:
            self.representation.normaliser.observe(merge_leading(batch["obs"][:, :-1]), alive & real)

    def _predicted(self, prefix: str, hidden: Tensor) -> Tensors:
        logits, value = self.prediction(hidden)
        return {
            f"{prefix}_hidden": hidden,
            f"{prefix}_logits": logits,
            f"{prefix}_value": ops.from_support(value),
        }


def _rescaled(hidden: Tensor) -> Tensor:
    """Scale each row to run from −1 to 1. From 0 to 1, its mean would drown the action that joins it."""
    shifted = hidden - tf.reduce_min(hidden, axis=1, keepdims=True)
    return shifted * (2 / (tf.reduce_max(shifted, axis=1, keepdims=True) + 1e-5)) - 1


def _support_head(size: int) -> keras.layers.Layer:
    """Make a head that starts near 0 for any input, so that no updates are spent on the far ends."""
    bias = -np.abs(np.arange(-size, size + 1, dtype=np.float32)).clip(max=10)
    return keras.layers.Dense(
        len(bias), kernel_initializer="zeros", bias_initializer=lambda shape, dtype: bias
    )
