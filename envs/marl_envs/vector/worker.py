"""An env worker: `python -m marl_envs.vector.worker TRAINER_PID`, driven by `pool.WorkerPool`."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from marl_envs.batched import BatchedEnv
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, EnvWarning, InputError, failure
from marl_envs.loading import copies
from marl_envs.loading.names import summarise
from marl_envs.spec import Arrays
from marl_envs.vector.channel import map_arrays, receive, send, shared_layout
from marl_envs.vector.guarded import Deadline
from marl_envs.vector.lifetime import exit_after
from marl_envs.vector.stack import Stack
from marl_envs.vector.streams import forgiving_output


class _Share:
    """One worker's envs. Commands name rows of the whole batch, of which it holds every `stride`th."""

    def __init__(self, env: BatchedEnv, config: EnvConfig, shared: Arrays, stride: int) -> None:
        self._env = env
        self._config = config
        self._shared = shared
        self._stride = stride
        self._action_keys = list(env.spec.action_layout())

    def reset(self, rows: list[int], seeds: list[int]) -> None:
        at = np.array(rows)
        self._store(at, self._env.reset(at // self._stride, np.array(seeds)))

    def step(self, rows: list[int]) -> tuple[dict[int, dict[str, float]], Arrays]:
        at = np.array(rows)
        step = self._env.step(at // self._stride, {key: self._shared[key][at] for key in self._action_keys})
        paid = np.True_ if step.paid is None else step.paid
        ending = {"terminated": step.terminated, "truncated": step.truncated}
        self._store(at, {**step.observation, **ending, "rewards": step.rewards, "paid": paid})
        return {rows[position]: found for position, found in step.metrics.items()}, step.fields

    def own(self) -> bytes:
        """Pickle each env's raw observations and infos here, so that a value which resists is an error."""
        env = self._env
        return pickle.dumps([(env.own_observations(row), env.own_infos(row)) for row in range(env.num_envs)])

    def render(self, row: int) -> np.ndarray | None:
        return self._env.render(row // self._stride)

    def apply(self, function: Callable[[BatchedEnv, EnvConfig], Any]) -> Any:
        return function(self._env, self._config)

    def _store(self, at: np.ndarray, arrays: dict[str, Any]) -> None:
        for key, array in arrays.items():
            self._shared[key][at] = array


def main() -> None:
    """Serve the trainer's requests from standard input, until it asks to close or is gone."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to the env's own subprocesses
    faulthandler.enable()
    exit_after(int(sys.argv[1]), grace_seconds=1)  # time for an idle worker to close its envs
    # The pipes move out of the env's way: what it prints goes to stderr, and it reads nothing.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Deadline.expendable = True
    with contextlib.suppress(EOFError, OSError), requests, replies, forgiving_output():
        _serve(requests, replies)


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    copies.activate(receive(requests))
    payload, bare_specs, memory, num_envs, workers, index = receive(requests)
    if bare_specs is None:
        send(replies, _describe(payload))
        return
    try:
        stack = Stack(pickle.loads(payload), bare_specs)
        env = stack.build(len(range(index, num_envs, workers)))
    except Exception as error:
        send(replies, ("unreachable", summarise(error)))
        return
    with contextlib.closing(env):
        share = _Share(env, stack.config, map_arrays(memory, shared_layout(env.spec), num_envs), workers)
        send(replies, ("done", None))
        heard = _listen_for_warnings()  # the trainer's own first copy has given those of the constructor
        while (request := receive(requests))[0] != "close":
            try:
                reply = ("done", getattr(share, request[0])(*request[1:]))
            except (Exception, SystemExit) as error:
                known = isinstance(error, EnvError)
                reply = ("failed", str(error if known else failure(error, f"in {request[0]}()")))
            while heard:
                send(replies, ("warning", heard.pop(0)))
            send(replies, reply)


def _listen_for_warnings() -> list[str]:
    """Collect the env's warnings from now on in the returned list, for the trainer to show and keep."""
    heard: list[str] = []

    def hear(message: Warning | str, category: type[Warning], *more: Any, **named: Any) -> None:
        if issubclass(category, UserWarning | RuntimeWarning):
            heard.append(str(message))

    warnings.showwarning = hear
    return heard


def _describe(payload: bytes) -> tuple[str, Any]:
    """Build one copy, and return the reply with its spec and warnings, for a trainer that builds none."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EnvWarning)
            stack = Stack(pickle.loads(payload))
            env = stack.build(1)
        env.close()
    except (InputError, EnvError) as error:
        return "refused" if isinstance(error, InputError) else "failed", str(error)
    except Exception as error:
        return "unreachable", summarise(error)
    return "done", (
        env.spec,
        stack.specs,
        [str(w.message) for w in caught if issubclass(w.category, EnvWarning)],
    )


if __name__ == "__main__":
    main()
