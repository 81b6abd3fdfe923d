"""A run's actors on Ray: the requests that each is working on, and what happens when one fails."""

from __future__ import annotations

import logging
import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle
import ray
from ray.exceptions import RayError, RayTaskError

from marl.config.objects import passed
from marl.errors import EnvError, InputError, RunError
from marl.runners.ray.bundle import CodeBundle
from marl.runners.ray.host import ActorHost
from marl.runners.ray.messages import ActorSpec, Rollout, RolloutRequest
from marl_envs.errors import EnvWarning

log = logging.getLogger("marl")

_START_SECONDS = 600.0
_MOST_FAILURES = 3
_ROLLOUTS_TO_RECOVER = 100
_MOST_RESTARTS = 100


class Arrival(NamedTuple):
    """A finished rollout, with the index of the actor that played it and the request that it answers."""

    actor: int
    request: RolloutRequest
    rollout: Rollout
    waiting: int  # other rollouts that were ready


@dataclass
class _Member:
    index: int
    handle: Any
    starting: Any  # the reference of its `start`, until that is done
    requests: dict[Any, RolloutRequest] = field(default_factory=dict)
    failures: int = 0
    rollouts: int = 0  # since its last failure


class ActorPool:
    """A run's actors. They start loading at once; Ray places them, and restarts those that die.

    Args:
        actor_spec: What each actor is built from. Its config says how many there are.
        bundle: The user's files that the actors need.
    """

    def __init__(self, actor_spec: ActorSpec, bundle: CodeBundle) -> None:
        self.actor_spec = actor_spec
        self._on_cluster = bundle.home is None
        count = actor_spec.config.actors or 1
        try:
            payload = cloudpickle.dumps((actor_spec, passed(actor_spec.config.model_dump().values())))
        except Exception as error:
            raise InputError(
                f"What was passed from Python cannot be sent to actors: {error}. Name it as file.py:Name."
            ) from None
        kind = ray.remote(ActorHost).options(
            num_cpus=_cpus_each(count), max_restarts=_MOST_RESTARTS, scheduling_strategy="SPREAD"
        )
        self._shared = ray.put(bundle), ray.put(payload)
        handles = [kind.remote(i) for i in range(count)]
        self._members = [
            _Member(i, handle, handle.start.remote(*self._shared)) for i, handle in enumerate(handles)
        ]
        self._idle_since: float | None = None

    @property
    def working(self) -> int:
        """The number of actors that have started, and are not restarting."""
        return sum(member.starting is None for member in self._members)

    @property
    def steps_requested(self) -> int:
        """The env steps in all requests that have not been answered yet."""
        return sum(request.steps for member in self._members for request in member.requests.values())

    def await_start(self, check: Callable[[], None]) -> None:
        """Wait until all are ready, calling `check` now and then. Any failure here ends the run."""
        began = time.monotonic()
        told = False
        while waiting := {member.starting: member for member in self._members if member.starting}:
            check()
            waited = time.monotonic() - began
            if waited > _START_SECONDS:
                raise RunError(
                    f"{len(waiting)} of {len(self._members)} actors did not start in {_START_SECONDS:.0f} s. "
                    "See `ray status`, and free some CPUs or lower `actors`."
                )
            if waited > 60 and not told:
                log.warning(
                    f"Still waiting for {len(waiting)} of {len(self._members)} actors to start.",
                    extra={"transient": True},
                )
                told = True
            for reference in ray.wait(list(waiting), timeout=0.5)[0]:
                try:
                    ray.get(reference)
                except RayError as error:
                    raise self._start_error(error) from None
                waiting[reference].starting = None

    def with_room(self, depth: int) -> list[int]:
        """List the working actors that have fewer than `depth` requests."""
        return [m.index for m in self._members if m.starting is None and len(m.requests) < depth]

    def request(self, actor: int, request: RolloutRequest, weights: Any) -> None:
        """Ask the actor with this index for a rollout. `weights` is a reference from `publish`."""
        member = next(member for member in self._members if member.index == actor)
        member.requests[member.handle.rollout.remote(request, [weights])] = request

    @staticmethod
    def publish(weights: Any) -> Any:
        """Put the weights where every actor can fetch them, and give their reference."""
        return ray.put(weights)

    def take(self, seconds: float) -> Arrival | None:
        """Take the oldest finished rollout.

        Return None if `seconds` pass without one, or if an actor has failed or has come back.
        """
        owners = {ref: m for m in self._members for ref in ([m.starting] if m.starting else m.requests)}
        self._check_any_working()
        ready = ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]
        ready = ready or ray.wait(list(owners), timeout=seconds)[0]
        if not ready:
            return None
        reference = min(ready, key=lambda ref: -1 if owners[ref].starting else owners[ref].requests[ref].step)
        member = owners[reference]
        try:
            result = ray.get(reference)
        except RayError as error:
            self._replace(member, error)
            return None
        if member.starting:
            member.starting = None
            log.warning(f"Actor {member.index} is back at work.", extra={"transient": True})
            return None
        member.rollouts += 1
        for text in result.warnings:
            warnings.warn(text, EnvWarning, stacklevel=1)
        return Arrival(member.index, member.requests.pop(reference), result, len(ready) - 1)

    def close(self) -> None:
        """End the actors, after a moment to close their envs."""
        with suppress(RayError):
            closing = [member.handle.close.remote() for member in self._members if not member.starting]
            ray.wait(closing, num_returns=len(closing), timeout=3)
        for member in self._members:
            ray.kill(member.handle)
        self._members = []

    def _replace(self, member: _Member, error: RayError) -> None:
        """Start an actor again, unless it keeps failing. Its requests lapse, and others get those steps."""
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, EnvError | RayError) and not member.starting:
            raise _explained(error) from None  # the same would happen to any actor
        member.failures = 1 if member.rollouts >= _ROLLOUTS_TO_RECOVER else member.failures + 1
        member.rollouts = 0
        member.requests = {}
        what = f"Actor {member.index} {_summary(cause)}"
        if member.failures < _MOST_FAILURES:
            log.warning(f"{what} It starts again where there is room; until then the run goes on without it.")
            member.starting = member.handle.start.options(max_task_retries=-1).remote(*self._shared)
            return
        self._members.remove(member)
        ray.kill(member.handle)
        if not self._members:
            raise _explained(error) from None
        log.warning(
            f"{what} That is {_MOST_FAILURES} failures in a short time, so the run goes on without it."
        )

    def _check_any_working(self) -> None:
        self._idle_since = None if self.working else self._idle_since or time.monotonic()
        if self._idle_since and time.monotonic() - self._idle_since > _START_SECONDS:
            raise RunError(
                f"No actor has come back in {_START_SECONDS:.0f} s. See `ray status`, and resume the run "
                "once the cluster has room."
            )

    def _start_error(self, error: RayError) -> Exception:
        explained = _explained(error)
        if not self._on_cluster:
            return explained
        return type(explained)(
            f"An actor could not start on the cluster. {explained}\nEach node needs marl-run and the env's "
            "packages. Your Python files are sent along; list any others in `ray_files`."
        )


def _cpus_each(actors: int) -> float:
    """Choose the CPUs for each actor: one, or a share of one on a cluster that is too small.

    A cluster without any CPUs is expected to grow.
    """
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
