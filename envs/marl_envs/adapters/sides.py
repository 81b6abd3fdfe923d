"""Plays the opponents inside the env, so that the learners see only their own team."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.adapters.base import Adapter, Outcome
from marl_envs.codec.actions import random_actions
from marl_envs.codec.native import spec_from_spaces, stem
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.config import Opponent
from marl_envs.errors import EnvError, InputError, nearest

_OPPOSING = (  # the starts of two sides' names
    ("adversary|enemy|opponent", ""),
    ("red", "blue"),
    ("black", "white"),
    ("predator|tiger|hunter|pursuer", "prey|deer|evader"),
    ("attacker", "defender"),
    ("seeker", "hider"),
    ("guard", "prisoner"),
    ("team_?(a|0|1)", "team_?(b|1|2)"),
)


def pick_team(agents: Sequence[Any], wanted: Sequence[str] | None) -> list[Any]:
    """Select the agents that `wanted` names: by full name, else by name without number, else by prefix."""
    if wanted is None:
        return list(agents)
    team = set()
    for name in map(str, wanted):
        found = (
            [agent for agent in agents if str(agent) == name]
            or [agent for agent in agents if stem(agent) == name]
            or [agent for agent in agents if str(agent).startswith(name)]
        )
        if not found:
            names = [str(agent) for agent in agents]
            hint = nearest(name, [*names, *map(stem, names)])
            raise InputError(f"team names '{name}', but the agents are {', '.join(names)}.{hint}")
        team.update(found)
    return [agent for agent in agents if agent in team]


def have_opposing_names(agents: Sequence[Any]) -> bool:
    """Tell whether the agents' names suggest two opposing sides, such as `red_0` and `blue_0`."""
    stems = {stem(agent).lower() for agent in agents}
    for one, other in _OPPOSING:
        side = {name for name in stems if re.match(one, name)}
        if side and any(re.match(other, name) for name in stems - side):
            return True
    return False


def pick_a_side(agents: Sequence[Any]) -> str:
    """Write the advice to show when opposing `agents` would be trained as one team."""
    stems = sorted({stem(agent) for agent in agents})
    options = " or ".join(stems if len(stems) > 1 else map(str, agents))
    return f"Pick a side with team: {options}. If they do cooperate, name them all in team."


def info_of(infos: Mapping[Any, Any], agent: Any) -> Mapping[Any, Any]:
    """Return an agent's own info, or the shared one if the env has one info for all agents."""
    is_by_agent = all(isinstance(info, Mapping) for info in infos.values())
    return infos.get(agent, {} if is_by_agent else infos)


class OneSide(Adapter):
    """Shows an env from one team's side. A step lasts until an agent of that team acts again.

    Args:
        inner: The whole env.
        team: The agents that learn.
        opponent: The policy of all others, or None for random legal actions.
    """

    def __init__(self, inner: Adapter, team: list[Any], opponent: Opponent | None) -> None:
        super().__init__(inner.env)
        self.kind = inner.kind
        self.form = inner.form
        self.turn_based = inner.turn_based
        self.observation_spaces = inner.observation_spaces
        self.action_spaces = inner.action_spaces
        self.traits = inner.traits
        self._inner = inner
        self._team = set(team)
        self._opponent = opponent
        others = [agent for agent in inner.action_spaces if agent not in team]
        self._codec = Codec(spec_from_spaces(self.observation_spaces, self.action_spaces, team=others))

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`, and play the opponents until someone of the team is to act."""
        self._rng = np.random.default_rng([seed, 1])  # a stream apart from the env's own
        self._codec.reset()
        if self._opponent is not None:
            self._opponent.reset()
        self._seen: set[Any] = set()
        self._pending_rewards: dict[Any, float] = defaultdict(float)
        self._pending_team_reward: float | None = None
        self._pending_truncated: list[Any] = []
        self._opponents_rewards: Mapping[Any, float] | float = {}
        self._alive_before: Collection[Any] = ()
        self._advance(self._inner.reset(seed))
        if self._last.ended:  # over before the team's first move: one idle step brings its reward
            return Outcome({}, {}, self._team)
        return self._team_view(Outcome(self._last.observations, self._last.infos, self._last.alive))

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with the team's `actions`. Rewards are summed since the team's last step."""
        if not self._last.ended:
            self._advance(self._inner.step({**actions, **self._opponent_actions()}))
        last = self._last
        shared = self._pending_team_reward
        rewards = dict(self._pending_rewards) if shared is None else shared
        self._pending_rewards.clear()
        self._pending_team_reward = None
        out = self._team_view(Outcome(last.observations, last.infos, last.alive, rewards))
        out.own_truncated = self._pending_truncated
        self._pending_truncated = []
        out.terminated = last.terminated or (not out.alive and (last.truncated or self._seen == self._team))
        out.truncated = last.truncated and not out.terminated
        if self._opponent is not None and self._codec.spec.n_controls:
            out.infos = {**out.infos, "opponents_clipped": self._codec.clipped_share}
        return out

    def state(self) -> Any:
        """Return the state of the whole env, opponents included."""
        return self._inner.state()

    def close(self) -> None:
        """Close the whole env."""
        self._inner.close()

    def _advance(self, outcome: Outcome) -> None:
        """Record an outcome, and keep stepping the env while it is the opponents' turn."""
        while True:
            self._last = outcome
            self._keep_opponents_rewards(outcome)
            self._pending_truncated += outcome.own_truncated
            self._seen.update(self._team.intersection(outcome.alive))
            if isinstance(outcome.rewards, Mapping):
                for agent in self._team.intersection(outcome.rewards):
                    self._pending_rewards[agent] += outcome.rewards[agent]
            else:
                self._pending_team_reward = (self._pending_team_reward or 0.0) + outcome.rewards
            waiting = self._team.isdisjoint(outcome.observations) and not self._team.isdisjoint(outcome.alive)
            if outcome.ended or not (self.turn_based and waiting):
                return
            outcome = self._inner.step(self._opponent_actions())

    def _keep_opponents_rewards(self, outcome: Outcome) -> None:
        """Add up what the opponents get between two of their moves, for a policy that reads it."""
        kept = self._opponents_rewards
        if self._opponent is None:
            return
        if not isinstance(outcome.rewards, Mapping):
            self._opponents_rewards = outcome.rewards + (0.0 if isinstance(kept, Mapping) else kept)
            return
        kept = dict(kept) if isinstance(kept, Mapping) else {}
        for agent in self.action_spaces:
            reward = float(np.sum(outcome.rewards.get(agent, 0.0)))
            if agent not in self._team and (agent in self._alive_before or reward):
                kept[agent] = kept.get(agent, 0.0) + reward
        self._opponents_rewards = kept
        self._alive_before = outcome.alive

    def _opponent_actions(self) -> dict[Any, Any]:
        observations = {a: value for a, value in self._last.observations.items() if a not in self._team}
        if not observations:
            return {}
        infos = {agent: info_of(self._last.infos, agent) for agent in observations}
        arrays = self._codec.blank(1, state=False)
        self._codec.write(arrays, 0, observations, infos, ())
        seen = {key: array[0] for key, array in arrays.items()}
        if self._opponent is None:
            sampled = random_actions(self._codec.spec, seen, self._rng)
            drawn = {key: array.tolist() for key, array in sampled.items()}
            return self._codec.deliver(drawn.get("actions"), drawn.get("controls"))
        actions = self._opponent.act(observations, infos, self._opponents_rewards)
        self._opponents_rewards = {}
        missing = [agent for agent in observations if agent not in actions]
        if missing:
            raise EnvError(f"The opponents' policy gave no action for {missing}. It must play all of them.")
        try:
            return self._codec.fitted({agent: actions[agent] for agent in observations}, seen.get("legal"))
        except Misfit as error:
            raise EnvError(f"The opponents' policy gave a wrong action. {error}") from None

    def _team_view(self, outcome: Outcome) -> Outcome:
        team = self._team
        outcome.observations = {a: value for a, value in outcome.observations.items() if a in team}
        outcome.infos = {k: v for k, v in outcome.infos.items() if k in team or k not in self.action_spaces}
        outcome.alive = [agent for agent in outcome.alive if agent in team]
        return outcome
