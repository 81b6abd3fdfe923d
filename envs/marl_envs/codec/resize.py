"""Derives a spec from a given one, with other agents or other numbers of entities."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.codec.graphs import EDGES, LINKS, graph_sizes
from marl_envs.codec.native import stem
from marl_envs.codec.spaces import dotted, leaves, pick
from marl_envs.spec import Part, TeamSpec


def common_parts(spec: TeamSpec) -> list[Part]:
    """List the observation fields that all agents have in the same columns, in column order."""
    own: list[set[Part]] = [set() for _ in spec.agents]
    for part in spec.parts:
        if part.array == "obs":
            own[part.agent].add(replace(part, agent=0))
    return sorted(set.intersection(*own), key=lambda part: part.start)


def entity_counts(spec: TeamSpec) -> dict[str, int]:
    """Count the entities in each common observation field that is a list of entities."""
    return {part.name: part.shape[0] for part in common_parts(spec) if len(part.shape) == 2}


def counts_in(spec: TeamSpec, agent: int, observation: Any, usual: Mapping[str, int]) -> dict[str, int]:
    """Update the `usual` counts from one agent's own `observation`. A Sequence or a Graph only grows."""
    counts = dict(usual)
    for path, leaf in leaves(spec.native["agents"][agent]["observation"]) if spec.native and counts else ():
        name = dotted(path, "obs")
        try:
            value = pick(observation, path)
            if name in counts and leaf["kind"] == "Sequence":
                first_field = next(leaves(leaf["item"]))[0] if leaf["stack"] else ()
                counts[name] = max(counts[name], len(pick(value, first_field)))
            elif name in counts and leaf["kind"] == "Graph":
                nodes, edges = graph_sizes(value)
                counts[name] = max(counts[name], nodes)
                while counts[name + EDGES] < edges:  # in large steps, since each one costs a new network
                    counts[name + EDGES] = counts[name + LINKS] = 2 * counts[name + EDGES]
            elif name in counts and np.shape(value)[1:] == tuple(leaf["shape"][1:]):
                counts[name] = max(len(value), 1)
        except (LookupError, TypeError, ValueError):
            continue  # the codec will say what is wrong with it
    return counts


def stand_in(spec: TeamSpec, agent: Any) -> int | None:
    """Find the index of the agent in `spec` that is like the named `agent`, or None if it is unclear."""
    if str(agent) in spec.agents:
        return spec.agents.index(str(agent))
    alike = [i for i, name in enumerate(spec.agents) if stem(name) == stem(agent)] or range(spec.n_agents)
    return alike[0] if len({spec.groups[i] for i in alike}) == 1 else None


def with_agents(spec: TeamSpec, stand_ins: Mapping[Any, int]) -> TeamSpec:
    """Build a spec for the agents in `stand_ins`, which maps each to the index in `spec` to copy."""
    indices = list(stand_ins.values())
    likes = {str(key): spec.agents[i] for key, i in stand_ins.items()}
    native = spec.native and spec.native | {
        "agents": [
            spec.native["agents"][i] | {"key": key, "position": position}
            for position, (key, i) in enumerate(stand_ins.items())
        ],
        "observation_bounds": [
            each | {"agents": [name for name, like in likes.items() if like in each["agents"]]}
            for each in spec.native.get("observation_bounds", ())
        ],
    }
    return replace(
        spec,
        masks={name: spec.masks[like] for name, like in likes.items() if like in spec.masks},
        agents=tuple(map(str, stand_ins)),
        groups=tuple(spec.groups[i] for i in indices),
        sides=tuple(spec.sides[i] for i in indices if spec.sides),
        control_sizes=tuple(spec.control_sizes[i] for i in indices),
        parts=tuple(replace(p, agent=j) for j, i in enumerate(indices) for p in spec.parts if p.agent == i),
        native=native,
    )


def with_habits_of(spec: TeamSpec, trained: TeamSpec) -> TeamSpec:
    """Copy into `spec` the `masks` and `fits_spaces` that were found while training the team `trained`."""
    likes = {name: stand_in(trained, name) for name in spec.agents}
    masks = with_agents(trained, {name: i for name, i in likes.items() if i is not None}).masks
    return replace(spec, masks=masks, fits_spaces=trained.fits_spaces)


def with_entities(spec: TeamSpec, counts: Mapping[str, int]) -> TeamSpec:
    """Resize the named entity lists to `counts`, with one action for each entity that is a target."""
    for name, count in counts.items():
        part = next(part for part in common_parts(spec) if part.name == name)
        if count != part.shape[0]:
            spec = _with_count(spec, part, count)
    return spec


def _with_count(spec: TeamSpec, entities: Part, count: int) -> TeamSpec:
    more_columns = (count - entities.shape[0]) * entities.shape[1]
    more_actions = 0 if entities.first_action is None else count - entities.shape[0]

    def moved(part: Part) -> Part:
        if part.array != "obs":
            return part
        if part.name == entities.name:
            return replace(part, stop=part.stop + more_columns, shape=(count, part.shape[1]))
        if part.first_action is not None and part.first_action > (entities.first_action or 0):
            part = replace(part, first_action=part.first_action + more_actions)
        shift = more_columns if part.start >= entities.stop else 0
        return replace(part, start=part.start + shift, stop=part.stop + shift)

    native = copy.deepcopy(spec.native)
    for agent in native.get("agents", ()):
        agent["observation"], agent["action"] = copy.deepcopy((agent["observation"], agent["action"]))
        for path, leaf in leaves(agent["observation"]):
            if dotted(path, "obs") == entities.name:
                leaf |= {"length": count} if "length" in leaf else {"shape": [count, entities.shape[1]]}
            elif dotted(path, "obs") + EDGES == entities.name and leaf["kind"] == "Graph":
                leaf["max_edges"] = count
        for _, leaf in leaves(agent["action"]):
            if more_actions and "sizes" in leaf:
                leaf["sizes"] = [leaf["sizes"][0] + more_actions]
    return replace(
        spec,
        obs_size=spec.obs_size + more_columns,
        action_sizes=tuple(size + more_actions for size in spec.action_sizes),
        parts=tuple(map(moved, spec.parts)),
        native=native,
    )
