"""A learner's plain Python between rounds, and the attributes that it keeps there."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

import numpy as np

from marl.errors import InputError
from marl.learners.base import Learner
from marl.parts import naming
from marl.update.plain import is_plain


class AfterUpdate:
    """Calls a learner's `after_update`, and keeps its plain attributes in checkpoints."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._updates = 0  # at the last call

    def __call__(self, updates: int) -> None:
        """Call the hook, if there have been updates since the last call."""
        if updates > self._updates:
            self._updates = updates
            call_hook(self._learner, updates)

    def state(self) -> dict[str, Any]:
        own = vars(self._learner)
        generators = {name: x for name, x in own.items() if isinstance(x, np.random.Generator)}
        return {
            "updates": self._updates,
            "attributes": plain_attributes(self._learner),
            "generators": {name: x.bit_generator.state for name, x in generators.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._updates = state["updates"]
        vars(self._learner).update(state["attributes"])
        for name, position in state["generators"].items():
            vars(self._learner).setdefault(name, np.random.default_rng()).bit_generator.state = position


def call_hook(learner: Learner, updates: int) -> None:
    """Call `after_update`. Refuse a change that the compiled update would miss, or a checkpoint would."""
    before = {name: (value, _contents(value)) for name, value in vars(learner).items()}
    traced = {name: getattr(learner, name, None) for name in learner.read_in_graph}
    traced = {name: repr(value) for name, value in traced.items() if is_plain(value)}
    with naming(learner.config.own_code, "in after_update"):
        learner.after_update(updates)

    for name in (name for name in traced if repr(getattr(learner, name, None)) != traced[name]):
        raise InputError(
            f"after_update changes self.{name}, which the loss reads. The loss is traced once into a graph, "
            "and would keep the old value. Put it in a layer from extra_networks, as "
            "add_weight(shape=(), trainable=False), and call its `assign`."
        )
    for name, value in vars(learner).items():
        earlier, contents = before.get(name, (None, None))
        has_changed = value is not earlier or _contents(value) != contents
        if has_changed and not (is_plain(value) or isinstance(value, np.random.Generator)):
            raise InputError(
                f"after_update changes self.{name}, a {type(value).__name__} that no checkpoint can hold. "
                "Keep numbers, text, NumPy arrays, or lists of those, or dicts of those by name."
            )


def plain_attributes(learner: Learner) -> dict[str, Any]:
    """Copy the learner's attributes that JSON and NumPy can hold."""
    own = {name: value for name, value in vars(learner).items() if name != "target_networks"}
    return {name: copy.deepcopy(value) for name, value in own.items() if is_plain(value)}


def _contents(value: Any) -> str | None:
    """Describe what a container holds, so that a change in place shows."""
    return repr(value) if isinstance(value, list | dict | set | deque) else None
