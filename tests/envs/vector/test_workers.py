"""Envs in worker processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from marl_envs import EnvError, InputError
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from marl_envs.vector import placement, pool
from tests.envs import stubs
from tests.envs.support import one, plain, play, trace

ROOT = Path(__file__).parents[3]
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="looks processes up in /proc")


@pytest.fixture
def eager(monkeypatch):
    """Makes the default count two workers, whatever the machine and the env."""
    monkeypatch.setattr(placement, "_choose_count", lambda env, num_envs: 2)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def worker_ids(env):
    return [process.pid for process in env._batch._processes]


def ragged_run(env):
    """Steps changing subsets of rows, and resets each as it ends."""
    rng, every = np.random.default_rng(0), np.arange(env.num_envs)
    current, record = env.reset(every, every), []
    for t in range(30):
        rows = every[rng.random(env.num_envs) < 0.7]
        step = env.step(rows, random_actions(env.spec, {k: v[rows] for k, v in current.items()}, rng))
        ended = rows[step.terminated | step.truncated]
        fresh = env.reset(ended, ended + 10 * t)
        for key, array in current.items():
            array[rows], array[ended] = step.observation[key], fresh[key]
        record.append((step.observation, step.reward.tolist(), step.truncated.tolist(), step.metrics))
    return [(plain(observation), *rest) for observation, *rest in record]


@pytest.mark.parametrize(
    "config",
    [
        EnvConfig(f"{ROOT}/examples/warehouse.py:make_env", max_episode_steps=7),
        EnvConfig(stubs.DictObs, frame_stack=2),
        EnvConfig(stubs.LeaverJoiner, team_reward="mean"),
        EnvConfig(stubs.DictActions, team=("agent_1",)),
        EnvConfig(stubs.Counter),
    ],
    ids=lambda config: Path(config.name).name,
)
def test_results_do_not_depend_on_workers(config):
    with open_env(config, 5, 0) as here, open_env(config, 5, 2) as there:
        assert (there.workers, there.spec) == (2, here.spec)
        assert ragged_run(there) == ragged_run(here)


def test_a_real_env_reaches_workers_by_default_and_renders_there(eager):
    with open_env(EnvConfig("mpe/simple_spread"), 2, None) as env:
        assert (env.workers, trace(env)) == (2, trace(one("mpe/simple_spread")))
        assert env.render(0).shape == (700, 700, 3)


def test_an_id_registered_in_this_process_alone_reaches_workers(eager):
    gymnasium.register("SoloStub-v0", entry_point="tests.envs.stubs:SoloGymnasium")
    with open_env(EnvConfig("SoloStub-v0"), 2, None) as env:
        assert (env.workers, trace(env)) == (2, trace(one(stubs.SoloGymnasium)))


def test_a_lambda_stays_here_by_default_and_travels_on_request(eager):
    config = EnvConfig(lambda: stubs.Trio())
    with open_env(config, 2, None) as here, open_env(config, 1, 4) as there:
        assert (here.workers, there.workers) == (0, 1)
        assert trace(here) == trace(there)


def test_a_factory_that_cannot_travel_is_refused_with_a_remedy():
    unsendable = (i for i in range(3))
    with pytest.raises(InputError, match="Set workers to 0"):
        open_env(EnvConfig(lambda: unsendable and stubs.Trio()), 2, 2)


@pytest.mark.parametrize(
    ("seconds", "cores", "count"), [(1e-5, 8, 0), (1e-3, 1, 0), (1e-3, 2, 2), (1e-3, 8, 7)]
)
def test_the_default_count_follows_the_env_and_the_machine(seconds, cores, count, monkeypatch):
    monkeypatch.setattr(placement, "_step_seconds", lambda env: seconds)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert placement._choose_count(None, 32) == count


@needs_proc
@pytest.mark.parametrize(
    ("stub", "words"),
    [(stubs.Raising, r"(?s)stubs\.py.*the conveyor jammed"), (stubs.Dying, "died: it exited with status 3")],
)
def test_a_worker_that_raises_or_dies_stops_them_all(stub, words):
    env = open_env(EnvConfig(stub), 2, 2)
    with pytest.raises(EnvError, match=words):
        play(env)
    assert not any(map(running, worker_ids(env)))


@needs_proc
def test_workers_outlast_signals_and_end_on_close():
    with open_env(EnvConfig(stubs.Reporting), 1, 1) as env:
        (pid,) = worker_ids(env)
        os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGTERM)
        metrics = play(env)[1][-1].metrics[0]
    assert (metrics["pid"], metrics["tensorflow"], running(pid)) == (pid, 0, False)


@needs_proc
def test_a_script_needs_no_main_guard_and_its_kill_leaves_no_orphan(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import sys; sys.path.append({str(ROOT)!r})\n"
        "from tests.envs import stubs, support\n"
        "class Mine(stubs.Hanging): pass\n"
        "env = support.open_env(support.EnvConfig(Mine), 2, 2)\n"
        "print(*[process.pid for process in env._batch._processes], flush=True)\n"
        "support.play(env)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as trainer:
        pids = trainer.stdout.readline().split()
        assert any(line == "hanging\n" for line in trainer.stderr)  # one worker is now stuck in a step
        trainer.kill()
    for _ in range(200):
        if not any(map(running, pids)):
            break
        time.sleep(0.1)
    assert (len(pids), any(map(running, pids))) == (2, False)


def test_a_worker_has_time_to_close_its_envs_unless_it_is_stuck(tmp_path, monkeypatch):
    class SlowToClose(stubs.Stub):
        def close(self):
            time.sleep(0.2)
            (tmp_path / str(os.getpid())).touch()

    monkeypatch.setattr(pool, "_STUCK_SECONDS", 0)
    with open_env(EnvConfig(SlowToClose), 1, 1) as env:
        (pid,) = worker_ids(env)
    assert (tmp_path / str(pid)).exists()
