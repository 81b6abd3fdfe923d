"""Gymnasium envs whose values are dicts by agent, as RLlib's `MultiAgentEnv` and mobile-env have them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from marl_envs.adapters.base import Outcome
from marl_envs.adapters.gym_like import first_action, strip_wrappers
from marl_envs.adapters.zoo import ALL, FIVE_DICTS, ParallelAdapter
from marl_envs.errors import EnvError, InputError
from marl_envs.spec import MASK_KEYS

_COMMON = "__common__"  # the key of the info that is about the whole env


def pays_by_agent(env: Any) -> bool:
    """Tell whether a Gymnasium env's Dict spaces are keyed by agent, or belong to a single agent.

    Only the reward of a step can tell, so this resets and steps the env.
    """
    observation_spaces = _by_key(env.observation_space)
    action_spaces = _by_key(env.action_space)
    if not action_spaces or observation_spaces.keys() != action_spaces.keys():
        return False
    bare, _ = strip_wrappers(env)
    try:
        observations, _ = bare.reset(seed=0)
        actions = {key: first_action(action_spaces[key]) for key in observations}
        rewards = bare.step(actions)[1]
        return isinstance(rewards, Mapping)
    except Exception:  # the action may have been illegal; a real fault shows on the first real step
        return False


def is_rllib(core: Any) -> bool:
    """Tell whether the unwrapped env `core` has RLlib's form: a Gymnasium env with dicts by agent."""
    bases = {cls.__name__ for cls in type(core).__mro__}
    if "ParallelEnv" in bases or callable(getattr(core, "action_space", None)):
        return False
    lists_agents = "Env" in bases and hasattr(core, "possible_agents")
    return lists_agents or "MultiAgentEnv" in bases or hasattr(core, "_agent_ids")


class RllibAdapter(ParallelAdapter):
    """Adapts an RLlib multi-agent env.

    The agents that have an observation act. The others wait, until their own end flag or "__all__" is set.

    Args:
        env: The env.
        turn_based: Whether agents can wait. By default the env's attribute of that name says so, or else
            the first reset does, by leaving one of the env's `agents` without an observation.
    """

    kind = "RLlib multi-agent"

    def __init__(self, env: Any, turn_based: bool | None) -> None:
        env, self.limit = strip_wrappers(env)
        super().__init__(env)
        self.time_limit = self.limit or self.time_limit
        self._step = self._step_with_flags_by_agent
        if turn_based is None:
            turn_based = getattr(self.core, "turn_based", None)
        if turn_based is None:
            acting = self.reset(0).observations
            turn_based = any(agent not in acting for agent in self._present())
        self.turn_based = bool(turn_based)

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`."""
        self._steps = 0
        outcome = super().reset(seed)
        outcome.infos = _infos(outcome.infos)
        return outcome

    def _step_with_flags_by_agent(self, actions: dict[Any, Any]) -> tuple[Mapping[Any, Any], ...]:
        """Step the env, and turn an end flag for the whole episode into a dict of flags."""
        result = self.env.step(actions)
        self._steps += 1
        if not isinstance(result, tuple | list) or len(result) != 5 or not isinstance(result[0], Mapping):
            raise EnvError(FIVE_DICTS)
        observations, rewards, terminations, truncations, infos = result
        if not isinstance(terminations, Mapping):
            terminations = dict.fromkeys([*self.action_spaces, ALL], terminations)
        if not isinstance(truncations, Mapping):
            truncations = {ALL: truncations}
        if self._steps == self.limit and not terminations.get(ALL):
            truncations = {ALL: True}
        # An observation without a flag asks for an action, even from an agent that has had a flag before.
        terminations = {**dict.fromkeys(observations, False), **terminations}
        return observations, rewards, terminations, truncations, _infos(infos or {})

    def _offered(self, observations: Mapping[Any, Any]) -> list[Any]:
        return list(observations)

    def _living(self) -> set[Any]:
        waiting = set(self._present()) - self._lives.ended if self.turn_based else set()
        return self._lives.alive | waiting

    def _goes_on_idle(self, terminations: Mapping[Any, Any]) -> bool:
        expected = self.action_spaces if ALL in terminations else self._present()
        return not self._lives.ended.issuperset(expected)

    def _present(self) -> list[Any]:
        """List the env's current agents, or all agents for RLlib's older form, which keeps no such list."""
        agents = getattr(self.core, "agents", None)
        is_names = isinstance(agents, list | tuple | set) and all(a in self.action_spaces for a in agents)
        keeps_list = is_names and (agents or self._lives.ended)  # RLlib's base class starts with an empty one
        return list(agents or ()) if keeps_list else list(self.action_spaces)

    def _possible_agents(self) -> list[Any]:
        for name in ("possible_agents", "_agent_ids", "agents", "observation_spaces"):
            agents = getattr(self.core, name, None)
            if agents:  # a set's order differs from one process to the next
                return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)
        return []

    def _spaces(self, method: str, agents: list[Any]) -> dict[Any, Any]:
        """Read each agent's space from a dict, a Dict space, a getter, or one space that all share."""
        table = getattr(self.core, f"{method}s", None)
        space = getattr(self.core, method, None)
        if self.env is not self.core and not table:
            space = getattr(self.env, method, space)
        for by_agent in (table, getattr(space, "spaces", space)):
            if isinstance(by_agent, Mapping) and all(agent in by_agent for agent in agents):
                return {agent: by_agent[agent] for agent in agents}
        if hasattr(self.core, f"get_{method}"):
            return {agent: getattr(self.core, f"get_{method}")(agent) for agent in agents}
        if space is None:
            raise InputError(f"The env does not give every agent's {method}. Set {method}s, a dict by agent.")
        return dict.fromkeys(agents, space)


class GymDictAdapter(RllibAdapter):
    """A Gymnasium env whose agents are the keys of its Dict spaces. Some may join late."""

    kind = "Gymnasium, dicts by agent"

    def __init__(self, env: Any) -> None:
        super().__init__(env, getattr(getattr(env, "unwrapped", env), "turn_based", False))

    def _possible_agents(self) -> list[Any]:
        return list(_by_key(self.env.action_space))


def _by_key(space: Any) -> Mapping[Any, Any]:
    children = getattr(space, "spaces", space)
    return children if isinstance(children, Mapping) else {}


def _infos(infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Move the common info's entries to the top level, and each agent's action mask into its own info."""
    merged = {**infos.get(_COMMON, {}), **{key: info for key, info in infos.items() if key != _COMMON}}
    for key in MASK_KEYS:
        for agent, mask in _by_key(merged.pop(key, None)).items():
            merged[agent] = {key: mask, **merged.get(agent, {})}
    return merged
