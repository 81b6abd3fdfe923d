"""A plant small enough to work out by hand, with rules for it."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

STEPS = 4


class Tanks(ParallelEnv):
    """Each pump earns what it pumps, up to its demand. What all pump beyond `pipe` is the cost."""

    metadata = {"name": "tanks"}

    def __init__(self, pipe=100.0, pumps=2, name="pump", note=None):
        self.possible_agents = [f"{name}_{i}" for i in range(pumps)]
        self.pipe = pipe
        self._seen = spaces.Box(0, 10, (2,))
        self._seen.names = ("noise", "demand")
        self._flow = spaces.Box(0, 10, (1,))
        self._flow.names = ("flow",)

    def observation_space(self, agent):
        return self._seen

    def action_space(self, agent):
        return self._flow

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        rewards = {agent: float(min(actions[agent][0], self.seen[agent][1])) for agent in agents}
        cost = max(sum(float(flow[0]) for flow in actions.values()) - self.pipe, 0)
        self.steps += 1
        over = self.steps == STEPS
        self.agents = [] if over else agents
        infos = {agent: {"cost": cost, "steps": self.steps} for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, over), dict.fromkeys(agents, False), infos

    def _observe(self):
        self.seen = {a: self.rng.integers(2, 10, 2).astype(np.float32) for a in self.possible_agents}
        return self.seen


def careful(readings):
    return [1.0]


def eager(readings):
    return readings[1:]
