"""A network as a model that an actor can call, and the copy of it that explores."""

from __future__ import annotations

from collections.abc import Mapping
from weakref import WeakValueDictionary

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.errors import NotFinite
from marl.kernels.backend import choose_backend
from marl.kernels.compiled import Compiled
from marl.networks import weights
from marl.networks.agent import AgentNetwork
from marl.parts import naming
from marl.runtime.settings import own_settings
from marl_envs.spec import Arrays

_first_alike: WeakValueDictionary[str, NetworkModel] = WeakValueDictionary()


class NetworkModel:
    """Runs a network's functions on NumPy arrays. It follows the protocol `Model`.

    Unless the network is `eager`, each function is traced on its first call. The traces stay with it.

    Args:
        learns: Whether the weights may still change, so that a `resized` copy has to follow them.
        like: A key for networks that differ in their variables' values alone. They share their traces.
    """

    def __init__(
        self, network: AgentNetwork, kernels: str = "plain", learns: bool = True, like: str | None = None
    ) -> None:
        eager = network.eager
        self._network = network
        self._kernels = kernels
        self._learns = learns
        self.facts = network.facts
        backend = choose_backend(kernels).outer
        backend.adopt(network)
        functions = network.functions()
        self.layouts = {name: function.inputs for name, function in functions.items()}
        compiled = {name: Compiled(backend.active()(f.call), eager=eager) for name, f in functions.items()}
        traces = network.__dict__.setdefault("_traces", {})  # beyond the reach of Keras's tracking
        self._compiled = traces.setdefault((backend.name, eager), compiled)
        first = _first_alike.setdefault(like, self) if like else self
        if first is not self:
            self._borrow_traces(first)

    def call(self, function: str, inputs: Arrays) -> Arrays:
        own_code = self._network.own_code
        if not own_code:
            return self._compiled[function](inputs)
        with naming(own_code, "while acting"):
            outputs = self._compiled[function](inputs)
        if not np.isfinite(outputs.get("scores", 0.0)).all():
            raise NotFinite(
                f"{' or '.join(own_code)} gives NaN or infinite scores while acting. Look there for a "
                "logarithm, a root or a division at 0; `eager: true` lets a debugger in."
            )
        return outputs

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> NetworkModel:
        with own_settings():
            network = self._network.resized(n_agents, entities)
        if network is self._network:
            return self
        return _Follower(network, self) if self._learns else NetworkModel(network, self._kernels, False)

    def _borrow_traces(self, lender: NetworkModel) -> None:
        theirs = weights.named_variables(lender._network)
        pairs = [(theirs[name], own) for name, own in weights.named_variables(self._network).items()]
        for name, compiled in self._compiled.items():
            compiled.borrow(lender._compiled[name], pairs)


class _Follower(NetworkModel):
    """Runs a `network` for another team, and takes on the weights of its `source` before each call."""

    def __init__(self, network: AgentNetwork, source: NetworkModel) -> None:
        super().__init__(network, source._kernels)
        self._source = source
        latest = weights.named_variables(source._network)
        own = weights.named_variables(network)
        self._follow = Compiled(lambda inputs: weights.copy(latest, own))

    def call(self, function: str, inputs: Arrays) -> Arrays:
        self._follow({})
        return super().call(function, inputs)

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> NetworkModel:
        return self._source.resized(n_agents, entities)


class ExploreCopy:
    """Keeps `network` at the weights that `source` had `delay` syncs ago, with noise if asked."""

    def __init__(
        self, source: AgentNetwork, network: AgentNetwork, delay: int, noisy: bool, seed: int
    ) -> None:
        self.network = network
        self._noisy = noisy
        self._seed = seed
        self._source = weights.named_variables(source)
        self._own = weights.named_variables(network)
        self._waiting = [
            {k: tf.Variable(v, trainable=False) for k, v in self._source.items()} for _ in range(delay)
        ]
        self._sync = Compiled(self._assign)

    @property
    def variables(self) -> weights.Variables:
        return weights.named_variables({"explore": self._own, "waiting": self._waiting})

    def sync(self, step: int, noise: float) -> None:
        self._sync({"seed": np.array([self._seed, step], np.int64), "noise": np.float32(noise)})

    def fill(self) -> None:
        """Set the copy, and the delayed weights queued for it, to the source's current weights."""
        for variables in (self._own, *self._waiting):
            weights.copy(self._source, variables)

    def _assign(self, inputs: Tensors) -> None:
        line = [self._own, *self._waiting, self._source]
        for i in range(len(line) - 1):
            weights.copy(line[i + 1], line[i])
        noisy = [variable for variable in self._own.values() if variable.trainable and self._noisy]
        for i, variable in enumerate(noisy):
            seed = tf.ensure_shape(inputs["seed"], [2]) + np.array([i << 32, 0])
            variable.assign_add(inputs["noise"] * tf.random.stateless_normal(variable.shape, seed))
