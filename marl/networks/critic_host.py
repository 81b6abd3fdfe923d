"""Runs a `Critic`: prepares its inputs and adds the last layer. Only the learner uses it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors, once
from marl.errors import InputError
from marl.kernels.backend import packing_of
from marl.kernels.hoisting import hoisted
from marl.networks import scope
from marl.networks.base import Critic, CriticInputs
from marl.networks.groups import Groups, merge_leading
from marl.networks.inputs import ObservationScaler, obs_encoder
from marl.networks.normalisers import Moments
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork
from marl.networks.tower import first_call, shape_fault
from marl.parts import CRITICS
from marl_envs import TeamSpec

_HORIZON = 100_000  # steps that the value statistics look back over: returns grow as the policy improves
_LEAST_SCALE = 1e-2  # of returns, in standardised rewards


class TeamCritic(keras.layers.Layer):
    """Holds one critic, or several that read the same inputs. They are built on the first call.

    Args:
        config: The run's settings. A user's class under the key `critic` replaces the `built_in` one.
        built_in: The algorithm's own critic. By default, the one that the key `critic` names.
        count: The number of critics.
        outputs: The width of each one's last layer.
        sharing: Which agents share a last layer and, if the critic is `agentwise`, all of it.
        gain: The scale of the last layer's initial weights.

    Attributes:
        takes_joint: Whether `values` may be given a `Joint`.
    """

    def __init__(
        self,
        config: Any,
        spec: TeamSpec,
        built_in: type[Critic] | None = None,
        *,
        count: int = 1,
        outputs: int = 1,
        sharing: str = "all",
        gain: float = 0.3,
    ) -> None:
        super().__init__()
        self._config = config
        self._spec = spec
        self._built_in = None if ":" in (config.critic or "") else built_in
        self._kind: type[Critic] = self._built_in or CRITICS.load(config.critic)
        self.takes_joint: bool = vars(self._kind).get("takes_joint", False)
        self._groups = Groups(spec, sharing)
        self._count = count
        reads_obs = "obs" in self._kind.reads
        self.inputs = (
            ObservationScaler(spec, config, True) if reads_obs and self._kind.pools_entities else None
        )
        self.encoder = obs_encoder(spec, config) if reads_obs else None
        self.state = StateEncoder(spec, config) if "state" in self._kind.reads else None
        self.networks: list[Critic] = []
        self.heads = [_head(outputs, gain) for _ in range(count * len(self._groups.members))]
        self.built = True

    def values(
        self, batch: Tensors, actor: TeamNetwork, actions: Mapping[str, Tensor] = {}, training: bool = False
    ) -> Tensor:
        """Return the values `[B, t, n, count * outputs]` at a batch's observations, where n is N or 1.

        Args:
            actor: The agents' network, whose features the critic may read.
            actions: Arrays `[B, t, N, U]` that join `inputs.extras`. With `[B, t, K, N, U]`, each of K
                alternatives is valued, and the result has that axis too.
        """
        packing = packing_of(batch)
        seen = once(batch, (id(self), id(actor), training), lambda: self._inputs(batch, actor, training))
        packed = tf.nest.map_structure(packing.pack, dict(actions))
        alternatives = next((x.shape[1] for x in tf.nest.flatten(packed) if x.shape.rank == 4), None)
        if alternatives:
            packed = {name: merge_leading(x) for name, x in packed.items()}
            seen = _repeated(seen, alternatives)
        with scope.counting(packing.real_rows if training else None):
            values = self._run(seen._replace(extras=seen.extras | packed), actor, training)
        if alternatives:
            values = tf.reshape(values, [-1, alternatives, *values.shape[1:]])
        return packing.unpack(values)

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations and states to the running statistics."""
        for layer in (self.inputs, self.state):
            if layer is not None:
                layer.observe(batch)

    def _inputs(self, batch: Tensors, actor: TeamNetwork, training: bool) -> CriticInputs:
        steps = actor.packed_inputs(batch)
        if self.inputs is not None and "obs" in batch:
            raw = packing_of(batch).pack(batch["obs"])
            steps = steps | self.inputs.scaled(raw, steps["agent"], actor.counts)
        if "obs" not in self._kind.reads:
            steps = {key: x for key, x in steps.items() if not key.startswith("obs")}
        seen = actor.inputs.named(steps, actor.counts, self.encoder, scope.progress(), training)
        state = seen.alive[:, :0] if self.state is None else self.state.packed(batch)
        _, hidden = actor.packed_outputs(batch, training or actor.has_trained_on(batch))
        return CriticInputs(*seen, state, self._gated(hidden))

    def _gated(self, hidden: Tensor) -> Tensor:
        """Let gradients into the actor's features if the critic trains them, and its head start is over."""
        if not self._kind.trains_actor:
            return tf.stop_gradient(hidden)
        config = self._config
        if not config.critic_head_start:
            return hidden
        is_over = scope.progress() > config.critic_head_start / config.horizon
        return tf.where(is_over, hidden, tf.stop_gradient(hidden))

    def _run(self, inputs: CriticInputs, actor: TeamNetwork, training: bool) -> Tensor:
        """Run the critics and their heads, and return the values `[R, n, count * outputs]`."""
        groups = self._groups
        n_groups = len(groups.members)
        instances = n_groups if self._kind.agentwise else 1  # in each of the `count` critics
        if not self.networks:
            self._build(inputs, actor, instances)
        values = []
        for i in range(self._count):
            networks = self.networks[i * instances : (i + 1) * instances]
            if instances > 1:
                features = [net(self._share(inputs, g), training=training) for g, net in enumerate(networks)]
            else:
                features = list(self._by_group(networks[0](inputs, training=training)))
            heads = self.heads[i * n_groups : (i + 1) * n_groups]
            values.append(groups.join([head(x) for head, x in zip(heads, features, strict=True)]))
        return tf.concat(values, axis=-1)

    def _share(self, inputs: CriticInputs, group: int) -> CriticInputs:
        """Return the inputs of one group's agents."""
        shared = {"state": inputs.state, "progress": inputs.progress}
        own = {name: x for name, x in inputs._asdict().items() if name not in shared}
        return CriticInputs(**tf.nest.map_structure(lambda x: self._groups.take(x, group), own), **shared)

    def _by_group(self, features: Tensor) -> Sequence[Tensor]:
        if len(self._groups.members) > 1 and features.shape[1] == 1:
            features = tf.tile(features, [1, self._spec.n_agents, 1])
        return [self._groups.take(features, group) for group in range(len(self._groups.members))]

    def _build(self, inputs: CriticInputs, actor: TeamNetwork, instances: int) -> None:
        name = self._config.critic
        rows, n = inputs.alive.shape
        for i in range(self._count * instances):
            members = self._groups.members[i % instances] if instances > 1 else range(n)
            spec = actor.inputs.describe(inputs, members)
            built_in = self._built_in
            critic = built_in(spec) if built_in else CRITICS.build(name, spec, self._config.critic_args)
            with scope.counting(None):
                features = first_call(f"critic {name}", critic, inputs)
            if fault := shape_fault(features, (rows, n), (rows, 1)):
                raise InputError(
                    f"The critic {name} {fault}. Return features [..., N, F], or [..., 1, F] for one value "
                    "for the team. The last layer is added for you."
                )
            self.networks.append(critic)


class ValueCritic(TeamCritic):
    """Estimates each agent's return. With `normalise_values` it predicts that in running standard units."""

    def __init__(self, config: Any, spec: TeamSpec, sharing: str | None = None) -> None:
        super().__init__(config, spec, sharing=sharing or config.sharing, gain=0.0)
        self.moments = Moments([]) if config.normalise_values else None

    def state_values(self, batch: Tensors, actor: TeamNetwork, training: bool = False) -> Tensor:
        """Return the values `[B, t, N]`, in the units of the returns."""

        def compute() -> Tensor:
            values = tf.squeeze(self.values(batch, actor, training=training), -1)
            if values.shape[2] != self._spec.n_agents:
                values = tf.tile(values, [1, 1, self._spec.n_agents])
            return values * self.scale() + self._steady(self._offset)

        return once(batch, (id(self), "values", training), compute)

    def scale(self) -> Tensor:
        """Return the running standard deviation of the returns, which is the critic's own unit."""
        return self._steady(self._scale)

    def observe_returns(self, returns: Tensor, mask: Tensor) -> None:
        """Update the statistics of `returns [B, T, N]`, and rescale the heads so that no value changes.

        This is PopArt (van Hasselt et al. 2016).
        """
        if self.moments is None:
            return
        old_offset = self._offset()
        old_scale = self.scale()
        self.moments.update(tf.reshape(tf.reduce_mean(returns, -1), [-1]), tf.reshape(mask, [-1]), _HORIZON)
        offset = self._offset()
        scale = self.scale()
        for head in self.heads:
            head.kernel.assign(head.kernel * (old_scale / scale))
            head.bias.assign((head.bias * old_scale + old_offset - offset) / scale)

    def _steady(self, statistic: Callable[[], Tensor]) -> Tensor:
        """Compute a statistic once for all of a round's steps, unless a target's sync may change it."""
        return statistic() if self._config.target else hoisted(statistic)

    def _scale(self) -> Tensor:
        if self.moments is None:
            return 1.0
        return tf.cast(tf.maximum(self.moments.std(), _LEAST_SCALE), tf.float32)

    def _offset(self) -> Tensor:
        return 0.0 if self.moments is None else tf.cast(self.moments.mean, tf.float32)


def _head(outputs: int, gain: float) -> keras.layers.Layer:
    initializer = keras.initializers.VarianceScaling(gain**2) if gain else "zeros"
    return keras.layers.Dense(outputs, kernel_initializer=initializer)


def _repeated(inputs: CriticInputs, times: int) -> CriticInputs:
    if times == 1:
        return inputs
    return tf.nest.map_structure(lambda x: tf.repeat(x, times, axis=0) if x.shape.rank else x, inputs)
