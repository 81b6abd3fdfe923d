"""Win SMAX 10m_vs_11m and 27m_vs_30m: train `mappo_smax` on 16 marines against 18, and go on from there.

python benchmarks/marines.py DIR [--seeds 1 2 3 4 5] [--maps 10m_vs_11m 27m_vs_30m]

It trains what is missing in DIR, writes marines.json beside this file, and prints a table.
"""

import argparse
import itertools
from pathlib import Path

from curves import publish

import marl
from marl.config.metric import CPU_SECONDS, WIN_RATE

WINS = f"eval_info_{WIN_RATE}"
ONE_CORE = {"batch_splits": 1, "workers": 0, "keep_checkpoints": 1}
FIRST = {
    "env_args": {"map": None, "allies": {"marine": 16}, "enemies": {"marine": 18}},
    "eval_env": None,
    "eval_every": 100_000,
    "eval_episodes": 50,
    "steps": 500_000,
    "critic_args": {"alone": 0.2},
}


def trained(out, config, **settings):
    if (out / "run.json").exists():
        return marl.resume(out)
    return marl.train(config, out=out, **ONE_CORE, **settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--maps", nargs="+", default=["10m_vs_11m", "27m_vs_30m"])
    arguments = parser.parse_args()
    pairs = {}
    for name, seed in itertools.product(arguments.maps, arguments.seeds):
        first = trained(arguments.out / f"first_{seed}", "mappo_smax", seed=seed, **FIRST)
        settings = {"env_args": {"map": name}, "init_from": first, "init_only": "agent", "seed": seed}
        second = trained(arguments.out / f"{name}_{seed}", "mappo_smax_27m_vs_30m", **settings)
        pairs[name, seed] = first, second
    publish({run.path for pair in pairs.values() for run in pair}, "marines.json", start="16m_vs_18m")

    print("| Map | Seed | Wins before going on | Wins | CPU-minutes of both runs |")
    for (name, seed), (first, second) in pairs.items():
        wins = [row[WINS] for row in second.metrics() if WINS in row]
        seconds = sum(run.metrics()[-1][CPU_SECONDS] for run in (first, second))
        print(f"| {name} | {seed} | {wins[0]:.0%} | {wins[-1]:.0%} | {seconds / 60:.1f} |")


if __name__ == "__main__":
    main()
