"""Recover from an env's failure: rebuild it, drop its episode, and count that against `env_retries`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from marl.errors import EnvError, InputError
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv, TeamStep
from marl_envs.vector.guarded import FailedEpisode

log = logging.getLogger("marl")


class Failures:
    """The count of a run's env failures, of which it may survive `allowed`."""

    def __init__(self, allowed: int) -> None:
        self.allowed = allowed
        self.count = 0

    def add(self, message: str) -> None:
        """Warn of the failure that `message` describes, or raise it if it is one too many."""
        if self.count >= self.allowed:
            raise EnvError(f"{message}\n\nThe run has used all its {self.allowed} env_retries.")
        self.count += 1
        lines = message.splitlines()
        cause = lines[0] + (f" ({lines[-1].strip()})" if len(lines) > 1 else "")
        log.warning(f"{cause} It is rebuilt, and its episode dropped: retry {self.count} of {self.allowed}.")


class RetryingEnv:
    """A `TeamEnv` that reports an episode whose env failed in `TeamStep.dropped`, in place of raising.

    A copy that fails in a step is replaced alone. Any other failure, such as a worker's death, rebuilds the
    whole batch, and drops all its episodes at their next step.

    Args:
        open_env: Builds the batch, with `replace_failed` in its config.
        failures: The run's count, which its training and evaluation envs share.
    """

    def __init__(self, open_env: Callable[[], TeamEnv], failures: Failures) -> None:
        self._open = open_env
        self._failures = failures
        self._env = open_env()
        self._lost = np.zeros(self._env.num_envs, bool)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows [R]`. After a failure it tries the next `seeds [R]`."""
        while True:
            try:
                observation = self._env.reset(rows, seeds)
            except EnvError as error:
                self._rebuild(error)
                seeds = seeds + 1
            else:
                self._lost[rows] = False
                return observation

    def step(self, rows: np.ndarray, actions: Arrays) -> TeamStep:
        """Advance `rows [R]`. An episode that is dropped counts as truncated, and must be reset."""
        if not self._lost[rows].any():
            try:
                step = self._env.step(rows, actions)
            except EnvError as error:
                self._rebuild(error)
            else:
                failed = {at: found for at, found in step.metrics.items() if isinstance(found, FailedEpisode)}
                for episode in failed.values():
                    self._failures.add(episode.message)
                step.dropped = sorted(failed)
                return step
        blank = allocate(self._env.spec.observation_layout(), len(rows))
        never = np.zeros(len(rows), bool)
        return TeamStep(blank, np.zeros(len(rows)), never, ~never, {}, {}, dropped=list(range(len(rows))))

    def _rebuild(self, error: Exception) -> None:
        self._lost[:] = True
        while True:
            self._failures.add(str(error))
            with suppress(Exception):
                self._env.close()
            try:
                self._env = self._open()
                return
            except (EnvError, InputError) as again:  # what a constructor raises is taken for bad env_args
                error = again
