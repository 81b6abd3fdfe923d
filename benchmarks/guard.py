"""Measure the guard of a served policy: its false alarms, the faults that it misses, and its time.

Usage: python benchmarks/guard.py POLICY.onnx examples/plants/NAME.py [EPISODES]
"""

import copy
import sys
import time

import numpy as np

import marl
from marl_envs.loading.names import load_object


def calls(env, policy, seeds):
    """Play episodes, and yield what `act` is given at each step, after the call."""
    for seed in seeds:
        observations, infos = env.reset(seed=seed)
        policy.reset()
        while env.agents:
            actions = policy.act(observations, infos)
            yield observations, infos
            observations, _, _, _, infos = env.step(actions)


def missed(policy, steps, rng):
    """Put -9999 into one reading of one agent at each step, and count the calls that do not name just it."""
    count = 0
    for observations, infos in steps:
        deciding = [agent for agent in observations if infos[agent].get("acting", True)]
        agent = deciding[rng.integers(len(deciding))]
        readings = observations[agent].copy()
        readings[rng.integers(len(readings))] = -9999
        policy.act(observations | {agent: readings}, infos)
        count += list(policy.fallbacks) != [agent]
    return count


def microseconds(policies, steps):
    """Take the CPU time of each policy's calls in turns, and give the medians."""
    times = np.zeros((len(steps), len(policies)))
    for t, step in enumerate(steps):
        for i in np.roll(range(len(policies)), t):
            start = time.thread_time()
            policies[i].act(*step)
            times[t, i] = time.thread_time() - start
    return 1e6 * np.median(times, axis=0)


def main(export, plant, episodes=100):
    env = load_object(f"{plant}:parallel_env", what="env")()
    guarded = marl.load_policy(export, fallback=f"{plant}:rule")
    steps = []
    alarms = 0
    for step in calls(env, guarded, range(1, 1 + int(episodes))):
        alarms += bool(guarded.fallbacks)
        steps.append(copy.deepcopy(step))
    sample = steps[:: max(1, len(steps) // 2000)]
    misses = missed(guarded, sample, np.random.default_rng(1))
    unguarded = marl.load_policy(export, fallback=f"{plant}:rule")  # a correction needs its rule
    unguarded._fallback = None
    unguarded._guard.faults = lambda observations, infos: {}
    without, with_guard = microseconds([unguarded, guarded], sample)
    print(
        f"| {plant} | {alarms} of {len(steps):,} | {len(sample) - misses:,} of {len(sample):,} | "
        f"{without:.0f} | {with_guard / without - 1:+.0%} |"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
