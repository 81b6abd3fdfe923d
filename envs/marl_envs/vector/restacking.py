"""Stacks frames as the wrappers made them. The env beneath them has stacked its own, unchanged ones."""

from __future__ import annotations

import numpy as np

from marl_envs.batched import BatchedEnv
from marl_envs.errors import InputError
from marl_envs.spec import Arrays, TeamSpec, allocate
from marl_envs.wrapper import Wrapper


def restacked(env: BatchedEnv, bare: TeamSpec) -> BatchedEnv:
    """Stack the frames of the wrapped `env` anew, if the `bare` env beneath its wrappers stacks any."""
    frames = bare.native.get("frames", {}).get("frame_stack", 1)
    if frames == 1:
        return env
    if (env.spec.obs_size, env.spec.obs_images) != (bare.obs_size, bare.obs_images):
        raise InputError(
            "A wrapper changes the size of observations whose frames are stacked. Set frame_stack to 1, and "
            "give the policy memory with `core: gru`."
        )
    return _Restacked(env, frames)


class _Restacked(Wrapper):
    """Keeps each observation's newest frame, and fills in the older ones from earlier steps."""

    def __init__(self, env: BatchedEnv, frames: int) -> None:
        super().__init__(env)
        spec = env.spec
        self._frames = frames
        layout = {key: entry for key, entry in spec.observation_layout().items() if key.startswith("obs")}
        self._latest = allocate(layout, env.num_envs)
        self._has_seen = np.zeros((env.num_envs, spec.n_agents), bool)
        self._widths = [
            max((part.stop for part in spec.parts if (part.agent, part.array) == (agent, "obs")), default=0)
            for agent in range(spec.n_agents)
        ]

    def begin(self, rows: np.ndarray) -> None:
        self._has_seen[rows] = False

    def observation(self, rows: np.ndarray, observation: Arrays) -> Arrays:
        sees = observation["acting"].copy()
        for key in self._latest:  # an agent that waits may look on
            sees |= observation[key].any(axis=tuple(range(2, observation[key].ndim)))
        for agent, width in enumerate(self._widths):
            at = np.flatnonzero(sees[:, agent])
            is_first = ~self._has_seen[rows[at], agent]
            for key, latest in self._latest.items():
                now = observation[key][at, agent]
                before = latest[rows[at], agent]
                if key == "obs":  # a vector has its newest frame first, and an image has it last
                    stack = now[:, : self._frames * width]
                    stack[:, width:] = before[:, : (self._frames - 1) * width]
                    stack[is_first] = np.tile(stack[is_first, :width], self._frames)
                else:
                    channels = now.shape[-1] // self._frames
                    now[..., :-channels] = before[..., channels:]
                    now[is_first] = np.tile(now[is_first, ..., -channels:], self._frames)
                observation[key][at, agent] = latest[rows[at], agent] = now
        self._has_seen[rows] |= sees
        return observation
