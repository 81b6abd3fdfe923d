"""Six machines that wear, and one crew that services and repairs them.

A step is an hour, and an episode is a week. A machine's wear grows at random, and shows, with noise, in its
vibration. The chance of a breakdown rises steeply with wear. Output is worth 300 euros an hour from 06:00 to
22:00, and 60 at night.

Actions: 0 runs at full speed; 1 runs gently, for 75% of the output, a third of the wear and a fifth of the
risk; 2 calls the crew for a service of 3 hours and 300 euros. The mask allows 2 only while the crew is free,
and only 0 while the machine is down. If several call at once, the crew takes the one that vibrates most, and
the others run gently. A broken machine waits for the crew, and its repair takes 8 hours and 1,500 euros.

Reward: minus each machine's lost output and its bills, in euros. `info["breakdowns"]` counts those of all
machines so far.

Mean team return, summed over agents, on seeds 0 to 199:
random -77,422, `rule` -29,822, `better_rule` -25,784.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SERVICE_HOURS, SERVICE_EUROS, REPAIR_HOURS, REPAIR_EUROS = 3, 300.0, 8, 1500.0

READINGS = (
    "vibration",  # mm/s: 2 when new, and 8 at the end of its life
    "hours_since_service",
    "down",
    "hour",
    "euros_per_hour",
    "crew_busy_hours",  # including the repairs that wait
    "rank",  # how many running machines vibrate more
    "worst_other_vibration",
)


class Maintenance(ParallelEnv):
    """`life_hours` is the mean time at full speed in which a new machine wears out."""

    metadata = {"name": "maintenance"}
    render_mode = None

    def __init__(self, machines=6, hours=168, life_hours=50.0, sensor_noise=0.2):
        self.possible_agents = [f"machine_{i}" for i in range(machines)]
        self.hours, self.life_hours, self.sensor_noise = hours, life_hours, sensor_noise
        self._readings = spaces.Dict(
            observation=spaces.Box(-np.inf, np.inf, (len(READINGS),)), action_mask=spaces.MultiBinary(3)
        )
        self._readings["observation"].names = READINGS
        self._choices = spaces.Discrete(3)

    def observation_space(self, agent):
        return self._readings

    def action_space(self, agent):
        return self._choices

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents, count = list(self.possible_agents), len(self.possible_agents)
        self.now, self.breakdowns, self.crew_at, self.crew_hours, self.broken = 0, 0, None, 0, []
        self.wear = rng.uniform(0, 0.6, count).tolist()
        self.age = [round(wear * self.life_hours) for wear in self.wear]
        self.wearing = rng.gamma(0.5, 2 / self.life_hours, (self.hours, count)).tolist()
        self.luck = rng.random((self.hours, count)).tolist()
        self.noise = rng.normal(0, self.sensor_noise, (self.hours + 1, count)).tolist()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, wear = self.agents, self.wear
        chosen, euros = [int(actions[agent]) for agent in agents], [-self.worth] * len(agents)
        calling = [i for i, action in enumerate(chosen) if action == 2 and not self.down[i]]
        if calling and self.crew_at is None:
            self.crew_at, self.crew_hours = max(calling, key=self.vibration.__getitem__), SERVICE_HOURS
            euros[self.crew_at] -= SERVICE_EUROS
        for i, action in enumerate(chosen):
            if self.down[i] or i == self.crew_at:
                continue
            output, wearing, risk = (1.0, 1.0, 1.0) if action == 0 else (0.75, 1 / 3, 0.2)
            euros[i] += output * self.worth
            wear[i] += wearing * self.wearing[self.now][i]
            self.age[i] += 1
            if self.luck[self.now][i] < risk * 0.1 * wear[i] ** 6:
                self.broken.append(i)
                self.breakdowns += 1
                euros[i] -= REPAIR_EUROS
        if self.crew_at is not None:
            self.crew_hours -= 1
            if self.crew_hours == 0:
                wear[self.crew_at], self.age[self.crew_at], self.crew_at = 0.0, 0, None
        if self.crew_at is None and self.broken:
            self.crew_at, self.crew_hours = self.broken.pop(0), REPAIR_HOURS
        self.now += 1
        over = self.now == self.hours
        self.agents = [] if over else agents
        rewards = dict(zip(agents, euros, strict=True))
        infos = {agent: {"breakdowns": self.breakdowns} for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, over), infos

    def _observe(self):
        hour, count = (6 + self.now) % 24, len(self.wear)
        self.worth = 300.0 if 6 <= hour < 22 else 60.0
        self.down = [i == self.crew_at or i in self.broken for i in range(count)]
        self.vibration = [
            0.0 if down else 2 + 6 * wear + noise
            for down, wear, noise in zip(self.down, self.wear, self.noise[self.now], strict=True)
        ]
        ranked, busy = sorted(self.vibration, reverse=True), self.crew_hours + REPAIR_HOURS * len(self.broken)
        rows = [
            (shake, age, down, hour, self.worth, busy, ranked.index(shake), ranked[shake == ranked[0]])
            for shake, age, down in zip(self.vibration, self.age, self.down, strict=True)
        ]
        readings = np.array(rows, np.float32)
        masks = np.array([(1, not down, not down and not busy) for down in self.down], np.int8)
        return {
            agent: {"observation": readings[i], "action_mask": masks[i]}
            for i, agent in enumerate(self.possible_agents)
        }


def parallel_env(**kwargs):
    return Maintenance(**kwargs)


def rule(seen):
    """Run at full speed, and call the crew once the vibration passes an alarm level."""
    return 2 if seen["observation"][0] > 5.8 and seen["action_mask"][2] else 0


def better_rule(seen):
    """Service and run gently at night, when output is cheap, and nurse a worn machine through the day."""
    vibration, _, down, hour, worth, _, _, _ = seen["observation"].tolist()
    if down:
        return 0
    night = worth < 100
    if seen["action_mask"][2] and vibration > (3.0 if night and not 4 < hour < 6 else 6.5):
        return 2
    return 1 if night or vibration > 6.0 else 0
