"""The action-value network around a `Critic`, which finds the actions among its `extras`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.kernels.packing import Packing
from marl.networks.custom.critic import CriticViews, checked_critic
from marl.networks.custom.public import Critic, CriticInputs, NetworkSpec
from marl.networks.encoders import MLP
from marl.networks.groups import merge_leading, split_leading
from marl.parts import CRITICS
from marl_envs import TeamSpec


class ActionCritic(keras.layers.Layer):
    """Several critics, each with a last layer, over one preprocessing of their inputs.

    Args:
        built_in: Makes the algorithm's own critic, which serves unless the config names a user's.
        count: The number of critics.
        outputs: The width of a last layer.
    """

    def __init__(
        self,
        spec: TeamSpec,
        config: Any,
        built_in: Callable[[NetworkSpec], Critic],
        count: int = 1,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self._config, self._built_in = config, built_in
        self.views = CriticViews(spec, config)
        self.networks: list[Critic] = []  # built on the first call, when the inputs' sizes are known
        small = keras.initializers.VarianceScaling
        self.heads = [keras.layers.Dense(outputs, kernel_initializer=small(0.1)) for _ in range(count)]
        self.built = True

    def observe(self, batch: Tensors) -> None:
        self.views.observe(batch)

    def seen(self, batch: Tensors, hidden: Tensor, packing: Packing, training: bool) -> CriticInputs:
        """All that the critics read but the actions, for the packed steps of a batch."""
        return self.views.of(batch, packing.pack(hidden), packing, training)

    def values(self, seen: CriticInputs, actions: Tensors, training: bool) -> list[Tensor]:
        """Each critic's values `[R, n, outputs]`, with n = N or 1, given `actions [R, N, ...]` by name."""
        inputs = seen._replace(extras=seen.extras | actions)
        if not self.networks:
            self.networks.extend(self._build_one(inputs) for _ in self.heads)
        pairs = zip(self.networks, self.heads, strict=True)
        return [head(network(inputs, training=training)) for network, head in pairs]

    def _build_one(self, inputs: CriticInputs) -> Critic:
        name, spec = self._config.critic or "", self.views.describe(inputs)
        if ":" not in name:
            return self._built_in(spec)
        critic: Critic = CRITICS.build(name, spec, self._config.critic_args)
        checked_critic(critic, name, inputs)
        return critic


class DenseCritic(Critic):
    """Two dense layers over what a subclass `reads` and, where the actors are recurrent, their features."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.mlp = MLP([spec.config.critic_size] * 2, spec.config)
        self.built = True

    def call(self, inputs: CriticInputs) -> Tensor:
        remembered = [inputs.hidden] if self.spec.config.core != "none" else []
        x = self.reads(inputs, [*remembered, *(x for _, x in sorted(inputs.extras.items()))])
        return split_leading(self.mlp(merge_leading(x)), x)

    def reads(self, inputs: CriticInputs, own: list[Tensor]) -> Tensor:
        """`[R, n, F]`. `own` holds each agent's vectors `[R, N, ...]` beside its observation."""
        return tf.concat([inputs.obs, *own], axis=-1)
