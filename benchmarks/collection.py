"""Time collection from PettingZoo's simple_spread against one bare env. Run it on an idle machine.

Collection is all that a run does but learn: a GRU agent acts, the envs step, and episodes are recorded.

python benchmarks/collection.py
"""

import argparse
import statistics
import time

import mpe2  # noqa: F401 (registers its ids)
import numpy as np
import pettingzoo

from marl.algorithms import method_of, parse_config
from marl.config.yaml_file import Document
from marl.runners.collector import Collector, exploring_agent
from marl.runners.system import build_network
from marl.runners.tally import Stopwatch, Tally
from marl.runtime import start_tensorflow
from marl_envs.config import EnvConfig
from marl_envs.team import open_env

ENV = "mpe/simple_spread"


def bare_rate(episodes=100):
    env, actions = (
        pettingzoo.make("parallel", ENV),
        np.random.default_rng(0).integers(5, size=(25, 3)).tolist(),
    )
    start = time.perf_counter()
    for seed in range(episodes):
        env.reset(seed=seed)
        for joint in actions:
            env.step(dict(zip(env.agents, joint, strict=True)))
    return 25 * episodes / (time.perf_counter() - start)


def collection_rate(collector, steps):
    start = time.perf_counter()
    collector.collect(0, steps, cut=False)
    return steps / (time.perf_counter() - start)


def collector_for(env):
    from marl.agents.model import NetworkModel

    config = parse_config(Document({"algo": "qmix"})).resolved(env.spec)
    rng = np.random.default_rng(0)
    model = NetworkModel(build_network(config, env.spec))
    agent = exploring_agent(config, env.spec, model, method_of(config).actor, env.num_envs)
    return Collector(config, env, agent, rng, Tally(), Stopwatch())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, nargs="+", default=[20, 64])
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    start_tensorflow(threads=1, seed=0)
    print("| Envs | Workers | Collection | One bare env | Ratio |\n|---|---|---|---|---|")
    for envs in arguments.envs:
        for workers in arguments.workers:
            with open_env(EnvConfig(ENV), envs, workers) as env:
                collector, steps = collector_for(env), envs * 25 * max(1, 128 // envs)
                collection_rate(collector, envs * 25)
                pairs = [(collection_rate(collector, steps), bare_rate()) for _ in range(arguments.repeats)]
            rate, bare = (statistics.median(values) for values in zip(*pairs, strict=True))
            print(f"| {envs} | {workers} | {rate:,.0f} steps/s | {bare:,.0f} steps/s | {rate / bare:.2f} |")


if __name__ == "__main__":
    main()
