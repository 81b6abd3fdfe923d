"""Where a run's envs are stepped: here, or by actors on Ray."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Self

from pydantic import PositiveInt, field_validator, model_validator

from marl.config.base import Section
from marl.errors import InputError


class Placement(Section):
    has_workers: ClassVar[bool] = False  # whether actors learn too, and so exist on the local runner

    runner: Literal["local", "ray"] = "local"
    """`ray` collects on actors, on this machine or a cluster. Needs the extra `ray`."""
    actors: PositiveInt | None = None
    """Ray's actors, which share `num_envs` (2), or A3C's workers, which have `num_envs` each (4)."""
    ray_address: str | None = None
    """The cluster's head, as `host:port` or `auto`. Without it, the run starts a Ray of its own."""
    ray_files: list[str] = []
    """Files and folders, other than Python code, that the env needs on a cluster's nodes."""

    @field_validator("ray_files", mode="before")
    @classmethod
    def _one_file(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []

    @model_validator(mode="after")
    def _check_placement(self) -> Self:
        for key in ("ray_address", *(() if self.has_workers else ("actors",))):
            if self.runner == "local" and getattr(self, key):
                raise ValueError(f"{key} would be ignored by the local runner. Remove it, or set runner=ray.")
        return self.default(actors=4) if self.has_workers else self

    def shared_out(self, num_envs: int, given: bool) -> int:
        """The number of envs, raised so that each actor has one unless it was `given`."""
        if self.runner == "local" or self.has_workers:
            return num_envs
        self.default(actors=min(2, num_envs) if given else 2)
        assert self.actors
        if given and num_envs < self.actors:
            raise InputError(
                f"{self.actors} actors cannot share num_envs={num_envs}. Raise num_envs, or lower actors."
            )
        return max(num_envs, self.actors)
