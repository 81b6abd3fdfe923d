"""Translates between one env's own observations and actions and the toolkit's arrays."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.codec.actions import ActionFormat, branch_starts, mask_in
from marl_envs.codec.native import native_of, observation_encoders, state_encoder
from marl_envs.errors import EnvError, EnvWarning, nearest
from marl_envs.feeds import feed_of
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
        self._form = self._reply_form = native["form"]
        self._encoders, _ = observation_encoders(native)
        self._state, _ = state_encoder(native)
        # PettingZoo's tutorials pair a mask with an observation whose space describes the latter alone.
        self._is_bare = [agent["observation"]["kind"] != "Dict" for agent in native["agents"]]
        self._needs_mask = bool(native.get("mask_method") and spec.action_sizes)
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
        self._dead_action = native.get("dead_action")  # SMAX's dead see zeros, and must still send this
        self._dead: list[Any] = []
        self._nothing = [()] * spec.n_agents  # the choices, or controls, of a team that has none

    def reset(self, agent: int | None = None) -> None:
        """Forget the frames of the last episode, or only those of the agent with this index."""
        for encoder in self._encoders if agent is None else [self._encoders[agent]]:
            encoder.reset()
        if self._state and agent is None:
            self._state.reset()

    def take_frames(self, other: Codec) -> None:
        """Go on with the stacked frames of each agent that `other` has too, with an observation as wide."""
        theirs = dict(zip(other.keys, other._encoders, strict=True))
        for i, key in enumerate(self.keys):
            if key in theirs and theirs[key].width == self._encoders[i].width:
                self._encoders[i] = theirs[key]

    def encode(self, observations: Any, infos: Any = None) -> Arrays:
        """Arrays `[N, ...]` as in `TeamSpec.observation_layout`, less the state.

        An agent that is left out is not alive, or in a turn-based game is waiting for its turn.
        Agents outside the spec are ignored.
        """
        pair = observations if self._form == "dict" and isinstance(observations, tuple) else ()
        if len(pair) == 2 and isinstance(pair[0], Mapping) and pair[0].keys() & set(self.keys):
            raise EnvError("These are the env's (observations, infos). Pass them as two arguments.")
        by_name = self._form != "single" and isinstance(observations, Mapping)
        self._reply_form = "dict" if by_name else self._form
        if not by_name and self._form == "dict":
            self._reply_form = "single" if self.spec.n_agents == 1 else "tuple"
        observations, infos = self._by_agent(observations), self._infos_by_agent(infos)
        if observations and not any(key in observations for key in self.keys):
            raise EnvError(
                f"The observations are those of {list(observations)}, but the team is {self.keys}."
                + nearest(str(next(iter(observations))), self.spec.agents)
            )
        if not self.spec.native:
            observations, infos = _lift_masks(observations, infos)
        self._warn_of_missing_masks(observations, infos)
        if self._dead_action is not None:
            self._dead = [key for key in self.keys if key in observations and not np.any(observations[key])]
            observations = {key: value for key, value in observations.items() if key not in self._dead}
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
        own = self.deliver(choices, controls) | dict.fromkeys(self._dead, self._dead_action)
        if self._reply_form == "dict":
            return own
        listed = [own[key] if key in own else self._formats[i].idle() for i, key in enumerate(self.keys)]
        if self._reply_form == "single":
            return listed[0]
        return listed if self._reply_form == "smac" else tuple(listed)

    def encode_actions(self, actions: Any) -> Arrays:
        """Arrays `[N, ...]` as in `TeamSpec.action_layout`; zeros for agents that are left out."""
        if self._reply_form == "single":
            actions = {self.keys[0]: actions}
        elif not isinstance(actions, Mapping):
            whole_team = len(actions) == len(self.keys)
            actions = dict(zip(self.keys, actions, strict=True)) if whole_team else self._by_agent(actions)
        out = allocate(self.spec.action_layout())
        for i, key in enumerate(self.keys):
            if actions.get(key) is not None:
                self._formats[i].encode(actions[key], out, i)
        return out

    def blank(self, count: int, *, state: bool = True) -> Arrays:
        """Arrays `[count, ...]` for `write`: every agent acts, sees zeros and may do all that it can."""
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
        """
        self._acting = []
        for i, key in enumerate(self.keys):
            value = observations.get(key)
            if value is not None:
                encoder, info = self._encoders[i], infos.get(key)
                if self._is_bare[i] and isinstance(value, Mapping) and "observation" in value:
                    value, info = value["observation"], value if mask_in(value) is not None else info
                encoder.write(value, out, (at, i))
                if (info or encoder.mask_key) and self._formats[i].sizes:
                    self._write_mask(out["legal"][at, i], i, self._mask(i, value, info))
                if self._form != "smac" or out["legal"][at, i, 1:].any() or not _is_dead_unit(out, at, i):
                    self._acting.append(i)
                    continue
            out["alive"][at, i] = value is None and key in alive
            out["acting"][at, i] = False
            if "legal" in out:
                out["legal"][at, i] = self._idle

    def write_state(self, out: Arrays, at: int, state: Any) -> None:
        """Write the env's own `state` into env `at` of `out`, which `blank` made."""
        if self._state:
            self._state.write(state, out, (at,))

    def deliver(
        self, choices: Sequence[Sequence[int]] | None, controls: Sequence[Sequence[float]] | None
    ) -> dict[Any, Any]:
        """The acting agents' own actions by name, from lists `[N, K]` and `[N, C]`."""
        choices, controls = choices or self._nothing, controls or self._nothing
        return {self.keys[i]: self._formats[i].decode(choices[i], controls[i]) for i in self._acting}

    def _warn_of_missing_masks(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        def warn(source: str, remedy: str) -> None:
            risk = "is given no mask, so it may choose illegal actions"
            warnings.warn(
                f"This team was trained with {source}, but {risk}.\n{remedy}", EnvWarning, stacklevel=4
            )

        if self._needs_mask and all(mask_in(x) is None for x in (*infos.values(), *observations.values())):
            warn("the env's action_masks()", 'Pass {"action_mask": env.action_masks()} as infos.')
        for i, key in enumerate(self.keys):
            entry, value = self._encoders[i].mask_key, observations.get(key)
            if entry and isinstance(value, Mapping) and self._mask(i, value, infos.get(key)) is None:
                warn(f"'{entry}' in its observations", "Keep that entry in each agent's observation.")

    def _mask(self, agent: int, observation: Any, info: Any) -> Any:
        key = self._encoders[agent].mask_key
        if key and observation.get(key) is not None:
            return observation[key]
        return mask_in(info)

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
        if self._reply_form == "single":
            return {self.keys[0]: values}
        if isinstance(values, Mapping):
            return values
        if len(values) <= max(self._positions):
            raise EnvError(f"Expected an entry for each of {self.keys}, but got {len(values)}.")
        return {key: values[position] for key, position in zip(self.keys, self._positions, strict=True)}

    def _infos_by_agent(self, infos: Any) -> Mapping[Any, Any]:
        if infos is None or len(infos) == 0:
            return {}
        if self._reply_form == "single":
            return {self.keys[0]: infos}
        infos = mask_in(infos, infos)  # one info for the whole team may hold every agent's mask
        if infos is None:
            return {}
        return {
            key: info if isinstance(info, Mapping) else {"action_mask": info}
            for key, info in self._by_agent(infos).items()
        }

    def _movers(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, Any]:
        """Of several players' observations, those of the players whose turn it is."""
        movers = {}
        for i, key in enumerate(self.keys):
            value, info = observations.get(key), infos.get(key, {})
            if value is not None and info.get("active_agent", key) == key:
                mask = self._mask(i, value, info)
                if mask is None or self._formats[i].legal(mask).any():
                    movers[key] = value
        return movers


def _is_dead_unit(out: Arrays, at: int, agent: int) -> bool:
    """Whether a SMAC unit is dead: it sees nothing, and its one action is the first."""
    return bool(out["legal"][at, agent, 0]) and not ("obs" in out and out["obs"][at, agent].any())


def _lift_masks(
    observations: Mapping[Any, Any], infos: Mapping[Any, Any]
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Splits PettingZoo's {"observation", "action_mask"} dicts, for a spec that describes no spaces."""
    pairs = {key: v for key, v in observations.items() if isinstance(v, Mapping) and "observation" in v}
    return {**observations, **{key: v["observation"] for key, v in pairs.items()}}, {**infos, **pairs}
