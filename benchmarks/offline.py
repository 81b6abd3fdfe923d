"""Train at the defaults on logs, or on few steps of a plant with its rule, and score the policies.

python benchmarks/offline.py maintenance|spread|smax|few-steps [--algo NAME...] [--seeds N...] [--folder DIR]
"""

import argparse
import csv
import functools
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np

import marl
from marl.evaluation.verdict import paired_gain

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
from examples.plants import maintenance  # noqa: E402

PLANT = f"{ROOT}/examples/plants/maintenance.py"
WEEKS = 120
# For each task: its env, and the config, steps, ε and episodes that make its medium data.
MEDIUM = {
    "spread": ("fast/simple_spread", "spread_fast", 300_000, 0.2, 2000),
    "smax": ("fast/smax", "smax_fast", 100_000, 0.1, 1000),
}
FEW_STEPS = 20_000
SCORED = {"plant": 300, "spread": 2000, "smax": 1000}  # episodes


def write_logs(path, seed):
    """Log operators whose alarm level changes each week, and who act at random in 5% of a machine's hours."""
    rng = np.random.default_rng(seed)
    env = maintenance.parallel_env()
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["episode", "time", "agent", *maintenance.READINGS, "action", "reward"])
        for week in range(WEEKS):
            alarm = rng.uniform(4.8, 6.6)
            now = datetime(2023, 1, 2, 6) + timedelta(weeks=week)
            seen, _ = env.reset(seed=int(rng.integers(2**30, 2**31)))
            while env.agents:
                actions = {}
                for agent, own in seen.items():
                    actions[agent] = 2 if own["observation"][0] > alarm and own["action_mask"][2] else 0
                    if rng.random() < 0.05:
                        actions[agent] = rng.choice(np.flatnonzero(own["action_mask"]))
                after, rewards, *_ = env.step(actions)
                for agent, own in seen.items():
                    table.writerow([week, now, agent, *own["observation"], actions[agent], rewards[agent]])
                seen = after
                now += timedelta(hours=1)


def dataset(task, seed, folder):
    """Make a task's data unless it is there. Each seed has logs of its own, and all share medium data."""
    path = folder / (f"maintenance-{seed}.h5" if task == "maintenance" else f"{task}.h5")
    if path.exists():
        return path
    if task == "maintenance":
        write_logs(path.with_suffix(".csv"), seed)
        return marl.import_dataset(path.with_suffix(".csv"), path).path
    _, config, steps, epsilon, episodes = MEDIUM[task]
    out = folder / f"{task}-source"
    source = marl.train(config, steps=steps, eval_every=0, batch_splits=1, out=out, progress=False)
    played = source.collect(path, episodes, epsilon=epsilon)
    print(f"{task}, the data: return {played.return_mean:.4g} {played.info}", flush=True)
    return path


@functools.cache
def on_the_plant(policy):
    return marl.evaluate(policy, env=f"{PLANT}:parallel_env", episodes=SCORED["plant"])


def score(task, run):
    if task not in MEDIUM:
        gain = paired_gain(on_the_plant(run.path).returns, on_the_plant(f"{PLANT}:rule").returns)
        return f"{gain.mean:+,.0f} ± {gain.high - gain.mean:,.0f} over the rule"
    env_args = {"map": "2s3z"} if task == "smax" else {}
    result = marl.evaluate(run, env=MEDIUM[task][0], env_args=env_args, episodes=SCORED[task])
    return f"return {result.return_mean:.4g} {result.info}"


def measure(task, algo, seed, folder):
    if task == "few-steps":
        settings = {"env": f"{PLANT}:parallel_env", "baseline": f"{PLANT}:rule", "steps": FEW_STEPS}
        source = f"{FEW_STEPS:,} steps"
    else:
        settings = {"dataset": dataset(task, seed, folder)}
        with h5py.File(settings["dataset"]) as file:
            source = f"data worth {file['reward'][:].sum(axis=1).mean():.5g}"
    began = time.process_time()
    run = marl.train(algo=algo, seed=seed, out=folder / f"{task}-{algo}-{seed}", progress=False, **settings)
    cost = f"{time.process_time() - began:.0f} CPU-seconds"
    print(f"{task}, {algo}, seed {seed}, {source}, {cost}: {score(task, run)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["maintenance", *MEDIUM, "few-steps"])
    parser.add_argument("--algo", nargs="+", default=["auto", "bc"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--folder", type=Path, help="keeps the data and the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = options.folder or Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        for algo in options.algo:
            for seed in options.seeds:
                measure(options.task, algo, seed, folder)


if __name__ == "__main__":
    main()
