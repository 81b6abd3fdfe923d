"""The settings that pick an environment and say how the toolkit sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from marl_envs.errors import InputError
from marl_envs.metrics import SUMMED


class Opponent(Protocol):
    """Plays the agents outside the team, in one env."""

    def reset(self) -> None:
        """Start an episode."""

    def act(self, observations: Any, infos: Any, rewards: Mapping[Any, float] | float) -> Any:
        """Return the env's own actions by agent, given the acting agents' `observations` and `infos`.

        `rewards` are those since the last call: by agent, or one number if the env gives only one.
        """


@dataclass(frozen=True)
class EnvConfig:
    """An environment and its settings.

    Attributes:
        env: A name, or a factory or class.
        args: Keyword arguments for the env.
        team_reward: How the agents' rewards become the team's.
        max_episode_steps: A time limit on top of the env's own.
        team: Names or name prefixes of the agents that learn. By default, all.
        opponents: Makes the policy of the other agents. By default they play random legal actions.
        resize: `(height, width)` of images. This and the next two default to 84 x 84, grey and 4
            for Atari, and leave other envs as they are.
        greyscale: Whether RGB images become one channel.
        frame_stack: How many of its latest observations an agent sees.
        timeout: The seconds that one call to one copy of the env may take.
        replace_failed: Whether a copy that fails in a step is rebuilt, in place of failing the whole batch.
        images: The names of Boxes to read as images, although they are not of uint8.
        isolate: Whether every copy gets a process of its own.
        summed: The names in `info` that are summed over an episode. Any other is its last step's.
        record_info: The names in `info` that each step gives as fields, with a value for each agent.
    """

    env: str | Callable[..., Any]
    args: dict[str, Any] = field(default_factory=dict)
    team_reward: Literal["sum", "mean"] = "sum"
    max_episode_steps: int | None = None
    team: tuple[str, ...] | None = None
    opponents: Callable[[], Opponent] | None = None
    resize: tuple[int, int] | None = None
    greyscale: bool | None = None
    frame_stack: int | None = None
    timeout: float | None = None
    replace_failed: bool = False
    images: tuple[str, ...] = ()
    isolate: bool = False
    summed: tuple[str, ...] = SUMMED
    record_info: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.env, str) and not callable(self.env):
            raise InputError(
                f"env must be a name, a factory or a class, not an instance of {type(self.env).__name__}.\n"
                "Several copies of the env run at once, so pass what builds one."
            )
        if self.team_reward not in ("sum", "mean"):
            raise InputError(f"team_reward must be 'sum' or 'mean', not {self.team_reward!r}.")
        if self.max_episode_steps is not None and self.max_episode_steps < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {self.max_episode_steps}.")
        if isinstance(self.team, str):
            object.__setattr__(self, "team", (self.team,))
        if self.team is not None and not self.team:
            raise InputError("team is empty. Name at least one agent, or leave it out to train them all.")
        if self.opponents is not None and self.team is None:
            raise InputError("opponents is set, but every agent is in the team. Pick the learners with team.")
        if self.opponents is not None and self.isolate:
            raise InputError(
                "With isolate_envs every copy runs in a process of its own, where a saved policy cannot "
                "play. Leave opponents out, or have the env itself move them. If copies of the env cannot "
                "disturb each other, set isolate_envs to false."
            )

    @property
    def name(self) -> str:
        """The env's name in messages."""
        return self.env if isinstance(self.env, str) else getattr(self.env, "__name__", repr(self.env))
