"""The interface that all adapters share: one env's values in dicts by agent, and one end of episode."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marl_envs.adapters import pictures
from marl_envs.codec.native import Form
from marl_envs.codec.spaces import kind_of, space_of


@dataclass(slots=True)
class Outcome:
    """The result of a reset or a step of one env.

    Attributes:
        observations: Those of the agents that act next, or would if time had not run out.
        infos: By agent. Other keys describe the whole env.
        alive: The agents in `observations`, and those that wait for their turn or are on a break.
        rewards: By agent, or one number for the whole team.
        own_truncated: The agents that leave because their own time has run out, while the episode goes on.
    """

    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    alive: Collection[Any]
    rewards: Mapping[Any, float] | float = field(default_factory=dict)
    terminated: bool = False
    truncated: bool = False
    own_truncated: Collection[Any] = ()

    @property
    def ended(self) -> bool:
        """Whether the episode is over, for either reason."""
        return self.terminated or self.truncated


class Adapter(ABC):
    """Presents one env from any library through dicts keyed by agent.

    Attributes:
        env: The env that is stepped, with its wrappers.
        core: The env beneath all wrappers.
        kind: What `check-env` calls its interface.
        form: How the env itself hands over observations and takes actions.
        turn_based: Whether a live agent can be waiting for its turn.
        time_limit: The most steps that an episode has, where that is known.
        inner_limit: A time limit that the core states, but that its wrappers may change.
        needs_own_process: Whether all copies in a process are known to share one simulation.
        traits: Facts about the env that its spec keeps in `native`, such as `mask_method`.
        observation_spaces: The space of every agent that can ever be in the env. Likewise `action_spaces`.
    """

    kind: str
    form: Form = "dict"
    turn_based = False
    time_limit: int | None = None
    inner_limit: int | None = None
    needs_own_process = False
    observation_spaces: dict[Any, Any]
    action_spaces: dict[Any, Any]

    def __init__(self, env: Any) -> None:
        self.env = env
        self.core = getattr(env, "unwrapped", env)
        self.traits: dict[str, Any] = {}

    @abstractmethod
    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`."""

    @abstractmethod
    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with the actions of the agents that had observations in the last outcome."""

    def state(self) -> Any:
        """Return the env's global state."""
        return (self.env if hasattr(self.env, "state") else self.core).state()

    def find_state_space(self) -> Any:
        """Find the space of `state()`, or return None if the env has no state.

        Only a call of `state()` can tell, so this resets the env.
        """
        if not any(callable(getattr(env, "state", None)) for env in (self.env, self.core)):
            return None
        self.reset(0)
        try:
            state = self.state()
        except NotImplementedError:
            return None
        except Exception:
            own = getattr(self.core, "state", None)
            if callable(own) and getattr(own, "__module__", "") != "pettingzoo.utils.env":
                raise
            return None  # it has no method of its own: PettingZoo's templates keep a dict in `self.state`
        return self.space_of_state(state)

    def space_of_state(self, state: Any) -> Any:
        """Return the env's `state_space` if it fits `state`, or else infer a space from `state`.

        Return None if `state` is None.
        """
        if state is None:
            return None
        space = getattr(self.env, "state_space", getattr(self.core, "state_space", None))
        if space is None or (kind_of(space) == "Box" and space.shape != np.shape(state)):
            return space_of(state)
        return space

    def render(self) -> np.ndarray | None:
        """Render a uint8 frame `[H, W, 3]`, or return None if the env cannot render."""
        return pictures.render(self.env, self.core)

    def close(self) -> None:
        """Close the env, if it can be closed."""
        if hasattr(self.env, "close"):
            self.env.close()


def takes_keyword(function: Any, argument: str) -> bool:
    """Tell whether `function` accepts the keyword `argument`."""
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
