"""Each agent's estimate of the team's return."""

from __future__ import annotations

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.policy import PolicyConfig
from marl.kernels.packing import Packing
from marl.networks.encoders import MLP, Encoder
from marl.networks.groups import Groups, merge_leading
from marl.networks.normalisers import Moments
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork
from marl_envs import TeamSpec

_HORIZON = 100_000  # steps that the value statistics look back over: returns grow as the policy improves


class Critic(keras.layers.Layer):
    """Runs in the learner only, shared among agents as the actor is.

    `shared` is a head on the actor's features. `obs` and `state` are networks of their own, which also
    read a recurrent actor's state, without training it: a value must know what the policy remembers.
    """

    def __init__(self, spec: TeamSpec, config: PolicyConfig) -> None:
        super().__init__()
        self._kind, self._recurrent, self._turn_based = config.critic, config.core != "none", spec.turn_based
        self._groups = Groups(spec, config.sharing)
        at_least_two = (config.widths + [config.hidden_size] * 2)[: max(2, len(config.widths))]
        widths = [] if self._kind == "shared" else at_least_two
        self.state = StateEncoder(spec, config) if self._kind == "state" else None
        self.encoder = Encoder("obs", spec.obs_images, config) if self._kind == "obs" else None
        self.mlps = [MLP(widths, config) for _ in self._groups.members]
        self.heads = [keras.layers.Dense(1, kernel_initializer="zeros") for _ in self._groups.members]
        self.moments = Moments([]) if config.normalise_values else None
        self.built = True

    def call(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool = False
    ) -> Tensor:
        """Values `[B, T, N]` in the critic's own units, given the actor's `hidden [B, T, N, H]`."""
        x = self._inputs(batch, actor, packing.pack(hidden), packing, training)
        values = []
        for g, (mlp, head) in enumerate(zip(self.mlps, self.heads, strict=True)):
            own = self._groups.take(x, g)
            values.append(tf.reshape(head(mlp(merge_leading(own))), [-1, own.shape[1]]))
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

    def observe(self, batch: Tensors) -> None:
        if self.state is not None:
            self.state.observe(batch)

    def _inputs(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool
    ) -> Tensor:
        """`[R, N, F]`."""
        if self._kind == "shared":
            return hidden
        n, steps = hidden.shape[1], actor.packed_inputs(batch, packing)
        parts = [tf.stop_gradient(hidden)] if self._recurrent else []
        if self.encoder is not None:
            seen = self.encoder(
                {key: merge_leading(value) for key, value in steps.items()}, training=training
            )
            parts.append(tf.reshape(seen, [-1, n, seen.shape[1]]))
        if self.state is not None:
            parts.append(tf.tile(packing.pack(self.state(batch, packing=packing))[:, None], [1, n, 1]))
        if n > 1:
            parts.append(tf.one_hot(steps["agent"], n))
        if self._turn_based:
            parts.append(tf.cast(steps["acting"], tf.float32)[..., None])
        return tf.concat(parts, axis=-1)
