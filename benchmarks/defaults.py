"""Train at the defaults on tasks of very different sizes and units. Prints a table row for each case.

python benchmarks/defaults.py                        every case, on seed 1
python benchmarks/defaults.py flats --algos qmix     the tasks whose names contain one of these words
python benchmarks/defaults.py --seeds 100 101 --set td_lambda=0.8    try another default on all of them

Choose a default on seeds from 100 up, and report it on seeds from 1 up.
"""

import argparse
import tempfile
import time
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marl
from marl.config.sources import parse_assignments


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


def random_setting(readings, rng):
    return rng.integers(3)


def thermostat(readings, rng):
    """Hold a flat at the cool end of its comfortable range, whether or not anyone is at home."""
    too_cold = Flats.COMFORT - 0.8 - readings[4]
    return 2 if too_cold > 0.4 else 1 if too_cold > 0 else 0


class Task(NamedTuple):
    settings: dict
    algos: tuple[str, ...]
    episodes: int = 100  # for the final score


def flats(steps, **env_args):
    return {"env": f"{__file__}:Flats", "env_args": env_args, "steps": steps}


TEAM, ALONE = ("qmix", "vdn", "pqn", "mappo"), ("dqn", "ppo")
TASKS = {
    "two_step": Task({"env": "games/two_step", "team_reward": "mean", "steps": 20_000}, TEAM),
    "CartPole": Task({"env": "CartPole-v1", "steps": 100_000}, ALONE),
    "Acrobot": Task({"env": "Acrobot-v1", "steps": 100_000}, ALONE),
    "spread": Task({"env": "mpe/simple_spread", "steps": 300_000}, TEAM, 200),
    "spread, batched": Task({"env": "fast/simple_spread", "steps": 1_000_000}, TEAM, 200),
    "2s3z, batched": Task({"env": "fast/smax", "env_args": {"map": "2s3z"}, "steps": 1_000_000}, TEAM, 200),
    "8 flats": Task(flats(50_000), TEAM, 10),
    "1 flat, 2,000 steps": Task(flats(50_000, flats=1, length=2000, currency=1e4), ALONE + TEAM[:1], 4),
    "100 flats": Task(flats(20_000, flats=100, length=48, currency=1e-6), TEAM, 10),
}


def trained_score(task, algo, seed, changes):
    """The final greedy policy's win rate, or else its return, and the CPU seconds that training took."""
    # Neither evaluations nor workers change a result. Without workers, this process does all of the work.
    settings = task.settings | {"algo": algo, "seed": seed, "eval_every": 0, "workers": 0} | changes
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        run = marl.train(out=scratch, progress=False, **settings)
        seconds = time.process_time() - start
        result = run.evaluate(task.episodes)
    return result.info.get("battle_won", result.return_mean), seconds


def rule_score(rule, task):
    """The mean team return of a rule that sets each flat's radiator."""
    env, rng, total = Flats(**task.settings["env_args"]), np.random.default_rng(0), 0.0
    for seed in range(task.episodes):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            observations, rewards, *_ = env.step({a: rule(observations[a], rng) for a in env.agents})
            total += sum(rewards.values())
    return total / task.episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--algos", nargs="+", help="instead of each task's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", dest="assignments")
    arguments = parser.parse_args()
    changes = parse_assignments(arguments.assignments)
    for name, task in TASKS.items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        if "flat" in name:
            for rule in (random_setting, thermostat):
                print(f"| {name} | {rule.__name__} | | {rule_score(rule, task):.4g} | |", flush=True)
        for algo in arguments.algos or task.algos:
            results = [trained_score(task, algo, seed, changes) for seed in arguments.seeds]
            scores = ", ".join(f"{score:.4g}" for score, _ in results)
            seconds = ", ".join(f"{seconds:.0f}" for _, seconds in results)
            steps = (task.settings | changes)["steps"]
            print(f"| {name} | {algo} | {steps:,} | {scores} | {seconds} |", flush=True)


if __name__ == "__main__":
    main()
