"""Several models behind one, so that one actor can play another policy in each env."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.agents.actor import Model
from marl_envs.spec import Arrays


class Switch:
    """Gives each env's rows to that env's own model. It follows the protocol `Model`.

    Attributes:
        models: They all have the first one's inputs and outputs.
        chosen: `[R]`, the index of the model for each env in the next call, whose rows come env by env.
    """

    def __init__(self, first: Model) -> None:
        self.models = [first]
        self.chosen = np.zeros(0, np.intp)
        self.layouts = first.layouts

    def call(self, function: str, inputs: Arrays) -> Arrays:
        if len(self.models) == 1:
            return self.models[0].call(function, inputs)
        rows = len(next(iter(inputs.values())))
        chosen = self.chosen.repeat(rows // len(self.chosen))
        order = chosen.argsort(kind="stable")
        grouped = {key: array.take(order, axis=0) for key, array in inputs.items()}
        ends = np.bincount(chosen).cumsum().tolist()
        results = [
            model.call(function, {key: array[start:end] for key, array in grouped.items()})
            for model, start, end in zip(self.models, [0, *ends], ends, strict=False)
            if start < end
        ]
        places = order.argsort()
        return {
            key: np.concatenate([result[key] for result in results]).take(places, axis=0)
            for key in results[0]
        }

    def facts(self) -> dict[str, Any]:
        return self.models[0].facts()

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> Model:
        (only,) = self.models
        return only.resized(n_agents, entities)
