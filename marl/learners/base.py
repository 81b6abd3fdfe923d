"""A learner states an objective: its networks, targets and losses. An `Updater` then trains it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from marl.batch import Tensors, blank, step_layout
from marl.kernels.backend import active_backend
from marl.kernels.packing import Packing
from marl.learners.loss import Loss
from marl.learners.rewards import Rewards
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate

Networks = dict[str, Any]  # Keras layers by name
LossFunction = Callable[[Tensors], Loss]


@dataclass(frozen=True)
class LearnerSpec:
    """What a learner is built from: the team, the resolved config, and a maker of the agents' network."""

    team: TeamSpec
    config: Any
    agent_network: Callable[[], Any]


@dataclass(frozen=True)
class Stage:
    """One gradient step of an update, with an optimizer of its own.

    Attributes:
        name: Names the stage's metrics and its optimizer's state.
        loss: Maps a batch to a loss for each step. `batch["seed"]` seeds TensorFlow's stateless random ops.
        networks: The names of the networks that it trains.
        lr: Its learning rate, which follows `lr_schedule`. By default it is the run's.
        every: It runs in every so many updates.
    """

    name: str
    loss: LossFunction
    networks: Sequence[str]
    lr: float | None = None
    every: int = 1


class Learner:
    """A subclass writes `loss`, and `build_networks` if it needs more than the agents' network.

    Attributes:
        networks: The trained copy of the networks. "agent" is the agents' own.
        target_networks: The copy that targets bootstrap from, if the algorithm has one.
    """

    networks: Networks
    target_networks: Networks

    def __init__(self, spec: LearnerSpec) -> None:
        self.spec, self.config = spec, spec.config
        self.rewards = Rewards(spec.config.reward, spec.config.gamma)

    def build(self) -> None:
        """Make the copies of the networks."""
        self.networks = self.build_networks()
        self.target_networks = self.build_networks() if self.config.target else {}

    def build_networks(self) -> Networks:
        """One new copy of the networks."""
        return {"agent": self.spec.agent_network()}

    def loss(self, batch: Tensors) -> Loss:
        """The loss of each step of a prepared batch."""
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        """The gradient steps of one update, in their order."""
        return [Stage("", self.loss, list(self.networks))]

    def samples(self, batch: Tensors, loss: LossFunction) -> list[tuple[Tensors, LossFunction]]:
        """The batches, each with its loss, whose gradients add up to that of a stage with this `loss`."""
        return [(batch, loss)]

    def prepare(self, batch: Tensors) -> Tensors:
        """Add what is computed once for all the gradient steps on a batch."""
        return batch

    def observe_targets(self, batch: Tensors) -> None:
        """Update any statistics of what `prepare` added."""

    def example(self) -> Arrays:
        """A small batch with the arrays that this learner is given."""
        team = self.spec.team
        batch = blank(allocate(step_layout(team), 1, 1), size=2, steps=2)
        for key in batch.keys() & {"mask", "legal", "alive", "acting"}:
            batch[key][:] = True
        if self.networks["agent"].memory_size:
            batch["memory"] = np.zeros((2, team.n_agents, self.networks["agent"].memory_size), np.float32)
        batch["weight"] = np.ones((2, 2), np.float32)
        return batch if self.config.passes else batch | {"importance": np.ones(2, np.float32)}

    def packing(self, batch: Tensors, final: bool = True) -> Packing:
        """The batch's real steps and, with `final`, the observation that follows each sequence's last."""
        return active_backend().packing(batch["mask"], final)
