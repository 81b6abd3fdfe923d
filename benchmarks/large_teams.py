"""Measure how a method's start-up, acting, update and memory grow with the team.

python benchmarks/large_teams.py [--algos maddpg coma] [--agents 10 100]

Each row comes from a process of its own, on one thread, and its times are CPU time.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np
import psutil

from marl.algorithms import parse_config
from marl.config.checks.memory import network_bytes
from marl.config.yaml_file import Document
from marl.runtime import start_tensorflow
from marl_envs import TeamSpec

OBS, STATE_PER_AGENT, ACTIONS, ENVS, STEPS = 20, 4, 5, 16, 8
ON_POLICY = {"num_envs": ENVS, "rollout_steps": STEPS}
EPOCHS = ON_POLICY | {"epochs": 4, "minibatches": 2}
SETTINGS = {"maddpg": {}, "coma": ON_POLICY, "mat": EPOCHS, "happo": EPOCHS, "hasac": {}}


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure(algo, agents):
    """Print a row. An update is on 128 steps: a round of fresh experience, or a batch from replay."""
    start_tensorflow(threads=1, seed=0)
    from marl.agents.model import NetworkModel
    from marl.networks.probes import random_inputs
    from marl.runners.system import build_updater
    from marl.update.updater import example_batch

    team = TeamSpec(
        agents=tuple(f"agent_{i}" for i in range(agents)),
        obs_size=OBS,
        state_size=STATE_PER_AGENT * agents,
        action_sizes=(ACTIONS,),
        max_episode_steps=25,
    )
    config = parse_config(Document({"algo": algo, "batch_splits": 1} | SETTINGS[algo])).resolved(team)
    rng = np.random.default_rng(0)
    memory_before = psutil.Process().memory_info().rss
    start = time.process_time()

    updater = build_updater(config, team)
    size = (ENVS, STEPS) if config.epoch_plan else (config.batch_size, config.longest_sequence(team))
    batch = example_batch(updater.learner, *size)
    for key in ("obs", "state", "reward"):
        batch[key][:] = rng.normal(size=batch[key].shape)
    batch["actions"][:] = rng.integers(ACTIONS, size=batch["actions"].shape)

    network = updater.learner.networks["agent"]
    model = NetworkModel(network, config.kernels)
    inputs = random_inputs(team, network.input_layout, ENVS * agents if network.agentwise else ENVS, rng)

    def act():
        model.call("step", inputs)

    def update():
        updater.update(batch, [1e-4], 0.0)

    act()
    update()
    start_up = time.process_time() - start
    acting = min(seconds(act) for _ in range(5))
    updating = min(seconds(update) for _ in range(3))
    memory = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory_before
    estimate = sum(network_bytes(config, team).values())
    print(
        f"| `{algo}` | {agents} | {start_up:.1f} s | {acting * 1e3:.1f} ms | {updating * 1e3:,.0f} ms "
        f"| {memory / 1e6:,.0f} MB | {estimate / 1e6:,.0f} MB |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--agents", nargs="+", type=int, default=[10, 100])
    arguments = parser.parse_args()
    print("| Method | Agents | Building and tracing | Acting | Update | Memory | Estimate |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for algo in arguments.algos:
        for agents in arguments.agents:
            process = multiprocessing.get_context("spawn").Process(target=measure, args=(algo, agents))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
