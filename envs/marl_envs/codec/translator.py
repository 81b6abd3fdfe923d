"""Translates between one env's own observations and actions and the toolkit's arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.codec.actions import ActionFormat, branch_starts
from marl_envs.codec.native import native_of, observation_readers, state_reader
from marl_envs.codec.observations import MASK_KEYS
from marl_envs.errors import EnvError
from marl_envs.feeds import feed_of
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays, TeamSpec, allocate


class Codec:
    """The translator for one env. It needs only the spec, and remembers stacked frames and who acts.

    `encode` and `decode` serve a loop of the user's own. Training goes through `blank`, `write` and
    `deliver`, which do the same work in place on a batch.
    """

    def __init__(self, spec: TeamSpec) -> None:
        self.spec = spec
        native = native_of(spec)
        self.keys = [agent["key"] for agent in native["agents"]]
        self._positions = [agent["position"] for agent in native["agents"]]
        self._form = self._reply = native["form"]
        self._readers, _ = observation_readers(native)
        self._state, _ = state_reader(native)
        self._formats = [ActionFormat(agent["action"]) for agent in native["agents"]]
        self._layout, self._feed = spec.observation_layout(), feed_of(spec)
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

    def reset(self) -> None:
        """Forget the frames of the last episode."""
        for reader in self._readers:
            reader.reset()
        if self._state:
            self._state.reset()

    def encode(self, observations: Any, infos: Any = None) -> Arrays:
        """Arrays `[N, ...]` as in `TeamSpec.observation_layout`, less the state.

        An agent that is left out is not alive, or in a turn-based game is waiting for its turn.
        Agents outside the spec are ignored.
        """
        pair = observations if self._form == "dict" and isinstance(observations, tuple) else ()
        if len(pair) == 2 and isinstance(pair[0], Mapping) and pair[0].keys() & set(self.keys):
            raise EnvError("These are the env's (observations, infos). Pass them as two arguments.")
        by_name = self._form != "single" and isinstance(observations, Mapping)
        self._reply = "dict" if by_name else self._form
        if not by_name and self._form == "dict":
            self._reply = "single" if self.spec.n_agents == 1 else "tuple"
        observations, infos = self._by_agent(observations), self._infos_by_agent(infos)
        if observations and not any(key in observations for key in self.keys):
            raise EnvError(
                f"The observations are those of {list(observations)}, but the team is {self.keys}."
                + nearest(str(next(iter(observations))), self.spec.agents)
            )
        if not self.spec.native:
            observations, infos = _lift_masks(observations, infos)
        if self.spec.turn_based and len(observations) > 1:
            observations = self._movers(observations, infos)
        out = self.blank(1, state=False)
        self.write(out, 0, observations, infos, self.keys if self.spec.turn_based else ())
        out = self._feed.checked(out) if self._feed else out
        return {key: array[0] for key, array in out.items()}

    def decode(self, actions: Arrays) -> Any:
        """The env's own actions, from arrays `[N, ...]`, in the form that the last `encode` was given.

        A dict holds the agents that were acting. A tuple has an entry for every agent of the team.
        """
        choices, controls = (
            np.asarray(actions[key]).tolist() if key in actions else None for key in ("actions", "controls")
        )
        own = self.deliver(choices, controls)
        if self._reply == "dict":
            return own
        row = [own[key] if key in own else self._formats[i].idle() for i, key in enumerate(self.keys)]
        return row[0] if self._reply == "single" else row if self._reply == "smac" else tuple(row)

    def encode_actions(self, actions: Any) -> Arrays:
        """Arrays `[N, ...]` as in `TeamSpec.action_layout`; zeros for agents that are left out."""
        if self._reply == "single":
            actions = {self.keys[0]: actions}
        elif not isinstance(actions, Mapping):
            whole_team = len(actions) == len(self.keys)
            actions = dict(zip(self.keys, actions, strict=True)) if whole_team else self._by_agent(actions)
        out = allocate(self.spec.action_layout())
        for i, key in enumerate(self.keys):
            if actions.get(key) is not None:
                self._formats[i].encode(actions[key], out, i)
        return out

    def blank(self, rows: int, *, state: bool = True) -> Arrays:
        """Arrays `[rows, ...]` for `write`: every agent acts, sees zeros and may do all that it can."""
        layout = self._layout if state else {k: v for k, v in self._layout.items() if "state" not in k}
        out = allocate(layout, rows)
        out["alive"][:] = out["acting"][:] = True
        if "legal" in out:
            out["legal"][:] = self._free
        return out

    def write(
        self,
        out: Arrays,
        row: int,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        alive: Collection[Any],
    ) -> None:
        """Fill a row of `blank`. Agents with an observation act; others in `alive` wait."""
        self._acting = []
        for i, key in enumerate(self.keys):
            value = observations.get(key)
            if value is not None:
                reader = self._readers[i]
                reader.write(value, out, (row, i))
                info = infos.get(key)
                if (info or reader.mask_key) and self._formats[i].sizes:
                    self._write_mask(out["legal"][row, i], i, self._mask(i, value, info))
                if self._form != "smac" or out["legal"][row, i, 1:].any() or not _fallen(out, row, i):
                    self._acting.append(i)
                    continue
            out["alive"][row, i] = value is None and key in alive
            out["acting"][row, i] = False
            if "legal" in out:
                out["legal"][row, i] = self._idle

    def write_state(self, out: Arrays, row: int, state: Any) -> None:
        if self._state:
            self._state.write(state, out, (row,))

    def deliver(
        self, choices: Sequence[Sequence[int]] | None, controls: Sequence[Sequence[float]] | None
    ) -> dict[Any, Any]:
        """The acting agents' own actions by name, from lists `[N, K]` and `[N, C]`."""
        return {
            self.keys[i]: self._formats[i].decode(
                choices[i] if choices else (), controls[i] if controls else ()
            )
            for i in self._acting
        }

    def _mask(self, agent: int, observation: Any, info: Any) -> Any:
        key = self._readers[agent].mask_key
        if key and observation.get(key) is not None:
            return observation[key]
        return _mask_in(info)

    def _write_mask(self, legal: np.ndarray, agent: int, mask: Any) -> None:
        if mask is None:
            return
        try:
            if not self.spec.native and len(self.spec.action_sizes) == 1:
                mask = np.pad(mask, (0, len(legal) - len(mask)))
            legal[self._columns[agent]] = self._formats[agent].legal(mask)
        except (ValueError, TypeError, LookupError) as error:
            name = self.keys[agent]
            raise EnvError(f"The action_mask of agent '{name}' does not fit its actions: {error}.") from None

    def _by_agent(self, values: Any) -> Mapping[Any, Any]:
        if self._reply == "single":
            return {self.keys[0]: values}
        if isinstance(values, Mapping):
            return values
        if len(values) <= max(self._positions):
            raise EnvError(f"Expected an entry for each of {self.keys}, but got {len(values)}.")
        return {key: values[position] for key, position in zip(self.keys, self._positions, strict=True)}

    def _infos_by_agent(self, infos: Any) -> Mapping[Any, Any]:
        if infos is None or len(infos) == 0:
            return {}
        if self._reply == "single":
            return {self.keys[0]: infos}
        if isinstance(infos, Mapping) and (infos := _mask_in(infos, infos)) is None:
            return {}
        return {
            key: info if isinstance(info, Mapping) else {"action_mask": info}
            for key, info in self._by_agent(infos).items()
        }

    def _movers(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, Any]:
        """Of several players' observations, those of the players whose turn it is."""
        movers = {}
        for i, key in enumerate(self.keys):
            if (value := observations.get(key)) is not None:
                info = infos.get(key, {})
                mask = self._mask(i, value, info)
                if info.get("active_agent", key) == key and (
                    mask is None or self._formats[i].legal(mask).any()
                ):
                    movers[key] = value
        return movers


def _mask_in(info: Any, default: Any = None) -> Any:
    if isinstance(info, Mapping):
        for key in MASK_KEYS:
            if key in info:
                return info[key]
    return default


def _fallen(out: Arrays, row: int, agent: int) -> bool:
    """Whether a SMAC unit is dead: it sees nothing, and its one action is the first."""
    return bool(out["legal"][row, agent, 0]) and not ("obs" in out and out["obs"][row, agent].any())


def _lift_masks(
    observations: Mapping[Any, Any], infos: Mapping[Any, Any]
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Splits PettingZoo's {"observation", "action_mask"} dicts, for a spec that describes no spaces."""
    pairs = {key: v for key, v in observations.items() if isinstance(v, Mapping) and "observation" in v}
    return {**observations, **{key: v["observation"] for key, v in pairs.items()}}, {**infos, **pairs}
