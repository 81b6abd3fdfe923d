"""Train at the defaults on tasks of very different sizes and units. Prints a table row for each case.

python benchmarks/defaults.py                        every case, on seed 1
python benchmarks/defaults.py flats --algos qmix     the tasks whose names contain one of these words
python benchmarks/defaults.py --seeds 100 101 --set td_lambda=0.8    try another default on all of them

Choose a default on seeds from 100 up, and report it on seeds from 1 up.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import marl
from marl.config.sources import parse_assignments
from marl.evaluation.scoring import evaluate

FLATS = Path(__file__).parents[1] / "examples" / "flats.py"


class Task(NamedTuple):
    settings: dict
    algos: tuple[str, ...]
    episodes: int = 100  # for the final score


def flats(steps, **env_args):
    return {"env": f"{FLATS}:Flats", "env_args": env_args, "steps": steps}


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
    """The mean team return of a controller, or of random play."""
    settings = {key: task.settings[key] for key in ("env", "env_args")}
    return evaluate(rule, task.episodes, settings=settings).return_mean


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
            for rule in ("random", f"{FLATS}:thermostat"):
                print(
                    f"| {name} | {rule.rpartition(':')[2]} | | {rule_score(rule, task):.4g} | |", flush=True
                )
        for algo in arguments.algos or task.algos:
            results = [trained_score(task, algo, seed, changes) for seed in arguments.seeds]
            scores = ", ".join(f"{score:.4g}" for score, _ in results)
            seconds = ", ".join(f"{seconds:.0f}" for _, seconds in results)
            steps = (task.settings | changes)["steps"]
            print(f"| {name} | {algo} | {steps:,} | {scores} | {seconds} |", flush=True)


if __name__ == "__main__":
    main()
