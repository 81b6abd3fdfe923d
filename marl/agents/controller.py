"""A user's own rule as a policy: a function or a class that maps one agent's observation to its action."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.selector import ActionSelector
from marl.agents.snapshot import Snapshot
from marl.errors import EnvError, InputError
from marl_envs.adapters.sides import info_of
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.loading.names import load_object, summarise
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv

_CONTRACT = "A rule is called with one agent's observation, and must return that agent's action."


def is_controller(policy: str | Path) -> bool:
    """Tell whether a policy is named as `file.py:rule` or `module:rule`, and so is no run or export."""
    source, _, name = str(policy).rpartition(":")
    is_code = source.endswith(".py") or source.replace(".", "").isidentifier()
    return (is_code and name.replace(".", "").isidentifier()) or str(policy).endswith(".py")


class Controller:
    """Runs a rule, given as a name or a callable, in one env. It also serves as that env's opponents.

    A class is built for each agent and episode. A function serves all agents, and starts each episode with
    the variables that it had when it was given.
    """

    def __init__(self, rule: str | Callable[..., Any]) -> None:
        self.name = rule if isinstance(rule, str) else getattr(rule, "__name__", repr(rule))
        self.rule: Any = load_object(rule, what="rule") if isinstance(rule, str) else rule
        is_class = inspect.isclass(self.rule)
        if not callable(self.rule) or (is_class and "__call__" not in dir(self.rule)):
            raise InputError(f"{self.name} is no function, nor a class with __call__. {_CONTRACT}")
        self._snapshot = None if is_class else Snapshot(self.rule)
        self._takes_agent = is_class and _takes(self.rule, "agent")
        call = self.rule.__call__ if is_class else self.rule  # type: ignore[operator]
        self._takes_info = _takes(call, "info")
        self.reset()

    def reset(self) -> None:
        """Start an episode."""
        self._function = self._snapshot.copy() if self._snapshot else None
        self._instances: dict[Any, Any] = {}

    def act(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], rewards: Any = None) -> Any:
        """Call the rule on each agent's observation, and return the actions by agent."""
        actions = {}
        for agent, observation in observations.items():
            info = {"info": infos.get(agent, {})} if self._takes_info else {}
            try:
                actions[agent] = self._of(agent)(observation, **info)
            except Exception as error:
                raise EnvError(
                    f"The rule {self.name} failed for agent '{agent}'. {summarise(error)}\n{_CONTRACT} "
                    "Its only other parameter may be `info`, and that of a class's __init__ `agent`."
                ) from None
        return actions

    def _of(self, agent: Any) -> Any:
        if self._snapshot:
            return self._function
        if agent not in self._instances:
            self._instances[agent] = self.rule(agent=agent) if self._takes_agent else self.rule()
        return self._instances[agent]


class Controlled(ActionSelector):
    """Acts for the team by a rule, in several envs. In a batched env the rule gets an agent's `obs`."""

    memory_size = 1  # which is 0 at the start of an episode, and 1 from then on

    def __init__(self, controller: Controller, env: TeamEnv) -> None:
        self.spec = env.spec
        self.explorer = None
        self._env = env
        self._codec = Codec(env.spec)
        self._name = controller.name
        self._controllers = [copy.copy(controller) for _ in range(env.num_envs)]

    @property
    def clipped(self) -> float:
        """The share of the rule's actions so far that lay outside their bounds."""
        return self._codec.clipped_share

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        chosen = allocate(self.spec.action_layout(), len(envs))
        for at, row in enumerate(envs.tolist()):
            seen = {key: array[at] for key, array in inputs.items()}
            if not seen["memory"].any():
                self._controllers[row].reset()
            actions = self._controllers[row].act(*self._view(row, seen))
            try:
                encoded = self._codec.encode_actions(actions, seen.get("legal"), by_name=True)
            except Misfit as error:
                raise EnvError(f"The rule {self._name} gave a wrong action. {error}") from None
            for key, array in encoded.items():
                chosen[key][at] = array
        return chosen | {"memory": np.ones_like(inputs["memory"])}

    def _view(self, row: int, seen: Arrays) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """Return the observations and infos of the acting agents in env `row`, whose arrays are `seen`."""
        acting = {self._codec.keys[i]: i for i in np.flatnonzero(seen["acting"]).tolist()}
        own = self._env.own_observations(row)
        if own is not None:
            infos = self._env.own_infos(row) or {}
            return {key: own[key] for key in acting}, {key: info_of(infos, key) for key in acting}
        observations = {key: seen["obs"][i] for key, i in acting.items()}
        if "legal" not in seen:
            return observations, {}
        return observations, {
            key: {"action_mask": self._codec.own_mask(seen, i)} for key, i in acting.items()
        }


def _takes(function: Any, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(function).parameters
    except ValueError:  # compiled code has no signature
        return False
