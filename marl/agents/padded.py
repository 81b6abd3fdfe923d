"""Let a policy that was trained on several tasks play one of them, as that task's own env gives it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.agents.actor import Actor, ActorSpec
from marl.errors import EnvError, InputError
from marl_envs import TeamSpec
from marl_envs.codec.native import stem
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.padding import Padding
from marl_envs.spec import Arrays


class Padded(Actor):
    """Acts for the team `padding.own`, by an `actor` for the team `padding.padded`."""

    def __init__(self, actor: Actor, padding: Padding) -> None:
        super().__init__(ActorSpec(padding.own))
        self._actor = actor
        self._padding = padding
        self._kept = {"memory", *actor.begin(np.random.default_rng(0))}
        self.model = actor.model
        self.explorer = actor.explorer
        self.acts_alone = actor.acts_alone
        self.memory_size = actor.memory_size

    def begin(self, rng: np.random.Generator) -> Arrays:
        return {name: np.asarray(x)[self._padding.agents] for name, x in self._actor.begin(rng).items()}

    def advance(self, inputs: Arrays, rng: np.random.Generator) -> Arrays:
        if type(self._actor).advance is Actor.advance:
            return {}
        padded = self._padded(inputs)
        changes = self._actor.advance(padded, rng)
        return self._own(padded | changes)  # it may write in place

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        padded = self._padded(inputs)
        self._actor.explorer = self.explorer  # which a caller may have taken away
        chosen = self._actor.select(envs, padded, step)
        if hasattr(self._actor, "scores"):
            self.scores = self._padding.scores(self._actor.scores)
        return self._own(padded | chosen) | self._padding.actions(chosen)

    def state(self) -> Any:
        return self._actor.state()

    def restore(self, state: Any) -> None:
        self._actor.restore(state)

    def _padded(self, inputs: Arrays) -> Arrays:
        last = {key: inputs[f"last_{key}"] for key in self._padding.own.action_layout()}
        history = {f"last_{key}": array for key, array in self._padding.padded_actions(last).items()}
        history["last_reward"] = inputs["last_reward"]
        return (
            self._padding.observation({key: x for key, x in inputs.items() if key not in history}) | history
        )

    def _own(self, arrays: Arrays) -> Arrays:
        """Pick the own agents' hidden state and kept arrays."""
        return {
            name: np.asarray(arrays[name])[:, self._padding.agents] for name in self._kept & arrays.keys()
        }


class TaskFinder:
    """Tells which of the tasks in `spec.tasks` some observations come from, by their agents and sizes."""

    def __init__(self, spec: TeamSpec, has_opponents: bool) -> None:
        self._kinds = set(map(stem, spec.agents))
        self._codecs = [Codec(task, has_opponents) for task in spec.tasks]

    def find(self, observations: Any, infos: Any) -> int | None:
        """Return the index of a task that fits, or None. Refuse to guess between tasks that differ."""
        found = {i: codec.spec for i, codec in enumerate(self._codecs) if self.fits(i, observations, infos)}
        if isinstance(observations, Mapping):
            given = set(map(str, observations))
            found = {i: spec for i, spec in found.items() if given >= set(spec.agents)} or found
        if not found:
            return None
        task = min(found, key=lambda i: (found[i].obs_size, -found[i].n_agents))
        chosen = found[task]
        for other in found.values():
            is_as_wide = other.obs_size == chosen.obs_size
            has_other_actions = other.action_sizes != chosen.action_sizes and (is_as_wide or other.native)
            if has_other_actions or (is_as_wide and _layout(other) != _layout(chosen)):
                raise InputError(
                    "These observations fit several of the policy's tasks. Pass the env's action masks as "
                    "`infos`, or name the task: load_policy(path, env=..., env_args=...)."
                )
        return task

    def fits(self, task: int, observations: Any, infos: Any) -> bool:
        """Tell whether a task has these agents, and the sizes of the first one's observation and mask."""
        codec = self._codecs[task]
        try:
            named, infos = codec.by_agent(observations, infos)
            if any(key not in codec.keys and stem(key) in self._kinds for key in named):
                return False
            for agent, key in enumerate(codec.keys):
                if named.get(key) is not None:
                    codec.read(agent, named[key], np.zeros(codec.spec.obs_size))
                    codec.legal({key: named[key]}, infos or {})
                    break
        except (Misfit, EnvError):
            return False
        return True


def _layout(spec: TeamSpec) -> set[tuple[str, int, int]]:
    return {(part.name, part.start, part.stop) for part in spec.parts}
