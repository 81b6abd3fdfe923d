"""Measure how collection grows with actors, and what a step costs the learner. Needs an idle machine.

python benchmarks/actors.py
"""

import pickle
import tempfile
import time

import gymnasium

import marl
from marl.runners.ray.pool import ActorPool

SLEEPY = {"algo": "impala", "env": f"{__file__}:Sleepy", "rollout_steps": 50}
WORKLOADS = {
    "`impala`, CartPole": {"config": "impala_cartpole_ray", "steps": 100_000},
    "`a3c`, CartPole": {"config": "a3c_cartpole", "steps": 60_000, "actors": 2},
    "`qmix`, simple_spread": {"config": "qmix_spread_ray", "steps": 60_000},
}


class Sleepy(gymnasium.Wrapper):
    """CartPole that takes 10 ms a step, and no CPU for it."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


def measure(config=None, **settings):
    """Steps a second; and for each step, the CPU seconds of the driver and its bytes in and out."""
    marks, traffic = [], {"in": 0, "out": 0}
    take, request = ActorPool.take, ActorPool.request
    held, size = {}, []

    def counting_take(self, seconds):
        arrival = take(self, seconds)
        if arrival and arrival.rollout.content:
            traffic["in"] += sum(array.nbytes for array in arrival.rollout.content.values())
        return arrival

    def counting_request(self, actor, given, weights):
        if not size:
            import ray

            size.append(len(pickle.dumps(ray.get(weights))))
        traffic["out"] += size[0] * (held.get(actor) != given.version)
        held[actor] = given.version
        request(self, actor, given, weights)

    def mark(row):
        if "policy_lag" in row and row["step"] >= settings["steps"] / 5:
            marks.append((row["step"], time.perf_counter(), time.process_time(), *traffic.values()))

    quiet = {"runner": "ray", "eval_every": 0, "eval_episodes": 1, "checkpoint_every": 0, "progress": False}
    ActorPool.take, ActorPool.request = counting_take, counting_request
    try:
        with tempfile.TemporaryDirectory() as out:
            marl.train(config, out=out, callbacks=[mark], **quiet | settings)
    finally:
        ActorPool.take, ActorPool.request = take, request
    last = marks[len(marks) * 9 // 10]  # at the very end the queue only drains
    steps, seconds, *totals = (b - a for a, b in zip(marks[0], last, strict=True))
    return steps / seconds, *(total / steps for total in totals)


def main():
    print("| Actors | Steps/s | Against one |\n|---|---|---|")
    rates = {}
    for actors in (1, 8):
        rates[actors] = measure(actors=actors, num_envs=actors, steps=2000 * actors, **SLEEPY)[0]
        print(f"| {actors} | {rates[actors]:.0f} | {rates[actors] / rates[1]:.1f} |", flush=True)
    print("\n| Workload | Bytes in | Bytes out | Learner time | Saturates at |\n|---|---|---|---|---|")
    for name, settings in WORKLOADS.items():
        _, cpu, received, sent = measure(**settings)
        print(
            f"| {name} | {received:,.0f} | {sent:,.0f} | {cpu * 1e6:.0f} µs | {1 / cpu:,.0f} steps/s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
