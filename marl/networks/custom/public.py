"""What a network or a critic is built from and called with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import keras

from marl.batch import Tensor, Tensors
from marl.networks import cores
from marl.networks.custom.recurrence import run_core
from marl.networks.scope import Logging


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """The sizes that a network or a critic is built for.

    Attributes:
        n_agents: N.
        n_actions: The number of an agent's discrete actions; 0 if it has none.
        obs_size: D, the width of `inputs.obs`.
        parts: The shape of each of `inputs.parts` for one agent. A list of entities has `(K, F)`.
        targets: The lists of entities that have an action for each entity.
        config: The run's settings, such as `config.hidden_size`.
    """

    n_agents: int
    n_actions: int
    obs_size: int
    parts: dict[str, tuple[int, ...]]
    targets: tuple[str, ...]
    config: Any


class NetworkInputs(NamedTuple):
    """What the team knows at some steps. The leading axis "..." counts them, and its size varies."""

    obs: Tensor
    """`[..., N, D]`: the whole preprocessed observation, with any images encoded."""
    parts: Tensors
    """Each named observation, preprocessed, as `[..., N, *shape]`. An absent entity is a row of zeros."""
    extras: Tensors
    """`[..., N, k]` each: `agent_id`, `last_action` and `last_reward` if asked for, and `acting` in turns."""
    alive: Tensor
    """`[..., N]`: 1.0 or 0.0."""
    progress: Tensor
    """A number that runs from 0 to 1 over the run."""


class CriticInputs(NamedTuple):
    """The fields of `NetworkInputs`, and what only training knows."""

    obs: Tensor
    parts: Tensors
    extras: Tensors
    alive: Tensor
    progress: Tensor
    state: Tensor
    """`[..., S]`: the env's state, or else the joined observations."""
    hidden: Tensor
    """`[..., N, H]`: the actor's features. No gradient flows into them."""


class Network(Logging):
    """Subclass this, and write `call`. Further arguments of `__init__` come from `network_args`.

    Attributes:
        communicates: Set it to True if an agent's output reads its teammates' inputs.
    """

    communicates: ClassVar[bool] = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def call(self, inputs: NetworkInputs) -> Tensor | tuple[Tensor, Tensors]:
        """Each agent's features `[..., N, F]`, to which the algorithm adds its head.

        With them may come a dict of features `[..., N, K, G]` for lists in `spec.targets`. The action that
        targets an entity is then scored from that entity's features.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method call(self, inputs).")


class Critic(Logging):
    """Subclass this, and write `call`. Further arguments of `__init__` come from `critic_args`."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def call(self, inputs: CriticInputs) -> Tensor:
        """Features `[..., N, F]`, or `[..., 1, F]` for the whole team, to which a value head is added."""
        raise NotImplementedError(f"{type(self).__name__} needs a method call(self, inputs).")


class _Recurrent(keras.layers.Layer):
    _kind: ClassVar[Any]

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    def build(self, x_shape: tuple[int, ...]) -> None:
        self.core = self._kind(x_shape[-1], self.units)

    def call(self, x: Tensor, inputs: NetworkInputs) -> Tensor:
        return run_core(self.core, x, inputs.alive)


class GRU(_Recurrent):
    """A GRU over each agent's steps. The toolkit carries its hidden state, and clears it between episodes.

    `GRU(units)(x, inputs)` maps `x [..., N, D]` to `[..., N, units]`.
    """

    _kind = cores.GRU


class LSTM(_Recurrent):
    """An LSTM over each agent's steps, which is used as `GRU` is."""

    _kind = cores.LSTM
