"""RLlib's `MultiAgentEnv` in its present and its older form, known by its attributes without Ray."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from marl_envs.adapters.base import Outcome
from marl_envs.adapters.zoo import ParallelAdapter
from marl_envs.errors import EnvError, InputError

_COMMON = "__common__"  # the key of the info that is about the whole env


def is_rllib(core: Any) -> bool:
    """Whether the unwrapped env `core` has RLlib's form: a Gymnasium env whose values are by agent."""
    bases = {cls.__name__ for cls in type(core).__mro__}
    if "ParallelEnv" in bases or callable(getattr(core, "action_space", None)):
        return False
    lists_agents = "Env" in bases and hasattr(core, "possible_agents")
    return lists_agents or "MultiAgentEnv" in bases or hasattr(core, "_agent_ids")


class RllibAdapter(ParallelAdapter):
    """The agents that have an observation act. Others wait, until their own flag or "__all__" is set.

    Args:
        env: The env.
        turn_based: Whether agents can wait. By default the env's attribute of that name says so, or else
            the first reset does, by leaving one of the env's `agents` without an observation.
    """

    kind = "RLlib multi-agent"

    def __init__(self, env: Any, turn_based: bool | None) -> None:
        super().__init__(env)
        if turn_based is None:
            turn_based = getattr(self.core, "turn_based", None)
        if turn_based is None:
            observations, _ = self._reset(0)
            turn_based = any(agent not in observations for agent in self._present())
        self.turn_based = bool(turn_based)

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`."""
        observations, infos = self._reset(seed)
        self._latest: dict[Any, Any] = {}
        return self._outcome(observations, infos, {})

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Advance by the `actions` of the agents that had an observation."""
        observations, rewards, terminations, truncations, infos = self._advance(actions)
        if any(agent not in self._gone for agent in (*observations, *self._present())):
            return self._outcome(observations, infos, rewards)
        timed_out = [agent for agent in self._alive if truncations.get(agent) and not terminations.get(agent)]
        latest = self._latest | dict(observations)  # RLlib lets an env leave out the last ones
        last = {agent: latest[agent] for agent in timed_out if agent in latest}
        return Outcome(last, _infos(infos), timed_out, rewards, not timed_out, bool(timed_out))

    def _outcome(self, observations: Mapping[Any, Any], infos: Any, rewards: Any) -> Outcome:
        """Of a step after which the episode goes on."""
        acting = self._observed([agent for agent in observations if agent not in self._gone], observations)
        waiting = [agent for agent in self._present() if agent not in self._gone and agent not in acting]
        if not self.turn_based and any(agent in self._latest for agent in waiting):
            raise EnvError(
                f"Agent '{waiting[0]}' has not terminated, but the env gave it no observation.\n"
                "If agents wait for their turn, give the env the attribute `turn_based = True`."
            )
        self._alive = [*acting, *waiting] if self.turn_based else list(acting)
        self._latest = acting
        return Outcome(acting, _infos(infos), self._alive, rewards)

    def _present(self) -> list[Any]:
        """The agents that the env lists now. The older form has no such list, so there it is all."""
        agents = getattr(self.core, "agents", None)
        is_names = isinstance(agents, list | tuple | set) and all(a in self.action_spaces for a in agents)
        keeps_list = is_names and (agents or self._gone)  # RLlib's base class starts with an empty one
        return list(agents or ()) if keeps_list else list(self.action_spaces)

    def _possible_agents(self) -> list[Any]:
        for name in ("possible_agents", "_agent_ids", "agents", "observation_spaces"):
            agents = getattr(self.core, name, None)
            if agents:  # a set's order differs from one process to the next
                return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)
        return []

    def _spaces(self, method: str, agents: list[Any]) -> dict[Any, Any]:
        """From a dict by agent, a Dict space by agent, a getter, or one space that all agents have."""
        table, space = (getattr(self.core, name, None) for name in (f"{method}s", method))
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


def _infos(infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
    return {**infos.get(_COMMON, {}), **{key: info for key, info in infos.items() if key != _COMMON}}
