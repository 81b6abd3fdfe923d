"""An object in a process of its own on any node of a cluster, for callers that do not import Ray."""

from __future__ import annotations

from typing import Any

import ray
from ray import get, put
from ray.exceptions import RayError

__all__ = ["RayError", "RemoteObject", "get", "is_ready", "put"]


class RemoteObject:
    """An instance of the class `kind`, made without arguments, which has one CPU of a node to itself."""

    def __init__(self, kind: type) -> None:
        self._handle = ray.remote(kind).options(num_cpus=1, scheduling_strategy="SPREAD").remote()

    def call(self, method: str, *arguments: Any) -> Any:
        """Start a call, and give a reference to its result. `get` waits for that, or raises `RayError`."""
        return getattr(self._handle, method).remote(*arguments)

    def kill(self) -> None:
        """End its process at once."""
        ray.kill(self._handle)


def is_ready(reference: Any, seconds: float = 0) -> bool:
    """Tell whether the call behind `reference` ends within `seconds`."""
    return bool(ray.wait([reference], timeout=seconds)[0])
