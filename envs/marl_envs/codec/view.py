"""Shows some of an env's agents as a team of their own, with the arrays that they would have alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from marl_envs.codec.actions import ActionFormat, branch_starts
from marl_envs.codec.native import observation_encoders
from marl_envs.codec.resize import with_agents
from marl_envs.spec import Arrays, TeamSpec


class View:
    """Translates between the arrays `[E, N, ...]` of the `whole` env and those of n of its `agents`.

    Attributes:
        agents: `[n]`, their indices in the whole env.
        spec: Their team, padded to the largest of them alone.
    """

    def __init__(self, whole: TeamSpec, agents: Sequence[int] | np.ndarray) -> None:
        self.agents = np.asarray(agents, np.intp)
        self.spec = _spec_of(whole, self.agents.tolist())
        self._whole_size = whole.n_agents
        self._sources = {key: key for key in self.spec.observation_layout()}
        for i, image in enumerate(self.spec.obs_images):
            self._sources[f"obs_image{i}"] = f"obs_image{whole.obs_images.index(image)}"
        branches = zip(branch_starts(whole.action_sizes), self.spec.action_sizes, strict=False)
        self._choices = np.array([start + choice for start, size in branches for choice in range(size)])
        self._first_choices = branch_starts(self.spec.action_sizes)
        self._widths = {key: shape[1] for key, (shape, _) in self.spec.action_layout().items()}

    def observation(self, whole: Arrays, rows: np.ndarray, present: np.ndarray) -> Arrays:
        """Copy the view's observation `[R, n, ...]` from the envs `rows [R]` of `whole`.

        An agent that is not `present [R, n]` looks like one that has left the episode.
        """
        places = rows[:, None] * self._whole_size + self.agents  # `take` is quicker than two indices
        absent = ~present
        own = {}
        for key, source in self._sources.items():
            if key.startswith("state"):
                own[key] = whole[source][rows]
                continue
            array = whole[source]
            array = array.reshape(-1, *array.shape[2:]).take(places, axis=0)
            own[key] = np.ascontiguousarray(array[..., : self.spec.obs_size]) if key == "obs" else array
            own[key][absent] = 0
        if "neighbours" in own:  # the one array with two axes of agents
            own["neighbours"] = own["neighbours"][..., self.agents] & present[:, None]
        if "legal" in own:
            own["legal"] = own["legal"].take(self._choices, axis=-1)
            for choice in self._first_choices:
                own["legal"][..., choice] |= absent
        return own

    def deliver(self, own: Arrays, whole: Arrays, rows: np.ndarray, present: np.ndarray) -> None:
        """Write the `own` actions `[R, n, ...]` of the agents that are `present [R, n]` into `whole`."""
        at, seats = np.nonzero(present)
        for key, width in self._widths.items():
            whole[key][rows[at], self.agents[seats], :width] = own[key][at, seats]


def _spec_of(whole: TeamSpec, agents: list[int]) -> TeamSpec:
    if agents == list(range(whole.n_agents)):
        return whole
    keys = [agent["key"] for agent in whole.native["agents"]] if whole.native else whole.agents
    spec = with_agents(whole, {keys[i]: i for i in agents})
    groups = list(dict.fromkeys(spec.groups))
    tasks = [(task, [i for i, name in enumerate(task.agents) if name in spec.agents]) for task in whole.tasks]
    spec = replace(
        spec, groups=tuple(map(groups.index, spec.groups)), tasks=tuple(_spec_of(*x) for x in tasks)
    )
    if not whole.native:  # nothing says which of its columns are padding
        return spec
    native = spec.native | {
        "agents": [whole.native["agents"][i] for i in agents],  # with their positions in the whole env
        "observation_bounds": [each for each in spec.native["observation_bounds"] if each["agents"]],
    }
    encoders, images = observation_encoders(native)
    branches = zip_longest(*(ActionFormat(agent["action"]).sizes for agent in native["agents"]), fillvalue=1)
    return replace(
        spec,
        obs_size=max(encoder.width for encoder in encoders),
        obs_images=tuple(images),
        action_sizes=tuple(map(max, branches)),
        native=native,
    )
