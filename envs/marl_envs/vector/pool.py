"""A batch of envs spread over worker processes: the trainer's side."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, EnvWarning, InputError
from marl_envs.fields import gathered
from marl_envs.loading import copies
from marl_envs.spec import Arrays, TeamSpec
from marl_envs.vector.channel import create_memory, map_arrays, receive, send, shared_layout

_STUCK_SECONDS = 2.0  # for a worker in the middle of a call, when it is told to close
_CLOSING_SECONDS = 30.0  # for one that is closing its envs; StarCraft takes up to ten for each
_REMEDY = "Set workers to 0, or name the env as 'file.py:factory' and give it plain env_args."


class _ImportablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError("it is defined in the running script")
        return NotImplemented


def pack(config: EnvConfig, *, by_value: bool) -> bytes:
    """Pickle a config for workers. With `by_value`, lambdas and the running script's classes go as code."""
    try:
        if by_value:
            import cloudpickle

            return bytes(cloudpickle.dumps(config))
        buffer = io.BytesIO()
        _ImportablePickler(buffer).dump(config)
        return buffer.getvalue()
    except Exception as error:
        raise InputError(f"The env cannot be sent to a worker process: {error}.\n{_REMEDY}") from None


class WorkerPool(BatchedEnv):
    """Steps a batch of envs in W worker processes.

    Worker `w` holds the envs `w, w + W, ...`, so any range of consecutive envs keeps all workers busy.

    Workers are fresh interpreters that do not import the running script. They outlast signals to
    the trainer, which may still need them for a checkpoint, and end as soon as it is gone.

    Args:
        payload: The env's config, from `pack`.
        spec: The env's spec. With None a worker works it out, so that no copy is built in this process.
        num_envs: The number of copies.
        workers: W.
        bare_specs: What `Stack.specs` was where `spec` was worked out.
    """

    def __init__(
        self,
        payload: bytes,
        spec: TeamSpec | None,
        num_envs: int,
        workers: int,
        bare_specs: Sequence[TeamSpec | None] = (),
    ) -> None:
        super().__init__(num_envs)
        self._processes: list[Any] = []
        self._busy: set[int] = set()  # the workers that owe a reply
        self._own: dict[int, list[Any]] = {}  # by worker, its envs' raw values, once they are asked for
        self._stop = weakref.finalize(self, _stop, self._processes, self._busy)
        if spec is None:
            spec, bare_specs = self._describe(payload)
        self.spec = spec
        self._observation_keys = list(spec.observation_layout())
        self._action_keys = list(spec.action_layout())
        layout = shared_layout(spec)
        memory = create_memory(layout, num_envs)
        try:
            self._shared = map_arrays(memory, layout, num_envs)
            for _ in range(workers):
                self._processes.append(_start(memory))
            setup = (payload, bare_specs, memory, num_envs, workers)
            self._request({w: (*setup, w) for w in range(workers)})
        finally:
            if isinstance(memory, int):
                os.close(memory)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` with `seeds [R]`, and return their first observations `[R, ...]`."""
        self._own.clear()
        seed_of = dict(zip(rows.tolist(), seeds.tolist(), strict=True))
        shares = self._by_worker(rows)
        self._request({w: ("reset", own, [seed_of[row] for row in own]) for w, own in shares.items()})
        return {key: self._shared[key][rows] for key in self._observation_keys}

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with `actions [R, ...]`, in all their workers at once."""
        self._own.clear()
        shared = self._shared
        for key in self._action_keys:
            shared[key][rows] = actions[key]
        shares = self._by_worker(rows)
        replies = self._request({w: ("step", own) for w, own in shares.items()})
        metrics = {row: found for reported, _ in replies for row, found in reported.items()}
        fields = [
            (np.searchsorted(rows, own), found)
            for own, (_, found) in zip(shares.values(), replies, strict=True)
            if found
        ]
        return Step(
            {key: shared[key][rows] for key in self._observation_keys},
            shared["rewards"][rows],
            shared["terminated"][rows],
            shared["truncated"][rows],
            shared["paid"][rows],
            {at: metrics[row] for at, row in enumerate(rows.tolist()) if row in metrics} if metrics else {},
            gathered(fields, len(rows)),
        )

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as `[H, W, 3]` in its worker, or return None if it cannot render."""
        return self._request({row % len(self._processes): ("render", int(row))})[0]

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Fetch the raw observations of env `row`'s acting agents, if it has any."""
        return self._own_values(row)[0]

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Fetch the latest raw infos of env `row`, if it has any."""
        return self._own_values(row)[1]

    def apply(self, function: Callable[[BatchedEnv, EnvConfig], Any]) -> Any:
        """Have the first worker call an importable `function` with its own envs and their config."""
        return self._request({0: ("apply", function)})[0]

    def close(self) -> None:
        """Ask the workers to close their envs, and kill those that do not end."""
        self._stop()

    def _describe(self, payload: bytes) -> tuple[TeamSpec, Sequence[TeamSpec | None]]:
        self._processes.append(_start(None))
        ((spec, bare_specs, cautions),) = self._request({0: (payload, None, None, 1, 1, 0)})
        _stop(self._processes, self._busy)
        self._processes.clear()
        for caution in cautions:
            warnings.warn(caution, EnvWarning, stacklevel=2)
        return spec, bare_specs

    def _own_values(self, row: int) -> list[Mapping[Any, Any] | None]:
        place, worker = divmod(row, len(self._processes))
        if worker not in self._own:
            self._own[worker] = pickle.loads(self._request({worker: ("own",)})[0])
        return list(self._own[worker][place])

    def _by_worker(self, rows: np.ndarray) -> dict[int, list[int]]:
        shares: dict[int, list[int]] = {}
        for row in rows.tolist():
            shares.setdefault(row % len(self._processes), []).append(row)
        return shares

    def _request(self, messages: dict[int, Any]) -> list[Any]:
        """Send each worker its message, then gather the replies. Any failure stops every worker."""
        if not self._stop.alive:
            raise EnvError("The env's workers have been stopped.")
        worker = 0
        replies = []
        try:
            for worker, message in messages.items():
                self._busy.add(worker)
                send(self._processes[worker].stdin, message)
            for worker in messages:
                status, reply = receive(self._processes[worker].stdout)
                while status == "warning":
                    warnings.warn(reply, EnvWarning, stacklevel=1)
                    status, reply = receive(self._processes[worker].stdout)
                self._busy.remove(worker)
                if status == "refused":
                    raise InputError(reply)
                if status == "unreachable":
                    raise InputError(f"A worker process cannot load the env: {reply}\n{_REMEDY}")
                if status == "failed":
                    raise EnvError(reply)
                replies.append(reply)
        except (EOFError, OSError):
            self.close()
            code = self._processes[worker].returncode
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise EnvError(
                f"Env worker {worker} died: it {cause}.\n"
                "The env crashed, ran out of memory or hung for longer than env_timeout. Set workers to 0 to "
                "run it in the trainer's process."
            ) from None
        except BaseException:
            self.close()
            raise
        return replies


def _start(memory: int | str | None) -> subprocess.Popen[bytes]:
    options: dict[str, Any]
    if sys.platform == "win32":
        options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        options = {"start_new_session": True, "pass_fds": [] if memory is None else [memory]}
    path = os.pathsep.join(str(entry) or os.curdir for entry in sys.path)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "marl_envs.vector.worker", str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"PYGAME_HIDE_SUPPORT_PROMPT": "1", **os.environ, "PYTHONPATH": path},
        **options,
    )
    assert process.stdin is not None
    with contextlib.suppress(OSError):  # a worker that died is reported at its first request
        send(process.stdin, copies.active())
    return process


def _stop(processes: list[Any], busy: set[int]) -> None:
    """Have the workers close their envs. One that takes too long is killed, with what its envs started."""
    for process in processes:
        with contextlib.suppress(OSError):
            send(process.stdin, ("close",))
        for pipe in (process.stdin, process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
    start = time.monotonic()
    for worker, process in enumerate(processes):
        deadline = start + (_STUCK_SECONDS if worker in busy else _CLOSING_SECONDS)
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)  # the group that `_start` gave it
            process.wait()
