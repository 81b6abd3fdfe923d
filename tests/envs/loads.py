"""Envs that report a load. After step t, counted from 1, that of agent i is `10 * t + i`."""

import warnings
from dataclasses import replace

import numpy as np

from tests.envs import stubs


class Loads(stubs.Stub):
    def info(self, agent):
        return {"load": 10 * self.t + self.names.index(agent)}


class WholeInfo(stubs.Stub):
    """Its one info holds the loads in a `form`: a list, or a dict by agent."""

    def __init__(self, form=list):
        super().__init__()
        self.form = form

    def step(self, actions):
        *rest, _ = super().step(actions)
        loads = {agent: 10 * self.t + i for i, agent in enumerate(self.names)}
        return *rest, {"load": loads if self.form is dict else np.array([*loads.values()])}


class BatchedLoads(stubs.Counter):
    def __init__(self, num_envs):
        super().__init__(num_envs, length=5)

    def step(self, rows, actions):
        step = super().step(rows, actions)
        return replace(step, fields={"info/load": 10 * self.t[rows, None] + np.arange(2)})


class TurnLoads(stubs.Turns):
    def __init__(self):
        super().__init__(length=5)

    def step(self, action):
        super().step(action)
        self.infos = {agent: {"load": 10 * self.t + int(agent[-1])} for agent in self.agents}


class ShortShift(Loads):
    """The time of `agent_1` runs out with step 2, and `agent_2` terminates with step 3."""

    names = ("agent_0", "agent_1", "agent_2")

    def present(self, agent):
        return self.t < {"agent_0": 99, "agent_1": 2, "agent_2": 3}[agent]

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = super().step(actions)
        if terminations.get("agent_1"):
            terminations["agent_1"] = False
            truncations["agent_1"] = True
        return observations, rewards, terminations, truncations, infos


class Grumbling(stubs.Stub):
    def reward(self, agent, action):
        warnings.warn("The pump is hot.", stacklevel=1)
        return 1.0


LOADS = [[10 * t, 10 * t + 1] for t in range(1, 6)]
SHIFT_ENDS = [[False, t == 2, False] for t in range(1, 6)]
