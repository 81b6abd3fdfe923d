"""Let a model play for another team than the one that it was trained on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.agents.actor import Model
from marl.errors import TiedToSize
from marl_envs import TeamSpec
from marl_envs.codec.resize import entity_counts, with_agents, with_entities
from marl_envs.spec import Arrays


def for_team(
    model: Model, spec: TeamSpec, stand_ins: Mapping[Any, int], entities: Mapping[str, int]
) -> tuple[Model, TeamSpec]:
    """Adapt a model and its spec to these agents and numbers of entities, or raise TiedToSize.

    Args:
        spec: The team that `model` was trained on.
        stand_ins: For each agent's name, the index in `spec` of the agent that it is like.
    """
    counts = entity_counts(spec) | dict(entities)
    ties = model.facts().get("tied_by")
    changed = {
        "agents": sorted(stand_ins.values()) != list(range(spec.n_agents)),
        "entities": counts != entity_counts(spec),
    }
    for what in filter(changed.get, changed):
        if ties is None or ties[what]:
            raise TiedToSize(ties and ties[what])
    resized = model.resized(len(stand_ins), counts) if any(changed.values()) else model
    return StandIns(resized, list(stand_ins.values())), with_agents(with_entities(spec, counts), stand_ins)


class StandIns:
    """Wraps a `Model`, and maps its input `agent` from the new team's indices to the trained team's."""

    def __init__(self, model: Model, indices: list[int]) -> None:
        self._model = model
        self.indices = np.array(indices, np.int32)
        self.layouts = model.layouts

    def call(self, function: str, inputs: Arrays) -> Arrays:
        own = {"agent": self.indices[inputs["agent"]]} if "agent" in inputs else {}
        return self._model.call(function, inputs | own)

    def facts(self) -> dict[str, Any]:
        return self._model.facts()

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> Model:
        return self._model.resized(n_agents, entities)
