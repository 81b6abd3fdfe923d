"""Episodes in the layout of PyMARL's `EpisodeBatch`, where every array has T + 1 steps."""

from __future__ import annotations

from pathlib import Path

import h5py
import numpy as np

from marl.data.stored import StoredEpisodes
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


class PyMARLEpisodes(StoredEpisodes):
    """`filled` counts observations, so an episode of L steps fills L + 1. One never `terminated` was cut."""

    legal_key = "avail_actions"

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.terminated = np.zeros(0, bool)  # for each row
        super().__init__(path, file)

    def _survey(self, file: h5py.File) -> tuple[TeamSpec, tuple[int, ...]]:
        rows, slots, agents, obs = self._shape(file, "obs", "episodes", "T + 1", "agents", "features")
        state = self._shape(file, "state", rows, slots, "features")[-1]
        actions = self._shape(file, "avail_actions", rows, slots, agents, "actions")[-1]
        for key, shape in {"actions": (agents,), "reward": (), "terminated": (), "filled": ()}.items():
            bare = getattr(file.get(key), "ndim", None) == 2 + len(shape)
            self._shape(file, key, rows, slots, *shape, *(() if bare else (1,)))
        names = tuple(f"agent_{i}" for i in range(agents))
        return TeamSpec(agents=names, obs_size=obs, state_size=state, action_sizes=(actions,)), (rows, slots)

    def _lengths(self, file: h5py.File, rows: slice) -> np.ndarray:
        filled = self._count(file, "filled", rows)
        steps = np.arange(file["filled"].shape[1] - 1)
        ends = self._take(file, "terminated", rows, steps < filled[:, None], (), bool)
        self.terminated = np.append(self.terminated, ends.any(axis=1))
        steps_to_first_end = (ends.cumsum(axis=1) == 0).sum(axis=1) + 1
        return np.where(ends.any(axis=1), steps_to_first_end, (filled - 1).clip(0))

    def _arrays(self, file: h5py.File, rows: slice, seen: np.ndarray) -> Arrays:
        layout = self.spec.observation_layout() | self.spec.action_layout()
        mask = seen[:, 1:]
        # Some files leave the slot after a termination unfilled. Nothing is learnt from it.
        filled = self._take(file, "filled", rows, seen, (), bool)
        obs, state = (self._take(file, key, rows, filled, *layout[key]) for key in ("obs", "state"))
        legal = self._take(file, "avail_actions", rows, filled, *layout["legal"])
        actions = self._take(file, "actions", rows, mask, *layout["actions"])
        reward = self._take(file, "reward", rows, mask, (), np.float32)
        terminated = self._take(file, "terminated", rows, mask, (), bool)
        # SMAC's dead see zeros and can only wait.
        alive = np.asarray(obs.any(axis=-1) | legal[..., 1:].any(axis=-1))
        last_actions = np.full((*seen.shape, *actions.shape[2:]), -1, np.int32)
        last_actions[:, 1:] = np.where(alive[:, :-1, :, None], actions, -1)
        last = np.arange(mask.shape[1]) == mask.sum(axis=1, keepdims=True) - 1
        return {
            "obs": obs,
            "state": state,
            "legal": legal,
            "alive": alive,
            "acting": alive,
            "last_actions": last_actions * seen[..., None, None],
            "last_reward": np.pad(reward, [(0, 0), (1, 0)]),
            "actions": actions,
            "reward": reward,
            "terminated": terminated,
            "truncated": last & ~terminated,
            "mask": mask,
        }
