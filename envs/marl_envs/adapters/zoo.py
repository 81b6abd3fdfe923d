"""PettingZoo envs: parallel ones, and AEC ones in which agents take turns."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from marl_envs.adapters.base import Adapter, Outcome
from marl_envs.adapters.cycles import step_of
from marl_envs.adapters.lives import Lives
from marl_envs.adapters.quirks import quirks_of
from marl_envs.adapters.wrappers import is_plain, updates_at_turns
from marl_envs.errors import EnvError, EnvWarning, InputError

ALL = "__all__"  # RLlib's key for an end flag that holds for every agent
FIVE_DICTS = (
    "step() must return (observations, rewards, terminations, truncations, infos), five dicts by agent."
)

_WRAP_PARALLEL = "Put the wrapper around the env's parallel form, or use the frame_stack setting."


def adapt_aec(env: Any, turn_based: bool | None) -> Adapter:
    """Adapt an AEC env: as a parallel env if that gives the same observations, or else move by move."""
    from pettingzoo.utils.conversions import aec_to_parallel

    if turn_based or not getattr(env, "metadata", {}).get("is_parallelizable"):
        return TurnAdapter(env)
    # Both adapters must be built before the env is played.
    by_moves = TurnAdapter(env)
    by_cycles = ParallelAdapter(aec_to_parallel(env))
    if turn_based is None and updates_at_turns(env):
        warnings.warn(
            "A wrapper renews each agent's observation only at its turn, so the env is played move by "
            f"move, which takes a step for each agent.\n{_WRAP_PARALLEL}",
            EnvWarning,
            stacklevel=2,
        )
        return by_moves
    return by_cycles


def adapt_parallel(env: Any, is_first: bool) -> Adapter:
    """Adapt a parallel env. For the first copy, warn if a wrapper delays its observations."""
    adapter = ParallelAdapter(env)
    if is_first and hasattr(env, "aec_env") and updates_at_turns(env.aec_env):
        warnings.warn(
            "A wrapper inside aec_to_parallel renews each agent's observation only at its turn, so all "
            f"agents but the first see the step before.\n{_WRAP_PARALLEL}",
            EnvWarning,
            stacklevel=2,
        )
    return adapter


class _ZooAdapter(Adapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        agents = self._possible_agents()
        if not agents:
            raise InputError(
                "The env has no possible_agents.\n"
                "Set it in __init__ to the names of all agents that can ever be in an episode."
            )
        self.observation_spaces = self._spaces("observation_space", agents)
        self.action_spaces = self._spaces("action_space", agents)
        self._quirks = quirks_of(self.core)
        self.needs_own_process = self._quirks.needs_own_process()
        if is_plain(env):
            self.time_limit = self._quirks.time_limit()
        else:
            self.inner_limit = self._quirks.time_limit()

    def _possible_agents(self) -> list[Any]:
        """List the env's `possible_agents`. PettingZoo makes them optional, so fall back on `agents`."""
        holders = (self.env, self.core)
        lists = (getattr(env, name, None) for name in ("possible_agents", "agents") for env in holders)
        return list(next(filter(None, lists), ()))

    def _spaces(self, method: str, agents: list[Any]) -> dict[Any, Any]:
        getter = getattr(self.env, method, None)
        inherited = getattr(getter, "__module__", "") == "pettingzoo.utils.env"
        if callable(getter) and not inherited:
            return {agent: getter(agent) for agent in agents}
        table = getattr(self.env, f"{method}s", None)
        if not isinstance(table, Mapping) or any(agent not in table for agent in agents):
            raise InputError(f"The env does not give every agent's {method}. Define {method}(self, agent).")
        return {agent: table[agent] for agent in agents}

    def _check_known(self, agents: Any) -> None:
        for agent in agents:
            if agent not in self.action_spaces:
                raise EnvError(f"Agent '{agent}' is in the episode but not in possible_agents. Add it there.")


class ParallelAdapter(_ZooAdapter):
    """Adapts a PettingZoo parallel env.

    The agents in `env.agents` that have no end flag act at once. The episode ends when none is left.
    """

    kind = "PettingZoo parallel"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._step = step_of(env)

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`."""
        observations, infos = self.restart(seed)
        self._lives = Lives()
        self._latest = self._acting(observations)
        if not self._latest and not self._goes_on_idle({}):
            raise EnvError("No agent is in env.agents after reset(). Set it to the agents that start.")
        return Outcome(self._latest, infos, self._living())

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with the acting agents' `actions`."""
        observations, rewards, terminations, truncations, infos = self._advance(actions)
        before = self._living()
        cut = self._lives.update(terminations, truncations)
        acting = self._acting(observations)
        if acting or self._goes_on_idle(terminations):
            self._latest = acting
            return Outcome(acting, infos, self._living(), rewards, own_truncated=cut)
        standing = [agent for agent in before if not terminations.get(agent)]
        if not any(truncations.get(agent) for agent in standing):
            return Outcome({}, infos, (), rewards, terminated=True)
        # Where the env gives no last observation, the value is bootstrapped from the one before.
        latest = self._latest | {agent: seen for agent, seen in observations.items() if seen is not None}
        last = {agent: seen for agent, seen in latest.items() if agent in standing}
        return Outcome(last, infos, standing, rewards, truncated=True)

    def restart(self, seed: int) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
        """Reset the underlying env, and return its observations and infos."""
        self._quirks.forget_episode()
        self._quirks.seed(seed)
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
            raise EnvError("reset() must return (observations, infos), two dicts by agent.")
        return result[0], result[1] or {}

    def _advance(self, actions: dict[Any, Any]) -> tuple[Mapping[Any, Any], ...]:
        """Step the env and return its five dicts, with an "__all__" flag expanded to each agent."""
        result = self._step(actions)
        try:
            observations, rewards, terminations, truncations, infos = result
            rewards = dict(rewards)
            if truncations.get(ALL):
                truncations = dict.fromkeys(self.action_spaces, True)
            if terminations.get(ALL):  # many envs set it at a time limit too
                terminations = {a: terminations.get(a) or not truncations.get(a) for a in self.action_spaces}
        except (TypeError, ValueError, AttributeError):
            raise EnvError(FIVE_DICTS) from None
        return observations, rewards, terminations, truncations, infos or {}

    def _living(self) -> set[Any]:
        return set(self._lives.alive)

    def _goes_on_idle(self, terminations: Mapping[Any, Any]) -> bool:
        """Say whether the episode goes on although no agent is to act."""
        return False

    def _offered(self, observations: Mapping[Any, Any]) -> list[Any]:
        """List the agents that the env offers for the next step. Some envs keep finished agents listed."""
        agents = getattr(self.env, "agents", None)
        if agents is None:
            return [agent for agent in self.action_spaces if agent in observations]
        return [a for a in agents if a not in self._lives.ended or observations.get(a) is not None]

    def _acting(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        """Collect the observations of the agents that act next."""
        acting = {}
        for agent in self._lives.acting(self._offered(observations)):
            acting[agent] = observations.get(agent)
            if acting[agent] is None or agent not in self.action_spaces:
                self._check_known([agent])
                raise EnvError(f"Agent '{agent}' has not terminated, but the env gave it no observation.")
        return acting


class TurnAdapter(_ZooAdapter):
    """Adapts an AEC env with one move per step. Only the mover observes, as in PettingZoo's `last()` loop."""

    kind = "PettingZoo AEC, turn-based"
    turn_based = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.time_limit = self.inner_limit = None  # max_cycles counts rounds, not moves

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`; the outcome holds the first mover's observation."""
        self.restart(seed)
        self._lives = Lives()
        return self._next_turn({})

    def restart(self, seed: int) -> None:
        """Reset the underlying env."""
        self._quirks.forget_episode()
        self._quirks.seed(seed)
        self.env.reset(seed=seed)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Play the one move in `actions`; the outcome holds the next mover's observation."""
        self.env.step(actions[self.env.agent_selection])
        return self._next_turn(self.env.rewards)

    def _next_turn(self, step_rewards: Mapping[Any, float]) -> Outcome:
        """Call `step(None)` for finished agents until a live agent is to move, or the game is over."""
        env = self.env
        rewards = dict(step_rewards)
        infos = dict(env.infos)
        self._check_known(env.agents)
        cut = []
        for _ in range(len(env.agents) + 1):
            agents = env.agents  # each read goes through all of the env's wrappers
            terminations = env.terminations
            standing = [agent for agent in agents if not terminations[agent]]
            cut += self._lives.update(terminations, env.truncations)
            live = self._lives.acting(agents)
            mover = env.agent_selection
            if not standing:
                return Outcome({}, infos, (), rewards, terminated=True, own_truncated=cut)
            if not live:
                mover = mover if mover in standing else standing[0]
                return Outcome({mover: env.observe(mover)}, infos, standing, rewards, truncated=True)
            if mover in live:
                seen = {mover: env.observe(mover)}
                return Outcome(seen, infos, set(self._lives.alive), rewards, own_truncated=cut)
            env.step(None)
            infos.update(env.infos)
        raise EnvError(f"Agent '{env.agent_selection}' has finished, but step(None) does not remove it.")
