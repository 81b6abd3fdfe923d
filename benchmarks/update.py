"""Time one QMIX update as a share of this machine's matrix-product rate. Run it on an idle machine.

python benchmarks/update.py
"""

import argparse
import statistics
import time

import numpy as np

from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.runners.system import build_updater
from marl.runtime import start_tensorflow
from marl_envs import TeamSpec

BATCH, HIDDEN, EMBED, HYPERNET = 32, 64, 32, 64
PLAIN = {"layer_norm": False, "obs": {"standardise": False}}  # as in EPyMARL
# Steps, agents, the network's inputs (the observation and the agent's id), actions, state.
SIZES = {
    "simple_spread": (25, 3, 21, 5, 54),
    "SMAC 2s3z": (120, 5, 96, 11, 120),
    "simple_spread, 30 agents": (25, 30, 210, 5, 5400),
    "simple_spread, 250 steps": (250, 3, 21, 5, 54),
}


def update_flops(steps, agents, inputs, actions, state):
    """Matrix products only: the trained copy forward, the target copy forward, and backward at twice that."""
    agent = inputs * HIDDEN + 6 * HIDDEN * HIDDEN + HIDDEN * actions
    mixer = state * 2 * (HYPERNET + EMBED) + HYPERNET * EMBED * (agents + 1) + EMBED * (agents + 2)
    return 4 * 2 * BATCH * ((steps + 1) * agents * agent + steps * mixer)


def product_rate(size=2048):
    """FLOP/s of a large float32 product on all cores."""
    a = np.random.default_rng(0).random((size, size), np.float32)
    rate = 2 * size**3 / statistics.median(seconds(lambda: a @ a) for _ in range(3))
    time.sleep(0.3)  # the BLAS threads spin for a while
    return rate


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def updater(steps, agents, inputs, actions, state, updates, **settings):
    """A function that makes `updates` updates on full-length random episodes, in one call as runs do."""
    names = tuple(f"agent_{i}" for i in range(agents))
    spec = TeamSpec(
        agents=names,
        obs_size=inputs - agents,
        state_size=state,
        action_sizes=(actions,),
        max_episode_steps=steps,
    )
    config = parse_config(
        Document({"algo": "qmix", "batch_size": BATCH, "hidden_size": HIDDEN} | PLAIN | settings)
    )
    config = config.resolved(spec)
    from marl.update.updater import example_batch  # once TensorFlow has been started

    trained = build_updater(config, spec)
    rng = np.random.default_rng(0)
    batch = example_batch(trained.learner, BATCH * updates, steps)
    for key in ("obs", "state", "reward"):
        batch[key][:] = rng.normal(size=batch[key].shape)
    for key in ("mask", "legal", "alive", "acting", "weight", "importance"):
        batch[key][:] = 1
    batch["actions"][:] = rng.integers(actions, size=batch["actions"].shape)
    return lambda: trained.update(batch, [1e-4] * updates, 0.0)


def timed(size, repeats, **settings):
    """The median seconds of an update, and the median product rate, measured in turns."""
    updates = max(1, min(10, int(2e10 / update_flops(*size))))
    update = updater(*size, updates, **settings)
    update()
    pairs = [(seconds(update) / updates, product_rate()) for _ in range(repeats)]
    return [statistics.median(values) for values in zip(*pairs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--batch-splits", type=int, default=2)
    arguments = parser.parse_args()
    start_tensorflow(threads=1, seed=0)
    print("| Size | GFLOP | Update | Product rate | Share | Growth of arithmetic | Growth of time |")
    print("|---|---|---|---|---|---|---|")
    first = None
    for name, size in SIZES.items():
        each, rate = timed(size, arguments.repeats, batch_splits=arguments.batch_splits)
        flops = update_flops(*size)
        first = first or (flops, each)
        print(
            f"| {name} | {flops / 1e9:.2f} | {each * 1e3:.1f} ms | {rate / 1e9:.0f} GFLOP/s "
            f"| {flops / each / rate:.0%} | {flops / first[0]:.1f} × | {each / first[1]:.1f} × |",
            flush=True,
        )


if __name__ == "__main__":
    main()
