"""What the toolkit knows about a team: its agents, and the arrays that they see and act with."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from marl_envs.errors import InputError

Arrays = dict[str, np.ndarray]
Layout = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]

MASK_KEYS = ("action_mask", "avail_actions")  # where an observation or an info holds the legal actions


@dataclass(frozen=True)
class Image:
    """An image that an agent observes, or that is part of the state.

    Attributes:
        name: The keys that lead to it in the env's space, joined by dots.
        shape: `(H, W, C)` of its uint8 array.
        high: Its values run from 0 to this.
    """

    name: str
    shape: tuple[int, ...]
    high: int = 255


@dataclass(frozen=True)
class Part:
    """A named observation or action of one agent, and where it lies in that agent's vector.

    An observation of shape `(K, F)` is K entities with F features each. A row of zeros is an absent one.

    Attributes:
        name: The keys that lead to it in the env's space, joined by dots.
        agent: The agent's index in `TeamSpec.agents`.
        array: The array that holds it, in the columns `start:stop`.
        shape: The observation's own shape, which those columns hold in C order. `()` means flat.
        first_action: For entities that actions target: action `first_action + k` targets entity k.
    """

    name: str
    agent: int
    array: Literal["obs", "actions", "controls"]
    start: int
    stop: int
    shape: tuple[int, ...] = ()
    first_action: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        if self.shape and math.prod(self.shape) != self.stop - self.start:
            raise InputError(
                f"The part '{self.name}' has the shape {self.shape}, which holds {math.prod(self.shape)} "
                f"values, but its columns {self.start}:{self.stop} hold {self.stop - self.start}."
            )


@dataclass(frozen=True, kw_only=True)
class TeamSpec:
    """The shapes of a team's arrays. Where agents differ, arrays are padded to the largest.

    Attributes:
        agents: The names of the N agents.
        groups: Each agent's group, numbered from 0. Agents of a group are interchangeable.
        obs_size: D, the width of the part of an observation that is not an image.
        state_size: S, likewise for the state. With no state of either kind, joined observations serve.
        action_sizes: The number of choices in each of K discrete branches. A is their sum.
        control_sizes: How many of the C continuous controls each agent has. Bounded controls run
            from -1 to 1; the env clips them and maps them onto its own range.
        parts: Where named observations and actions lie.
        turn_based: Whether a live agent can be waiting for its turn.
        max_episode_steps: The time limit, where one is known.
        native: Plain JSON from which a `Codec` translates the env's own observations and actions.
        masks: The agents that training saw action masks for, and whether "always", "sometimes" or "never".
        fits_spaces: Whether the env's observations kept to their spaces in a trial, where that is known.
        sides: Where the learner takes other seats in each episode: a number for each agent, which those
            share that it plays together.
        batched: Whether the env steps all its copies at once, so that steps are cheap. The toolkit sets it.
        advised: Whether each agent is also told what a rule would do, for a policy that corrects it.
        neighbours: Whether the agents observe which of their teammates are their neighbours.
        own_rewards: Whether the agents' rewards differed in a trial. It is not stored.
        typical_steps: The length of an episode that a run's baseline played, or 0. It is not stored.
        tasks: The teams of unlike size that were padded to give this one, if any were.
    """

    agents: tuple[str, ...]
    groups: tuple[int, ...] = ()
    obs_size: int = 0
    obs_images: tuple[Image, ...] = ()
    state_size: int = 0
    state_images: tuple[Image, ...] = ()
    action_sizes: tuple[int, ...] = ()
    control_sizes: tuple[int, ...] = ()
    parts: tuple[Part, ...] = ()
    turn_based: bool = False
    max_episode_steps: int | None = None
    native: dict[str, Any] = field(default_factory=dict)
    masks: dict[str, str] = field(default_factory=dict, compare=False)
    fits_spaces: bool | None = field(default=None, compare=False)
    sides: tuple[int, ...] = field(default=(), compare=False)
    batched: bool = field(default=False, compare=False)
    advised: bool = field(default=False, compare=False)
    neighbours: bool = False
    own_rewards: bool = field(default=False, compare=False)
    typical_steps: int = field(default=0, compare=False)
    tasks: tuple[TeamSpec, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        for name in ("groups", "control_sizes"):
            if not getattr(self, name):
                object.__setattr__(self, name, (0,) * self.n_agents)
        check_targets(self.parts, self.action_sizes)

    @property
    def n_agents(self) -> int:
        """N, the number of agents."""
        return len(self.agents)

    @property
    def n_controls(self) -> int:
        """C, the number of continuous controls of the agent that has most."""
        return max(self.control_sizes)

    @property
    def state_source(self) -> Literal["env", "observations"]:
        """Whether the state is the env's own, or the agents' observations joined."""
        return "env" if self.state_size or self.state_images else "observations"

    def observation_layout(self) -> Layout:
        """Return the shape and dtype of each observation array for one env. Empty arrays are left out.

        `legal` holds the branches' masks side by side. An agent is `alive` from its first step until the
        env flags its end. `acting` leaves out those that wait for their turn or are on a break. An agent
        that is not acting observes zeros, has choice 0 of each branch as its only legal one, and its
        action is never delivered. Only one that waits because its `info` says so keeps its observation.
        `advice` is the rule's action: one-hot choices, and then controls.
        In `neighbours [N, N]`, row i marks the teammates that agent i can hear.
        """
        n = self.n_agents
        return _layout(
            obs=((n, self.obs_size), np.float32),
            **{f"obs_image{i}": ((n, *image.shape), np.uint8) for i, image in enumerate(self.obs_images)},
            state=((self.state_size,), np.float32),
            **{f"state_image{i}": (image.shape, np.uint8) for i, image in enumerate(self.state_images)},
            legal=((n, sum(self.action_sizes)), np.bool_),
            alive=((n,), np.bool_),
            acting=((n,), np.bool_),
            advice=((n, (sum(self.action_sizes) + self.n_controls) * self.advised), np.float32),
            neighbours=((n, n * self.neighbours), np.bool_),
        )

    def action_layout(self) -> Layout:
        """Return the shape and dtype of `actions [N, K]` and `controls [N, C]`, leaving out an empty one."""
        return _layout(
            actions=((self.n_agents, len(self.action_sizes)), np.int32),
            controls=((self.n_agents, self.n_controls), np.float32),
        )

    def to_json(self) -> dict[str, Any]:
        """Convert the spec to plain data, in the form that runs, datasets and exports store."""
        unset = [key for key in ("masks", "fits_spaces") if getattr(self, key) in ({}, None)]
        unset += [key for key in ("advised", "neighbours", "sides") if not getattr(self, key)]
        unset += ["own_rewards", "typical_steps"]
        values = asdict(replace(self, tasks=()))
        tasks = {"tasks": [task.to_json() for task in self.tasks]} if self.tasks else {}
        return {
            key: value for key, value in values.items() if key not in ("batched", "tasks", *unset)
        } | tasks

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TeamSpec:
        """Rebuild a spec from the `data` that `to_json` returned."""
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        for key in ("obs_images", "state_images"):
            values[key] = tuple(Image(i["name"], tuple(i["shape"]), i["high"]) for i in data[key])
        values["parts"] = tuple(Part(**part) for part in data["parts"])
        values["tasks"] = tuple(map(cls.from_json, data.get("tasks", ())))
        return cls(**values)


def check_targets(parts: Iterable[Part], action_sizes: Sequence[int]) -> None:
    """Refuse a `first_action` among `parts` that does not fit branches with `action_sizes` choices."""
    targeted: dict[tuple[int, int], str] = {}
    for part in parts:
        if part.first_action is None:
            continue
        if part.array != "obs" or len(part.shape) != 2:
            raise InputError(
                f"'{part.name}' has a first_action, but is no list of entities. "
                "Make it a float Box of shape (entities, features), or a Sequence."
            )
        if len(action_sizes) != 1:
            raise InputError(f"'{part.name}' has a first_action, so the action must be one Discrete.")
        if not 0 <= part.first_action <= action_sizes[0] - part.shape[0]:
            raise InputError(
                f"The first_action of '{part.name}' is {part.first_action}, so the actions that target its "
                f"{part.shape[0]} entities are not all among the agent's {action_sizes[0]} actions."
            )
        for action in range(part.first_action, part.first_action + part.shape[0]):
            other = targeted.setdefault((part.agent, action), part.name)
            if other != part.name:
                raise InputError(
                    f"Action {action} targets both '{other}' and '{part.name}'. Correct a first_action."
                )


def allocate(layout: Layout, *leading: int) -> Arrays:
    """Allocate a zeroed array `[*leading, ...]` for each entry of `layout`."""
    return {key: np.zeros((*leading, *shape), dtype) for key, (shape, dtype) in layout.items()}


def as_slice(envs: np.ndarray, num_envs: int) -> np.ndarray | slice:
    """Turn the increasing indices `envs` into a slice if they cover every env, which indexes faster."""
    return slice(None) if len(envs) == num_envs else envs


def _layout(**entries: tuple[tuple[int, ...], type]) -> Layout:
    return {key: (shape, np.dtype(dtype)) for key, (shape, dtype) in entries.items() if 0 not in shape}
