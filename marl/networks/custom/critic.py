"""The value network around a `Critic`."""

from __future__ import annotations

from collections.abc import Iterator

import tensorflow as tf

from marl.batch import Tensor, Tensors, history_layout, select
from marl.config.policy import PolicyConfig
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.networks import scope
from marl.networks.critic import ValueNetwork
from marl.networks.custom.inputs import TeamInputs
from marl.networks.custom.public import CriticInputs
from marl.networks.custom.tower import first_call, shape_fault
from marl.networks.groups import merge_leading
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork, packed_steps
from marl.parts import CRITICS
from marl_envs import TeamSpec


class CustomCritic(ValueNetwork):
    """One `Critic` serves the whole team. It is built on its first call, when the inputs' sizes are known."""

    def observe(self, batch: Tensors) -> None:
        self.inputs.observe(batch)
        self.state.observe(batch)

    def _build_layers(self, spec: TeamSpec, config: PolicyConfig) -> None:
        self._spec, self._name, self._args = spec, config.critic or "", config.critic_args
        self._keys = (*select(spec.observation_layout(), "obs", "alive", "acting"), *history_layout(spec))
        self.inputs, self.state = TeamInputs(spec, config), StateEncoder(spec, config)
        self.network, self._width = None, 0

    def _features(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool
    ) -> Iterator[Tensor]:
        n, counts = self._spec.n_agents, self.inputs.counts
        steps = self.inputs.scaled(packed_steps(batch, packing, self._keys, n), counts)
        seen = self.inputs.named(steps, counts, scope.progress(), training)
        inputs = CriticInputs(
            *seen, packing.pack(self.state(batch, packing=packing)), tf.stop_gradient(hidden)
        )
        if self.network is None:
            self.network = CRITICS.build(self._name, self.inputs.describe(seen), self._args)
            self._try_out(inputs)
        with scope.counting((lambda: packing.pack(packing.present())) if training else None):
            features = self.network(inputs, training=training)
        features = tf.tile(features, [1, n, 1]) if features.shape[1] == 1 else features
        features = tf.ensure_shape(features, [None, n, self._width])
        yield from (merge_leading(self._groups.take(features, g)) for g in range(len(self.heads)))

    def _try_out(self, inputs: CriticInputs) -> None:
        critic, (rows, n) = self.network, inputs.alive.shape
        assert critic is not None
        with scope.counting(None):
            features = first_call(f"critic {self._name}", critic, lambda: critic(inputs))
        if fault := shape_fault(features, (rows, n), (rows, 1)):
            raise InputError(
                f"The critic {self._name} {fault}. Return features [..., N, F], or [..., 1, F] for one value "
                "for the team. The last layer is added for you."
            )
        self._width = features.shape[-1]
