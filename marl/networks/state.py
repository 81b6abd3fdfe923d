"""The global state as a feature vector, for mixers and central critics."""

from __future__ import annotations

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors, once, select
from marl.config.common import Config
from marl.config.sections import Scaling
from marl.kernels.backend import packing_of
from marl.kernels.packing import Packing
from marl.networks.encoders import Encoder
from marl.networks.normalisers import Normaliser, column_scalings
from marl_envs import Image, TeamSpec


class StateEncoder(keras.layers.Layer):
    """The env's state or, where it has none, the joined observations. Images go through a CNN."""

    def __init__(self, spec: TeamSpec, settings: Config) -> None:
        super().__init__()
        self._spec = spec
        self._joined = spec.state_source == "observations"
        n = spec.n_agents
        joined_images = [Image(i.name, (*i.shape[:2], n * i.shape[2]), i.high) for i in spec.obs_images]
        images = joined_images if self._joined else spec.state_images
        self._vector_size = n * spec.obs_size if self._joined else spec.state_size
        scalings: list[Scaling] = [settings.obs] * self._vector_size
        if self._joined:
            scalings = [scaling for agent in column_scalings(spec, settings.obs) for scaling in agent]
        self._only_movers = self._joined and spec.turn_based
        self.normaliser = Normaliser([scalings], [0], keeps_constant=True)
        self.encoder = Encoder("state", images, settings)
        self.projection = keras.layers.Dense(settings.hidden_size, activation="relu") if images else None
        self.size = self._vector_size + (settings.hidden_size if images else 0)
        self.built = True

    def encode(self, batch: Tensors) -> Tensor:
        """Return the state's features `[B, t, S]` at each of a batch's observations."""
        return once(batch, (id(self), "encode"), lambda: packing_of(batch).unpack(self.packed(batch)))

    def packed(self, batch: Tensors) -> Tensor:
        """Return the state's features `[R, S]` at the packed steps."""
        return once(batch, (id(self), "packed"), lambda: self._features(batch, packing_of(batch)))

    def _features(self, batch: Tensors, packing: Packing) -> Tensor:
        seen = select(batch, "obs" if self._joined else "state")
        rows = self._as_state({key: packing.pack(value) for key, value in seen.items()})
        if "state" in rows:
            rows["state"] = self.normaliser(rows["state"], tf.zeros(tf.shape(rows["state"])[:1], tf.int32))
        features = self.encoder(rows)
        if self.projection is not None:
            vector = features[:, : self._vector_size]
            seen = features[:, self._vector_size :]
            features = tf.concat([vector, self.projection(seen)], axis=1)
        return features

    def observe(self, batch: Tensors) -> None:
        if self._vector_size:
            steps = tf.where(batch["mask"])
            vectors = tf.gather_nd(batch["obs" if self._joined else "state"], steps)
            present = tf.ones([tf.shape(steps)[0], 1], tf.bool)
            if self._only_movers:  # an agent that waits for its turn sees zeros
                movers = tf.gather_nd(batch["acting"], steps)[:, None]
                present = tf.repeat(movers, self._spec.obs_size, axis=2)
            self.normaliser.observe(tf.reshape(vectors, [-1, 1, self._vector_size]), present)

    def _as_state(self, rows: Tensors) -> Tensors:
        if not self._joined:
            return rows
        state = {"state": tf.reshape(rows["obs"], [-1, self._vector_size])} if "obs" in rows else {}
        for i in range(len(self._spec.obs_images)):
            state[f"state_image{i}"] = tf.concat(tf.unstack(rows[f"obs_image{i}"], axis=1), axis=-1)
        return state
