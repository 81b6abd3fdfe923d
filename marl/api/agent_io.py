"""Translate the values of a user's own loop: named spaces, batches, and PettingZoo's dicts."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from marl.api.outcomes import ending_of, fields_of, rewards_of
from marl.config.keys import TaskSettings
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import check_names, number
from marl_envs.fields import gathered
from marl_envs.spec import Arrays
from marl_envs.team import TeamStep, team_rewards


def team_spec(
    observations: Any, actions: Any, state: Any, agents: Sequence[Any] | None, task: TaskSettings
) -> TeamSpec:
    """Build a `TeamSpec` from spaces in the form that `marl.Agent` takes."""

    def by_agent(space: Any) -> dict[Any, Any]:
        if agents is not None and isinstance(space, dict) and set(space) == set(agents):
            return {agent: _space(space[agent]) for agent in agents}
        return dict.fromkeys(["agent"] if agents is None else agents, _space(space))

    spec = spec_from_spaces(
        by_agent(observations),
        by_agent(actions),
        None if state is None else _space(state),
        "single" if agents is None else "dict",
        resize=task.resize,
        greyscale=task.greyscale,
        frame_stack=task.frame_stack,
        images=task.images or (),
        max_episode_steps=task.max_episode_steps,
    )
    return replace(spec, fits_spaces=True, neighbours=task.neighbours)


def _space(value: Any) -> Any:
    from gymnasium import spaces

    if isinstance(value, dict):
        return spaces.Dict({name: _space(part) for name, part in value.items()})
    return spaces.Discrete(2) if value is bool else value


def bool_outline(actions: Any) -> Any:
    """Mark where the action space has `bool`, as nested dicts of flags that JSON can store."""
    if isinstance(actions, dict):
        return {str(name): bool_outline(part) for name, part in actions.items()}
    return actions is bool


class Translator:
    """Converts between a user's values and the team's arrays, with one codec for each env.

    Without `num_envs`, values come and go with no batch around them.

    Attributes:
        waiting: `[E, N]`, the agents that are absent, although no flag has ended their lives.
        flagged: `[E, N]`, those whose life ended in the last step. An observation of theirs is a final one.
        others: The env's agents outside the team, as far as their observations have been given.
    """

    def __init__(self, spec: TeamSpec, num_envs: int | None, bools: Any, stacks_frames: bool) -> None:
        self._spec = spec
        self._num_envs = num_envs
        self._stacks_frames = stacks_frames
        self._team = spec.native["form"] == "dict"
        self._bools = bools
        if self._team and not (isinstance(bools, dict) and set(bools) == set(spec.agents)):
            self._bools = dict.fromkeys(spec.agents, bools)
        self.codecs = [Codec(spec) for _ in range(num_envs or 1)]
        self.waiting = np.zeros((len(self.codecs), spec.n_agents), bool)
        self.flagged = np.zeros_like(self.waiting)
        self.others: list[Any] = []
        self._acted_on: list[Mapping[Any, Any]] = [{} for _ in self.codecs]

    def reset(self, rows: np.ndarray) -> None:
        """Start a new episode in these envs."""
        self.waiting[rows] = False
        self.flagged[rows] = False
        for row in rows:
            self.codecs[row].reset()

    def split(self, value: Any, what: str) -> list[Any]:
        """Split a list, or arrays with a leading axis, into one value for each env."""
        if self._num_envs is None:
            return [value]

        def part(value: Any, i: int) -> Any:
            if isinstance(value, Mapping):
                return {key: part(item, i) for key, item in value.items()}
            if isinstance(value, tuple):
                return tuple(part(item, i) for item in value)
            if value is None or isinstance(value, bool):
                return value
            if not hasattr(value, "__len__") or len(value) != self._num_envs:
                raise InputError(
                    f"This agent has num_envs={self._num_envs}, so {what} needs an entry for each env."
                )
            return value[i]

        return [part(value, i) for i in range(self._num_envs)]

    def scratch(self) -> list[Codec]:
        """Return codecs that can be used without changing the stacked frames."""
        return copy.deepcopy(self.codecs) if self._stacks_frames else self.codecs

    def encode(self, codecs: list[Codec], observation: Any, info: Any, state: Any, learns: bool) -> Arrays:
        """Encode observations as arrays `[E, ...]`. Masks and observations are noted only if it `learns`."""
        rows = []
        given = self._each(observation=observation, info=info, state=state)
        for i, (codec, (own, infos, own_state)) in enumerate(zip(codecs, given, strict=True)):
            named, infos = self._named(codec, own, infos, codec.keys)
            state_arrays = self._state(codec, own_state) if learns else {}
            if learns:
                gone = self._agents(self.flagged[i])
                named = {key: value for key, value in named.items() if key not in gone}
                codec.note_masks(named, infos)
                self._acted_on[i] = named
            waiting = self._agents(self.waiting[i])
            rows.append(codec.encode_named(named, infos, waiting=waiting) | state_arrays)
        return _stack(rows)

    def decode(self, codecs: list[Codec], actions: Arrays, as_list: bool) -> Any:
        own = [
            _with_bools(codec.decode({key: array[i] for key, array in actions.items()}), self._bools)
            for i, codec in enumerate(codecs)
        ]
        if self._num_envs is None:
            return own[0]
        return own if as_list else _stack(own)

    def outcomes(self, task: TaskSettings, acted: np.ndarray, **given: Any) -> TeamStep:
        """Convert the outcome of an action into the `TeamStep` that a batch of envs would return.

        Args:
            task: The settings, of which `team_reward` and `record_info` matter here.
            acted: `[E, N]`, the agents that were there for the step.
            given: The observation, reward, terminated, truncated, info and state, in that order.
        """
        rule = task.team_reward
        seen = []
        done = []
        fields = []
        flagged = []
        for i, (codec, values) in enumerate(zip(self.scratch(), self._each(**given), strict=True)):
            observation, reward, terminated, truncated, info, state = values
            before = {key: self._acted_on[i].get(key) for key in self._agents(acted[i])}
            named, infos = self._named(codec, observation, info, before)
            if not self._team and isinstance(reward, Mapping):  # one agent's reward, in named parts
                parts = [number(part, f"The reward '{name}'") for name, part in reward.items()]
                reward = team_rewards(np.array([parts]), None, rule)[0] if parts else 0.0
            reward, own = rewards_of(reward, codec, acted[i], rule, self.others)
            waiting = self._agents(self.waiting[i])
            end = ending_of(codec, named, terminated, truncated, before, waiting, self.others)
            arrays = codec.encode_named(end.observations, infos, waiting=end.waiting, acts=False)
            flagged.append([key in named and key not in end.observations for key in codec.keys])
            seen.append(arrays | self._state(codec, state))
            done.append({"reward": reward, "terminated": end.terminated, "truncated": end.truncated})
            found = fields_of(info, codec, task.record_info, end) | {"own_reward": own}
            fields.append({name: values[None] for name, values in found.items()})
        self.waiting = np.array([arrays["alive"] & ~arrays["acting"] for arrays in seen])
        self.flagged = np.array(flagged)
        return TeamStep(
            _stack(seen), metrics={}, fields=gathered(enumerate(fields), len(seen)), **_stack(done)
        )

    def _each(self, **given: Any) -> list[tuple[Any, ...]]:
        """Regroup these values into one tuple for each env."""
        return list(zip(*(self.split(value, what) for what, value in given.items()), strict=True))

    def _agents(self, marked: np.ndarray) -> list[Any]:
        return [key for key, is_marked in zip(self.codecs[0].keys, marked, strict=True) if is_marked]

    def _named(self, codec: Codec, observation: Any, info: Any, expected: Collection[Any]) -> tuple[Any, Any]:
        """Key observations and infos by agent. Refuse an unknown name if an `expected` one is missing."""
        named, infos = codec.by_agent(observation, info)
        if all(key in named for key in expected):
            self.others += [key for key in named if key not in (*codec.keys, *self.others)]
        check_names(named, [*codec.keys, *self.others], "the observations")
        return named, infos

    def _state(self, codec: Codec, state: Any) -> Arrays:
        if self._spec.state_source == "env":
            if state is None:
                raise InputError("This agent was built with a state_space. Pass state= to act and observe.")
            return codec.encode_state(state)
        if state is not None:
            raise InputError("state would be ignored. Build the Agent with a state_space, or drop it.")
        return {}


def _with_bools(action: Any, outline: Any) -> Any:
    if isinstance(outline, dict):
        return {name: _with_bools(part, outline[str(name)]) for name, part in action.items()}
    return bool(action) if outline else action


def _stack(values: list[Any]) -> Any:
    if isinstance(values[0], Mapping):
        return {key: _stack([value[key] for value in values]) for key in values[0]}
    if isinstance(values[0], tuple):
        return tuple(_stack(list(parts)) for parts in zip(*values, strict=True))
    return np.stack(values)
