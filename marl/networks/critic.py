"""Each agent's estimate of the team's return."""

from __future__ import annotations

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.policy import PolicyConfig
from marl.kernels.packing import Packing
from marl.kernels.parts import Lookup
from marl.networks.encoders import MLP, Encoder
from marl.networks.groups import Groups, merge_leading, split_leading
from marl.networks.normalisers import Moments
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork
from marl_envs import TeamSpec

_HORIZON = 100_000  # steps that the value statistics look back over: returns grow as the policy improves


class ValueNetwork(keras.layers.Layer):
    """A critic with its heads, which are shared among agents as the actor is. It runs in the learner only."""

    def __init__(self, spec: TeamSpec, config: PolicyConfig) -> None:
        super().__init__()
        self._groups = Groups(spec, config.sharing)
        self._build_layers(spec, config)
        self.heads = [keras.layers.Dense(1, kernel_initializer="zeros") for _ in self._groups.members]
        self.moments = Moments([]) if config.normalise_values else None
        self.built = True

    def call(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool = False
    ) -> Tensor:
        """Values `[B, T, N]` in the critic's own units, given the actor's `hidden [B, T, N, H]`."""
        features = self._features(batch, actor, packing.pack(hidden), packing, training)
        values = [
            tf.reshape(head(x), [-1, len(members)])
            for head, x, members in zip(self.heads, features, self._groups.members, strict=True)
        ]
        return packing.unpack(self._groups.join(values))

    def units(self) -> tuple[Tensor, Tensor]:
        """The offset and the scale that turn the critic's values into returns."""
        if self.moments is None:
            return 0.0, 1.0
        std = tf.maximum(self.moments.std(), 1e-2)
        return tf.cast(self.moments.mean, tf.float32), tf.cast(std, tf.float32)

    def observe_returns(self, returns: Tensor, mask: Tensor) -> None:
        """Follow `returns [B, T, N]`, and rescale the heads to keep each value (van Hasselt et al. 2016)."""
        if self.moments is None:
            return
        old_offset, old_scale = self.units()
        self.moments.update(tf.reshape(tf.reduce_mean(returns, -1), [-1]), tf.reshape(mask, [-1]), _HORIZON)
        offset, scale = self.units()
        for head in self.heads:
            head.kernel.assign(head.kernel * (old_scale / scale))
            head.bias.assign((head.bias * old_scale + old_offset - offset) / scale)

    def _build_layers(self, spec: TeamSpec, config: PolicyConfig) -> None:
        raise NotImplementedError

    def _features(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool
    ) -> Iterator[Tensor]:
        """For each group of n agents `[R * n, F]`, given the actor's packed `hidden [R, N, H]`."""
        raise NotImplementedError


class BuiltInCritic(ValueNetwork):
    """`shared` is a head on the actor's features, and `obs` and `state` are networks of their own.

    Those also read a recurrent actor's state, without training it: a value must know what the policy
    remembers.
    """

    def observe(self, batch: Tensors) -> None:
        if self.state is not None:
            self.state.observe(batch)

    def _build_layers(self, spec: TeamSpec, config: PolicyConfig) -> None:
        self._kind, self._recurrent, self._turn_based = config.critic, config.core != "none", spec.turn_based
        at_least_two = (config.widths + [config.hidden_size] * 2)[: max(2, len(config.widths))]
        widths = [] if self._kind == "shared" else at_least_two
        self.state = StateEncoder(spec, config) if self._kind == "state" else None
        self.encoder = Encoder("obs", spec.obs_images, config) if self._kind == "obs" else None
        self.mlps = [MLP(widths, config) for _ in self._groups.members]

    def _features(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool
    ) -> Iterator[Tensor]:
        groups, n = self._groups, hidden.shape[1]
        if self._kind == "shared":
            yield from (merge_leading(groups.take(hidden, g)) for g in range(len(self.mlps)))
            return
        steps = actor.packed_inputs(batch, packing)
        parts = [tf.stop_gradient(hidden)] if self._recurrent else []  # each [R, N, ...]
        if self.encoder is not None:
            rows = {key: merge_leading(value) for key, value in steps.items()}
            parts.append(split_leading(self.encoder(rows, training=training), hidden))
        if self.state is not None:
            state = self.state.rows(batch, packing)
            parts.append(Lookup(state, tf.tile(tf.range(tf.shape(state)[0])[:, None], [1, n])))
        if n > 1:
            parts.append(Lookup(np.eye(n, dtype=np.float32), steps["agent"]))
        if self._turn_based:
            parts.append(tf.cast(steps["acting"], tf.float32)[..., None])

        def of_group(part: Tensor | Lookup, g: int) -> Tensor | Lookup:
            if isinstance(part, Lookup):
                return Lookup(part.table, of_group(part.indices, g))
            return merge_leading(groups.take(part, g))

        for g, mlp in enumerate(self.mlps):
            yield mlp.over_parts([of_group(part, g) for part in parts], n)
