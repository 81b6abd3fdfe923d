"""Show that replay's size costs neither time nor memory.

python benchmarks/replay_scale.py time      the default buffer against one ten times as large
python benchmarks/replay_scale.py memory    a buffer larger than RLIMIT_DATA (Linux; writes 5 GB in all)
"""

import argparse
import re
import resource
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import marl
from marl.algorithms import parse_config
from marl.batch import step_bytes
from marl.config.yaml_file import Document
from marl.evaluation.tasks import env_config
from marl.runners.retries import Failures
from marl.runners.system import build_system
from marl.runtime import start_tensorflow
from marl.store.folder import RunFolder
from marl.training import planning
from marl.training.signals import StopRequest
from marl_envs import BatchedEnv, Step, TeamSpec
from marl_envs.team import open_env

SIZES = (5_000, 50_000)
ROUNDS = 57  # of 20 episodes: one shard's worth, so that each size pays for every length of the open one
DATA_LIMIT, BUFFER_GB, LAPS = 1.5e9, 2.0, 2.5


def full_run(stack, path, episodes):
    """QMIX on simple_spread at its defaults, with a full buffer."""
    from marl.runners.local import LocalRunner
    from marl.training.loop import Training

    settings = {"algo": "qmix", "env": "fast/simple_spread", "steps": 2_000_000, "buffer_episodes": episodes}
    config, spec = planning.plan(parse_config(Document(settings)))
    folder = stack.enter_context(RunFolder.claimed(path, config))
    env = stack.enter_context(open_env(env_config(config), config.num_envs))
    runner = LocalRunner(config, build_system(config, spec, folder.replay), [env])
    for _ in range(4):
        runner.advance()
    for _ in range(episodes // len(runner.latest["mask"])):
        runner.learning.buffer.add(runner.latest)
    return runner, Training(config, folder, runner, None, StopRequest(), Failures(0))


def compare_times(root):
    spent = defaultdict(float)

    @contextmanager
    def timed(*key):
        cpu, wall = time.process_time(), time.perf_counter()
        yield
        spent[*key, "CPU"] += time.process_time() - cpu
        spent[*key, "wall"] += time.perf_counter() - wall

    start_tensorflow(threads=1, seed=0)
    with ExitStack() as stack:
        runs = {size: full_run(stack, root / str(size), size) for size in SIZES}
        first = runs[SIZES[0]][0].learning.updates
        for i in range(ROUNDS):
            for size in SIZES[:: 1 if i % 2 else -1]:  # interleaved, so that a busy machine slows both alike
                runner, training = runs[size]
                runner.step += 500
                with timed("update", size):  # with its share of storing, evicting and sampling
                    runner.learning.add(runner.latest)
                    runner.learning.due(runner.step)()
                with timed("checkpoint", size):
                    training.checkpoint()
    for what, count in (("update", runner.learning.updates - first), ("checkpoint", ROUNDS)):
        for clock in ("CPU", "wall"):
            small, large = (1000 * spent[what, size, clock] / count for size in SIZES)
            print(
                f"{what:<10} {clock:<4} {small:6.1f} ms at {SIZES[0]:,} episodes, {large:6.1f} ms at "
                f"{SIZES[1]:,}: {large / small:.2f} times"
            )


class Wide(BatchedEnv):
    """32 KB a step. The training copy notes the process's anonymous memory as episodes start."""

    spec = TeamSpec(agents=("a", "b"), obs_size=4096, action_sizes=(3,), max_episode_steps=25)
    memory = []

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.t = np.zeros(num_envs, int)

    def reset(self, rows, seeds):
        if self.num_envs == 20:
            self.memory.append(int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
        self.t[rows] = 0
        return self._observe(rows)

    def step(self, rows, actions):
        self.t[rows] += 1
        rewards = actions["actions"][..., 0].astype(np.float32)
        return Step(self._observe(rows), rewards, np.zeros(len(rows), bool), self.t[rows] == 25)

    def _observe(self, rows):
        everyone, obs = np.ones((len(rows), 2), bool), np.full((len(rows), 2, 4096), 0.01, np.float32)
        return {"obs": obs, "legal": np.ones((len(rows), 2, 3), bool), "alive": everyone, "acting": everyone}


def watch_memory(root):
    resource.setrlimit(resource.RLIMIT_DATA, (int(DATA_LIMIT),) * 2)
    steps = int(LAPS * BUFFER_GB * 1e9 / step_bytes(Wide.spec) * 25 / 26)
    settings = {"core": "none", "hidden_size": 8, "batch_size": 4, "steps_per_update": 250, "workers": 0}
    run = marl.train(
        algo="iql", env=Wide, steps=steps, buffer_gb=BUFFER_GB, out=root / "run", progress=False, **settings
    )
    stored, last = sum(path.stat().st_size for path in run.path.glob("replay/*.h5")), run.metrics()[-1]
    print(
        f"RLIMIT_DATA {DATA_LIMIT / 1e9} GB, buffer {BUFFER_GB} GB ({stored / 1e9:.1f} GB on disk): "
        f"{last['updates']} updates, return {last['eval_return_mean']:g} of 100"
    )
    for i, part in enumerate(np.array_split(np.array(Wide.memory) * 1024 / 1e6, round(2 * LAPS))):
        print(
            f"{i / 2} to {(i + 1) / 2} buffers written: "
            f"anonymous memory {np.median(part):.0f} MB, at most {part.max():.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["time", "memory"])
    measure = compare_times if parser.parse_args().what == "time" else watch_memory
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name))
