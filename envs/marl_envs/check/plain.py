"""Plays an env through the plain loop that its library documents, to check our adapter against it."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from marl_envs.adapters import Adapter, Outcome
from marl_envs.adapters.gym_like import GymAdapter, by_position
from marl_envs.adapters.mamujoco import MujocoAdapter
from marl_envs.adapters.rllib import RllibAdapter
from marl_envs.adapters.smac import SmacAdapter
from marl_envs.adapters.zoo import ALL, ParallelAdapter, TurnAdapter
from marl_envs.errors import failure
from marl_envs.vector.generators import GlobalGenerators

_TEAM = "the team"  # is paid where the env gives one reward for all agents
_TOLERANCE = 1e-5  # relative; an env may add its rewards up in float32

_WHO = "An agent that is to act needs an observation and no end flag. Take any other out of env.agents."
_WHEN = "End the episode in the step that flags its last agents, and empty env.agents there."
_WHAT = (
    "Give rewards by the names in possible_agents. In an AEC env, set `rewards` anew in every step, zero the "
    "mover's `_cumulative_rewards`, and call `_accumulate_rewards()`."
)


class Difference(Exception):
    """The plain loop differs from the adapter. Its arguments say how, and give a remedy."""


class _Step(NamedTuple):
    actions: dict[Any, Any]
    rewards: dict[Any, float]
    ended: bool


class Transcriber(Adapter):
    """Wraps an adapter, and records each episode's seed and steps in `episodes`."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.env)
        self.inner = inner
        self.kind = inner.kind
        self.form = inner.form
        self.turn_based = inner.turn_based
        self.traits = inner.traits
        self.observation_spaces = inner.observation_spaces
        self.action_spaces = inner.action_spaces
        self.episodes: list[tuple[int, list[_Step]]] = []

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`."""
        self.episodes.append((seed, []))
        return self.inner.reset(seed)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with `actions`."""
        given = dict(actions)
        outcome = self.inner.step(actions)
        rewards = outcome.rewards
        if isinstance(rewards, Mapping):  # training reads no other names
            rewards = {agent: reward for agent, reward in rewards.items() if agent in self.action_spaces}
        self.episodes[-1][1].append(_Step(given, _by_agent(rewards), outcome.ended))
        return outcome

    def state(self) -> Any:
        """Return the env's global state."""
        return self.inner.state()

    def close(self) -> None:
        """Close the env."""
        self.inner.close()


class _Script:
    """Feeds the adapter's recorded actions to a plain loop, and raises `Difference` if the two diverge."""

    def __init__(self, seed: int, steps: list[_Step]) -> None:
        self.seed = seed
        self.count = 0  # of the steps that have been played
        self._steps = steps
        self._ours: dict[Any, float] = defaultdict(float)
        self._theirs: dict[Any, float] = defaultdict(float)
        self._scale = 0.0

    def actions_of(self, agents: Iterable[Any] | None) -> dict[Any, Any]:
        """Return the next step's recorded actions. Check that they are for `agents`, unless that is None."""
        if self.count == len(self._steps):
            raise self._differs(f"ends after step {self.count}, where the plain loop goes on", _WHEN)
        step = self._steps[self.count]
        self.count += 1
        if agents is not None and set(agents) != set(step.actions):
            who = f"{list(step.actions)} act in step {self.count}, and the plain loop has {list(agents)} act"
            raise self._differs(f"has {who}", _WHO)
        for agent, reward in step.rewards.items():
            self._ours[agent] += reward
            self._scale += abs(reward)
        return step.actions

    def pay(self, rewards: Any) -> None:
        """Add the plain loop's `rewards`, and compare those agents' returns so far with the recorded ones."""
        for agent, reward in _by_agent(rewards).items():
            self._theirs[agent] += reward
            ours = self._ours[agent]
            theirs = self._theirs[agent]
            if abs(ours - theirs) > _TOLERANCE * self._scale:
                paid = f"{agent} {ours:g} by step {self.count}, and the plain loop {theirs:g}"
                raise self._differs(f"has paid {paid}", _WHAT)

    def is_cut(self) -> bool:
        """Tell whether the recording stops here, before the end of the episode."""
        return self.count == len(self._steps) and not (self._steps and self._steps[-1].ended)

    def finish(self) -> None:
        """Check that the recorded episode ends where the plain loop has, with the same returns."""
        if self.count < len(self._steps) or self.is_cut():
            raise self._differs(f"goes on after step {self.count}, where the plain loop ends", _WHEN)
        self.pay(dict.fromkeys(self._ours, 0.0))

    def _differs(self, how: str, remedy: str) -> Difference:
        what = "Training would play the env otherwise than its library's plain loop does."
        return Difference(f"{what} With seed {self.seed}, training {how}.", remedy)


def compare_with_plain_loop(transcriber: Transcriber, seconds: float) -> None:
    """Replay the episodes of `transcriber` for up to `seconds`, and raise the first `Difference`."""
    adapter = transcriber.inner
    loop = next((loop for kind, loop in _LOOPS if isinstance(adapter, kind)), None)
    if loop is None:
        return
    deadline = time.monotonic() + seconds
    for seed, steps in transcriber.episodes:
        script = _Script(seed, steps)
        try:
            _replay(loop(adapter, script), script, deadline)
        except Difference:
            raise
        except Exception as error:
            raise failure(error, f"at step {script.count} of its library's plain loop") from None
        if time.monotonic() > deadline:
            return


def _replay(loop: Iterator[bool], script: _Script, deadline: float) -> None:
    """Run a `loop`, which yields True before each step, with the global generators that training had."""
    generators = GlobalGenerators()
    goes_on = generators.reset(lambda _: next(loop, False), script.seed)
    while goes_on:
        if script.is_cut() or time.monotonic() > deadline:
            return
        goes_on = generators.step(lambda _: next(loop, False), None)
    script.finish()


def _parallel(adapter: Any, script: _Script) -> Iterator[bool]:
    env = adapter.env
    observations, _ = adapter.restart(script.seed)
    while agents := list(getattr(env, "agents", observations)):
        yield True
        observations, rewards, terminations, truncations, _ = env.step(script.actions_of(agents))
        script.pay(rewards["agent_0"] if isinstance(adapter, MujocoAdapter) else rewards)
        ended = {key for flags in (terminations, truncations) for key, flag in flags.items() if flag}
        if not hasattr(env, "agents"):
            observations = observations.keys() - ended
        if ALL in ended or ended.issuperset(getattr(env, "agents", observations)):
            return


def _turns(adapter: Any, script: _Script) -> Iterator[bool]:
    env = adapter.env
    adapter.restart(script.seed)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last(observe=False)
        script.pay({agent: reward})
        if terminated or truncated:
            env.step(None)
        else:
            yield True
            env.step(script.actions_of([agent])[agent])


def _by_dicts(adapter: Any, script: _Script) -> Iterator[bool]:
    observations, _ = adapter.restart(script.seed)
    ended: set[Any] = set()
    while ALL not in ended and not ended.issuperset(adapter.action_spaces):
        yield True
        actions = script.actions_of([agent for agent in observations if agent not in ended])
        observations, rewards, *both, _ = adapter.env.step(actions)
        script.pay(rewards)
        ended -= observations.keys()
        for flags in both:
            by_agent = flags if isinstance(flags, Mapping) else {ALL: flags}
            ended.update(key for key, flag in by_agent.items() if flag)
        if script.count == adapter.limit:
            return


def _gym(adapter: Any, script: _Script) -> Iterator[bool]:
    adapter.restart(script.seed)
    agents = list(adapter.action_spaces)
    ended = np.zeros(len(agents), bool)
    while not ended.all():
        yield True
        actions = script.actions_of([agent for agent, flag in zip(agents, ended, strict=True) if not flag])
        _, reward, *flags, _ = adapter.env.step(adapter.joined(actions))
        script.pay(reward)
        ended[:] = script.count == adapter.limit
        for flag in flags:
            ended |= np.ravel(flag).astype(bool)


def _smac(adapter: Any, script: _Script) -> Iterator[bool]:
    adapter.reset(script.seed)
    ended = False
    while not ended:
        yield True
        actions = script.actions_of(None)
        masks = adapter.core.get_avail_actions()  # a dead unit has one legal action
        choices = [actions.get(agent, int(np.argmax(mask))) for agent, mask in by_position(masks).items()]
        result = adapter.env.step(choices)
        reward, *flags, _ = result[1:] if len(result) == 5 else result
        script.pay(reward)
        ended = any(flags) or script.count == adapter.time_limit


_LOOPS: tuple[tuple[type[Adapter], Callable[[Any, _Script], Iterator[bool]]], ...] = (
    (RllibAdapter, _by_dicts),
    (ParallelAdapter, _parallel),
    (TurnAdapter, _turns),
    (GymAdapter, _gym),
    (SmacAdapter, _smac),
)


def _by_agent(rewards: Any) -> dict[Any, float]:
    if not isinstance(rewards, Mapping):
        rewards = {_TEAM: rewards} if np.size(rewards) == 1 else by_position(np.ravel(rewards))
    return {agent: float(np.sum(reward)) for agent, reward in rewards.items()}
