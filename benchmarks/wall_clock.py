"""Time `marl-run train CONFIG` from start to exit, and score its policy. Run it on an idle machine.

python benchmarks/wall_clock.py [CONFIG ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from update import product_rate

EPISODES = 200


def marl_run(*words):
    command = [sys.executable, "-m", "marl", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("configs", nargs="*", default=["smax_fast", "spread_fast", "qmix_spread"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    print("| Config | Return, or wins in % | Each seed | Seconds | Each seed | Product rate |")
    print("|---" * 6 + "|")
    for config in arguments.configs:
        scores, times, rates = [], [], []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                out, start = Path(arguments.out or scratch, f"{config}_{seed}"), time.perf_counter()
                marl_run("train", config, "--seed", seed, "--out", out)
                times.append(time.perf_counter() - start)
                is_smax = "smax" in config
                env = "jaxmarl:smax" if is_smax else "mpe/simple_spread"
                result = json.loads(marl_run("eval", out, "--env", env, "--episodes", EPISODES, "--json"))
                scores.append(100 * result["info"]["battle_won"] if is_smax else result["return_mean"])
            rates.append(product_rate())
        print(
            f"| {config} | {statistics.mean(scores):.1f} | {', '.join(f'{x:.1f}' for x in scores)} "
            f"| {statistics.mean(times):.0f} | {', '.join(f'{x:.0f}' for x in times)} "
            f"| {statistics.median(rates) / 1e9:.0f} GFLOP/s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
