"""Translate the values of a user's own loop: named spaces, batches, and PettingZoo's dicts."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl.config.keys import TaskSettings
from marl.errors import EnvError, InputError
from marl_envs import TeamSpec
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.translator import Codec
from marl_envs.spec import Arrays
from marl_envs.team import team_rewards


def team_spec(
    observations: Any, actions: Any, state: Any, agents: Sequence[Any] | None, task: TaskSettings
) -> TeamSpec:
    """The spec for spaces as `marl.Agent` takes them."""

    def by_agent(space: Any) -> dict[Any, Any]:
        if agents is not None and isinstance(space, dict) and set(space) == set(agents):
            return {agent: _space(space[agent]) for agent in agents}
        return dict.fromkeys(["agent"] if agents is None else agents, _space(space))

    return spec_from_spaces(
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


def _space(value: Any) -> Any:
    from gymnasium import spaces

    if isinstance(value, dict):
        return spaces.Dict({name: _space(part) for name, part in value.items()})
    return spaces.Discrete(2) if value is bool else value


def bool_outline(actions: Any) -> Any:
    """Where the action space has `bool`, as plain JSON: True there, and dicts on the way."""
    if isinstance(actions, dict):
        return {str(name): bool_outline(part) for name, part in actions.items()}
    return actions is bool


class Translator:
    """One codec for each env. Without `num_envs`, values come and go with no batch around them."""

    def __init__(self, spec: TeamSpec, num_envs: int | None, bools: Any, stacks_frames: bool) -> None:
        self._spec, self._num_envs, self._stacks_frames = spec, num_envs, stacks_frames
        self._team = spec.native["form"] == "dict"
        self._bools = bools
        if self._team and not (isinstance(bools, dict) and set(bools) == set(spec.agents)):
            self._bools = dict.fromkeys(spec.agents, bools)
        self.codecs = [Codec(spec) for _ in range(num_envs or 1)]

    def split(self, value: Any, what: str) -> list[Any]:
        """One value for each env, from a list of them or from arrays with a leading axis."""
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
        """Codecs whose use leaves no trace in the stacked frames."""
        return copy.deepcopy(self.codecs) if self._stacks_frames else self.codecs

    def encode(
        self, codecs: list[Codec], observations: list[Any], infos: list[Any], states: list[Any] | None
    ) -> Arrays:
        """Arrays `[E, ...]`. Without `states`, only what acting needs."""
        rows = []
        for i, codec in enumerate(codecs):
            try:
                row = codec.encode(observations[i], infos[i])
                if states is not None and self._spec.state_source == "env":
                    if states[i] is None:
                        raise InputError(
                            "This agent was built with a state_space. Pass state= to act and observe."
                        )
                    blank = codec.blank(1)
                    codec.write_state(blank, 0, states[i])
                    row |= {key: array[0] for key, array in blank.items() if key.startswith("state")}
                elif states is not None and states[i] is not None:
                    raise InputError(
                        "state would be ignored. Build the Agent with a state_space, or drop it."
                    )
            except EnvError as error:
                raise InputError(str(error)) from None
            rows.append(row)
        arrays = {key: np.stack([row[key] for row in rows]) for key in rows[0]}
        for key in arrays.keys() & {"obs", "state"}:
            if not np.isfinite(arrays[key]).all():
                raise InputError(
                    f"The {'observation' if key == 'obs' else key} holds NaN or an infinite value."
                )
        return arrays

    def decode(self, codecs: list[Codec], actions: Arrays, as_list: bool) -> Any:
        own = [
            _with_bools(codec.decode({key: array[i] for key, array in actions.items()}), self._bools)
            for i, codec in enumerate(codecs)
        ]
        return own[0] if self._num_envs is None else own if as_list else _stack(own)

    def outcomes(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any, rule: str, alive: np.ndarray
    ) -> tuple[list[Any], Arrays]:
        """Each env's observations, and the arrays `[E]` of a step's reward and end flags.

        `rule` is the key `team_reward`, and `alive [E, N]` marks the agents that were there for the step.
        """
        given = {
            "observation": observation,
            "reward": reward,
            "terminated": terminated,
            "truncated": truncated,
        }
        each = zip(*(self.split(value, what) for what, value in given.items()), alive, strict=True)
        seen, rewards, own, ended, cut = zip(*(self._outcome(rule, *values) for values in each), strict=True)
        return list(seen), {
            "reward": np.array(rewards, np.float32),
            "own_reward": np.array(own, np.float32),
            "terminated": np.array(ended),
            "truncated": np.array(cut),
        }

    def _outcome(
        self, rule: str, observation: Any, reward: Any, terminated: Any, truncated: Any, alive: np.ndarray
    ) -> tuple[Any, float, np.ndarray, bool, bool]:
        """For one env: the observations of those who go on, the team's and the agents' rewards, and the end.

        A team's episode ends when no agent goes on, and is a termination only if none ran out of time.
        """
        if not self._team and isinstance(reward, Mapping):
            parts = np.array([[*map(float, reward.values())]])
            reward = team_rewards(parts, None, rule)[0] if reward else 0.0
        reward, own = rewards_of(reward, self.codecs[0].keys, alive, rule)
        if not self._team or not (isinstance(terminated, Mapping) or isinstance(truncated, Mapping)):
            return observation, reward, own, bool(terminated), bool(truncated) and not terminated

        def flag(flags: Any, agent: Any) -> bool:
            return bool(flags.get(agent) if isinstance(flags, Mapping) else flags)

        living = {agent: seen for agent, seen in observation.items() if not flag(terminated, agent)}
        going = {agent: seen for agent, seen in living.items() if not flag(truncated, agent)}
        return going or living, reward, own, not living, bool(living) and not going


def rewards_of(given: Any, keys: list[Any], alive: np.ndarray, rule: str) -> tuple[float, np.ndarray]:
    """The team's reward and the agents' `[N]`, from a dict by agent, or from one number that all get."""
    if isinstance(given, Mapping):
        if given and not given.keys() & set(keys):
            raise InputError(f"The rewards name none of the agents, which are {keys}.")
        own = np.array([float(given.get(key, 0.0)) for key in keys])
        given = team_rewards(own[None], (alive | (own != 0))[None], rule)[0]
    else:
        own = np.full(len(keys), float(given))
    if not np.isfinite(given):
        raise InputError(f"The reward is {given}. It must be a finite number.")
    return float(given), own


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
