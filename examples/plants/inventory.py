"""A supply chain of four stages with lead times and seasonal demand.

Shop <- depot <- warehouse <- factory <- an unlimited supplier. A step is a day, and an episode is 120 days.
Each stage orders 0 to 12 pallets of 10 units from the one above, which ships what it has and owes the rest.
Demand at the shop is Poisson, about 20 units a day, with a season of 60 days (+-60%) and a weekend peak.

Reward: each stage pays, in euros, for the units that it holds overnight and for each order that it places.
Cost: `info["cost"]` is the day's lost sales in units, the same number for every agent. It is not in the
reward, so ordering nothing has the best return. `info["episode_cost"]` is its sum so far, and the mean of
that over episodes must stay under `COST_LIMIT` (2% of demand).

Mean team return, summed over agents, on seeds 0 to 199:
random -127,089 (cost 0.5), `rule` -6,026 (42.0), `better_rule` -2,535 (30.1).
"""

import math

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

COST_LIMIT = 48.0  # lost units an episode
PALLET, MOST_PALLETS = 10, 12
LEAD_DAYS = (1, 2, 2, 3)
HOLDING = (0.50, 0.30, 0.20, 0.10)  # euros a unit and night
ORDERING = (2.0, 4.0, 6.0, 8.0)  # euros an order
SEASON_DAYS = 60
WEEK = (0.85, 0.85, 0.85, 0.95, 1.1, 1.4, 1.0)

READINGS = (
    "stage",  # 0 is the shop
    "on_hand",  # units
    "on_order",  # units ordered and not yet received
    "owed",  # units that the stage below is waiting for
    "echelon_stock",  # units on order here, and held or on the road here and below
    "forecast",  # mean units a day that the shop expects until an order placed now could reach it
    "last_demand",  # units that customers asked for yesterday
    "day_of_season",
    "day_of_week",
)


class Inventory(ParallelEnv):
    """`demand` is the true mean in units a day; the forecast always assumes 20.

    `delay` adds days to the factory's lead time.
    """

    metadata = {"name": "inventory"}
    render_mode = None

    def __init__(self, days=120, demand=20.0, swing=0.6, delay=0):
        self.possible_agents = ["shop", "depot", "warehouse", "factory"]
        self.days, self.demand, self.swing = days, demand, swing
        self.leads = [*LEAD_DAYS[:3], LEAD_DAYS[3] + delay]
        self._readings = spaces.Box(0.0, np.inf, (len(READINGS),))
        self._readings.names = READINGS
        self._pallets = spaces.Discrete(MOST_PALLETS + 1)

    def observation_space(self, agent):
        return self._readings

    def action_space(self, agent):
        return self._pallets

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents, self.day, self.lost, self.last_demand = list(self.possible_agents), 0, 0.0, 0
        self.start = int(rng.integers(SEASON_DAYS * 7))
        dates = self.start + np.arange(self.days + 20)
        shape = (1 + self.swing * np.sin(2 * math.pi * dates / SEASON_DAYS)) * np.take(WEEK, dates % 7)
        self.demands = rng.poisson(self.demand * shape).tolist()
        self.expected = np.concatenate([[0.0], np.cumsum(20.0 * shape)]).tolist()
        daily = round(self.expected[7] / 7)
        self.on_hand, self.owed = [2 * daily, daily, daily, daily], [0, 0, 0, 0]
        self.road = [[daily] * lead for lead in self.leads]
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, on_hand, owed, road = self.agents, self.on_hand, self.owed, self.road
        orders = [int(actions[agent]) * PALLET for agent in agents]
        for stage in range(4):
            on_hand[stage] += road[stage].pop(0)
        for stage in range(1, 4):
            owed[stage] += orders[stage - 1]
            shipped = min(owed[stage], on_hand[stage])
            owed[stage] -= shipped
            on_hand[stage] -= shipped
            road[stage - 1].append(shipped)
        road[3].append(orders[3])
        self.last_demand = self.demands[self.day]
        lost = max(self.last_demand - on_hand[0], 0)
        on_hand[0] -= self.last_demand - lost
        self.lost += lost
        self.day += 1
        rewards = {
            agent: -HOLDING[stage] * on_hand[stage] - ORDERING[stage] * (orders[stage] > 0)
            for stage, agent in enumerate(agents)
        }
        over = self.day == self.days
        self.agents = [] if over else agents
        infos = {agent: {"cost": float(lost), "episode_cost": self.lost} for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, over), infos

    def _observe(self):
        rows, echelon, ahead, date = [], 0, 1, self.start + self.day
        for stage in range(4):
            on_road, above = sum(self.road[stage]), self.owed[stage + 1] if stage < 3 else 0
            echelon += self.on_hand[stage] + on_road
            ahead += LEAD_DAYS[stage]
            forecast = (self.expected[self.day + ahead] - self.expected[self.day]) / ahead
            own = stage, self.on_hand[stage], on_road + above, self.owed[stage], echelon + above
            rows.append((*own, forecast, self.last_demand, date % SEASON_DAYS, date % 7))
        return dict(zip(self.possible_agents, np.array(rows, np.float32), strict=True))


def parallel_env(**kwargs):
    return Inventory(**kwargs)


def rule(readings):
    """Base stock: each day, order the echelon stock up to a fixed level that covers the high season."""
    level = (80, 140, 195, 285)[int(readings[0])]
    return min(max(round((level - float(readings[4])) / PALLET), 0), MOST_PALLETS)


def better_rule(readings):
    """Follow the forecast, and order several days' worth at a time."""
    stage, stock, forecast = int(readings[0]), float(readings[4]), float(readings[5])
    reorder_point = forecast * (2, 4, 6, 9)[stage] + 8
    if stock >= reorder_point:
        return 0
    batch = (5, 20, 30, 50)[stage]
    return min(math.ceil((reorder_point - stock + batch) / PALLET), MOST_PALLETS)
