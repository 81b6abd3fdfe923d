"""Time the compiled twins against their originals on one core, and their start. Run it on an idle machine.

Every env plays random legal actions, and its time includes resets, observations and masks, but not the
choice of actions. JaxMARL runs as its baselines do, with `step` under `jit` and `vmap`. It needs the extras
jaxmarl and rware.

python benchmarks/twins.py
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import gymnasium
import numpy as np

from marl_envs.fast import TWINS

START = """
import time
from marl_envs.fast import TWINS
TWINS["foraging"](1)
start = time.perf_counter()
TWINS["{}"](64)
print(time.perf_counter() - start)
"""
rng = np.random.default_rng(0)


def random_choices(legal):
    return np.where(legal, rng.random(legal.shape), -1).argmax(axis=-1).astype(np.int32)


class Twin:
    def __init__(self, name, envs, **args):
        self.env, self.rows = TWINS[name](envs, **args), np.arange(envs)
        self.legal = self.env.reset(self.rows, self.rows)["legal"]

    def step(self, choices):
        step = self.env.step(self.rows, {"actions": choices[..., None]})
        self.legal, (ended,) = step.observation["legal"], (step.terminated | step.truncated).nonzero()
        if len(ended):
            self.legal[ended] = self.env.reset(ended, rng.integers(2**31, size=len(ended)))["legal"]


class JaxMarlSmax:
    def __init__(self, envs, map):
        import jax
        from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

        env = HeuristicEnemySMAX(scenario=map_name_to_scenario(map))

        def step(key, state, choices):
            key, step_key = jax.random.split(key)
            obs, state, *others = env.step(step_key, state, dict(zip(env.agents, choices, strict=True)))
            masks = env.get_avail_actions(state)
            return key, state, jax.numpy.stack([masks[agent] for agent in env.agents]), obs, others

        self.compiled, self.wait = jax.jit(jax.vmap(step)), jax.block_until_ready
        self.keys = jax.random.split(jax.random.PRNGKey(0), envs)
        _, self.state = jax.tree.map(np.asarray, jax.jit(jax.vmap(env.reset))(self.keys))
        for _ in range(2):  # the second call compiles again if the first has changed a type
            self.step(np.zeros((envs, env.num_agents), np.int32))

    def step(self, choices):
        self.keys, self.state, legal, *_ = self.wait(self.compiled(self.keys, self.state, choices))
        self.legal = np.asarray(legal)


class Rware:
    def __init__(self, name):
        self.env = gymnasium.make(f"rware:rware-{name}-v2", disable_env_checker=True).unwrapped
        self.env.reset(seed=0)
        self.legal = np.ones((1, self.env.n_agents, 5), bool)

    def step(self, choices):
        if self.env.step(choices[0].tolist())[2]:
            self.env.reset()


def rate(env, seconds):
    """Steps per CPU-second."""
    steps, spent = 0, 0.0
    while spent < seconds:
        choices = random_choices(env.legal)
        start = time.process_time()
        env.step(choices)
        steps, spent = steps + len(choices), spent + time.process_time() - start
    return steps / spent


def pairs():
    for name, envs in (("2s3z", 32), ("2s3z", 256), ("10m_vs_11m", 128)):
        yield f"SMAX {name}", envs, Twin("smax", envs, map=name), JaxMarlSmax(envs, name)
    for envs in (32, 256):
        yield "rware tiny-2ag", envs, Twin("rware", envs), Rware("tiny-2ag")
    yield "rware small-4ag", 256, Twin("rware", 256, shelf_rows=2, n_agents=4), Rware("small-4ag")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.4, help="of CPU time for each measurement")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Task | Envs | Twin | Original | Ratio |\n|---|---|---|---|---|")
    for task, envs, *both in pairs():
        turns = [[rate(env, arguments.seconds) for env in both] for _ in range(arguments.repeats)]
        twin, original = np.median(turns, axis=0)
        ratio = statistics.median(ours / theirs for ours, theirs in turns)
        print(f"| {task} | {envs} | {twin:,.0f} | {original:,.0f} | {ratio:.1f} |", flush=True)
    for name in ("smax", "rware"):
        command = [sys.executable, "-c", START.format(name)]
        seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(3))
        print(f"A cached start of fast/{name}, with the import of Numba, adds {seconds:.2f} s.")


if __name__ == "__main__":
    main()
