"""Rank a policy's readings by how much its actions change when each is shuffled.

An episode's observations are shown to several copies of the policy, in their order. In each copy but the
first, one reading comes from a random step and agent of the same group.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from marl.agents.agent import TeamAgent
from marl.data.ranges import observation_fields
from marl.errors import EnvError
from marl_envs import TeamSpec
from marl_envs.codec.columns import column_names
from marl_envs.codec.native import native_of
from marl_envs.codec.spaces import Path, dotted, leaves, pick
from marl_envs.codec.translator import Codec
from marl_envs.config import Rule
from marl_envs.spec import Arrays, allocate
from marl_envs.vector.advice import TeamRule, View

_MOST_COLUMNS = 512  # beyond that, whole fields are ranked
_MOST_DECISIONS = 200_000  # over all copies
_STEPS = (20, 500)  # the least and the most that are shown


class Played(NamedTuple):
    """An episode: each step's `observations [T, ...]`, the env's own `views` of them, and the `rewards`."""

    spec: TeamSpec
    seed: int
    observations: Arrays
    views: Sequence[View]
    rewards: np.ndarray


class _Place(NamedTuple):
    """Where one agent has a reading: in the batch's `array`, and at `path` and `entry` in its observation."""

    array: str
    columns: Any
    path: Path
    entry: int | None = None


def influence(played: Played, actor: Any, rule: Callable[[], Rule] | None) -> dict[str, float]:
    """Measure, for each reading, the share of choices that change and of its range that a control moves.

    Args:
        actor: The policy's greedy actor, or None if the policy is the `rule` itself.
        rule: Makes the rule that acts, or that the actor corrects.
    """
    spec = played.spec
    places = _places(spec)
    steps = int(np.clip(_MOST_DECISIONS // (spec.n_agents * (len(places) + 1)), *_STEPS))
    acting = played.observations["acting"][:steps]
    chosen, counted = _replayed(played, list(places.values()), len(acting), actor, rule)
    changes = []
    if "actions" in chosen:
        changes.append(chosen["actions"][:, 1:] != chosen["actions"][:, :1])
    if "controls" in chosen:
        low, high = Codec(spec).control_limits()
        controls = np.clip(chosen["controls"], low, high)
        widths = np.where(high - low < 2.0**62, high - low, np.ptp(controls, axis=(0, 1)))
        changes.append(np.abs(controls[:, 1:] - controls[:, :1]) / np.where(widths > 0, widths, 1))
    moved = np.concatenate(changes, axis=-1).mean(axis=-1)  # [T, readings, N]
    counted = counted[:, 1:] & counted[:, :1] & acting[:, None]
    shares = (moved * counted).sum(axis=(0, 2)) / np.maximum(counted.sum(axis=(0, 2)), 1)
    return dict(sorted(zip(places, shares.tolist(), strict=True), key=lambda entry: -entry[1]))


def _places(spec: TeamSpec) -> dict[str, dict[int, _Place]]:
    """Find each reading by its name and agent. A choice's one-hot columns are one reading, as is an image."""
    native = native_of(spec)
    stack = native["frames"].get("frame_stack", 1)
    places: dict[str, dict[int, _Place]] = defaultdict(dict)
    for agent, own in enumerate(native["agents"]):
        spaces = {dotted(path, "obs"): (path, leaf["kind"]) for path, leaf in leaves(own["observation"])}
        fields = observation_fields(spec, agent)
        frames = np.arange(stack) * max((part.stop for part in fields.values()), default=0)
        names = column_names(spec, agent, "obs")
        for name, part in fields.items():
            path, kind = spaces.get(name, ((), "Box"))
            columns = np.arange(part.start, part.stop)
            if kind in ("Box", "Padded", "MultiBinary") and len(names) <= _MOST_COLUMNS:
                for index, column in enumerate(columns.tolist()):
                    place = _Place("obs", column + frames, path, index)
                    places[names.get(column, f"obs[{column}]")][agent] = place
            else:
                places[name][agent] = _Place("obs", np.add.outer(columns, frames).ravel(), path)
        for i, image in enumerate(spec.obs_images):
            if image.name in spaces:
                places[image.name][agent] = _Place(f"obs_image{i}", slice(None), spaces[image.name][0])
    return places


def _replayed(
    played: Played,
    readings: list[dict[int, _Place]],
    steps: int,
    actor: Any,
    rule: Callable[[], Rule] | None,
) -> tuple[Arrays, np.ndarray]:
    """Return the copies' actions `[T, copies, N, ...]`, and where they gave one `[T, copies, N]`."""
    spec = played.spec
    copies = np.arange(len(readings) + 1)
    agent = actor and TeamAgent(actor, len(copies))
    if agent:
        agent.reset(copies, np.full(len(copies), played.seed))
    rules = [_Forgiving(rule()) for _ in copies] if rule else []
    team_rule = TeamRule(spec, rules)
    team_rule.reset(copies[: len(rules)])
    keys = Codec(spec).keys
    chosen = allocate(spec.action_layout(), steps, len(copies))
    counted = np.ones((steps, len(copies), spec.n_agents), bool)
    for t, (seen, views) in zip(range(steps), _shuffled(played, readings), strict=False):
        for row, own in enumerate(rules):
            given = (copies[[row]], {key: array[[row]] for key, array in seen.items()}, [views(row)])
            try:
                if agent:
                    seen["advice"][row] = team_rule.advice(*given)[0]
                else:
                    for key, array in team_rule.actions(*given).items():
                        chosen[key][t, row] = array[0]
                counted[t, row] = [key in own.answered for key in keys]
            except EnvError:
                counted[t, row] = False
        if agent:
            for key, array in agent.actions_in(agent.act(copies, seen)).items():
                chosen[key][t] = array
            agent.rewarded(copies, np.full(len(copies), played.rewards[t]))
    return chosen, counted


def _shuffled(
    played: Played, readings: list[dict[int, _Place]]
) -> Iterator[tuple[Arrays, Callable[[int], View]]]:
    """Yield each step's observations `[copies, ...]`, and a function for a copy's in the env's form."""
    observations = played.observations
    groups = np.array(played.spec.groups)
    keys = Codec(played.spec).keys
    rng = np.random.default_rng(0)
    sources = {group: np.argwhere(observations["acting"] & (groups == group)) for group in set(groups)}
    for t, acting in enumerate(observations["acting"]):
        donors = {i: tuple(rng.choice(sources[groups[i]])) for i in np.flatnonzero(acting).tolist()}
        seen = {key: array[[t] * (len(readings) + 1)] for key, array in observations.items()}
        for row, places in enumerate(readings, 1):
            for i in places.keys() & donors.keys():
                array, columns, *_ = places[i]
                seen[array][row, i, columns] = observations[array][donors[i]][columns]

        def view(row: int, t: int = t, donors: dict[int, Any] = donors) -> View:
            own, infos = played.views[t]
            if own is None:
                return None, None
            own = copy.deepcopy(dict(own))  # a rule may write into it
            for i, place in readings[row - 1].items() if row else ():
                if i in donors:
                    step, other = donors[i]
                    donor = (played.views[step][0] or {})[keys[other]]
                    with suppress(LookupError, TypeError, ValueError):  # its form strays from its space
                        own[keys[i]] = _swapped(
                            own[keys[i]], pick(donor, place.path), place.path, place.entry
                        )
            return own, infos

        yield seen, view


def _swapped(value: Any, donor: Any, path: Path, index: int | None) -> Any:
    """Replace the field at `path` with `donor`, or only its entry at the flat `index`."""
    if path:
        inner = _swapped(value[path[0]], donor, path[1:], index)
        if isinstance(value, Mapping):
            return {**value, path[0]: inner}
        return tuple(inner if i == path[0] else item for i, item in enumerate(value))
    if index is None:
        return copy.deepcopy(donor)
    array = np.array(value)
    array.flat[index] = np.ravel(donor)[index]
    return array


class _Forgiving:
    """A rule that gives no action where it fails. Shuffled readings may be ones that never occur together."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.answered: dict[Any, Any] = {}

    def reset(self) -> None:
        self._rule.reset()

    def act(self, observations: Any, infos: Any) -> Any:
        self.answered = {}
        for key, observation in observations.items():
            with suppress(EnvError), np.errstate(all="ignore"):
                self.answered |= self._rule.act({key: observation}, infos)
        return self.answered
