"""Compare UNREAL with A3C on the maze. Prints a row for each run, which docs/results.md sums up.

python benchmarks/maze.py                   three seeds of each
python benchmarks/maze.py --seeds 4 5
"""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import marl

EPISODES, GOOD = 1000, 0.9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    for algo, seed in itertools.product(("unreal", "a3c"), arguments.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            out, start = Path(arguments.out or scratch, f"{algo}_{seed}"), time.process_time()
            run = marl.train(f"{algo}_maze", out=out, seed=seed, progress=False)
            seconds, final = time.process_time() - start, run.evaluate(EPISODES)
            curve = {
                row["step"]: row["eval_return_mean"] for row in run.metrics()[1:] if "eval_episodes" in row
            }
        good = next((f"{step / 1000:.0f}k" for step, score in curve.items() if score >= GOOD), "never")
        print(
            f"| `{algo}` | {seed} | {final.return_mean:.1%} | {final.length_mean:.1f} | {good} "
            f"| {statistics.mean(curve.values()):.0%} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
