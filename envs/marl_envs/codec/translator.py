"""Translates between the observations and actions in a user's own code and the toolkit's arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.codec.actions import branch_starts, mask_in
from marl_envs.codec.batch import BatchCodec
from marl_envs.codec.spaces import Description
from marl_envs.codec.values import Misfit, check_observation
from marl_envs.errors import EnvError, nearest
from marl_envs.feeds import feed_of
from marl_envs.spec import Arrays, TeamSpec, allocate


class Codec(BatchCodec):
    """Translates one env's observations and actions to and from arrays, using only the spec.

    `encode`, `encode_state`, `encode_actions` and `decode` serve a loop of the user's own. They take every
    form that the env uses, and refuse what does not fit.
    """

    def __init__(self, spec: TeamSpec, has_opponents: bool = False) -> None:
        """Build the codec. With `has_opponents`, a tuple may hold entries for agents outside the team."""
        super().__init__(spec)
        native = self._native
        self._reply_form = self._form
        self._feed = feed_of(spec)
        self._has_opponents = has_opponents
        self._positions = [agent["position"] for agent in native["agents"]]
        bounds = native.get("observation_bounds", ()) if spec.fits_spaces else ()
        self._bounds = {name: each["boxes"] for each in bounds for name in each["agents"]}
        self._dead_action = native.get("dead_action")  # SMAX's dead see zeros, and must still send this
        self._dead: list[Any] = []
        self._fitted = self._clipped = 0  # counts of a user's actions

    def reset(self, agent: int | None = None) -> None:
        """Forget the last episode, or only the frames of the agent with this index."""
        super().reset(agent)
        if agent is None:
            self._fitted = self._clipped = 0

    @property
    def clipped_share(self) -> float:
        """The share of a user's actions since the last `reset` that lay outside their bounds."""
        return self._clipped / max(self._fitted, 1)

    def encode(self, observations: Any, infos: Any = None) -> Arrays:
        """Validate a user's observations, and encode them as arrays `[N, ...]`.

        The arrays are those of `observation_layout`, without the state.
        An agent that is left out is not alive, or in a turn-based game is waiting for its turn.
        Agents outside the spec are ignored.
        """
        return self.encode_named(*self.by_agent(observations, infos))

    def encode_named(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None,
        *,
        waiting: Collection[Any] = (),
        acts: bool = True,
    ) -> Arrays:
        """Encode observations as `encode` does, from the dicts that `by_agent` returns.

        Args:
            waiting: The agents that are left out, but alive.
            acts: Whether actions will be chosen. If not, a mask may be missing or empty.
        """
        if self._dead_action is not None:
            given = (key for key in self.keys if observations.get(key) is not None)
            self._dead = [key for key in given if not np.any(observations[key])]
            observations = {key: value for key, value in observations.items() if key not in self._dead}
        observations = self.movers(observations, infos or {})
        self.check(observations, infos, acts)
        out = self.blank(1, state=False)
        try:
            self.write(out, 0, observations, infos or {}, self.keys if self.spec.turn_based else waiting)
            out = self._feed.checked(out) if self._feed else out
        except EnvError as error:
            raise Misfit(str(error)) from None
        for agent in np.flatnonzero(~np.isfinite(out["obs"][0]).all(-1)) if "obs" in out else ():
            raise Misfit(f"The observation of agent '{self.keys[agent]}' holds NaN or infinity.")
        if "legal" in out:
            self._check_choice(out["legal"][0], acts)
        return {key: array[0] for key, array in out.items()}

    def check(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None, acts: bool) -> None:
        """Refuse observations and masks that do not fit, and a missing mask if the agent `acts`."""
        if self.spec.neighbours and acts and infos is None:
            raise Misfit("This policy reads each agent's info['neighbours'], so pass the env's infos too.")
        for i, key in enumerate(self.keys):
            if key not in observations:
                continue
            if observations[key] is None:
                raise Misfit(
                    f"The observation of agent '{key}' is None. Give one that fits its space or, if the "
                    "agent has left, a dict without it."
                )
            self._check(i, observations[key], (infos or {}).get(key), acts, infos is not None)

    def check_observation(self, agent: int, observation: Any) -> None:
        """Refuse an observation that does not fit the agent's space, unless the env did so in training."""
        name = self.spec.agents[agent]
        try:
            if self.spec.fits_spaces is not False:
                observation, _ = self._unpaired(agent, observation, None)
                check_observation(observation, self.observation_space(agent), self._bounds.get(name, {}))
        except Misfit as error:
            raise Misfit(
                f"The observation of agent '{name}' does not fit its space: {error}.\n"
                "Give a value that fits, or change the space so that it holds every value."
            ) from None

    def observation_space(self, agent: int) -> Description:
        """Return the description of an agent's observation space."""
        return self._native["agents"][agent]["observation"]

    def read(self, agent: int, observation: Any, vector: np.ndarray) -> None:
        """Write an agent's readings into the zeros of `vector [D]`, unchecked. No frame is remembered."""
        observation, _ = self._unpaired(agent, observation, None)
        self._encoders[agent].write(observation, {"obs": vector}, (), peek=True)

    def legal(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> np.ndarray:
        """Read the agents' masks as `[N, A]`. An agent that is given none may take any of its actions."""
        legal = self._free.copy()
        for i, key in enumerate(self.keys):
            if key in observations and self._formats[i].sizes:
                mask = self._mask(i, *self._unpaired(i, observations[key], infos.get(key)))
                self._write_mask(legal[i], i, mask)
        return legal

    def encode_state(self, state: Any) -> Arrays:
        """Validate a user's global `state`, and encode it as arrays."""
        out = self.blank(1)
        try:
            check_observation(state, self._native["state"], {}, "state")
            self.write_state(out, 0, state)
        except EnvError as error:
            raise Misfit(f"The state does not fit its space: {error}.") from None
        return {key: array[0] for key, array in out.items() if key.startswith("state")}

    def by_agent(self, observations: Any, infos: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any] | None]:
        """Turn observations and infos in any of the env's forms into dicts by agent, and note that form."""
        pair = observations if self._form == "dict" and isinstance(observations, tuple) else ()
        if len(pair) == 2 and isinstance(pair[0], Mapping) and pair[0].keys() & set(self.keys):
            raise Misfit("These are the env's (observations, infos). Pass them as two arguments.")
        by_name = self._form != "single" and isinstance(observations, Mapping)
        self._reply_form = "dict" if by_name else self._form
        if not by_name and self._form == "dict":
            self._reply_form = "single" if self.spec.n_agents == 1 else "tuple"
        observations = self.named(observations, "observations")
        infos = None if infos is None else self._infos_by_agent(infos)
        if observations and not any(key in observations for key in self.keys):
            raise Misfit(
                f"The observations are those of {list(observations)}, but the team is {self.keys}."
                + nearest(str(next(iter(observations))), self.spec.agents)
            )
        return (observations, infos) if self.spec.native else _lift_masks(observations, infos)

    def named(self, values: Any, what: str) -> Mapping[Any, Any]:
        """Turn a value for each agent, in the form of the last observations, into a dict by agent."""
        if self._reply_form == "single":
            return {self.keys[0]: values}
        return values if isinstance(values, Mapping) else self.listed(values, what)

    def listed(self, values: Any, what: str) -> Mapping[Any, Any]:
        """Turn a list with a value for each agent of the team, or of the whole env, into a dict by agent."""
        count = len(values) if isinstance(values, list | tuple) or np.ndim(values) else 0
        if count == len(self.keys):
            return dict(zip(self.keys, values, strict=True))
        if count <= max(self._positions) or not self._has_opponents:
            raise Misfit(f"Expected an entry in {what} for each of {self.keys}, but got {count}.")
        return {key: values[position] for key, position in zip(self.keys, self._positions, strict=True)}

    def note_masks(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None) -> None:
        """Update `spec.masks` with whether each agent has a mask in this training step.

        Infos that are left out altogether, after masks have been seen, are a slip for `check` to refuse.
        """
        masks = self.spec.masks
        for i, key in enumerate(self.keys):
            if observations.get(key) is None or not self._formats[i].sizes:
                continue
            mask = self._mask(i, *self._unpaired(i, observations[key], (infos or {}).get(key)))
            habit = "never" if mask is None else "always"
            if masks.setdefault(str(key), habit) != habit and (mask is not None or infos is not None):
                masks[str(key)] = "sometimes"

    def decode(self, actions: Arrays, others: Mapping[Any, Any] | None = None) -> Any:
        """Decode arrays `[N, ...]` into the env's own actions, in the form that `encode` was last given.

        A dict holds the agents that were acting. A tuple has an entry for every agent of the team.
        `others` holds more agents' actions, which are the env's own already.
        """
        choices = np.asarray(actions["actions"]).tolist() if "actions" in actions else None
        controls = np.asarray(actions["controls"]).tolist() if "controls" in actions else None
        own = self.deliver(choices, controls)
        own.update(dict.fromkeys(self._dead, self._dead_action))
        if others:
            both = {key: others.get(key, own.get(key)) for key in self.keys if key in own or key in others}
            own.clear()  # and not a new dict, which would lack the placeholders of waiting agents
            own.update(both)
        if self._reply_form == "dict":
            return own
        listed = [own[key] if key in own else self._formats[i].idle() for i, key in enumerate(self.keys)]
        if self._reply_form == "single":
            return listed[0]
        return listed if self._reply_form == "smac" else tuple(listed)

    def encode_actions(self, actions: Any, legal: np.ndarray | None = None, by_name: bool = False) -> Arrays:
        """Check a user's actions, and give arrays `[N, ...]` as in `TeamSpec.action_layout`.

        Agents that are left out get zeros. `legal [N, A]` holds the masks that the actions must keep to.
        They are in the form of the last observations or, with `by_name`, in a dict by agent.
        """
        out = allocate(self.spec.action_layout())
        by_agent = actions if by_name else self.named(actions, "actions")
        for key, action in self.fitted(by_agent, legal).items():
            agent = self.keys.index(key)
            self._formats[agent].encode(action, out, agent)
        return out

    def encode_many(self, actions: Sequence[Mapping[Any, Any]], legal: np.ndarray | None) -> Arrays:
        """Do `encode_actions` for R envs' actions by agent, with `legal [R, N, A]`."""
        if out := self.encode_alike(actions, legal):
            self._fitted += sum(map(len, actions))
            return out
        out = allocate(self.spec.action_layout(), len(actions))
        for at, own in enumerate(actions):
            for key, array in self.encode_actions(own, None if legal is None else legal[at], True).items():
                out[key][at] = array
        return out

    def fitted(self, actions: Mapping[Any, Any], legal: np.ndarray | None = None) -> dict[Any, Any]:
        """Validate a user's actions by agent, return them as the env runs them, and count clipped ones."""
        fitted = {}
        for i, key in enumerate(self.keys):
            if key not in actions:
                continue
            try:
                own_legal = None if legal is None else legal[i, self._columns[i]]
                fitted[key], is_clipped = self._formats[i].fitted(actions[key], own_legal)
            except Misfit as error:
                raise Misfit(
                    f"The action {actions[key]!r} of agent '{key}' does not fit its space: {error}."
                ) from None
            self._fitted += 1
            self._clipped += is_clipped
        return fitted

    def _check(self, agent: int, observation: Any, info: Any, acts: bool, has_infos: bool) -> None:
        """Refuse an agent's observation or mask if it does not fit."""
        self.check_observation(agent, observation)
        name = self.spec.agents[agent]
        is_strict = self.spec.fits_spaces is not False
        observation, info = self._unpaired(agent, observation, info)
        if not self._formats[agent].sizes:
            return
        mask = self._mask(agent, observation, info)
        if mask is not None:
            self._write_mask(self._free[agent].copy(), agent, mask, is_strict)
        elif acts and (remedy := self._missing_mask(agent, has_infos)):
            raise Misfit(
                f"Agent '{name}' is given no action mask, and without one it may choose illegal actions.\n"
                + remedy
            )

    def _missing_mask(self, agent: int, has_infos: bool) -> str | None:
        """Say where the mask that an agent lacks should come from, or give None if it needs none."""
        if key := self._encoders[agent].mask_key:
            return f"Keep the entry '{key}' in its observation."
        if self._native.get("mask_method"):
            return 'Pass {"action_mask": env.action_masks()} as infos.'
        if self._form == "smac":
            return "Pass env.get_avail_actions() as infos."
        habit = self.spec.masks.get(self.spec.agents[agent])
        if habit == "always" or (habit == "sometimes" and not has_infos):
            return "Training saw masks, so pass the env's infos too, with each agent's 'action_mask'."
        return None

    def _check_choice(self, legal: np.ndarray, acts: bool) -> None:
        """Refuse a branch of `legal [N, A]` with no legal choice. Unless `acts`, allow choice 0 instead."""
        starts = branch_starts(self.spec.action_sizes)
        stuck = ~np.logical_or.reduceat(legal, starts, axis=1)
        if acts and stuck.any():
            raise Misfit(
                f"Agent '{self.keys[np.argwhere(stuck)[0, 0]]}' has no legal action.\n"
                "Its action mask must allow at least one. If the agent has left, leave it out."
            )
        legal[:, starts] |= stuck

    def _infos_by_agent(self, infos: Any) -> Mapping[Any, Any]:
        if len(infos) == 0:
            return {}
        if self._reply_form == "single":
            return {self.keys[0]: infos if isinstance(infos, Mapping) else {"action_mask": infos}}
        infos = mask_in(infos, infos)  # one info for the whole team may hold every agent's mask
        if infos is None:
            return {}
        return {
            key: info if isinstance(info, Mapping) else {"action_mask": info}
            for key, info in self.named(infos, "infos").items()
        }

    def movers(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Keep, in a turn-based game, only the observations of the players whose turn it is."""
        if not self.spec.turn_based or len(observations) < 2:
            return observations
        movers = {}
        for i, key in enumerate(self.keys):
            value = observations.get(key)
            info = infos.get(key, {})
            if value is not None and info.get("active_agent", key) == key:
                mask = self._mask(i, value, info)
                if mask is None or self._formats[i].legal(mask).any():
                    movers[key] = value
        return movers


def _lift_masks(
    observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None
) -> tuple[Mapping[Any, Any], Mapping[Any, Any] | None]:
    """Split PettingZoo's {"observation", "action_mask"} dicts, for a spec that describes no spaces."""
    pairs = {key: v for key, v in observations.items() if isinstance(v, Mapping) and "observation" in v}
    if not pairs:
        return observations, infos
    bare = {key: pair["observation"] for key, pair in pairs.items()}
    return {**observations, **bare}, {**(infos or {}), **pairs}
