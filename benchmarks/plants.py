"""The plants of docs/results.md: one command line for all, scored against each rule on 500 fresh episodes.

python benchmarks/plants.py                 train and score what is left of seeds 1 to 3, and print the table
python benchmarks/plants.py hvac --seeds 1  only these plants and seeds
python benchmarks/plants.py --publish       also put the runs' curves into benchmarks/plants.json
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from curves import publish

import marl
from marl.config.metric import CPU_SECONDS, GAIN
from marl.evaluation.scoring import episode_seeds, opened, play

COMMAND = ["train", "--algo", "ippo", "--steps", "600000", "--set", "workers=0"]
PLANTS = {
    "chargers": ("Chargers", ["--limit", "cost=1"]),
    "maintenance": ("Maintenance", []),
    "dispatch": ("Dispatch", ["--set", "elapsed=dt"]),
    "inventory": ("Inventory", ["--limit", "cost=48"]),
    "hvac": ("Building", []),
}
FOLDER = Path(__file__).parents[1] / "examples/plants"


def name_in(plant, name):
    return f"{FOLDER / plant}.py:{name}"


def flags(plant):
    env, own = PLANTS[plant]
    return ["--env", name_in(plant, env), "--baseline", name_in(plant, "rule"), *own]


def score(policy, plant, episodes):
    settings = {"env": name_in(plant, PLANTS[plant][0])}
    with opened(policy, 50, 0, settings=settings, together=True) as (env, agent):
        return play(env, agent, episode_seeds(1000, episodes))


def remembered(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def result(plant, seed, out, episodes, more):
    """Train one seed unless that is done, and give its figures."""
    run = out / f"{plant}-{seed}"

    def compute():
        words = [*COMMAND, *flags(plant), "--seed", str(seed), "--out", str(run), "--resume", *more]
        subprocess.run([sys.executable, "-m", "marl", *words], check=False)
        rows = [row for row in marl.Run(run).metrics() if GAIN in row]
        fresh = score(run, plant, episodes)
        return {
            "return": fresh.return_mean,
            "cost": fresh.costs.get("cost", {}).get("mean"),
            "dip": min(row[GAIN] / abs(row["baseline_return_mean"]) for row in rows),
            "cpu_seconds": rows[-1][CPU_SECONDS],
        }

    return remembered(out / f"{plant}-{seed}-{episodes}.json", compute)


def rule_return(plant, rule, out, episodes):
    if f"def {rule}(" not in (FOLDER / f"{plant}.py").read_text(encoding="utf-8"):
        return None
    path = out / f"{plant}-{rule}-{episodes}.json"
    return remembered(path, lambda: score(name_in(plant, rule), plant, episodes).return_mean)


def row(plant, results, out, episodes):
    rule, better = (rule_return(plant, name, out, episodes) for name in ("rule", "better_rule"))
    gains = np.array([each["return"] for each in results]) - rule
    cells = [
        plant,
        f"{rule:,.1f}",
        f"{better - rule:,.1f}" if better else "",
        ", ".join(f"{gain:+,.1f}" for gain in gains),
        f"{gains.mean() / (better - rule):.0%}" if better else "",
        ", ".join(f"{each['cost']:.3g}" for each in results if each["cost"] is not None),
        f"{min(each['dip'] for each in results):.1%}",
        f"{np.mean([each['cpu_seconds'] for each in results]) / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("plants", nargs="*", default=list(PLANTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--out", type=Path, default=Path("runs/plants"))
    parser.add_argument("--set", action="append", default=[], help="A further config key, as for train.")
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    more = [word for assignment in arguments.set for word in ("--set", assignment)]
    results = {
        plant: [result(plant, seed, arguments.out, arguments.episodes, more) for seed in arguments.seeds]
        for plant in arguments.plants
    }
    print("| Plant | The rule | Room | Gains | Of the room | Costs | Worst dip | CPU-minutes |")
    print("|---" * 8 + "|")
    for plant, own in results.items():
        print(row(plant, own, arguments.out, arguments.episodes))
    if arguments.publish:
        publish(filter(Path.is_dir, arguments.out.iterdir()), "plants.json")


if __name__ == "__main__":
    main()
