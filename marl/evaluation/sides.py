"""The policies of all sides of a run with `teams`, behind the methods of one `Policy`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from marl.errors import InputError
from marl.evaluation.policy import Policy
from marl.evaluation.trained import Trained
from marl_envs.codec.native import native_of
from marl_envs.codec.values import check_names


class AllSides:
    """Gives each agent's observation to the policy of its side.

    Attributes:
        sides: Each side's own `Policy`, by the side's name.
    """

    def __init__(self, sides: Sequence[Trained], sample: bool, seed: int | None, *rules: Any) -> None:
        named = {team[0]: side for team, side in zip(sides[0].config.sides, sides, strict=True)}
        self.sides = {
            name: Policy(side, sample, None if seed is None else seed + i, *rules)
            for i, (name, side) in enumerate(named.items())
        }
        self.fallbacks: dict[Any, str] = {}
        seats = [
            (agent["position"], agent["key"], name)
            for name, side in named.items()
            for agent in native_of(side.spec)["agents"]
        ]
        self._side_of = {key: name for _, key, name in sorted(seats, key=lambda seat: seat[0])}

    @property
    def agents(self) -> tuple[str, ...]:
        """The names of all sides' agents."""
        return tuple(map(str, self._side_of))

    def reset(self, agent: Any = None) -> None:
        """Start an episode or, given an agent's name, make that agent alone forget what it has seen."""
        if agent is not None and str(agent) not in self.agents:
            raise InputError(f"The policy has no agent '{agent}'. Its agents are: {', '.join(self.agents)}.")
        self.fallbacks = {}
        for policy in self.sides.values():
            if agent is None or str(agent) in policy.agents:
                policy.reset(agent)

    def act(self, observations: Any, infos: Any = None, *, reward: float | Mapping[str, float] = 0.0) -> Any:
        """Choose actions as `Policy.act` does. `reward` may be a dict with each side's, by its name."""
        named = self._by_agent(observations)
        infos = infos if infos is None else self._by_agent(infos)
        check_names(named, list(self._side_of), "the observations")
        actions: dict[Any, Any] = {}
        self.fallbacks = {}
        for name, policy in self.sides.items():
            own = {key: value for key, value in named.items() if self._side_of.get(key) == name}
            if own:
                own_reward = reward.get(name, 0.0) if isinstance(reward, Mapping) else reward
                actions |= policy.act(own, infos, reward=own_reward)
                self.fallbacks |= policy.fallbacks
        return actions if isinstance(observations, Mapping) else tuple(map(actions.get, self._side_of))

    def _by_agent(self, values: Any) -> Mapping[Any, Any]:
        if isinstance(values, Mapping):
            return values
        if len(values) != len(self._side_of):
            raise InputError(f"Expected a dict by agent, or an entry for each of {', '.join(self.agents)}.")
        return dict(zip(self._side_of, values, strict=True))
