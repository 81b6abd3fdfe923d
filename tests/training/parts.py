"""Envs for the tests of runs. This file imports neither `marl` nor TensorFlow."""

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
