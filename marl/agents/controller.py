"""A user's own rule as a policy: a function or a class that maps one agent's observation to its action."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.actor import Actor, ActorSpec
from marl.config.objects import is_private, resolve
from marl.errors import EnvError, InputError
from marl_envs.loading.names import summarise
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv
from marl_envs.vector.advice import TeamRule

Rule = str | Callable[..., Any]  # by its name, or as the function or class itself
_CONTRACT = "A rule is called with one agent's observation, and must return that agent's action."


def is_controller(policy: str | Path) -> bool:
    """Tell whether a policy is named as `file.py:rule` or `module:rule`, and so is no run or export."""
    source, _, name = str(policy).rpartition(":")
    is_file = str(policy).endswith(".py") and not str(policy).endswith(".actor.py")  # which is an export's
    is_code = source.endswith(".py") or source.replace(".", "").isidentifier()
    return is_private(str(policy)) or (is_code and name.replace(".", "").isidentifier()) or is_file


def is_named(rule: Rule, name: str) -> bool:
    """Tell whether `rule` has the file's or module's last name and the function's name that `name` has."""

    def ends(text: str) -> tuple[str, str]:
        source, _, function = text.rpartition(":")
        return re.split(r"[./\\]", source.removesuffix(".py"))[-1], function

    own = rule if isinstance(rule, str) else f"{rule.__module__}:{getattr(rule, '__qualname__', '')}"
    return ends(own) == ends(name)


class Controller:
    """Runs a rule, given as a name or a callable, in one env.

    A class is built for each agent and episode. A function serves all agents, and starts each episode with
    the variables that it had when it was given. With `restores` off it keeps them instead.
    """

    def __init__(self, rule: str | Callable[..., Any], restores: bool = True) -> None:
        self.name = rule if isinstance(rule, str) else getattr(rule, "__name__", repr(rule))
        self.rule: Any = resolve(rule, "rule") if isinstance(rule, str) else rule
        self.is_class = is_class = inspect.isclass(self.rule)
        if not callable(self.rule) or (is_class and "__call__" not in dir(self.rule)):
            raise InputError(f"{self.name} is no function, nor a class with __call__. {_CONTRACT}")
        self._snapshot = None
        if restores and not is_class:
            from marl.agents.snapshot import Snapshot  # which the small serving install cannot import

            self._snapshot = Snapshot(self.rule)
        self._takes_agent = is_class and _takes(self.rule, "agent")
        call = self.rule.__call__ if is_class else self.rule  # type: ignore[operator]
        self.takes_info = _takes(call, "info")
        self.reset()

    def reset(self) -> None:
        """Start an episode."""
        self._function = self._snapshot.copy() if self._snapshot else self.rule
        self._instances: dict[Any, Any] = {}

    def forget(self, agent: Any) -> None:
        """Have a class start anew for one agent."""
        self._instances.pop(agent, None)

    def act(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Any:
        """Call the rule on each agent's observation, and return the actions by agent."""
        actions = {}
        for agent, observation in observations.items():
            info = {"info": infos.get(agent, {})} if self.takes_info else {}
            try:
                actions[agent] = self._of(agent)(observation, **info)
            except Exception as error:
                raise EnvError(
                    f"The rule {self.name} failed for agent '{agent}'. {summarise(error)}\n{_CONTRACT} "
                    "Its only other parameter may be `info`, and that of a class's __init__ `agent`."
                ) from None
        return actions

    def _of(self, agent: Any) -> Any:
        if not self.is_class:
            return self._function
        if agent not in self._instances:
            self._instances[agent] = self.rule(agent=agent) if self._takes_agent else self.rule()
        return self._instances[agent]


class Controlled(Actor):
    """Acts for the team by a rule, in several envs. In a batched env the rule gets an agent's `obs`."""

    memory_size = 1  # which is 0 at the start of an episode, and 1 from then on

    def __init__(self, controller: Controller, env: TeamEnv) -> None:
        super().__init__(ActorSpec(env.spec))
        self.controller = controller
        self._env = env
        self._rule = TeamRule(env.spec, [copy.copy(controller) for _ in range(env.num_envs)])

    @property
    def clipped(self) -> float:
        """The share of the rule's actions so far that lay outside their bounds."""
        return self._rule.clipped

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        self._rule.reset(envs[~inputs["memory"].any(axis=(1, 2))])
        views = [(self._env.own_observations(row), self._env.own_infos(row)) for row in envs.tolist()]
        return self._rule.actions(envs, inputs, views) | {"memory": np.ones_like(inputs["memory"])}


def _takes(function: Any, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(function).parameters
    except ValueError:  # compiled code has no signature
        return False
