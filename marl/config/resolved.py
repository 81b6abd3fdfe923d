"""Plain-value settings that a resolved config hands to the runner, the updater and replay."""

from __future__ import annotations

from dataclasses import dataclass

from marl.config.sections import Priorities


@dataclass(frozen=True, kw_only=True)
class UpdateSchedule:
    """When the runner collects, and when it learns.

    Attributes:
        sequence_steps: The most steps in one stored sequence of experience.
        steps_per_update: Env steps for each update from replay. With 0, each round makes one update.
        warmup_steps: Env steps before replay is first sampled.
        lag: The rounds by which acting trails learning. From 1 up, the two run at the same time.
        any_lag: Whether fresh experience may be of any age, so that remote actors need not keep in step.
    """

    sequence_steps: int
    steps_per_update: float = 0.0
    warmup_steps: int = 0
    lag: int = 0
    any_lag: bool = False


@dataclass(frozen=True)
class Epochs:
    """Passes over fresh experience, each in a new order and in so many `minibatches`.

    With `by_step` single steps are shuffled. Otherwise sequences stay whole, as a recurrent core needs.
    """

    epochs: int = 1
    minibatches: int = 1
    by_step: bool = False


@dataclass(frozen=True, kw_only=True)
class ReplayPlan:
    """What replay keeps, and how it is sampled.

    Attributes:
        window: The steps that are learnt from in one sample. 0 stands for a whole sequence.
        burn_in: The steps before a window that only warm the hidden state.
        lookahead: The steps after a window that its targets need.
        max_episodes: This and `max_bytes` bound the contents. Either may be infinite.
        expected_bytes: The most that this run will store.
    """

    batch_size: int
    window: int
    burn_in: int
    lookahead: int
    priorities: Priorities
    step_bytes: int
    max_episodes: float
    max_bytes: float
    expected_bytes: int
    team_reward: str
