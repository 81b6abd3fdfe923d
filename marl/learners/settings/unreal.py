"""The settings of UNREAL: A3C's, and those of the tasks that it learns from replay."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, field_validator, model_validator

from marl import InputError
from marl.learners import A3CSettings, Defaults, Fraction, Section, fixed
from marl_envs import TeamSpec

_TASKS = ("pixel_control", "reward_prediction", "value_replay", "off_policy")


class Task(Section):
    enabled: bool = True
    """Whether the task is learnt."""
    weight: NonNegativeFloat = 1.0
    """Weight of its loss."""

    @model_validator(mode="after")
    def _check_switch(self) -> Self:
        for key, field in type(self).model_fields.items():
            if not self.enabled and key != "enabled" and getattr(self, key) != field.default:
                raise ValueError(
                    f"{key} would be ignored, since the task is off. Remove it, or set `enabled` to true."
                )
        return self


class PixelControl(Task):
    weight: NonNegativeFloat = 0.05
    cell: PositiveInt | None = None
    """The side of a cell in pixels; by default a twentieth of the image's, and at least 2."""
    gamma: Fraction = 0.9
    """The discount on change."""
    n_step: PositiveInt | None = None
    """Steps before a target bootstraps; by default the rest of the sequence."""


class RewardPrediction(Task):
    history: PositiveInt = 3
    """Observations that a prediction reads."""
    batch_size: PositiveInt = 32
    """Predictions in an update."""


class OffPolicy(Task):
    sampling: Literal["uniform", "rebalanced"] = "uniform"
    """`rebalanced` draws half of the sequences from those with a reward."""


class UnrealSettings(A3CSettings):
    own_reward: float = fixed(0.0)
    critic_head_start: int | None = fixed(0)

    lr: NonNegativeFloat = 1e-3
    core_layers: PositiveInt = 2
    last_action: bool = True
    last_reward: bool = True

    batch_size: PositiveInt | None = None
    """Replayed sequences in an update, each of up to `rollout_steps`; by default `num_envs`."""
    buffer_steps: PositiveInt | None = None
    """How many of the latest steps replay keeps; by default a twentieth of the run, and at most 10,000."""
    pixel_control: PixelControl = PixelControl()
    """Learn to change each cell of an image, and each feature of a vector. `false` turns it off."""
    reward_prediction: RewardPrediction = RewardPrediction()
    """Predict the sign of the next reward. `false` turns it off."""
    value_replay: Task = Task()
    """Train the critic on replayed sequences. `false` turns it off."""
    off_policy: OffPolicy = OffPolicy(enabled=False)
    """Train actor and critic on replayed sequences, by V-trace. `true` turns it on."""

    @field_validator(*_TASKS, mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    @model_validator(mode="before")
    @classmethod
    def _no_stack_without_a_core(cls, values: dict[str, Any]) -> dict[str, Any]:
        return (
            {"core_layers": 1} | values if str(values.get("core", "")).strip().lower() == "none" else values
        )

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.buffer_steps and not self.samples:
            raise ValueError("buffer_steps would be ignored, since every task is off. Remove it.")
        if self.batch_size and not self._replays_sequences:
            raise ValueError(
                "batch_size would be ignored, since pixel_control, value_replay and off_policy are off. "
                "Remove it."
            )
        return self

    @property
    def samples(self) -> dict[str, list[str]]:
        """The batches that an update draws from replay, each with the tasks that learn from it."""
        drawn = ("uniform", "rewards", "uniform", self.off_policy.sampling)
        samples: dict[str, list[str]] = {}
        for task, sample in zip(_TASKS, drawn, strict=True):
            if getattr(self, task).enabled:
                samples.setdefault(sample, []).append(task)
        return samples

    @property
    def _replays_sequences(self) -> bool:
        return bool(self.samples.keys() - {"rewards"})

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team) | self.round_size(envs=10, steps=20, least_rounds=400)
        round_steps = defaults["num_envs"] * (self.rollout_steps or defaults["rollout_steps"])
        if self.samples:
            defaults["buffer_steps"] = max(2 * round_steps, min(10_000, self.steps // 20))
        if self._replays_sequences:
            defaults["batch_size"] = defaults["num_envs"]
        if self.pixel_control.enabled and team.obs_images:
            defaults["pixel_control.cell"] = min(_shortest_side(team), max(2, _shortest_side(team) // 20))
        return defaults

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        cell = self.pixel_control.cell
        if cell and not team.obs_images:
            raise InputError("pixel_control.cell would be ignored: the agents see no images. Remove it.")
        if cell and cell > _shortest_side(team):
            raise InputError(
                f"pixel_control.cell is {cell}, but an image has a side of {_shortest_side(team)}. Lower it."
            )
        if (self.pixel_control.n_step or 0) > self.schedule.sequence_steps:
            raise InputError(
                f"pixel_control.n_step is longer than a sequence, which has {self.rollout_steps} steps. "
                "Lower it, or raise rollout_steps."
            )

    def needs(self, spec: TeamSpec) -> tuple[int, int]:
        _, memory = super().needs(spec)
        assert self.rollout_steps
        size = self.step_bytes(spec)
        rewards = self.reward_prediction
        drawn = (self.batch_size or 0) * self.rollout_steps + rewards.batch_size * rewards.history
        # Twice, for padding and final observations. Each kept checkpoint holds on to its own replay.
        disk = 2 * size * min((self.resumable_checkpoints + 1) * (self.buffer_steps or 0), self.steps)
        return disk, memory + 8 * drawn * size + min(disk, 24_000_000)


def _shortest_side(team: TeamSpec) -> int:
    return min(min(image.shape[:2]) for image in team.obs_images)
