"""Envs for the tests of runs. This file imports neither `marl` nor TensorFlow."""

import contextlib
import ctypes
import os
import sys
import time

import numpy as np

from tests.envs.stubs import Stub


class Uneven(Stub):
    """Episodes of 2 to 9 steps. An agent is paid for playing the third that its observation falls in."""

    def start(self):
        self.length, self.cues = int(self.rng.integers(2, 10)), {}

    def observe(self, agent):
        seen = super().observe(agent)
        self.cues[agent] = int(3 * seen[0])
        return seen

    def reward(self, agent, action):
        return float(action == self.cues[agent])

    def render(self):
        return np.full((9, 15, 3), 25 * self.t, np.uint8)


class Unseeded(Uneven):
    def reset(self, seed=None, options=None):
        return super().reset(None)


class Flaky(Stub):
    """Every step pays the team 2. An episode whose seed `one_in` divides fails on its third step, by `how`.

    With `training_only`, evaluation's episodes never do. A copy that has failed cannot be used again.
    """

    def __init__(self, one_in=7, how="raise", training_only=True):
        super().__init__()
        self.one_in, self.how, self.training_only, self.broken = one_in, how, training_only, False

    def reset(self, seed=None, options=None):
        assert not self.broken, "a failed copy was not rebuilt"
        self.doomed = bool(seed) and seed % self.one_in == 0 and (seed >= 2**30 or not self.training_only)
        return super().reset(seed)

    def reward(self, agent, action):
        if not (self.doomed and self.t == 2):
            return 1.0
        self.broken = True
        return FAULTS[self.how]()


def _raise():
    raise ConnectionError("the simulator hung up")


def wait_for_ever():
    while True:
        with contextlib.suppress(Exception):  # as a client that keeps reconnecting does
            time.sleep(1000)


def deadlock():
    """In native code, where Python runs no signal handler."""
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


FAULTS = {
    "raise": _raise,
    "nan": lambda: np.nan,
    "exit": lambda: sys.exit(0),
    "crash": lambda: os._exit(3),
    "hang": wait_for_ever,
    "deadlock": deadlock,
}


class Chatty(Stub):
    def reward(self, agent, action):
        print("a long line " * 100, flush=True)
        return 1.0
