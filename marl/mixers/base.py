"""What a mixer is built from and called with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from marl.batch import Tensor
from marl.networks import scope


@dataclass(frozen=True, kw_only=True)
class MixerSpec:
    """The sizes N, A, S and H of `MixerInputs`."""

    n_agents: int
    n_actions: int
    state_size: int
    hidden_size: int


class MixerInputs(NamedTuple):
    """The leading axes "..." are batch and time. Their sizes vary from call to call."""

    chosen_q: Tensor
    """`[..., N]`: each agent's value of its action; 0 for a dead agent."""
    q: Tensor
    """`[..., N, A]`: each agent's value of every action, illegal ones included; 0 for a dead agent."""
    actions: Tensor
    """`[..., N]`, int32."""
    legal: Tensor
    """`[..., N, A]`, bool. On a real step each agent has a legal action."""
    alive: Tensor
    """`[..., N]`: 1.0 or 0.0."""
    hidden: Tensor
    """`[..., N, H]`: the features that each agent's values are computed from."""
    state: Tensor
    """`[..., S]`."""
    mask: Tensor
    """`[...]`: 1.0, or 0.0 on padding."""

    @property
    def progress(self) -> Tensor:
        """A number that runs from 0 to 1 over the run."""
        return scope.progress()


class Mixer(scope.Logging):
    """Subclass this, and write `call`. Further arguments of `__init__` come from `mixer_args`.

    A mixer adds a loss of its own with `add_loss`. The target copy's are dropped.
    """

    def __init__(self, spec: MixerSpec) -> None:
        super().__init__()
        self.spec = spec

    def call(self, inputs: MixerInputs) -> Tensor:
        """Return the team's value `[...]`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method call(self, inputs).")
