"""A run's actors on Ray: the orders that each is working on, and what happens when one fails."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle
import ray
from ray.exceptions import RayError, RayTaskError

from marl.config.objects import passed
from marl.errors import EnvError, InputError, RunError
from marl.runners.ray.bundle import Parcel
from marl.runners.ray.host import Host
from marl.runners.ray.messages import Brief, Order, Rollout

log = logging.getLogger("marl")

PATIENCE = 600.0  # seconds to wait for actors to start
_STRIKES, _ROLLOUTS_TO_FORGIVE = 3, 100
_MOST_RESTARTS = 100


class Arrival(NamedTuple):
    actor: int
    order: Order
    rollout: Rollout
    waiting: int  # other rollouts that were ready


@dataclass
class _Member:
    index: int
    handle: Any
    starting: Any  # the reference of its `start`, until that is done
    orders: dict[Any, Order] = field(default_factory=dict)
    strikes: int = 0
    rollouts: int = 0  # since its last failure


class Fleet:
    """The actors start loading at once. Ray places them, and restarts those that die."""

    def __init__(self, brief: Brief, parcel: Parcel) -> None:
        self.brief, self._on_cluster = brief, parcel.home is None
        count = brief.config.actors or 1
        try:
            payload = cloudpickle.dumps((brief, passed(brief.config.model_dump().values())))
        except Exception as error:
            raise InputError(
                f"What was passed from Python cannot be sent to actors: {error}. Name it as file.py:Name."
            ) from None
        kind = ray.remote(Host).options(
            num_cpus=_cpus_each(count), max_restarts=_MOST_RESTARTS, scheduling_strategy="SPREAD"
        )
        self._shared = ray.put(parcel), ray.put(payload)
        handles = [kind.remote(i) for i in range(count)]
        self._members = [
            _Member(i, handle, handle.start.remote(*self._shared)) for i, handle in enumerate(handles)
        ]
        self._idle_since: float | None = None

    @property
    def working(self) -> int:
        return sum(member.starting is None for member in self._members)

    @property
    def steps_on_order(self) -> int:
        return sum(order.steps for member in self._members for order in member.orders.values())

    def await_start(self, check: Callable[[], None]) -> None:
        """Wait until all are ready, calling `check` now and then. Any failure here ends the run."""
        began, told = time.monotonic(), False
        while waiting := {member.starting: member for member in self._members if member.starting}:
            check()
            waited = time.monotonic() - began
            if waited > PATIENCE:
                raise RunError(
                    f"{len(waiting)} of {len(self._members)} actors did not start in {PATIENCE:.0f} s. "
                    "See `ray status`, and free some CPUs or lower `actors`."
                )
            if waited > 60 and not told:
                log.warning(f"Still waiting for {len(waiting)} of {len(self._members)} actors to start.")
                told = True
            for reference in ray.wait(list(waiting), timeout=0.5)[0]:
                try:
                    ray.get(reference)
                except RayError as error:
                    raise self._refusal(error) from None
                waiting[reference].starting = None

    def with_room(self, depth: int) -> list[int]:
        """The working actors that have fewer than `depth` orders."""
        return [m.index for m in self._members if m.starting is None and len(m.orders) < depth]

    def order(self, actor: int, order: Order, weights: Any) -> None:
        """`weights` is from `publish`."""
        member = next(member for member in self._members if member.index == actor)
        member.orders[member.handle.roll.remote(order, [weights])] = order

    @staticmethod
    def publish(weights: Any) -> Any:
        return ray.put(weights)

    def take(self, seconds: float) -> Arrival | None:
        """The finished rollout that was ordered first. None after so many `seconds`, or other news."""
        owners = {ref: m for m in self._members for ref in ([m.starting] if m.starting else m.orders)}
        self._mind_idleness()
        ready = ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]
        ready = ready or ray.wait(list(owners), timeout=seconds)[0]
        if not ready:
            return None
        reference = min(ready, key=lambda ref: -1 if owners[ref].starting else owners[ref].orders[ref].step)
        member = owners[reference]
        try:
            result = ray.get(reference)
        except RayError as error:
            self._replace(member, error)
            return None
        if member.starting:
            member.starting = None
            log.warning(f"Actor {member.index} is back at work.")
            return None
        member.rollouts += 1
        return Arrival(member.index, member.orders.pop(reference), result, len(ready) - 1)

    def close(self) -> None:
        with suppress(RayError):
            closing = [member.handle.close.remote() for member in self._members if not member.starting]
            ray.wait(closing, num_returns=len(closing), timeout=3)
        for member in self._members:
            ray.kill(member.handle)
        self._members = []

    def _replace(self, member: _Member, error: RayError) -> None:
        """Start an actor again, unless it keeps failing. Its orders lapse, so that others get those steps."""
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, EnvError | RayError) and not member.starting:
            raise _explained(error) from None  # the same would happen to any actor
        member.strikes = 1 if member.rollouts >= _ROLLOUTS_TO_FORGIVE else member.strikes + 1
        member.rollouts, member.orders = 0, {}
        what = f"Actor {member.index} {_summary(cause)}"
        if member.strikes < _STRIKES:
            log.warning(f"{what} It starts again where there is room; until then the run goes on without it.")
            member.starting = member.handle.start.options(max_task_retries=-1).remote(*self._shared)
            return
        self._members.remove(member)
        ray.kill(member.handle)
        if not self._members:
            raise _explained(error) from None
        log.warning(f"{what} That is {_STRIKES} failures in a short time, so the run goes on without it.")

    def _mind_idleness(self) -> None:
        self._idle_since = None if self.working else self._idle_since or time.monotonic()
        if self._idle_since and time.monotonic() - self._idle_since > PATIENCE:
            raise RunError(
                f"No actor has come back in {PATIENCE:.0f} s. See `ray status`, and resume the run once the "
                "cluster has room."
            )

    def _refusal(self, error: RayError) -> Exception:
        explained = _explained(error)
        if not self._on_cluster:
            return explained
        return type(explained)(
            f"An actor could not start on the cluster. {explained}\nEach node needs marl-run and the env's "
            "packages. Your Python files are sent along; list any others in `ray_files`."
        )


def _cpus_each(actors: int) -> float:
    """One, or a share of one on a cluster that is too small. One without any CPUs is expected to grow."""
    cpus = ray.cluster_resources().get("CPU", 0)
    if not 0 < cpus < actors:
        return 1
    log.warning(f"The cluster has {cpus:g} CPUs, which the {actors} actors will share.")
    return math.floor(1000 / math.ceil(actors / cpus)) / 1000


def _summary(cause: BaseException) -> str:
    if isinstance(cause, RayError):
        return "died, or its node was lost."
    lines = str(cause).splitlines() or [""]
    return f"failed. {lines[0]}" + (f" ({lines[-1]})" if len(lines) > 1 else "")


def _explained(error: RayError) -> Exception:
    if not isinstance(error, RayTaskError):
        return RunError(
            "An actor's process died: its env crashed, memory ran out or its node was lost. To see an env's "
            f"crash, use runner=local. Ray says: {error}"
        )
    for kind in (InputError, EnvError, RunError):
        if isinstance(error.cause, kind):
            return kind(str(error.cause))
    return RunError(f"An actor failed.\n\n{error.traceback_str.rstrip()}")
