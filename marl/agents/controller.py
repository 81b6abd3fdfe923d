"""A user's own rule as a policy: a function from one agent's observation to its action."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.selector import ActionSelector
from marl.errors import EnvError, InputError
from marl_envs.codec.actions import ActionFormat, branch_starts
from marl_envs.codec.native import native_of
from marl_envs.loading.names import load_object, summarise
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv


def is_controller(policy: str | Path) -> bool:
    """Whether a policy is named as `file.py:function` or `module:function`, and is no run or export."""
    source, _, name = str(policy).rpartition(":")
    is_code = source.endswith(".py") or source.replace(".", "").isidentifier()
    return (is_code and name.replace(".", "").isidentifier()) or str(policy).endswith(".py")


class Controller:
    """Calls the function for one agent after another. It serves as the opponents in an env."""

    def __init__(self, name: str) -> None:
        self.name, self._function = name, load_object(name, what="controller")
        if not callable(self._function):
            raise InputError(
                f"{name} is no function. A controller maps one agent's observation to its action."
            )

    def reset(self) -> None:
        """A function has nothing to forget."""

    def act(self, observations: Mapping[Any, Any], infos: Any = None, rewards: Any = None) -> dict[Any, Any]:
        """Each of these agents' own action."""
        try:
            return {agent: self._function(observation) for agent, observation in observations.items()}
        except Exception as error:
            raise EnvError(
                f"The controller {self.name} failed. {summarise(error)}\n"
                "It is called with one agent's observation, and must return that agent's action."
            ) from None


class Controlled(ActionSelector):
    """A controller as the team in a batch of envs. In a batched env it is given an agent's row of `obs`."""

    def __init__(self, controller: Controller, env: TeamEnv) -> None:
        self.spec, self.explorer, self._controller, self._env = env.spec, None, controller, env
        agents = native_of(env.spec)["agents"]
        self._formats = [(agent["key"], ActionFormat(agent["action"])) for agent in agents]

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        chosen = allocate(self.spec.action_layout(), len(envs))
        for at, agent in np.argwhere(inputs["acting"]).tolist():
            (key, own), seen = self._formats[agent], self._env.own_observations(int(envs[at]))
            action = self._controller.act({key: inputs["obs"][at, agent] if seen is None else seen[key]})[key]
            out = {name: array[at] for name, array in chosen.items()}
            try:
                own.encode(action, out, agent)
                self._check(out, agent, inputs["legal"][at, agent] if "legal" in inputs else None)
            except (ValueError, TypeError, LookupError) as error:
                raise EnvError(
                    f"The controller {self._controller.name} gave {action!r} for agent '{key}', which does "
                    f"not fit its actions. {error}"
                ) from None
        return chosen

    def _check(self, actions: Arrays, agent: int, legal: np.ndarray | None) -> None:
        if "controls" in actions and not np.isfinite(actions["controls"][agent]).all():
            raise ValueError("It is not finite.")
        starts = branch_starts(self.spec.action_sizes)
        if legal is not None and not legal[actions["actions"][agent] + starts].all():
            raise ValueError("The action mask forbids it.")
