"""Lays teams of unlike size out in the same arrays, so that one policy can play them all.

Agents go by their names, and observations by theirs. Each is padded at its end, so a list of entities gains
rows of zeros. An agent that a team lacks is never alive, and an action that it lacks is never legal.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.codec.actions import branch_starts
from marl_envs.codec.graphs import EDGES
from marl_envs.codec.spaces import dotted, leaves
from marl_envs.compare import differences
from marl_envs.errors import InputError
from marl_envs.spec import Arrays, Part, TeamSpec, allocate

Field = tuple[str, int, bool]  # a part's name, its frame, and False for the unnamed columns before it
_REST: Field = ("", 0, False)
_ZERO = -2  # in a table of sources, the two constants that follow a team's own values
_ONE = -1


class Unpaddable(InputError):
    """Padding cannot make two teams alike. The message is a clause, such as "its images differ"."""


class Padding:
    """Moves arrays between the team `own` and the larger team `padded`, or raises `Unpaddable`.

    Attributes:
        agents: `[n]`, where each of the own agents lies among the padded N.
        moves_actions: Whether any action has another number in the padded team.
    """

    def __init__(self, own: TeamSpec, padded: TeamSpec) -> None:
        _check_kinds(own, padded)
        self.own = own
        self.padded = padded
        self.agents = np.array([padded.agents.index(name) for name in own.agents])
        sizes = padded.action_sizes
        # For each padded array, the place of each entry's source in the flattened own array
        layout = {key: value for key, value in padded.observation_layout().items() if "image" not in key}
        self._sources = {key: np.full(shape, _ZERO) for key, (shape, _) in layout.items() if key != "state"}
        self._choices = np.zeros((own.n_agents, sum(sizes)), np.int32)  # the own choice for each padded one
        self._columns = np.zeros((own.n_agents, sum(own.action_sizes)), np.int32)  # and the other way round
        if sizes:
            absent = np.setdiff1d(np.arange(padded.n_agents), self.agents)
            self._sources["legal"][absent[:, None], branch_starts(sizes)] = _ONE
        if "neighbours" in self._sources:
            pairs = np.arange(own.n_agents**2).reshape(own.n_agents, -1)
            self._sources["neighbours"][self.agents[:, None], self.agents] = pairs
        self.moves_actions = False
        for agent, seat in enumerate(self.agents.tolist()):
            self._place_observation(agent, seat)
            self._place_actions(agent, seat)

    def observation(self, own: Arrays) -> Arrays:
        """Pad the observed arrays `[R, ...]`."""
        padded = {}
        for key, array in own.items():
            if key in self._sources:
                size = math.prod(array.shape[1:])
                flat = np.empty((len(array), size + 2), array.dtype)
                flat[:, :size] = array.reshape(len(array), size)
                flat[:, size:] = (0, 1)
                padded[key] = flat.take(self._sources[key], axis=1)
            elif key == "state":
                padded[key] = np.zeros((len(array), max(self.padded.state_size, array.shape[1])), array.dtype)
                padded[key][:, : array.shape[1]] = array
            else:
                padded[key] = array if key.startswith("state_image") else self.for_each_agent(array)
        return padded

    def for_each_agent(self, own: np.ndarray) -> np.ndarray:
        """Pad an array `[R, n, ...]` to `[R, N, ...]`, with zeros for the absent agents."""
        padded = np.zeros((len(own), self.padded.n_agents, *own.shape[2:]), own.dtype)
        padded[:, self.agents] = own
        return padded

    def actions(self, padded: Arrays) -> Arrays:
        """Turn the padded team's actions `[R, N, ...]` into the own team's."""
        own = {}
        if self.own.action_sizes:
            starts = np.array(branch_starts(self.padded.action_sizes))
            columns = padded["actions"][:, self.agents] + starts
            own["actions"] = self._choices[np.arange(self.own.n_agents)[:, None], columns]
        if self.own.n_controls:
            own["controls"] = padded["controls"][:, self.agents, : self.own.n_controls]
        return own

    def padded_actions(self, own: Arrays) -> Arrays:
        """Turn the own team's actions `[R, n, ...]` into the padded team's. The choice -1 is none."""
        padded = allocate(self.padded.action_layout(), len(next(iter(own.values()))))
        if "actions" in own:
            columns = own["actions"] + np.array(branch_starts(self.own.action_sizes))
            moved = self._columns[np.arange(self.own.n_agents)[:, None], columns]
            moved -= np.array(branch_starts(self.padded.action_sizes))
            padded["actions"][:] = -1
            padded["actions"][:, self.agents] = np.where(own["actions"] < 0, -1, moved)
        if "controls" in own:
            padded["controls"][:, self.agents, : self.own.n_controls] = own["controls"]
        return padded

    def scores(self, padded: np.ndarray) -> np.ndarray:
        """Pick the own agents' scores from `[R, N, P]` and, if there is one for each choice, their own."""
        own = padded[:, self.agents]
        is_by_choice = own.shape[-1] == self._choices.shape[1]
        return np.take_along_axis(own, self._columns[None], axis=-1) if is_by_choice else own

    def _place_observation(self, agent: int, seat: int) -> None:
        self._sources["alive"][seat] = self._sources["acting"][seat] = agent
        room = _fields(self.padded, seat)
        for field, columns in _fields(self.own, agent).items():
            target = room.get(field, range(0))[: len(columns)]
            if len(target) < len(columns):
                raise Unpaddable(f"its observation '{field[0] or 'obs'}' is larger")
            if columns:
                self._sources["obs"][seat, target] = agent * self.own.obs_size + np.array(columns)

    def _place_actions(self, agent: int, seat: int) -> None:
        own = self.own
        room = {part.name: part for part in _targets(self.padded, seat)}
        columns = []
        starts = branch_starts(self.padded.action_sizes)
        for start, size, most in zip(starts, own.action_sizes, self.padded.action_sizes, strict=True):
            choices = np.arange(size)
            moved = choices.copy()
            for part in _targets(own, agent):  # which only a team with one branch has
                first = part.first_action or 0
                if part.name not in room or moved[first] != room[part.name].first_action:
                    raise Unpaddable(
                        f"it has another number of actions before those that target '{part.name}'"
                    )
                moved[first + part.shape[0] :] += room[part.name].shape[0] - part.shape[0]
            if moved[-1] >= most:
                raise Unpaddable("it has more actions")
            self.moves_actions |= bool((moved != choices).any())
            self._choices[agent, start + moved] = choices
            columns += (start + moved).tolist()
        if columns:
            self._columns[agent] = columns
            self._sources["legal"][seat, columns] = agent * len(columns) + np.arange(len(columns))
        if "advice" in self._sources:
            columns += [self._choices.shape[1] + control for control in range(own.n_controls)]
            self._sources["advice"][seat, columns] = agent * len(columns) + np.arange(len(columns))


def padded_spec(specs: Sequence[TeamSpec]) -> TeamSpec:
    """Find the smallest team that holds each of `specs`. `Padding` tells whether each really fits it."""
    limits = [spec.max_episode_steps or 0 for spec in specs]
    limit = max(limits) if all(limits) else None
    if len({_shapes(spec) for spec in specs}) == 1:
        return replace(specs[0], max_episode_steps=limit)

    homes: dict[str, tuple[TeamSpec, int]] = {}  # each agent, in the largest team that has it
    groups: dict[str, int] = {}
    for spec in sorted(specs, key=lambda spec: -spec.n_agents):
        for agent, name in enumerate(spec.agents):
            homes.setdefault(name, (spec, agent))
            alike = [
                other for other, g in zip(spec.agents, spec.groups, strict=True) if g == spec.groups[agent]
            ]
            known = [groups[other] for other in alike if other in groups]
            groups.setdefault(name, known[0] if known else len(set(groups.values())))

    widths = _widths(specs)
    laid_out = [_laid_out(*home, seat, widths[name]) for seat, (name, home) in enumerate(homes.items())]
    largest = next(iter(homes.values()))[0]
    padded = replace(
        largest,
        agents=tuple(homes),
        groups=tuple(groups.values()),
        obs_size=max(sum(own.values()) for own in widths.values()),
        state_size=max(spec.state_size for spec in specs),
        action_sizes=_action_sizes(specs, widths),
        control_sizes=tuple(spec.control_sizes[agent] for spec, agent in homes.values()),
        parts=tuple(part for own in laid_out for part in own),
        max_episode_steps=limit,
        tasks=tuple(specs),
        native={},
    )
    if not largest.native:
        return padded
    agents = [
        _described(spec.native["agents"][i], padded, seat) for seat, (spec, i) in enumerate(homes.values())
    ]
    state = max(specs, key=lambda spec: spec.state_size).native["state"]
    return replace(
        padded, native=largest.native | {"agents": agents, "state": state, "observation_bounds": []}
    )


def _shapes(spec: TeamSpec) -> tuple[Any, ...]:
    return spec.agents, spec.obs_size, spec.state_size, spec.action_sizes, spec.parts


def _check_kinds(own: TeamSpec, padded: TeamSpec) -> None:
    """Refuse teams that differ in more than padding can make up for."""
    for name in (name for name in own.agents if name not in padded.agents):
        raise Unpaddable(f"it has the agent '{name}'")
    for difference in differences(padded, own):
        if not difference.is_size and difference.topic in ("observations", "actions"):
            raise Unpaddable(f"its {difference.what} is {difference.found}, and not {difference.stored}")
    if (own.obs_images, own.state_images) != (padded.obs_images, padded.state_images):
        raise Unpaddable("its images differ")
    for key in sorted(own.observation_layout().keys() ^ padded.observation_layout().keys()):
        raise Unpaddable(f"only one of the two has '{key}'")
    seats = [padded.agents.index(name) for name in own.agents]
    if own.control_sizes != tuple(padded.control_sizes[seat] for seat in seats):
        raise Unpaddable("it has another number of continuous actions")
    if len(own.action_sizes) != len(padded.action_sizes):
        raise Unpaddable("it has another number of discrete branches")
    shapes = {(part.agent, part.name): part.shape for part in padded.parts if part.array == "obs"}
    for part in (part for part in own.parts if part.array == "obs"):
        shape = shapes.get((seats[part.agent], part.name))
        if shape is None or shape[1:] != part.shape[1:] or (len(shape) > 2 and shape != part.shape):
            raise Unpaddable(f"its observation '{part.name}' has another kind of shape")


def _observed(spec: TeamSpec, agent: int) -> list[Part]:
    own = (part for part in spec.parts if part.agent == agent and part.array == "obs")
    return sorted(own, key=lambda part: (part.start, part.stop))


def _targets(spec: TeamSpec, agent: int) -> list[Part]:
    """List an agent's entities that actions target, in the order of those actions."""
    targeted = (part for part in _observed(spec, agent) if part.first_action is not None)
    return sorted(targeted, key=lambda part: part.first_action or 0)


def _fields(spec: TeamSpec, agent: int) -> dict[Field, range]:
    """Divide all of an agent's columns, in their order, into fields that are each padded at their end."""
    parts = _observed(spec, agent)
    frame_width = max((part.stop for part in parts), default=0)
    fields = {}
    stop = 0
    for frame in range(spec.native.get("frames", {}).get("frame_stack", 1)):
        for part in parts:
            columns = range(frame * frame_width + part.start, frame * frame_width + part.stop)
            if columns.start >= stop:
                fields[part.name, frame, False] = range(stop, columns.start)
                fields[part.name, frame, True] = columns
                stop = columns.stop
    return fields | {_REST: range(stop, spec.obs_size)}


def _widths(specs: Sequence[TeamSpec]) -> dict[str, dict[Field, int]]:
    """Give the padded width of each agent's fields. One that differs between teams is as wide for all."""
    widths: dict[str, dict[Field, int]] = {}
    found: dict[Field, set[frozenset[int]]] = {}  # for each field, its widths in each team
    for spec in specs:
        in_team: dict[Field, set[int]] = {}
        for agent, name in enumerate(spec.agents):
            own = widths.setdefault(name, {})
            for field, columns in _fields(spec, agent).items():
                own[field] = max(own.get(field, 0), len(columns))
                in_team.setdefault(field, set()).add(len(columns))
        for field, sizes in in_team.items():
            found.setdefault(field, set()).add(frozenset(sizes))
    widest = {field: max(map(max, sizes)) for field, sizes in found.items() if len(sizes) > 1}
    return {name: {field: widest.get(field, n) for field, n in own.items()} for name, own in widths.items()}


def _laid_out(spec: TeamSpec, agent: int, seat: int, widths: dict[Field, int]) -> Iterator[Part]:
    """Yield the parts of an agent of `spec` as they lie in the padded team."""
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
    for part in (part for part in spec.parts if part.agent == agent):
        field = (part.name, 0, True)
        if part.array != "obs":
            yield replace(part, agent=seat)
        elif field in widths:
            size = widths[field]
            is_list = len(part.shape) == 2 and size % part.shape[1] == 0
            shape = (size // part.shape[1], part.shape[1]) if is_list else part.shape
            if math.prod(shape) != size:  # `Padding` refuses this unless the part is flat
                shape = ()
            first = part.first_action
            if first is not None:
                before = [other for other in _targets(spec, agent) if (other.first_action or 0) < first]
                first += _added_actions(before, widths)
            yield Part(part.name, seat, "obs", starts[field], starts[field] + size, shape, first)


def _added_actions(targets: list[Part], widths: dict[Field, int]) -> int:
    return sum(widths[part.name, 0, True] // part.shape[1] - part.shape[0] for part in targets)


def _action_sizes(specs: Sequence[TeamSpec], widths: dict[str, dict[Field, int]]) -> tuple[int, ...]:
    """Give the most choices in each branch, with one for each padded entity that is a target."""
    sizes = [
        [size + _added_actions(_targets(spec, agent), widths[name]) for size in spec.action_sizes]
        for spec in specs
        for agent, name in enumerate(spec.agents)
    ]
    return tuple(map(max, zip(*sizes, strict=False)))


def _described(agent: dict[str, Any], padded: TeamSpec, seat: int) -> dict[str, Any]:
    """Copy an agent's entry in `native`, with the sizes that its spaces have in the padded team."""
    agent = copy.deepcopy(agent) | {"position": seat}
    parts = {(part.array, part.name): part for part in padded.parts if part.agent == seat}
    for path, leaf in leaves(agent["observation"]):
        part = parts.get(("obs", dotted(path, "obs")))
        if part is None:
            if not path and leaf["kind"] in ("Box", "Padded"):  # a flat space that the parts divide
                leaf["shape"] = [padded.obs_size]
        elif leaf["kind"] == "Sequence":
            leaf["length"] = part.shape[0] if part.shape else leaf["length"]
        elif leaf["kind"] == "Graph":
            leaf |= {"length": part.shape[0], "max_edges": parts["obs", part.name + EDGES].shape[0]}
        elif leaf["kind"] == "Discrete":
            leaf["sizes"] = [part.stop - part.start]
        elif leaf["kind"] in ("Box", "MultiBinary", "Padded") and leaf["shape"]:
            leaf["shape"] = list(part.shape or [part.stop - part.start])
    for path, leaf in leaves(agent["action"]):
        part = parts.get(("actions", dotted(path, "action")))
        if part and "sizes" in leaf:
            leaf["sizes"] = list(padded.action_sizes[part.start : part.stop])
    return agent
