"""Tiny plants whose best policies, within limits or by time, are known."""

import numpy as np
from gymnasium import spaces

from tests.envs.stubs import Stub, vector

HERE = "tests.training.plants"


class Loads(Stub):
    """In step t of four, an agent may take a load. That pays t + 1 euros, and costs 1.

    Within a cost of 2.4, the best is to take the last two: 7 for each agent. Without a limit it is 10.
    """

    sees = vector(4)
    does = spaces.Discrete(2)

    def __init__(self, euro=1.0, unit=1.0, offset=0.0):
        super().__init__(length=4)
        self.euro, self.unit, self.offset = euro, unit, offset

    def observe(self, agent):
        return (np.arange(4) == self.t).astype(np.float32)

    def reward(self, agent, action):
        return self.euro * (self.t + 1) * action

    def info(self, agent):
        return {"cost": self.unit * self.last_actions[agent] + self.offset} if self.t else {}


def early(observation):
    """Take the first two loads, for 3."""
    return int(observation[:2].any())


class Throttle(Loads):
    """A throttle x pays x, and x² counts as both `wear` and `noise`. Within 4 of either, x = 1 is best."""

    does = spaces.Box(0.0, 2.0, (1,))

    def reward(self, agent, action):
        return float(action[0])

    def info(self, agent):
        return dict.fromkeys(("wear", "noise"), float(self.last_actions[agent][0]) ** 2) if self.t else {}


def gentle(observation):
    return np.array([0.4], np.float32)


class Gamble(Stub):
    """Action 0 pays 1 and costs 4. Action 1 pays 2, and costs 10 a fifth of the time: less on average."""

    names = ("agent_0",)
    does = spaces.Discrete(2)

    def __init__(self):
        super().__init__(length=1)

    def reward(self, agent, action):
        return 1.0 + action

    def info(self, agent):
        return (
            {"cost": 10.0 * (self.rng.random() < 0.2) if self.last_actions[agent] else 4.0} if self.t else {}
        )


class Jobs(Stub):
    """Action 0 pays 1 and takes a minute. Action 1 pays 3 and takes ten. A shift has 40 minutes."""

    names = ("agent_0",)
    does = spaces.Discrete(2)

    def start(self):
        self.length, self.minutes, self.dt = np.inf, 0, 0

    def observe(self, agent):
        return np.ones(2, np.float32)

    def reward(self, agent, action):
        self.dt = 10 if action else 1
        self.minutes += self.dt
        self.length = 0 if self.minutes >= 40 else np.inf
        return 3.0 if action else 1.0

    def info(self, agent):
        return {"dt": self.dt}
