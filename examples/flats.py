"""A PettingZoo env with readings in raw units and a reward for each agent, and a rule that controls it.

marl-run eval examples/flats.py:thermostat --env examples/flats.py:Flats
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Flats(ParallelEnv):
    """Heat a stack of flats in winter. Each agent sets one radiator to off, half or full, every ten minutes.

    The readings are in raw units, from 1e-5 to 1e8. A flat pays for its heat, and for each kelvin that it is
    outside its comfortable range, in cents times `currency`. The env does not declare its time limit.
    """

    metadata = {"name": "flats"}
    render_mode = None

    SECONDS = 600
    CAPACITY = 4e6  # J/K
    TO_OUTSIDE, TO_NEIGHBOUR = 70.0, 30.0  # W/K
    RADIATOR = np.array([0.0, 2500.0, 5000.0])  # W
    COMFORT = 294.0  # K

    def __init__(self, flats=8, length=288, currency=1.0):
        self.possible_agents = [f"flat_{i}" for i in range(flats)]
        self.length, self.currency = length, currency
        self._readings, self._settings = spaces.Box(-np.inf, np.inf, (7,)), spaces.Discrete(3)

    def observation_space(self, agent):
        return self._readings

    def action_space(self, agent):
        return self._settings

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        self.rng = np.random.default_rng(seed)
        count = len(self.agents)
        self.inside = self.rng.normal(self.COMFORT, 1.5, count)
        self.leaves_at = self.rng.uniform(6, 10, count)  # the hour from which a flat is empty for eight
        self.weather = self.rng.uniform(270, 282)
        self.pressure = self.rng.normal(101_325, 900)
        self.meter = np.zeros(count)  # J since midnight
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        power = self.RADIATOR[[actions[agent] for agent in agents]]
        around = np.pad(self.inside, 1, mode="edge")
        flow = power + self.TO_OUTSIDE * (self.outside - self.inside)
        flow += self.TO_NEIGHBOUR * (around[:-2] + around[2:] - 2 * self.inside)
        self.inside = (
            self.inside + flow * self.SECONDS / self.CAPACITY + self.rng.normal(0, 0.05, len(agents))
        )
        allowed = np.where(self.at_home, 1.0, 4.0)
        discomfort = np.maximum(np.abs(self.inside - self.COMFORT) - allowed, 0)
        cents = power * self.SECONDS / 1000 * self.tariff * 100 + 10 * discomfort
        self.steps += 1
        self.meter = self.meter + power * self.SECONDS if self.steps % 144 else np.zeros(len(agents))
        over = self.steps == self.length
        self.agents = [] if over else agents
        rewards = dict(zip(agents, (-cents * self.currency).tolist(), strict=True))
        infos = {agent: {} for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, over), infos

    def _observe(self):
        second = self.steps * self.SECONDS % 86_400
        hour = second / 3600
        self.outside = self.weather - 4 * np.cos((hour - 3) * np.pi / 12)
        self.tariff = 4e-5 if 16 <= hour < 21 else 2e-5  # euros a kJ
        self.at_home = (hour < self.leaves_at) | (hour >= self.leaves_at + 8)
        readings = np.empty((len(self.possible_agents), 7), np.float32)
        readings[:, :4] = self.outside, self.pressure, self.tariff, second
        readings[:, 4], readings[:, 5], readings[:, 6] = self.inside, self.at_home, self.meter
        return dict(zip(self.possible_agents, readings, strict=True))


def thermostat(readings):
    """Hold a flat at the cool end of its comfortable range, whether or not anyone is at home."""
    too_cold = Flats.COMFORT - 0.8 - readings[4]
    return 2 if too_cold > 0.4 else 1 if too_cold > 0 else 0
