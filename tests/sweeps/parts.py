"""Envs for the tests of sweeps. This file imports neither `marl` nor TensorFlow."""

import os
import time
from pathlib import Path

from tests.envs.stubs import Stub


class Paid(Stub):
    """Pays `wage` whatever is done, so returns are known. Breaks while the file `fault` exists."""

    def __init__(self, wage=1.0, fault=None, pause=0.0):
        super().__init__()
        self.wage, self.fault, self.pause, self.taken = wage, fault, pause, 0

    def reward(self, agent, action):
        self.taken += 1
        time.sleep(self.pause)
        if self.fault and self.taken > 100 and Path(self.fault).exists():
            raise ValueError("the belt snapped")
        return self.wage


class Winning(Paid):
    """Reports at the end of an episode whether a coin came up heads."""

    def info(self, agent):
        return {"battle_won": self.rng.random() < 0.5} if self.t >= self.length else {}


def stuck(note):
    Path(note).write_text(str(os.getpid()))
    time.sleep(120)


class Costly(Paid):
    """Each of its five steps costs as much as it pays an agent."""

    def info(self, agent):
        return {"cost": self.wage}
