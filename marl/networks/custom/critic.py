"""The value network around a `Critic`."""

from __future__ import annotations

from collections.abc import Iterator

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors, history_layout, select
from marl.config.common import Config
from marl.config.policy import PolicyConfig
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.networks import scope
from marl.networks.critic import ValueNetwork
from marl.networks.custom.inputs import TeamInputs
from marl.networks.custom.public import Critic, CriticInputs, NetworkInputs, NetworkSpec
from marl.networks.custom.tower import first_call, shape_fault
from marl.networks.groups import merge_leading
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork, packed_steps
from marl.parts import CRITICS
from marl_envs import TeamSpec


class CriticViews(keras.layers.Layer):
    """Turns a batch into a critic's inputs, with running statistics of its own."""

    def __init__(self, spec: TeamSpec, config: Config) -> None:
        super().__init__()
        self._n_agents = spec.n_agents
        self._keys = (*select(spec.observation_layout(), "obs", "alive", "acting"), *history_layout(spec))
        self.inputs, self.state = TeamInputs(spec, config), StateEncoder(spec, config)
        self.built = True

    def observe(self, batch: Tensors) -> None:
        self.inputs.observe(batch)
        self.state.observe(batch)

    def of(self, batch: Tensors, hidden: Tensor, packing: Packing, training: bool) -> CriticInputs:
        """The inputs at the packed steps, given the actor's features there, `hidden [R, N, H]`."""
        counts = self.inputs.counts
        steps = self.inputs.scaled(packed_steps(batch, packing, self._keys, self._n_agents), counts)
        seen = self.inputs.named(steps, counts, scope.progress(), training)
        return CriticInputs(*seen, self.state.rows(batch, packing), tf.stop_gradient(hidden))

    def describe(self, inputs: CriticInputs) -> NetworkSpec:
        """The spec of a critic that will get inputs like these."""
        return self.inputs.describe(NetworkInputs(*inputs[: len(NetworkInputs._fields)]))


class CustomCritic(ValueNetwork):
    """One `Critic` serves the whole team. It is built on its first call, when the inputs' sizes are known."""

    def observe(self, batch: Tensors) -> None:
        self.views.observe(batch)

    def _build_layers(self, spec: TeamSpec, config: PolicyConfig) -> None:
        self._n_agents, self._name, self._args = spec.n_agents, config.critic or "", config.critic_args
        self.views = CriticViews(spec, config)
        self.network, self._width = None, 0

    def _features(
        self, batch: Tensors, actor: TeamNetwork, hidden: Tensor, packing: Packing, training: bool
    ) -> Iterator[Tensor]:
        n, inputs = self._n_agents, self.views.of(batch, hidden, packing, training)
        if self.network is None:
            self.network = CRITICS.build(self._name, self.views.describe(inputs), self._args)
            self._width = checked_critic(self.network, self._name, inputs)
        with scope.counting(packing.real_rows if training else None):
            features = self.network(inputs, training=training)
        features = tf.tile(features, [1, n, 1]) if features.shape[1] == 1 else features
        features = tf.ensure_shape(features, [None, n, self._width])
        yield from (merge_leading(self._groups.take(features, g)) for g in range(len(self.heads)))


def checked_critic(critic: Critic, name: str, inputs: CriticInputs) -> int:
    """The width of a user's critic's features. One that fails, or gives another shape, is refused."""
    rows, n = inputs.alive.shape
    with scope.counting(None):
        features = first_call(f"critic {name}", critic, lambda: critic(inputs))
    if fault := shape_fault(features, (rows, n), (rows, 1)):
        raise InputError(
            f"The critic {name} {fault}. Return features [..., N, F], or [..., 1, F] for one value "
            "for the team. The last layer is added for you."
        )
    return int(features.shape[-1])
