"""Five shuttles that serve calls on a site of 6 by 6 km, simulated from event to event.

An episode is a shift of 480 minutes. Parties of 1 to 6 people call at random, most near the middle of the
shift. A step ends when a shuttle is free and a call is open, so `info["dt"]`, the step's length in minutes,
varies and can be 0. Only that shuttle decides: action k takes the k-th nearest of up to six open calls. For
the others the mask allows only action 0, which does nothing. A shuttle drives to the party and then to its
destination, at 24 km/h along a grid.

Reward: minus the person-minutes that were spent waiting during the step, split equally among the agents.

Mean team return, summed over agents, on seeds 0 to 199:
random -17,876, `rule` -10,902, `better_rule` -8,807.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SIDE_KM, MINUTES_PER_KM, BOARDING_MINUTES, SHOWN = 6.0, 2.5, 1.0, 6

READINGS = (
    "deciding",
    "x_km",
    "y_km",
    "minute",
    "open_calls",
    "people_waiting",
    "minutes_until_next_is_free",
)
CALL_READINGS = (
    "minutes_away",
    "ride_minutes",
    "people",
    "minutes_waited",
)  # then these for each call, nearest first


class Dispatch(ParallelEnv):
    """`calls_per_hour` is the mean over the shift."""

    metadata = {"name": "dispatch"}
    render_mode = None

    def __init__(self, shuttles=5, calls_per_hour=19.0, minutes=480.0):
        self.possible_agents = [f"shuttle_{i}" for i in range(shuttles)]
        self.calls_per_hour, self.minutes = calls_per_hour, minutes
        self._size = len(READINGS) + SHOWN * len(CALL_READINGS)
        self._readings = spaces.Dict(
            observation=spaces.Box(0.0, np.inf, (self._size,)), action_mask=spaces.MultiBinary(SHOWN + 1)
        )
        calls = [f"call_{k}_{name}" for k in range(1, SHOWN + 1) for name in CALL_READINGS]
        self._readings["observation"].names = (*READINGS, *calls)
        self._choices = spaces.Discrete(SHOWN + 1)

    def observation_space(self, agent):
        return self._readings

    def action_space(self, agent):
        return self._choices

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents, count = list(self.possible_agents), len(self.possible_agents)
        calls = 1 + rng.poisson(self.calls_per_hour * self.minutes / 60)
        times = np.sort(self.minutes * rng.beta(1.4, 1.4, calls))
        places = rng.uniform(0, SIDE_KM, (calls, 4))
        rides = BOARDING_MINUTES + MINUTES_PER_KM * np.abs(places[:, :2] - places[:, 2:]).sum(axis=1)
        people = rng.choice([1, 2, 4, 6], calls, p=[0.5, 0.25, 0.15, 0.1])
        self.future = np.column_stack([times, places, rides, people]).tolist()[::-1]
        self.places = rng.uniform(0, SIDE_KM, (count, 2)).tolist()
        self.now, self.open, self.free_at, self.served = 0.0, [], [0.0] * count, 0
        self.pickups = [(0.0, 0.0)] * count  # when each shuttle reaches its party, and the party's size
        self._advance()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, i, before = self.agents, self.deciding, self.now
        away, call = self.shown[max(int(actions[agents[i]]), 1) - 1]
        self.open.remove(call)
        self.places[i], self.free_at[i] = call[3:5], self.now + away + call[5]
        self.pickups[i] = self.now + away, call[6]
        self.served += 1
        waited = self._advance()
        over = self.now >= self.minutes
        self.agents = [] if over else agents
        rewards = dict.fromkeys(agents, -waited / len(agents))
        infos = {agent: {"dt": self.now - before, "served": self.served} for agent in agents}
        return self._observe(), rewards, dict.fromkeys(agents, over), dict.fromkeys(agents, False), infos

    def _advance(self):
        """Move to the next decision, and return the person-minutes of waiting on the way."""
        called = self.now if self.open else self.future[-1][0] if self.future else self.minutes
        before, self.now = self.now, min(max(called, min(self.free_at)), self.minutes)
        while self.future and self.future[-1][0] <= self.now:
            self.open.append(self.future.pop())
        self.deciding = self.free_at.index(min(self.free_at))  # the one that has been free longest
        waited = sum(call[6] * (self.now - max(call[0], before)) for call in self.open)
        return waited + sum(people * max(min(at, self.now) - before, 0) for at, people in self.pickups)

    def _observe(self):
        now, count, i = self.now, len(self.places), self.deciding
        x, y = self.places[i]
        self.shown = sorted((MINUTES_PER_KM * (abs(c[1] - x) + abs(c[2] - y)), c) for c in self.open)[:SHOWN]
        readings, masks = np.zeros((count, self._size), np.float32), np.zeros((count, SHOWN + 1), np.int8)
        next_free = max(sorted(self.free_at)[min(1, count - 1)] - now, 0)
        readings[:, 1:3] = self.places
        readings[:, 3:7] = now, len(self.open), sum(call[6] for call in self.open), next_free
        masks[:, 0] = 1
        if self.shown:
            calls = [value for away, c in self.shown for value in (away, c[5], c[6], now - c[0])]
            readings[i, 0], readings[i, 7 : 7 + len(calls)] = 1, calls
            masks[i, 0], masks[i, 1 : 1 + len(self.shown)] = 0, 1
        return {
            agent: {"observation": readings[k], "action_mask": masks[k]}
            for k, agent in enumerate(self.possible_agents)
        }


def parallel_env(**kwargs):
    return Dispatch(**kwargs)


def rule(seen):
    """Take the nearest call."""
    return int(seen["action_mask"][1])


def better_rule(seen):
    """Take the call with the most people for each minute that it takes, counting empty driving four times."""
    if not seen["action_mask"][1]:
        return 0
    away, ride, people, _ = seen["observation"][len(READINGS) :].reshape(SHOWN, -1).T
    return 1 + int(np.argmax(people / (4 * away + ride + 1e-6)))
