"""The gradient steps that make up an update."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from marl.batch import Tensors
from marl.networks.weights import Variables

LossFunction = Callable[[Tensors], Any]  # which gives whatever `as_loss` takes

_OF_A_GROUP = re.compile(r"agent/(?:towers|log_std)/(\d+)")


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


@dataclass(frozen=True)
class Turn(Stage):
    """A stage of one group of agents. The groups take their turns in a new order in each update.

    Its optimizer is its own, so no momentum moves the group during the turn of another.
    On fresh experience a turn lasts for all the round's epochs. On replay it is one step.
    """

    group: int = 0


def trained_by(stage: Stage, variables: Variables) -> Variables:
    """Those of a learner's variables that a stage trains."""

    def is_its_own(name: str) -> bool:
        owner = _OF_A_GROUP.match(name)
        if owner and isinstance(stage, Turn):
            return int(owner[1]) == stage.group
        return name.partition("/")[0] in stage.networks

    return {name: v for name, v in variables.items() if v.trainable and is_its_own(name)}
