"""Envs and rules for the tests of partners and opponents."""

import random

import numpy as np
from gymnasium import spaces

from tests.envs import stubs


class Handshake(stubs.Stub):
    """Each agent is paid a half whenever both take the same action."""

    def reward(self, agent, action):
        return 0.5 * (len(set(self.last_actions.values())) == 1)


class Echo(stubs.Stub):
    """Each agent is paid the other's action, and then sees it. Episodes last from 3 to 9 steps."""

    sees = spaces.Box(0, 2, (2,))

    def start(self):
        self.length = self.rng.integers(3, 10)
        self.last_actions = dict.fromkeys(self.names, 0)

    def observe(self, agent):
        return np.array([self.rng.random(), self.reward(agent, None)], np.float32)

    def reward(self, agent, action):
        return float(self.last_actions[self.names[agent == self.names[0]]])


class Four(stubs.Stub):
    names = ("agent_0", "agent_1", "agent_2", "agent_3")


def zero(observation):
    return 0


def two(observation):
    return 2


def copier(observation):
    return observation["observation"]


class Wanderer:
    """Has a memory, and draws from the global generator from its third step on."""

    def __init__(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return self.steps % 2 + (self.steps > 2 and random.random() < 0.5)
