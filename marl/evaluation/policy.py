"""A trained team that takes and returns the env's native observations and actions."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from marl.agents.controller import Controller
from marl.agents.padded import TaskFinder
from marl.errors import InputError, TiedToSize
from marl.evaluation.fallback import rule_actions
from marl.evaluation.guard import Accepted, Guard
from marl.evaluation.trained import Trained
from marl_envs.codec.native import stem
from marl_envs.codec.resize import counts_in, entity_counts, stand_in
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import NOT_AGENTS, Misfit, check_names, number
from marl_envs.spec import Arrays
from marl_envs.vector.advice import TeamRule

log = logging.getLogger("marl")

_ENV = np.zeros(1, np.intp)


class Policy:
    """Plays one episode at a time, and carries its recurrent state from step to step. See `load_policy`.

    Attributes:
        fallbacks: The agents that were left to the fallback in the last call of `act`, each with the reason.
    """

    def __init__(
        self,
        trained: Trained,
        sample: bool = False,
        seed: int | None = None,
        fallback: str | Callable[..., Any] | None = None,
        baseline: str | Callable[..., Any] | None = None,
        ranges: Accepted | None = None,
    ) -> None:
        self._corrected = trained.corrected_rule(baseline, fallback)
        self.fallbacks: dict[Any, str] = {}
        self._fallback = None if fallback is None else Controller(fallback, restores=False)
        self._accepted = ranges
        if (
            fallback is not None
            and trained.spec.obs_size
            and not ranges
            and not any(x["fields"] for x in trained.ranges)
        ):
            log.warning(
                "This policy does not record what training saw, so only readings that are missing, -9999 or "
                "far outside their space fall back. Train it again, or give `ranges`."
            )
        self._trained = trained
        self._sample = sample
        self._seed = seed
        self._agent = trained.agent(1, sample, seed)
        self._codec = Codec(trained.spec, trained.picked_a_side)
        self._guard = Guard(self._codec, trained.ranges, self._accepted)
        self._adviser = self._corrected and TeamRule(trained.spec, [self._corrected])
        self._steps = np.zeros(trained.spec.n_agents, int)  # how many each agent has been through
        self._rewards: dict[int, float] = {}  # by step, for agents that join late
        self._tasks = TaskFinder(trained.spec, trained.picked_a_side)
        self._task: int | None = None  # the index of the one that is being played
        self._ignored: set[Any] = set(NOT_AGENTS)
        self._counts = entity_counts(trained.spec)
        self._episode_seeds = np.random.default_rng(seed if sample else seed or 0)
        self.reset()

    @property
    def agents(self) -> tuple[str, ...]:
        """The names of the team's agents."""
        return self._agent.spec.agents

    def reset(self, agent: Any = None) -> None:
        """Start an episode or, given an agent's name, make that agent alone forget what it has seen."""
        if agent is None:
            self._episode_seed = self._episode_seeds.integers(2**31, size=1)
            self._begin()
            self._codec.reset()
            self._rewards.clear()
            self._steps[:] = 0
            self.fallbacks = {}
            for rule in filter(None, (self._fallback, self._corrected)):
                rule.reset()
            return
        if str(agent) not in self.agents:
            raise InputError(f"The policy has no agent '{agent}'. Its agents are: {', '.join(self.agents)}.")
        index = self.agents.index(str(agent))
        for key, array in _of_agents(self._agent.carried).items():
            array[0, index] = self._at_start[key][index]
        self._codec.reset(index)
        for rule in filter(None, (self._fallback, self._corrected)):
            rule.forget(self._codec.keys[index])
        self._steps[index] = self._steps.max()  # so that it is not taken for a latecomer

    def act(self, observations: Any, infos: Any = None, *, reward: float = 0.0) -> Any:
        """Choose actions for the env's observations, both in the env's native format.

        Usually an agent's action depends on its own observations alone, so a dict may hold just one agent. A
        network that communicates, and `muzero`, need all live agents in one call. Where the weights fit, the
        agents may be others than in training, and see other numbers of entities.
        `infos` is needed where it holds the action masks, and the team's last `reward` by a policy that was
        trained with `last_reward`. A value that does not fit its space is refused, as is a missing mask.
        A reading far outside what training saw is logged as a warning, unless a fallback takes over.
        """
        self.fallbacks = {}
        reward = number(reward, "The reward")
        if not self._follows_a_task(observations, infos):
            self._follow(observations)
        named, infos = self._codec.by_agent(observations, infos)
        if not self._agent.actor.acts_alone and len(self.agents) > 1:
            self._check_whole(named)
            if not self._fallback:
                named = {key: value for key, value in named.items() if value is not None}
        observation, ruled = self._guarded(self._codec.movers(named, infos or {}), infos)
        if self._adviser:
            if infos is None and self._corrected and self._corrected.takes_info:
                raise InputError(f"The rule {self._corrected.name} takes `info`. Pass the env's infos too.")
            observation["advice"] = self._adviser.advice(_ENV, observation, [(named, infos)])
        is_faulty = np.array([key in self.fallbacks for key in self._codec.keys])
        if self._agent.actor.acts_alone:
            present = observation["alive"][0]
            if self._agent.spec.turn_based and (sides := self._agent.spec.sides):
                # Trained on one side at a time, it was never stepped while another side moved.
                present = present & np.isin(sides, np.compress(observation["acting"][0], sides))
            self._catch_up(present)
        else:
            present = ~is_faulty
        if "last_reward" in self._agent.actor.model.layouts.get("step", ()):
            self._rewards[self._steps[present].max(initial=0)] = reward
        chosen = self._agent.actions_in(self._step(observation, present, reward))
        if self.fallbacks:  # the network skips this step for those agents, but knows what they did
            self._steps += is_faulty
            self._codec.add_waiting(self.fallbacks.keys() - ruled.keys())
            is_ruled = np.array([key in ruled for key in self._codec.keys])
            for key, array in self._codec.encode_actions(ruled, by_name=True).items():
                array[~is_ruled] = -1 if key == "actions" else 0
                self._agent.carried[f"last_{key}"][0, is_faulty] = array[is_faulty]
        return self._codec.decode({key: array[0] for key, array in chosen.items()}, ruled)

    def _guarded(self, named: Mapping[Any, Any], infos: Any) -> tuple[Arrays, dict[Any, Any]]:
        """Encode the observations that the network may see, and give the fallback's actions for the rest."""

        def encoded(left_out: Mapping[Any, str]) -> Arrays:
            kept = {key: value for key, value in named.items() if key not in left_out}
            return {key: array[None] for key, array in self._codec.encode_named(kept, infos).items()}

        faults = self._guard.faults(named, infos or {})
        if not self._fallback:
            observation = encoded({})
            if faults:
                causes = ". ".join(f"{key}: {text}" for key, text in faults.items())
                log.warning(f"{causes}. The policy acts on this all the same, since it has no `fallback`.")
            return observation, {}
        try:
            observation = encoded(faults)
        except Misfit:
            faults = self._guard.misfits({key: named[key] for key in named if key not in faults}) | faults
            observation = encoded(faults)
        ruled = rule_actions(self._fallback, self._codec, named, infos or {}, faults, self._guard.last_good)
        self.fallbacks = faults
        return observation, ruled

    def _begin(self) -> None:
        """Start the episode, and note each agent's state at its start."""
        self._agent.reset(_ENV, self._episode_seed)
        self._at_start = {key: array[0].copy() for key, array in _of_agents(self._agent.carried).items()}

    def _follows_a_task(self, observations: Any, infos: Any) -> bool:
        """Switch to the task that these observations come from, if the policy was trained on it."""
        if not self._trained.spec.tasks:
            return False
        is_under_way = self._steps.any()
        if is_under_way and (self._task is None or self._tasks.fits(self._task, observations, infos)):
            return self._task is not None
        task = self._tasks.find(observations, infos)
        if task is None and is_under_way:  # the codec will say what is wrong
            return True
        if task != self._task:
            trained = self._trained
            self._become(trained if task is None else trained.for_task(trained.spec.tasks[task]))
            self._task = task
        return task is not None

    def _follow(self, observations: Any) -> None:
        """Adapt the team to any new agents, and to the numbers of entities that they see."""
        spec = self._trained.spec
        keys = self._codec.keys
        if spec.native.get("form") == "single":
            observations = {keys[0]: observations}
        elif not isinstance(observations, Mapping):
            return
        new = [key for key in observations if key not in keys and key not in self._ignored]
        likes = {key: stand_in(spec, key) for key in (*keys, *filter(self._may_join, new))}
        team = {key: like for key, like in likes.items() if like is not None}
        if len(team) > len(keys) and not self._steps.any():  # a new team, and no latecomers to the old one
            team = {key: like for key, like in team.items() if key in observations}
        counts = self._counts
        for key in (key for key in team if counts and observations.get(key) is not None):
            counts = counts_in(spec, team[key], observations[key], counts)
        why = ""
        if list(team) != keys or counts != self._counts:
            try:
                self._become(self._trained.for_team(team, counts))
            except TiedToSize as tied:
                if counts != self._counts:
                    raise InputError(
                        f"The observations hold {counts} entities, and the policy {self._counts}. {tied}"
                    ) from None
                why = f" {tied}"
        unknown = [key for key in new if key not in self._codec.keys]
        if unknown and any(key in observations for key in self._codec.keys):
            is_anyone_missing = any(key not in observations for key in self._codec.keys)
            if is_anyone_missing and not self._trained.picked_a_side:  # then it may be that one, misspelt
                check_names(unknown, self._codec.keys, "the observations")
            self._ignored.update(unknown)
            if strangers := list(filter(self._may_join, unknown)):
                names = ", ".join(map(str, strangers))
                log.warning(f"The policy gives no action for {names}, which it does not know.{why}")

    def _may_join(self, key: Any) -> bool:
        """Tell whether an agent may join the team. If the key `team` was set, other kinds are opponents."""
        return not self._trained.picked_a_side or stem(key) in map(stem, self._trained.spec.agents)

    def _become(self, trained: Trained) -> None:
        """Switch to another team. The agents that stay keep their state."""
        old = self._agent
        old_codec = self._codec
        old_steps = self._steps
        self._agent = trained.agent(1, self._sample, self._seed)
        self._begin()
        self._codec = Codec(trained.spec, trained.picked_a_side)
        self._guard = Guard(self._codec, trained.ranges, self._accepted)
        self._adviser = self._corrected and TeamRule(trained.spec, [self._corrected])
        self._steps = np.zeros(trained.spec.n_agents, int)
        self._counts = entity_counts(trained.spec)
        if old.actor.explorer and self._agent.actor.explorer:
            self._agent.actor.explorer.rng = old.actor.explorer.rng
        self._codec.take_frames(old_codec)
        for new, key in enumerate(self._codec.keys):
            if key in old_codec.keys:
                before = old_codec.keys.index(key)
                self._steps[new] = old_steps[before]
                for name, array in _of_agents(old.carried).items():
                    self._agent.carried[name][0, new] = array[0, before]

    def _catch_up(self, present: np.ndarray) -> None:
        """Step late-joining agents through the steps that they missed, marked absent, as training does."""
        now = self._steps[present].max(initial=0)
        if not (self._agent.actor.memory_size or self._agent.kept):  # only the last step leaves a trace
            self._steps[present] = np.maximum(self._steps[present], now - 1)
        while (step := self._steps[present].min(initial=now)) < now:
            absent = self._codec.blank(1, state=False)
            absent["alive"][:] = absent["acting"][:] = False
            self._step(absent, present & (self._steps == step), self._rewards.get(step, 0.0))

    def _check_whole(self, observations: Mapping[Any, Any]) -> None:
        """Refuse observations that leave out an agent who cannot be dead. A missing agent counts as dead."""
        if self._agent.spec.turn_based:
            return
        keys = dict(zip(self.agents, self._codec.keys, strict=True))
        facts = self._agent.actor.model.facts()
        # Those that training never lost. With a fallback None is a fault, so one that has left is left out.
        needed = () if self._fallback else facts.get("always_present", ())
        if not needed and sum(key in observations for key in keys.values()) == 1 and not self._steps.any():
            needed = self._trained.spec.agents
        if missing := [name for name in needed if keys.get(name, name) not in observations]:
            raise InputError(
                f"This policy chooses for the whole team, but the observations lack "
                f"{', '.join(missing)}. Give all of them in one call, with None for an agent that has left."
            )

    def _step(self, observation: Arrays, agents: np.ndarray, reward: float) -> Arrays:
        """Act, and advance only the state of `agents [N]`. The others may act in a separate call."""
        carried = _of_agents(self._agent.carried)
        before = {key: array[0, ~agents] for key, array in carried.items()}
        self._agent.rewarded(_ENV, np.array([reward]))
        chosen = self._agent.act(_ENV, observation)
        for key, array in carried.items():
            array[0, ~agents] = before[key]
        self._steps += agents
        return chosen


def _of_agents(carried: Arrays) -> Arrays:
    return {key: array for key, array in carried.items() if array.ndim > 1}
