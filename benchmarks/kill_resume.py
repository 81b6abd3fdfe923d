"""Kill QMIX and PPO runs with SIGKILL at random moments, and hold each to the run that was never killed.

python benchmarks/kill_resume.py [--kills 50]

Each resumed process is the next one killed. Processes are forked from one that has only imported
TensorFlow, which saves that import each time. POSIX only.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import marl
from marl.data import shards
from marl.store import archive
from marl.store.checkpoints import Checkpoints

STEPS = 24_000
SHARED = {
    "env": "fast/simple_spread",
    "steps": STEPS,
    "hidden_size": 16,
    "num_envs": 4,
    "rollout_steps": 30,  # episodes last 25 steps, so most checkpoints fall inside one
    "checkpoint_every": 120,
    "eval_episodes": 4,
    "obs.standardise": True,
}
RUNS = {
    "qmix": {"buffer_episodes": 100, "batch_size": 8, "steps_per_update": 40, "priorities.alpha": 0.6},
    "ppo": {},
}


def work(algo, folder):
    shards._SHARD_BYTES = 200_000  # so that shards are sealed and deleted all along this short run
    if (folder / "run.json").exists():
        marl.resume(folder, progress=False)
    else:
        marl.train(algo=algo, out=folder, progress=False, **SHARED, **RUNS[algo])


def launch(algo, folder):
    process = multiprocessing.get_context("forkserver").Process(target=work, args=(algo, folder))
    process.start()
    return process


def finish(algo, folder):
    """Run to the end. Gives the metrics that do not depend on the clock, and every variable."""
    process = launch(algo, folder)
    process.join()
    if process.exitcode:
        sys.exit(f"{algo} exited with status {process.exitcode}")
    checkpoints = Checkpoints(folder / "checkpoints")
    arrays = archive.read_state(checkpoints.newest_first()[0])["runner"]["learning"]["variables"]
    arrays |= checkpoints.weights("best")[0]
    rows = [{k: v for k, v in row.items() if "second" not in k} for row in marl.Run(folder).metrics()]
    return rows, {name: array.tobytes() for name, array in arrays.items()}


def kill(algo, folder, step, rng):
    """Start or resume the run, and kill it: while it starts, soon after `step`, or inside a write."""
    checkpoints, began = Checkpoints(folder / "checkpoints"), time.time()
    step, aim = max(step, (checkpoints.last_step() or 0) + 1), rng.choice(["start", *["write", "any"] * 2])
    process = launch(algo, folder)

    def wait(condition, pause):
        while process.is_alive() and not condition():
            time.sleep(pause)

    if aim == "start":
        time.sleep(rng.uniform(0, 4))
    else:
        wait(lambda: (checkpoints.last_step() or 0) >= step, 0.01)
        time.sleep(rng.uniform(0, 0.05))
    if aim == "write":
        wait(lambda: any(folder.glob("*/*.partial")), 0.0005)
    process.kill()
    process.join()
    if process.exitcode != -signal.SIGKILL:
        sys.exit(f"{algo} exited with status {process.exitcode} before it could be killed")
    torn = [path for path in folder.glob("*/*.partial") if path.stat().st_mtime > began]
    if torn:
        return (
            "inside a checkpoint's file" if torn[0].parent.name == "checkpoints" else "inside a replay file"
        )
    return "in its first seconds" if aim == "start" else "elsewhere in training"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "KERAS_BACKEND": "tensorflow"}
    multiprocessing.set_forkserver_preload(["tensorflow", "keras", "marl.api.runs"])
    rng, same = random.Random(options.seed), []
    for algo in RUNS:
        with tempfile.TemporaryDirectory() as name:
            expected = finish(algo, Path(name, "unbroken"))
            steps = sorted(rng.sample(range(STEPS * 3 // 4), options.kills // len(RUNS)))
            places = Counter(kill(algo, Path(name, "killed"), step, rng) for step in steps)
            same.append(finish(algo, Path(name, "killed")) == expected)
        print(f"{algo}: {places.total()} kills:", ", ".join(f"{n} {place}" for place, n in places.items()))
        verdict = "are identical" if same[-1] else "DIFFER"
        print(f"{algo}: {len(expected[0])} rows and {len(expected[1])} arrays {verdict}", flush=True)
    sys.exit(0 if all(same) else 1)


if __name__ == "__main__":
    main()
