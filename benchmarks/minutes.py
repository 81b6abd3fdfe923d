"""Give `marl-run train` five minutes and nothing else, and score its policy. Run it on an idle machine.

python benchmarks/minutes.py                   train and score what is left of seeds 1 to 3; print a table
python benchmarks/minutes.py spread --seeds 1  only these tasks and seeds
python benchmarks/minutes.py --publish         also put the runs' curves into benchmarks/minutes.json
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import plants
from curves import publish

import marl

# For each task besides the plants: its env, the env's arguments, and the episodes that score a policy.
TASKS = {
    "spread": ("fast/simple_spread", {}, 500),
    "foraging": ("fast/foraging", {}, 500),
    "3s5z": ("fast/smax", {"map": "3s5z"}, 500),
    "pendulum": ("Pendulum-v1", {}, 200),
    "cheetah": ("mamujoco/HalfCheetah-2x3", {}, 10),
}
PLANT_EPISODES = 500


def flags(task):
    if task in plants.PLANTS:
        return plants.flags(task)
    env, arguments, _ = TASKS[task]
    return ["--env", env, *(f"--set=env_args.{key}={value}" for key, value in arguments.items())]


def score(policy, task):
    if task in plants.PLANTS:
        return plants.score(policy, task, PLANT_EPISODES)
    env, arguments, episodes = TASKS[task]
    return marl.evaluate(policy, env=env, env_args=arguments, episodes=episodes)


def result(task, seed, out, minutes):
    """Train one seed unless that is done, and give its figures."""
    run = out / f"{task}-{seed}"

    def compute():
        words = ["train", "--minutes", minutes, *flags(task), "--seed", seed, "--out", run]
        began = time.monotonic()
        used = os.times().children_user
        subprocess.run([sys.executable, "-m", "marl", *map(str, words)], check=False)
        seconds = time.monotonic() - began
        used = os.times().children_user - used
        fresh = score(run, task)
        race = json.loads((run / "run.json").read_text()).get("race", [])
        return {
            "return": fresh.return_mean,
            "cost": fresh.costs.get("cost", {}).get("mean"),
            "seconds": seconds,
            "cpu_seconds": used,
            "winner": next((line.split(": ")[1] for line in race if line.startswith("won")), ""),
        }

    return plants.remembered(out / f"{task}-{seed}.json", compute)


def row(task, results, out):
    rival = plants.name_in(task, "rule") if task in plants.PLANTS else "random"
    floor = plants.remembered(out / f"{task}-rival.json", lambda: score(rival, task).return_mean)
    gains = np.array([each["return"] for each in results]) - floor
    cells = [
        task,
        f"{floor:,.5g}",
        ", ".join(f"{gain:+,.4g}" for gain in gains),
        f"{gains.mean():+,.4g}",
        ", ".join(f"{each['cost']:.3g}" for each in results if each["cost"] is not None),
        ", ".join(f"{each['seconds']:.0f}" for each in results),
        f"{np.mean([each['cpu_seconds'] for each in results]):.0f}",
        "; ".join(each["winner"] for each in results),
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=[*plants.PLANTS, *TASKS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/minutes"))
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)
    rows = [
        row(task, [result(task, seed, out, arguments.minutes) for seed in arguments.seeds], out)
        for task in arguments.tasks
    ]
    print("| Task | The rule, or random play | Gains | Mean | Costs | Seconds | CPU-seconds | Winners |")
    print("|---" * 8 + "|")
    print("\n".join(rows))
    if arguments.publish:
        publish(filter(Path.is_dir, out.iterdir()), "minutes.json")


if __name__ == "__main__":
    main()
