"""Envs that fail in actors. This file imports neither `marl` nor TensorFlow."""

import os
import time
from pathlib import Path

from tests.tasks import Copy


class Faulty(Copy):
    """Raises or crashes on its 20th step: in each actor or, with the folder `once`, in only one, once."""

    def __init__(self, num_envs, crash=False, once=None):
        super().__init__(num_envs)
        self.crash, self.once, self.taken = crash, once, 0

    def step(self, rows, actions):
        self.taken += 1
        if self.taken == 20 and self.is_due():
            if self.crash:
                os._exit(3)
            raise ValueError("the belt snapped")
        return super().step(rows, actions)

    def is_due(self):
        try:
            return self.once is None or Path(self.once).mkdir() is None
        except FileExistsError:
            return False


class Slow(Copy):
    def step(self, rows, actions):
        time.sleep(0.005)
        return super().step(rows, actions)
