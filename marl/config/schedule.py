"""A value that changes with the number of env steps taken."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from marl.config.base import Section


class Schedule(Section):
    shape: Literal["constant", "linear", "exponential", "piecewise", "cosine", "linear_cosine"] = "linear"
    """How it goes from `start` to `end`. `cosine` is half a wave; `linear_cosine` is that times `linear`."""
    start: NonNegativeFloat = 1.0
    """The first value, and the only one of a constant schedule."""
    end: NonNegativeFloat = Field(0.0, validate_default=True)
    """The value from `steps` on."""
    steps: NonNegativeInt | None = None
    """Env steps from `start` to `end`."""
    points: list[tuple[NonNegativeInt, NonNegativeFloat]] | None = None
    """For `piecewise`: `[step, value]` pairs, joined by straight lines."""

    @field_validator("end")
    @classmethod
    def _constant_ends_at_its_start(cls, end: float, info: ValidationInfo) -> float:
        return info.data.get("start", end) if info.data.get("shape") == "constant" else end

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.shape == "piecewise") != bool(self.points):
            raise ValueError("`points` and `shape: piecewise` go together. Give both or neither.")
        steps = [step for step, _ in self.points or []]
        if steps != sorted(set(steps)):
            raise ValueError("the steps in `points` must increase.")
        if self.shape == "exponential" and not (self.start > 0 and self.end > 0):
            raise ValueError("an exponential schedule needs `start` and `end` above 0.")
        return self

    def overlaid(self, given: Mapping[str, Any]) -> dict[str, Any]:
        start = given.get("start", self.start)
        if str(given.get("shape")).strip().lower() == "constant" and given.get("end", start) != start:
            raise ValueError(
                f"`end` would be ignored: a constant schedule stays at `start`, {start}. Set that."
            )
        return super().overlaid(given)

    @property
    def peak(self) -> float:
        if self.points:
            return max(value for _, value in self.points)
        return self.start if self.shape == "constant" else max(self.start, self.end)

    def at(self, step: float, total: int) -> float:
        """Compute the value after `step` steps. With `steps` unset, the schedule spans the run's `total`."""
        if self.points:
            steps, values = np.transpose(self.points)
            return float(np.interp(step, steps, values))
        if self.shape == "constant":
            return self.start
        span = total if self.steps is None else self.steps
        done = min(step / span, 1.0) if span else 1.0
        if self.shape == "exponential":
            return float(self.start * (self.end / self.start) ** done)
        left = 1.0 if self.shape == "cosine" else 1 - done
        if self.shape in ("cosine", "linear_cosine"):
            left *= (1 + math.cos(math.pi * done)) / 2
        return self.end + (self.start - self.end) * left

    def stretched(self, factor: float) -> Schedule:
        """Stretch the same curve over `factor` times as many steps."""
        points = self.points and [(round(step * factor), value) for step, value in self.points]
        return self.replaced(steps=self.steps and round(self.steps * factor), points=points)


class ArgumentSchedule(Schedule):
    """A schedule for an argument of the env."""

    start: float = 0.0
    """The first value."""
    end: float = Field(0.0, validate_default=True)
    """The value from `steps` on."""
    points: list[tuple[NonNegativeInt, float]] | None = None
    """For `piecewise`: `[step, value]` pairs, joined by straight lines."""
    whole: bool = False
    """Round the value, for an argument that counts something."""

    @model_validator(mode="before")
    @classmethod
    def _has_both_ends(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and not values.get("points") and not {"start", "end"} <= values.keys():
            raise ValueError("give both `start` and `end`, or `points`.")
        return values


def _by_dotted_name(schedules: Any) -> Any:
    """Turn `{"config": {"length": SCHEDULE}}` into `{"config.length": SCHEDULE}`."""
    if not isinstance(schedules, Mapping):
        return schedules
    flat: dict[str, Any] = {}
    for name, value in schedules.items():
        if isinstance(value, Mapping) and value and all(isinstance(x, Mapping) for x in value.values()):
            flat |= {f"{name}.{inner}": x for inner, x in _by_dotted_name(value).items()}
        else:
            flat[str(name)] = value
    return flat


ArgumentSchedules = Annotated[dict[str, ArgumentSchedule], BeforeValidator(_by_dotted_name)]
