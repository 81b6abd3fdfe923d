"""MuZero's model of a whole team: representation, dynamics and prediction."""

from __future__ import annotations

import keras
import numpy as np
import tensorflow as tf

from marl.algorithms.muzero.config import MuZeroConfig
from marl.algorithms.muzero.joint import JointActions
from marl.batch import Tensor, Tensors
from marl.networks.encoders import MLP, Encoder
from marl.networks.normalisers import Moments, Normaliser
from marl.networks.team import merge_leading
from marl.ops import supports
from marl_envs import TeamSpec
from marl_envs.spec import Layout


class Representation(keras.layers.Layer):
    """The team's observations `[R, N, ...]` to a hidden state `[R, H]`. The agents share the encoder."""

    def __init__(self, spec: TeamSpec, config: MuZeroConfig) -> None:
        super().__init__()
        self._agents = spec.n_agents
        self.normaliser = Normaliser.for_observations(spec, config.obs)
        self.encoder = Encoder("obs", spec.obs_images, config)
        self.mlp, self.hidden = MLP(config.widths, config), keras.layers.Dense(config.hidden_size)
        self.built = True

    def call(self, teams: Tensors, training: bool = False) -> Tensor:
        rows = {key: merge_leading(value) for key, value in teams.items() if key.startswith("obs")}
        if "obs" in rows:
            agent = tf.tile(tf.range(self._agents), tf.shape(teams["obs"])[:1])
            rows["obs"] = self.normaliser(rows["obs"], agent)
        features = self.encoder(rows, training=training)
        parts = [tf.reshape(features, [-1, self._agents * features.shape[1]])]
        parts += [tf.cast(teams[key], tf.float32) for key in ("alive", "acting") if key in teams]
        return _rescaled(self.hidden(self.mlp(tf.concat(parts, axis=1))))


class Dynamics(keras.layers.Layer):
    """A hidden state `[R, H]` and a joint action `[R]` to the next state and the reward's logits."""

    def __init__(self, joint: JointActions, config: MuZeroConfig) -> None:
        super().__init__()
        self._codes = joint.codes
        self.mlp, self.hidden = MLP(config.widths, config), keras.layers.Dense(config.hidden_size)
        self.reward = _support_head(config.support)
        self.built = True

    def call(self, hidden: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        x = self.mlp(tf.concat([hidden, tf.gather(self._codes, action)], axis=1))
        return _rescaled(self.hidden(x)), self.reward(x)


class Prediction(keras.layers.Layer):
    """A hidden state `[R, H]` to the logits of the joint action `[R, J]` and of the value `[R, 2S + 1]`."""

    def __init__(self, joint: JointActions, config: MuZeroConfig) -> None:
        super().__init__()
        self.mlp = MLP(config.widths, config)
        self.policy = keras.layers.Dense(joint.size, kernel_initializer="zeros")
        self.value = _support_head(config.support)
        self.built = True

    def call(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        x = self.mlp(hidden)
        return self.policy(x), self.value(x)


class MuZeroNetwork(keras.layers.Layer):
    """Stands where other algorithms have a `TeamNetwork`. A row is a whole team, and a search acts on it.

    Attributes:
        input_layout: The inputs of `initial_inference`, for one team.
        recurrent_layout: Those of `recurrent_inference`.
    """

    memory_size = 0

    def __init__(self, spec: TeamSpec, config: MuZeroConfig) -> None:
        super().__init__()
        self.spec, self.search, self.gamma, self.joint = spec, config.search, config.gamma, JointActions(spec)
        wanted = ("obs", *["alive"] * (spec.n_agents > 1), *["acting"] * spec.turn_based)
        self.input_layout = {
            k: entry for k, entry in spec.observation_layout().items() if k.startswith(wanted)
        }
        self.recurrent_layout: Layout = {
            "hidden": ((config.hidden_size,), np.dtype(np.float32)),
            "action": ((), np.dtype(np.int32)),
        }
        self.representation = Representation(spec, config)
        self.dynamics, self.prediction = Dynamics(self.joint, config), Prediction(self.joint, config)
        self.absence_moments = Moments([spec.n_agents])
        self.built = True
        example = {key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()}
        self.recurrent_inference(self.initial_inference(example) | {"action": tf.zeros(1, tf.int32)})

    def initial_inference(self, teams: Tensors) -> Tensors:
        """The `hidden [R, H]` of observations, with its policy's `logits [R, J]` and its `value [R]`."""
        return self._predicted(self.representation(teams))

    def recurrent_inference(self, rows: Tensors) -> Tensors:
        """The same for the state that follows `hidden` and `action`, and the `reward [R]` on the way."""
        hidden, reward = self.dynamics(rows["hidden"], rows["action"])
        return self._predicted(hidden) | {"reward": supports.decode(reward)}

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        alive, real = merge_leading(batch["alive"][:, :-1]), tf.reshape(batch["mask"], [-1, 1])
        self.absence_moments.update(~alive, real)
        if "obs" in batch:
            self.representation.normaliser.observe(merge_leading(batch["obs"][:, :-1]), alive & real)

    def always_present(self) -> list[str]:
        """The agents that were alive at every step observed so far."""
        always = (self.absence_moments.count.numpy() > 0) & (self.absence_moments.mean.numpy() == 0)
        return [self.spec.agents[i] for i in np.flatnonzero(always)]

    def _predicted(self, hidden: Tensor) -> Tensors:
        logits, value = self.prediction(hidden)
        return {"hidden": hidden, "logits": logits, "value": supports.decode(value)}


def _rescaled(hidden: Tensor) -> Tensor:
    """Each row scaled to run from −1 to 1. From 0 to 1, its mean would drown the action that joins it."""
    shifted = hidden - tf.reduce_min(hidden, axis=1, keepdims=True)
    return shifted * (2 / (tf.reduce_max(shifted, axis=1, keepdims=True) + 1e-5)) - 1


def _support_head(size: int) -> keras.layers.Layer:
    """It starts out saying "near 0" to any input, so the first updates are not spent on the far ends."""
    bias = -np.abs(np.arange(-size, size + 1, dtype=np.float32)).clip(max=10)
    return keras.layers.Dense(
        len(bias), kernel_initializer="zeros", bias_initializer=lambda shape, dtype: bias
    )
