"""Writes an env's own observations into batch arrays, and decodes actions for it, during training."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.codec.actions import ActionFormat, branch_starts, mask_in
from marl_envs.codec.graphs import without_absent_nodes
from marl_envs.codec.native import native_of, observation_encoders, state_encoder
from marl_envs.codec.values import Misfit
from marl_envs.spec import Arrays, TeamSpec, allocate

_MAPPINGS = (dict, Mapping)  # the test for a dict is far quicker


class BatchCodec:
    """Encodes one env's observations in place into a batch. It keeps frame stacks and the acting agents."""

    def __init__(self, spec: TeamSpec) -> None:
        self.spec = spec
        native = native_of(spec)
        self._native = native
        self.keys = [agent["key"] for agent in native["agents"]]
        self._places = {name: i for i, name in enumerate(spec.agents)}
        self._form = native["form"]
        self._encoders, _ = observation_encoders(native)
        self._state, _ = state_encoder(native)
        # PettingZoo's tutorials pair a mask with an observation whose space describes the latter alone.
        self._is_bare = [agent["observation"]["kind"] != "Dict" for agent in native["agents"]]
        self._formats = [ActionFormat(agent["action"]) for agent in native["agents"]]
        self._layout = spec.observation_layout()
        starts = branch_starts(spec.action_sizes)
        self._idle = np.zeros(sum(spec.action_sizes), bool)
        self._idle[starts] = True
        self._free = np.tile(self._idle, (spec.n_agents, 1))
        self._columns = []
        for free, own in zip(self._free, self._formats, strict=True):
            columns = [start + c for start, size in zip(starts, own.sizes, strict=False) for c in range(size)]
            free[columns] = True
            self._columns.append(np.array(columns, np.intp))
        self._acting = list(range(spec.n_agents))
        self._waiting: list[int] = []  # those that observe, but whose `info` says that they have no decision
        self._nothing = [()] * spec.n_agents  # the choices, or controls, of a team that has none

    def reset(self, agent: int | None = None) -> None:
        """Forget the frames of the last episode, or only those of the agent with this index."""
        for encoder in self._encoders if agent is None else [self._encoders[agent]]:
            encoder.reset()
        if self._state and agent is None:
            self._state.reset()

    def take_frames(self, other: BatchCodec) -> None:
        """Take over the frame stacks of `other`, for agents with the same name and observation width."""
        theirs = dict(zip(other.keys, other._encoders, strict=True))
        for i, key in enumerate(self.keys):
            if key in theirs and theirs[key].width == self._encoders[i].width:
                self._encoders[i] = theirs[key]

    def blank(self, count: int, *, state: bool = True) -> Arrays:
        """Allocate arrays `[count, ...]` for `write`, with zero observations.

        Every agent is alive and acting, and all of its own actions are legal.
        """
        layout = self._layout if state else {k: v for k, v in self._layout.items() if "state" not in k}
        out = allocate(layout, count)
        out["alive"][:] = out["acting"][:] = True
        if "legal" in out:
            out["legal"][:] = self._free
        return out

    def write(
        self,
        out: Arrays,
        at: int,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        alive: Collection[Any],
    ) -> None:
        """Fill env `at` of `out`, which `blank` made, from the env's own dicts by agent.

        Agents with an entry in `observations` act, others in `alive` wait, and the rest have left.
        One whose `info["acting"]` is false waits too.
        """
        self._acting = []
        self._waiting = []
        for i, key in enumerate(self.keys):
            value = observations.get(key)
            if value is not None:
                encoder = self._encoders[i]
                value, info = self._unpaired(i, value, infos.get(key))
                encoder.write(value, out, (at, i))
                if (info or encoder.mask_key) and self._formats[i].sizes:
                    self._write_mask(out["legal"][at, i], i, self._mask(i, value, info))
                if encoder.graphs and "legal" in out:
                    out["legal"][at, i] = without_absent_nodes(
                        out["legal"][at, i], out["obs"][at, i], encoder.graphs
                    )
                if self.spec.neighbours:
                    names = neighbours_in(infos.get(key)) or ()  # which may be opponents' too
                    out["neighbours"][at, i, [self._places[n] for n in names if n in self._places]] = True
                if info and is_waiting(info):
                    self._waiting.append(i)
                elif self._form != "smac" or out["legal"][at, i, 1:].any() or not _is_dead_unit(out, at, i):
                    self._acting.append(i)
                    continue
            out["alive"][at, i] = key in alive if value is None else self._waiting[-1:] == [i]
            out["acting"][at, i] = False
            if "legal" in out:
                out["legal"][at, i] = self._idle

    def add_waiting(self, keys: Collection[Any]) -> None:
        """Count these agents, which `write` was not given, among those that have no decision."""
        self._waiting += map(self.keys.index, keys)

    def write_state(self, out: Arrays, at: int, state: Any) -> None:
        """Write the env's own `state` into env `at` of `out`, which `blank` made."""
        if self._state:
            self._state.write(state, out, (at,))

    def deliver(
        self, choices: Sequence[Sequence[int]] | None, controls: Sequence[Sequence[float]] | None
    ) -> dict[Any, Any]:
        """Decode lists `[N, K]` and `[N, C]` into the acting agents' own actions, by name."""
        choices = choices or self._nothing
        controls = controls or self._nothing
        actions = {self.keys[i]: self._formats[i].decode(choices[i], controls[i]) for i in self._acting}
        if self._waiting:
            return _Decisions(actions, {self.keys[i]: self._formats[i] for i in self._waiting})
        return actions

    def encode_alike(self, actions: Sequence[Mapping[Any, Any]], legal: np.ndarray | None) -> Arrays | None:
        """Encode R envs' actions by agent as arrays `[R, N, ...]`, an agent at a time, which is quick.

        Return None unless all are plain values of their spaces that `legal [R, N, A]` allows.
        """
        out = allocate(self.spec.action_layout(), len(actions))
        for i, key in enumerate(self.keys):
            rows = [at for at, own in enumerate(actions) if key in own]
            if not rows:
                continue
            values = self._formats[i].encode_plain([actions[at][key] for at in rows])
            if values is None or (
                legal is not None and self._formats[i].sizes and not legal[rows, i, values[:, 0]].all()
            ):
                return None
            out["actions" if self._formats[i].sizes else "controls"][rows, i, : values.shape[1]] = values
        return out

    def control_limits(self) -> np.ndarray:
        """Return `[2, N, C]`: the lowest and highest controls that reach the env unclipped."""
        limits = np.zeros((2, self.spec.n_agents, self.spec.n_controls), np.float32)
        for i, own in enumerate(self._formats):
            limits[:, i, : own.n_controls] = own.control_limits()
        return limits

    def own_mask(self, observation: Arrays, agent: int) -> np.ndarray:
        """Extract an agent's flat mask from arrays `[N, ...]`, without the padding for others' actions."""
        return np.asarray(observation["legal"][agent, self._columns[agent]], np.int8)

    def _unpaired(self, agent: int, observation: Any, info: Any) -> tuple[Any, Any]:
        """Split an observation that is paired with a mask, which its space does not describe."""
        if type(observation) is np.ndarray:
            return observation, info
        if self._is_bare[agent] and isinstance(observation, Mapping) and "observation" in observation:
            return observation["observation"], observation if mask_in(observation) is not None else info
        return observation, info

    def _mask(self, agent: int, observation: Any, info: Any) -> Any:
        key = self._encoders[agent].mask_key
        if key and isinstance(observation, _MAPPINGS) and observation.get(key) is not None:
            return observation[key]
        return mask_in(info)

    def _write_mask(self, legal: np.ndarray, agent: int, mask: Any, strict: bool = False) -> None:
        if mask is None:
            return
        try:
            if not self.spec.native and len(self.spec.action_sizes) == 1:
                mask = np.pad(mask, (0, len(legal) - len(mask)))
            legal[self._columns[agent]] = self._formats[agent].legal(mask, strict)
        except (ValueError, TypeError, LookupError) as error:
            name = self.keys[agent]
            raise Misfit(f"The action_mask of agent '{name}' does not fit its actions: {error}.") from None


class _Decisions(dict[Any, Any]):
    """The acting agents' actions. An env that looks up a waiting agent's all the same gets a placeholder."""

    def __init__(self, actions: dict[Any, Any], waiting: Mapping[Any, ActionFormat]) -> None:
        super().__init__(actions)
        self._waiting = waiting

    def __missing__(self, agent: Any) -> Any:
        return self._waiting[agent].idle()


def neighbours_in(info: Any) -> list[str] | None:
    """Read the names in an agent's `info["neighbours"]`, or return None if it has no such entry."""
    names = info.get("neighbours") if isinstance(info, Mapping) else None
    if names is None:
        return None
    if not isinstance(names, list | tuple | set | frozenset | np.ndarray):
        raise Misfit(f"An agent's info['neighbours'] is {names!r:.60}. Give a list of its teammates' names.")
    return [str(name) for name in names]


def is_waiting(info: Any) -> bool:
    """Tell whether an agent's `info` says that it has no decision to make."""
    acting = info.get("acting") if isinstance(info, _MAPPINGS) else None
    return acting is not None and isinstance(acting, int | float | np.number | np.bool_) and not acting


def _is_dead_unit(out: Arrays, at: int, agent: int) -> bool:
    """Tell whether a SMAC unit with no other legal action is dead: it has action 0 and sees zeros."""
    return bool(out["legal"][at, agent, 0]) and not ("obs" in out and out["obs"][at, agent].any())
