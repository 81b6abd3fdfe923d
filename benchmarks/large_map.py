"""Win SMAX 27m_vs_30m: train `mappo_smax` on smaller teams, whose steps cost less, and then go on there.

python benchmarks/large_map.py DIR [--seeds 1 2 3 4 5]

It trains what is missing in DIR, writes large_map.json beside this file, and prints a table.
"""

import argparse
from pathlib import Path

from curves import publish

import marl
from marl.config.metric import CPU_SECONDS, WIN_RATE

WINS = f"eval_info_{WIN_RATE}"
ONE_CORE = {"batch_splits": 1, "workers": 0, "keep_checkpoints": 1}
SMALLER = {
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
    arguments = parser.parse_args()
    pairs = {}
    for seed in arguments.seeds:
        small = trained(arguments.out / f"small{seed}", "mappo_smax", seed=seed, **SMALLER)
        start = {"init_from": small, "init_only": "agent"}
        large = trained(arguments.out / f"large{seed}", "mappo_smax_27m_vs_30m", seed=seed, **start)
        pairs[seed] = small, large
    publish([run.path for pair in pairs.values() for run in pair], "large_map.json")

    print("| Seed | Wins before going on | Wins | CPU-minutes of both runs |")
    for seed, (small, large) in pairs.items():
        wins = [row[WINS] for row in large.metrics() if WINS in row]
        seconds = sum(run.metrics()[-1][CPU_SECONDS] for run in (small, large))
        print(f"| {seed} | {wins[0]:.0%} | {wins[-1]:.0%} | {seconds / 60:.1f} |")


if __name__ == "__main__":
    main()
