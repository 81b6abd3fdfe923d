"""The settings of algorithms that learn from replay."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from marl.config.common import Config, Defaults, round_down
from marl.config.datasets import Datasets
from marl.config.resolved import ReplayPlan, UpdateSchedule
from marl.config.sections import Priorities
from marl.errors import InputError
from marl_envs import TeamSpec

_LONG_EPISODE = 200
_FOR_COLLECTING = (
    *("num_envs", "rollout_steps", "workers", "runner", "epsilon", "exploration"),
    *("warmup_steps", "buffer_episodes", "buffer_gb", "segment_steps", "env_schedule", "replay_from"),
)
_FOR_AN_ENV = (
    *("env_args", "eval_env_args", "eval_every", "eval_episodes", "max_episode_steps"),
    *("team", "opponents", "resize", "greyscale", "frame_stack", "env_timeout", "env_retries"),
    *("wrappers", "wrapper_args", "tasks", "eval_tasks", "eval_wrappers"),
    *("images", "isolate_envs", "partners", "eval_partners", "eval_opponents"),
)


def has_short_episodes(spec: TeamSpec) -> bool:
    """Tell whether the env's time limit is short enough to learn cheaply from whole episodes."""
    return 0 < (spec.max_episode_steps or 0) <= _LONG_EPISODE


class ReplaySettings(Config):
    """The keys of replay, and of a dataset in its place."""

    dataset: Datasets | None = None
    """Learn from stored episodes instead of an env: an HDF5 file or a run folder, a list of them, or a
    mapping from each to its weight."""
    held_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share of the dataset's episodes that only test the policy; by default 0.1 where there is no env."""
    replay_from: Datasets | None = None
    """Stored episodes, named as for `dataset`, that stay in replay beside the run's own."""
    replay_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of each batch that comes from `replay_from`; by default a half."""
    dataset_time_limit: NonNegativeInt | None = None
    """Stored episodes of this length were cut by a time limit, even where they are marked terminated; 0 says
    that none was. By default the env's limit."""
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
        if self.dataset_time_limit is not None and not (self.dataset or self.replay_from):
            raise ValueError("dataset_time_limit would be ignored without `dataset`. Remove it.")
        if self.held_out is not None and not self.dataset:
            raise ValueError("held_out would be ignored without `dataset`. Remove it.")
        if self.replay_share is not None and not self.replay_from:
            raise ValueError("replay_share would be ignored without `replay_from`. Remove it.")
        if self.replay_from and self.limits and not self.dataset:
            raise ValueError("limits would not count the costs in `replay_from`. Remove one of the two.")
        for key in self._ignored():
            if getattr(self, key) != self._default(key):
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

    @property
    def on_transitions(self) -> bool:
        return self.core == "none" and self.window == 1

    def defaults(self, team: TeamSpec) -> Defaults:
        has_images = team.obs_images or team.state_images
        sparsest, least_updates = (400, 3000) if team.batched else (50, 4000)
        return super().defaults(team) | {
            "num_envs": min(50 if team.batched else 20, round_down(self.steps / 2500)),
            "window": 8 if has_images else "episode" if has_short_episodes(team) else 16,
            "steps_per_update": float(min(sparsest, max(5, self.steps // least_updates))),
            "warmup_steps": min(1000, self.steps // 20),
            "buffer_episodes": 5000,
            "replay_share": 0.5 if self.replay_from else None,
            "buffer_gb": None if self.buffer_episodes else 4.0,
        }

    def derived(self, team: TeamSpec) -> Self:
        assert self.num_envs
        window = self.window if isinstance(self.window, int) else 0
        recurrent_window = window if self.core != "none" else 0
        if self.burn_in and not recurrent_window:
            raise InputError("burn_in would be ignored: it needs a recurrent core and a `window` in steps.")
        burn_in = recurrent_window // 4 if self.burn_in is None else self.burn_in

        limit = team.max_episode_steps
        segment = min(64 if team.obs_images else _LONG_EPISODE, max(25, self.steps // self.num_envs // 10))
        if window:
            segment = min(max(segment, 2 * (window + burn_in)), limit or 2**31)
        round_steps = min(2000 if team.batched else 500, round_down(self.steps / 100))
        config = self.with_defaults(
            burn_in=burn_in,
            segment_steps=limit if limit and not window else segment,
            rollout_steps=max(1, round_steps // self.num_envs),
        )
        unused = {key: self._default(key) for key in self._ignored()}
        return super(ReplaySettings, config).derived(team).replaced(**unused)

    def _default(self, key: str) -> Any:
        return type(self).model_fields[key].get_default(call_default_factory=True, validated_data=dict(self))

    def _ignored(self) -> tuple[str, ...]:
        """List the keys that have no effect on this run, and must stay at their defaults."""
        if not self.dataset:
            return ()
        return _FOR_COLLECTING if self.env or self.eval_env else _FOR_COLLECTING + _FOR_AN_ENV

    def replay(self, spec: TeamSpec) -> ReplayPlan:
        """Collect the settings of the replay buffer."""
        return ReplayPlan(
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

    def replay_bytes(self, spec: TeamSpec) -> int:
        """Estimate the most bytes that replay will hold, padding aside."""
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
        size = self.step_bytes(spec)
        whole = self.segment_steps or spec.max_episode_steps or _LONG_EPISODE
        memory = 4 * self.batch_size * (self.longest_sequence(spec) + 1) * size
        if self.dataset:
            return 0, memory
        assert self.num_envs
        held = self.resumable_checkpoints * (self.checkpoint_every or 0)  # old checkpoints keep their shards
        disk = min(self.replay_bytes(spec) + held * size, 2 * self.steps * size)
        return disk, memory + 2 * self.num_envs * whole * size + min(disk, 24_000_000) + disk // 2000
