"""Eight chargers of 11 kW in a car park that shares its feeder with a building.

A step is 15 minutes, and an episode is 24 hours from 06:00. Cars come at random, most in the morning and the
evening, want 8 to 40 kWh, and say when they will leave. All are gone when the episode ends. Each agent sets
its charger's power in kW, which has no effect while it has no car that wants energy. The price is known a day
ahead.

Reward: each charger pays, in euros, for its energy, and 1 euro for each kWh that its car lacks when it
leaves.
Cost: `info["cost"]` is the step's energy above the feeder's limit in kWh, the same number for every agent. It
is not in the reward. `info["episode_cost"]` is its sum so far, and the mean of that over episodes must stay
under `COST_LIMIT`.

Mean team return, summed over agents, on seeds 0 to 199:
random -97.5 (cost 7.3), `rule` -95.4 (0), `better_rule` -78.2 (0).
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

COST_LIMIT = 1.0  # kWh an episode
MOST_KW, HOURS, STEPS = 11.0, 0.25, 96
SHORTFALL = 1.0  # euros a kWh

READINGS = (
    "wanted_kwh",  # 0 without a car
    "hours_left",
    "price",  # euros a kWh
    "cheaper_hours",  # hours before the car leaves in which the price is lower than now
    "hour",
    "headroom_kw",  # the feeder's limit less the building's load
    "cars_wanting",  # in the whole car park
    "site_wanted_kwh",
    "site_steady_kw",  # the power at which all cars would finish just as they leave
)


class Chargers(ParallelEnv):
    """`traffic` scales the arrivals, and `peak` the price's two daily peaks."""

    metadata = {"name": "chargers"}
    render_mode = None

    def __init__(self, chargers=8, feeder_kw=60.0, traffic=1.0, peak=1.0):
        self.possible_agents = [f"charger_{i}" for i in range(chargers)]
        self.feeder_kw, self.traffic, self.peak = feeder_kw, traffic, peak
        self._readings = spaces.Box(0.0, np.inf, (len(READINGS),))
        self._readings.names = READINGS
        self._power = spaces.Box(0.0, MOST_KW, (1,))
        self._power.names = ("power_kw",)

    def observation_space(self, agent):
        return self._readings

    def action_space(self, agent):
        return self._power

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents, self.now, self.excess, self.short = list(self.possible_agents), 0, 0.0, 0.0
        count, hour = len(self.agents), 6 + HOURS * np.arange(STEPS + 1)

        def bump(at, width):
            return np.exp(-(((hour - at) / width) ** 2))

        price = 0.14 + self.peak * (0.16 * bump(8.5, 2) + rng.uniform(0.15, 0.35) * bump(19, 2.5))
        price -= rng.uniform(0, 0.1) * bump(13.5, 2) + 0.06 * bump(27, 2.5)
        price = np.maximum(price + np.repeat(rng.normal(0, 0.015, 25), 4)[: STEPS + 1], 0.01)
        cheaper = np.triu(price[None, :] < price[:, None])
        self.price, self.cheaper = price.tolist(), HOURS * np.cumsum(cheaper, axis=1)
        building = 12 + 16 * bump(13, 4.5) + 8 * bump(19, 2) + rng.normal(0, 1.5, STEPS + 1)
        self.headroom = np.maximum(self.feeder_kw - building, 0).tolist()
        chance = self.traffic * (0.015 + 0.2 * bump(8, 1.2) + 0.2 * bump(18.5, 1.5)) * (hour < 26)
        self.comes = (rng.random((STEPS + 1, count)) < chance[:, None]).tolist()
        self.stays = rng.integers(16, 48, (STEPS + 1, count)).tolist()
        self.wants = rng.uniform(8, 40, (STEPS + 1, count)).tolist()
        self.wanted, self.leaves = [0.0] * count, [0] * count
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, wanted, leaves, now = self.agents, self.wanted, self.leaves, self.now
        rewards, drawn = {}, 0.0
        for i, agent in enumerate(agents):
            energy = min(min(max(float(actions[agent][0]), 0.0), MOST_KW) * HOURS, wanted[i])
            wanted[i] -= energy
            drawn += energy
            rewards[agent] = -energy * self.price[now]
            if leaves[i] == now + 1:
                rewards[agent] -= SHORTFALL * wanted[i]
                self.short += wanted[i]
                wanted[i] = 0.0
            elif leaves[i] <= now and self.comes[now][i]:
                leaves[i], wanted[i] = min(now + 1 + self.stays[now][i], STEPS), self.wants[now][i]
        excess = max(drawn - self.headroom[now] * HOURS - 1e-4, 0.0)
        self.excess += excess
        self.now += 1
        over = self.now == STEPS
        self.agents = [] if over else agents
        info = {"cost": excess, "episode_cost": self.excess, "shortfall_kwh": self.short}
        infos = {agent: dict(info) for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, over), dict.fromkeys(agents, False), infos

    def _observe(self):
        now, wanted = self.now, self.wanted
        left = [max(leaves - now, 0) * HOURS for leaves in self.leaves]
        steady = sum(min(kwh / hours, MOST_KW) for kwh, hours in zip(wanted, left, strict=True) if kwh > 0)
        site = (6 + now * HOURS) % 24, self.headroom[now], sum(kwh > 0 for kwh in wanted), sum(wanted), steady
        rows = [
            (kwh, hours, self.price[now], self.cheaper[now, leaves - 1] if hours else 0.0, *site)
            for kwh, hours, leaves in zip(wanted, left, self.leaves, strict=True)
        ]
        return dict(zip(self.possible_agents, np.array(rows, np.float32), strict=True))


def parallel_env(**kwargs):
    return Chargers(**kwargs)


def rule(readings):
    """Charge at once, with the headroom shared equally among the cars that want energy."""
    wanted, headroom, cars = float(readings[0]), float(readings[5]), float(readings[6])
    return np.array([min(MOST_KW, headroom / cars) if wanted > 0 else 0.0], np.float32)


def better_rule(readings):
    """Take the same share, but wait while the cheaper hours to come are enough to fill the car."""
    wanted, _, _, cheaper_hours, _, headroom, cars, _, _ = readings.tolist()
    if wanted <= 0:
        return np.zeros(1, np.float32)
    share = min(MOST_KW, headroom / cars)
    return np.array([min(share, max(wanted - 1.2 * share * cheaper_hours, 0) / HOURS)], np.float32)
