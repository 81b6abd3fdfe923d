"""The settings of algorithms that learn from replay."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from marl.batch import step_bytes
from marl.config.base import Section
from marl.config.common import Config, round_down
from marl.config.sections import Fraction
from marl.errors import InputError
from marl_envs import TeamSpec

_LONG_EPISODE = 200
_FOR_COLLECTING = (
    *("num_envs", "rollout_steps", "workers", "runner", "epsilon", "exploration"),
    *("warmup_steps", "buffer_episodes", "buffer_gb", "segment_steps"),
)
_FOR_AN_ENV = (
    *("env_args", "eval_env_args", "eval_every", "eval_episodes", "max_episode_steps"),
    *("team", "opponents", "resize", "greyscale", "frame_stack"),
)


class Priorities(Section):
    alpha: Fraction = 0.0
    """Sample in proportion to the TD error to this power. 0 is uniform replay; 0.6 is usual."""
    beta: Fraction = 0.4
    """The strength of the importance weights at the start. It rises to 1 over the run."""


class ReplayConfig(Config):
    batch_size: PositiveInt = 32
    """Episodes or windows in an update."""
    steps_per_update: PositiveFloat | None = None
    """Env steps per gradient update; by default from 5 to 50 (muzero: 2 to 40), growing with `steps`."""
    warmup_steps: NonNegativeInt | None = None
    """Env steps before the first update; by default a twentieth of the run, and at most 1,000."""
    buffer_episodes: PositiveInt | None = None
    """How many of the latest episodes replay keeps; by default 5,000 (muzero: 500), within `buffer_gb`."""
    buffer_gb: PositiveFloat | None = None
    """A bound on the size of replay, padding aside; by default 4, unless `buffer_episodes` is given."""
    window: Literal["episode"] | PositiveInt | None = None
    """Learn from whole episodes, or windows of so many steps: the default for images and long episodes."""
    burn_in: NonNegativeInt | None = None
    """Steps before a window that only warm a recurrent core; by default half a window."""
    segment_steps: PositiveInt | None = None
    """Longer episodes are stored in pieces of this length, each usable as soon as it is full."""
    priorities: Priorities = Priorities()
    """Prioritised replay (Schaul et al. 2016)."""
    dataset: str | None = None
    """Learn from stored episodes instead of an env: an HDF5 file, or a run folder for its replay."""
    dataset_time_limit: PositiveInt | None = None
    """Stored episodes of this length were cut by a time limit, even where they are marked terminated."""
    cql_weight: NonNegativeFloat | None = None
    """Weight of the conservative (CQL) penalty; by default 4 with a `dataset`, and otherwise none."""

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
    def lookahead(self) -> int:
        """Steps after a window that its targets need."""
        return 0

    def fit(self, spec: TeamSpec) -> None:
        limit = spec.max_episode_steps
        self.default(num_envs=min(20, round_down(self.steps / 2500)))
        assert self.num_envs
        self.default(
            rollout_steps=max(1, min(500, round_down(self.steps / 100)) // self.num_envs),
            steps_per_update=float(min(50, max(5, self.steps // 6000))),
            warmup_steps=min(1000, self.steps // 20),
            window=8
            if spec.obs_images or spec.state_images
            else 32
            if (limit or 0) > _LONG_EPISODE
            else "episode",
        )
        if self.buffer_episodes is None:
            self.default(buffer_episodes=5000, buffer_gb=4.0)
        recurrent_window = self.window if isinstance(self.window, int) and self.core != "none" else 0
        if self.burn_in and not recurrent_window:
            raise InputError("burn_in would be ignored: it needs a recurrent core and a `window` in steps.")
        self.default(burn_in=recurrent_window // 2)
        segment = min(64 if spec.obs_images else _LONG_EPISODE, max(25, self.steps // self.num_envs // 10))
        if isinstance(self.window, int):
            segment = min(max(segment, 2 * (self.window + (self.burn_in or 0))), limit or 2**31)
        self.default(segment_steps=limit if limit and self.window == "episode" else segment)
        super().fit(spec)
        if self.dataset:
            self.default(cql_weight=4.0)
        for key in self._ignored():
            setattr(self, key, type(self).model_fields[key].get_default())

    def _ignored(self) -> tuple[str, ...]:
        """The keys that have no effect on this run, and must stay at their defaults."""
        if not self.dataset:
            return ()
        return _FOR_COLLECTING if self.env or self.eval_env else _FOR_COLLECTING + _FOR_AN_ENV

    def step_bytes(self, spec: TeamSpec) -> int:
        """The size of one stored step, with any extras that the agent adds."""
        return step_bytes(spec)

    def replay_bytes(self, spec: TeamSpec) -> int:
        """The most that replay will hold, padding aside."""
        assert self.buffer_episodes and self.segment_steps
        steps = min(self.steps, self.buffer_episodes * (spec.max_episode_steps or self.steps))
        size = steps * (1 + 1 / self.segment_steps) * self.step_bytes(spec)
        return int(min(size, self.buffer_gb * 1e9) if self.buffer_gb else size)

    def longest_row(self, spec: TeamSpec) -> int:
        whole = self.segment_steps or spec.max_episode_steps or _LONG_EPISODE
        if isinstance(self.window, int):
            return min(whole, (self.burn_in or 0) + self.window + self.lookahead)
        return whole

    def needs(self, spec: TeamSpec) -> tuple[int, int]:
        size, whole = self.step_bytes(spec), self.segment_steps or spec.max_episode_steps or _LONG_EPISODE
        memory = 4 * self.batch_size * (self.longest_row(spec) + 1) * size
        if self.dataset:
            return 0, memory
        assert self.num_envs
        held = self.keep_checkpoints * (self.checkpoint_every or 0)  # old checkpoints keep their shards
        disk = min(self.replay_bytes(spec) + held * size, 2 * self.steps * size)
        return disk, memory + 2 * self.num_envs * whole * size + min(disk, 24_000_000) + disk // 2000
