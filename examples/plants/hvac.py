"""Twelve office zones in a row, each with its own cooling.

A step is 5 minutes, and an episode is two days. Each agent cools its zone with 0, 2, 4 or 6 kW, or with
`continuous` at any power up to 6 kW. Readings are in raw units.

Reward: each zone pays, in dollars, for its energy, which is dearer in the afternoon and while the building
draws much, and for each degree outside its comfortable range.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

READINGS = (
    "zone_c",
    "outdoor_c",
    "co2_ppm",
    "solar_w_m2",
    "price",
    "building_w",
    "occupancy",
    "second_of_day",
)
LOW = np.array([0, -10, 300, 0, 0, 0, 0, 0], np.float32)
HIGH = np.array([60, 55, 5000, 1200, 1, 200_000, 1, 86_400], np.float32)


class Building(ParallelEnv):
    metadata = {"name": "hvac_v0"}

    def __init__(self, zones=12, horizon=576, heat=1.0, continuous=False, render_mode=None):
        self.n, self.horizon, self.heat, self.continuous = zones, horizon, heat, continuous
        self.render_mode = render_mode
        self.possible_agents = [f"zone_{i}" for i in range(zones)]
        self._obs = spaces.Box(LOW, HIGH)
        self._act = spaces.Box(0.0, 6000.0, (1,), np.float32) if continuous else spaces.Discrete(4)
        self._obs.names = READINGS
        if continuous:
            self._act.names = ("cooling_w",)

    def observation_space(self, agent):
        return self._obs

    def action_space(self, agent):
        return self._act

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        self.temp = self.rng.uniform(22, 26, self.n)
        self.co2 = np.full(self.n, 420.0)
        self.window = self.rng.uniform(0.5, 3.0, self.n)
        self.people = self.rng.uniform(0.3, 1.0, self.n)
        self.mean_out, self.power = self.rng.uniform(26, 31), 0.0
        self.kwh, self.discomfort = np.zeros(self.n), np.zeros(self.n)
        return self._observe(), {a: {} for a in self.agents}

    def _observe(self):
        second = self.t * 300 % 86_400
        hour = second / 3600
        self.out = self.mean_out + 6 * np.sin((hour - 9) / 24 * 2 * np.pi)
        self.solar = max(0.0, 900 * np.sin((hour - 6) / 12 * np.pi))
        self.price = 0.35 if 14 <= hour < 19 else 0.10
        self.occupancy = self.people * (8 <= hour < 18)
        o = np.empty((self.n, 8), np.float32)
        o[:] = 0, self.out, 0, self.solar, self.price, self.power, 0, second
        o[:, 0], o[:, 2], o[:, 6] = self.temp, self.co2, self.occupancy
        return dict(zip(self.possible_agents, o, strict=True))

    def step(self, actions):
        if self.continuous:
            cooling = np.array([actions[a][0] for a in self.agents], float)  # W
        else:
            cooling = np.array([actions[a] for a in self.agents], float) * 2000
        wall = np.diff(self.temp)
        gain = 100 * (self.out - self.temp) + self.heat * (self.window * self.solar + 1200 * self.occupancy)
        gain[:-1] += 40 * wall
        gain[1:] -= 40 * wall
        self.temp = np.clip(
            self.temp + (gain - cooling) * 300 / 2e6 + self.rng.normal(0, 0.03, self.n), 0, 60
        )
        self.co2 += 0.1 * (420 + 1200 * self.occupancy - self.co2)
        electric = cooling / 3
        self.power = electric.sum()
        kwh = electric / 12_000
        occupied = self.occupancy > 0
        off = np.maximum(0, np.abs(self.temp - 23) - np.where(occupied, 1.5, 5))
        peak = max(0.0, self.power / (1400 * self.n) - 1)
        reward = -(kwh * self.price * (1 + 3 * peak) + 0.05 * off)  # dollars, for each zone
        self.kwh += kwh
        self.discomfort += off / 12
        self.t += 1
        done, names = self.t >= self.horizon, self.agents
        infos = {
            a: {"kwh": self.kwh[i], "degree_hours": self.discomfort[i]} if done else {}
            for i, a in enumerate(names)
        }
        if done:
            self.agents = []
        return (
            self._observe(),
            dict(zip(names, reward.tolist(), strict=True)),
            dict.fromkeys(names, False),
            dict.fromkeys(names, done),
            infos,
        )


def make_env(**kwargs):
    return Building(**kwargs)


def rule(o, continuous=False):
    """A proportional thermostat with night setback."""
    watts = float(np.clip((o[0] - (23.0 if o[6] > 0 else 26.0)) * 3000, 0, 6000))
    return np.array([watts], np.float32) if continuous else round(watts / 2000)
