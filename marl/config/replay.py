"""The settings of algorithms that learn from replay."""

from __future__ import annotations

import math
from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from marl.batch import step_bytes
from marl.config.base import Section
from marl.config.common import Config, round_down
from marl.config.resolved import ReplaySettings, UpdateSchedule
from marl.config.sections import Priorities
from marl.errors import InputError
from marl_envs import TeamSpec

_LONG_EPISODE = 200
_FOR_COLLECTING = (
    *("num_envs", "rollout_steps", "workers", "runner", "epsilon", "exploration"),
    *("warmup_steps", "buffer_episodes", "buffer_gb", "segment_steps", "env_schedule"),
)
_FOR_AN_ENV = (
    *("env_args", "eval_env_args", "eval_every", "eval_episodes", "max_episode_steps"),
    *("team", "opponents", "resize", "greyscale", "frame_stack", "env_timeout", "env_retries"),
    *("images", "isolate_envs"),
)


def has_short_episodes(spec: TeamSpec) -> bool:
    """Whether the env states a time limit under which whole episodes are cheap to learn from."""
    return 0 < (spec.max_episode_steps or 0) <= _LONG_EPISODE


class DatasetSettings(Section):
    dataset: str | None = None
    """Learn from stored episodes instead of an env: an HDF5 file, or a run folder for its replay."""
    dataset_time_limit: PositiveInt | None = None
    """Stored episodes of this length were cut by a time limit, even where they are marked terminated."""


class ReplayConfig(Config):
    batch_size: PositiveInt = 32
    """Episodes or windows in an update."""
    steps_per_update: PositiveFloat | None = None
    """Env steps per gradient update; by default it grows with `steps`, and further on a batched env."""
    warmup_steps: NonNegativeInt | None = None
    """Env steps before the first update; by default a twentieth of the run, and at most 1,000."""
    buffer_episodes: PositiveInt | None = None
    """How many of the latest episodes replay keeps; by default 5,000 (muzero: 500), within `buffer_gb`. A
    team's Q-learner keeps more where they are under 25 steps."""
    buffer_gb: PositiveFloat | None = None
    """A bound on the size of replay, padding aside; by default 4, unless `buffer_episodes` is given. A team's
    Q-learner keeps at most the latest fifth of a long run."""
    window: Literal["episode"] | PositiveInt | None = None
    """Learn from whole episodes, or windows of so many steps: the default for images, and unless
    the time limit is at most 200."""
    burn_in: NonNegativeInt | None = None
    """Steps before a window that only warm a recurrent core; by default a quarter of a window."""
    segment_steps: PositiveInt | None = None
    """Longer episodes are stored in pieces of this length, each usable as soon as it is full."""
    priorities: Priorities = Priorities()
    """Prioritised replay (Schaul et al. 2016)."""

    @model_validator(mode="after")
    def _check_dataset(self) -> Self:
        if self.dataset_time_limit and not self.dataset:
            raise ValueError("dataset_time_limit would be ignored without `dataset`. Remove it.")
        for key in self._ignored():
            if getattr(self, key) != type(self).model_fields[key].default:
                why = "nothing is collected" if key in _FOR_COLLECTING else "no env is given"
                raise ValueError(
                    f"{key} would be ignored: this run learns from `dataset`, and {why}. Remove it."
                )
        return self

    @property
    def round_steps(self) -> int:
        return min(500, round_down(self.steps / 100)) if self.dataset else super().round_steps

    @property
    def schedule(self) -> UpdateSchedule:
        assert self.steps_per_update
        return UpdateSchedule(
            sequence_steps=self.segment_steps or 0,
            steps_per_update=self.steps_per_update,
            warmup_steps=self.warmup_steps or 0,
            lag=1,
        )

    @property
    def lookahead(self) -> int:
        """Steps after a window that its targets need."""
        return 0

    def resolved(self, spec: TeamSpec) -> Self:
        limit, images = spec.max_episode_steps, spec.obs_images or spec.state_images
        most_envs, longest_round = (50, 2000) if spec.batched else (20, 500)
        num_envs = self.num_envs or min(most_envs, round_down(self.steps / 2500))
        window = self.window or (8 if images else "episode" if has_short_episodes(spec) else 16)
        recurrent_window = window if isinstance(window, int) and self.core != "none" else 0
        if self.burn_in and not recurrent_window:
            raise InputError("burn_in would be ignored: it needs a recurrent core and a `window` in steps.")
        burn_in = recurrent_window // 4 if self.burn_in is None else self.burn_in
        segment = min(64 if spec.obs_images else _LONG_EPISODE, max(25, self.steps // num_envs // 10))
        if isinstance(window, int):
            segment = min(max(segment, 2 * (window + burn_in)), limit or 2**31)
        config = self.filled(
            num_envs=num_envs,
            rollout_steps=max(1, min(longest_round, round_down(self.steps / 100)) // num_envs),
            steps_per_update=float(
                min(400 if spec.batched else 50, max(5, self.steps // (3000 if spec.batched else 4000)))
            ),
            warmup_steps=min(1000, self.steps // 20),
            window=window,
            burn_in=burn_in,
            segment_steps=limit if limit and window == "episode" else segment,
            buffer_episodes=5000,
            buffer_gb=None if self.buffer_episodes else 4.0,
            cql_weight=4.0 if self.dataset else None,
        )
        unused = {key: type(self).model_fields[key].get_default() for key in self._ignored()}
        return Config.resolved(config, spec).replaced(**unused)

    def _ignored(self) -> tuple[str, ...]:
        """The keys that have no effect on this run, and must stay at their defaults."""
        if not self.dataset:
            return ()
        return _FOR_COLLECTING if self.env or self.eval_env else _FOR_COLLECTING + _FOR_AN_ENV

    def replay(self, spec: TeamSpec) -> ReplaySettings:
        """The settings of the buffer."""
        return ReplaySettings(
            batch_size=self.batch_size,
            window=self.window if isinstance(self.window, int) else 0,
            burn_in=self.burn_in or 0,
            lookahead=self.lookahead,
            priorities=self.priorities,
            step_bytes=self.step_bytes(spec),
            max_episodes=self.buffer_episodes or math.inf,
            max_bytes=(self.buffer_gb or math.inf) * 1e9,
            expected_bytes=self.replay_bytes(spec),
            team_reward=self.team_reward,
        )

    def step_bytes(self, spec: TeamSpec) -> int:
        """The size of one stored step, with any extras that the agent adds."""
        return step_bytes(spec) + 4 * spec.n_agents * bool(self.own_reward)

    def replay_bytes(self, spec: TeamSpec) -> int:
        """The most that replay will hold, padding aside."""
        if not (self.buffer_episodes and self.segment_steps):  # a dataset stands in for it
            return 0
        steps = min(self.steps, self.buffer_episodes * (spec.max_episode_steps or self.steps))
        size = steps * (1 + 1 / self.segment_steps) * self.step_bytes(spec)
        return int(min(size, self.buffer_gb * 1e9) if self.buffer_gb else size)

    def longest_sequence(self, spec: TeamSpec) -> int:
        whole = self.segment_steps or spec.max_episode_steps or _LONG_EPISODE
        if isinstance(self.window, int):
            return min(whole, (self.burn_in or 0) + self.window + self.lookahead)
        return whole

    def needs(self, spec: TeamSpec) -> tuple[int, int]:
        size, whole = self.step_bytes(spec), self.segment_steps or spec.max_episode_steps or _LONG_EPISODE
        memory = 4 * self.batch_size * (self.longest_sequence(spec) + 1) * size
        if self.dataset:
            return 0, memory
        assert self.num_envs
        held = self.keep_checkpoints * (self.checkpoint_every or 0)  # old checkpoints keep their shards
        disk = min(self.replay_bytes(spec) + held * size, 2 * self.steps * size)
        return disk, memory + 2 * self.num_envs * whole * size + min(disk, 24_000_000) + disk // 2000
