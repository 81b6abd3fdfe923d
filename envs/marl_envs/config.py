"""The settings that pick an environment and say how the toolkit sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from marl_envs.errors import InputError
from marl_envs.limits import Limit
from marl_envs.metrics import SUMMED
from marl_envs.spec import TeamSpec


class Rule(Protocol):
    """Plays some agents in one env, from the env's own values."""

    def reset(self) -> None:
        """Start an episode."""

    def act(self, observations: Any, infos: Any) -> Any:
        """Return the env's own actions by agent, given the acting agents' `observations` and `infos`."""


@dataclass(frozen=True)
class EnvConfig:
    """An environment and its settings.

    Attributes:
        env: A name, or a factory or class.
        args: Keyword arguments for the env.
        team_reward: How the agents' rewards become the team's.
        max_episode_steps: A time limit on top of the env's own.
        team: Names or name prefixes of the agents that learn. By default, all.
        partners: Whether others share the team's seats with the learner.
        opponents: Whether others play against the learner. Without `team` it then takes a side at random.
        others: Plays those others' seats, as in `marl_envs.seats.Others`. By default they act at random.
        trained_team: That of a trained policy which is to take the learner's seats, and see them as it did.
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
        neighbours: Whether the names in each agent's `info["neighbours"]` become the array `neighbours`.
        limits: Limits on names in `info`. Those names are summed too.
        rule: Makes the rule whose actions the agents are told, as the array `advice`.
        wrappers: Each wrapper's class or name, with its arguments. The first lies nearest to the env.
        tasks: Changes to `args`, of which each episode draws one. One that is listed twice counts twice.
        scored: Whether steps give the env's own rewards, whatever the wrappers make of them.
    """

    env: str | Callable[..., Any]
    args: dict[str, Any] = field(default_factory=dict)
    team_reward: Literal["sum", "mean"] = "sum"
    max_episode_steps: int | None = None
    team: tuple[str, ...] | None = None
    partners: bool = False
    opponents: bool = False
    others: Any = None
    trained_team: TeamSpec | None = None
    resize: tuple[int, int] | None = None
    greyscale: bool | None = None
    frame_stack: int | None = None
    timeout: float | None = None
    replace_failed: bool = False
    images: tuple[str, ...] = ()
    isolate: bool = False
    summed: tuple[str, ...] = SUMMED
    record_info: tuple[str, ...] = ()
    neighbours: bool = False
    limits: dict[str, Limit] = field(default_factory=dict)
    rule: Callable[[], Rule] | None = None
    wrappers: tuple[tuple[str | type, dict[str, Any]], ...] = ()
    tasks: tuple[dict[str, Any], ...] = ()
    scored: bool = False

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
        object.__setattr__(self, "summed", tuple(dict.fromkeys([*self.summed, *self.limits])))
        if isinstance(self.team, str):
            object.__setattr__(self, "team", (self.team,))
        if self.team is not None and not self.team:
            raise InputError("team is empty. Name at least one agent, or leave it out to train them all.")

    @property
    def has_seats(self) -> bool:
        """Whether the settings may give some of the agents to others than the learner."""
        return self.team is not None or self.partners or self.opponents

    @property
    def distinct_tasks(self) -> list[dict[str, Any]]:
        """The `tasks`, each once."""
        return [task for i, task in enumerate(self.tasks) if self.tasks.index(task) == i]

    def for_task(self, task: Mapping[str, Any]) -> EnvConfig:
        """Return the config of the env with these changes to its arguments, and no `tasks`."""
        return replace(self, args=overlaid(self.args, task), tasks=())

    def each_task(self) -> list[EnvConfig]:
        """List the config of each distinct task. Without `tasks`, that is this one."""
        return [self.for_task(task) for task in self.distinct_tasks or [{}]]

    @property
    def name(self) -> str:
        """The env's name in messages."""
        return self.env if isinstance(self.env, str) else getattr(self.env, "__name__", repr(self.env))


def overlaid(args: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """Lay `changes` over an env's arguments. Where both have a mapping, those are merged in turn."""
    merged = dict(args)
    for key, value in changes.items():
        are_mappings = isinstance(value, Mapping) and isinstance(args.get(key), Mapping)
        merged[key] = overlaid(args[key], value) if are_mappings else value
    return merged
