"""Train one policy on six SMAX maps, and measure it on each map and under faults.

python benchmarks/six_maps.py DIR [--seeds 1 2 3]

It trains what is missing in DIR, writes six_maps.json beside this file, and prints two tables.
"""

import argparse
from pathlib import Path

from curves import publish

import marl
from marl.config.metric import WIN_RATE

FAULTS = Path(__file__).parents[1] / "examples/faults.py"
NOISE = (0, 0.05, 0.1, 0.2, 0.4)
SHARES = (0.5, 1)
STOP = 4  # SMAX's action that does nothing


def trained(out, seed):
    if (out / "run.json").exists():
        return marl.resume(out)
    return marl.train("mappo_smax_six_maps", out=out, seed=seed)


def wins_with(run, wrapper, **arguments):
    settings = {"wrappers": f"{FAULTS}:{wrapper}", "wrapper_args": {wrapper: arguments}}
    return marl.evaluate(run, env_args={"map": "2s3z"}, **settings).info[WIN_RATE]


def print_row(name, shares):
    print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    runs = [trained(arguments.out / f"seed{seed}", seed) for seed in arguments.seeds]
    publish([run.path for run in runs], "six_maps.json")

    last = [run.metrics()[-1] for run in runs]
    for key in (key for key in last[0] if key.startswith("task/") and key.endswith(WIN_RATE)):
        print_row(key.split("/")[1], [row[key] for row in last])
    print()
    for std in NOISE:
        print_row(f"Noisy.std={std}", [wins_with(run, "Noisy", std=std) for run in runs])
    for share in SHARES:
        print_row(
            f"Dropped.share={share}", [wins_with(run, "Dropped", share=share, idle=STOP) for run in runs]
        )


if __name__ == "__main__":
    main()
