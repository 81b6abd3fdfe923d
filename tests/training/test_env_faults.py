"""An env that raises, exits, hangs or crashes in the middle of a run."""

import shutil
import sys

import pytest

import marl
from marl.store import archive
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from marl_envs.vector import guarded
from tests.envs.support import play
from tests.runs import LINEAR, at_steps, checkpoints, outcome, resume, rows, status, train

pytestmark = pytest.mark.usefixtures("linear")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs an alarm signal and libc")

FLAKY = LINEAR | {
    "env": "tests.training.parts:Flaky",
    "checkpoint_every": 0,
    "eval_every": 0,
    "window": "episode",
}


def stored_lengths(run):
    return set(archive.read_state(checkpoints(run)[0])["runner"]["learning"]["buffer"]["lengths"].tolist())


@pytest.mark.parametrize(
    ("how", "message"),
    [("raise", "the simulator hung up"), ("nan", "NaN in the reward"), ("exit", r"called sys.exit\(0\)")],
)
def test_a_failure_leaves_a_checkpoint_without_the_episode(tmp_path, how, message):
    with pytest.raises(marl.EnvError, match=message):
        train(tmp_path, FLAKY, env_args={"how": how, "one_in": 23})
    assert status(tmp_path) == "failed" and stored_lengths(tmp_path) == {5}
    assert (tmp_path / "curve.png").exists()


def test_each_resume_gets_past_a_fault_that_follows_from_the_seed(tmp_path):
    with pytest.raises(marl.EnvError):
        train(tmp_path, FLAKY, env_args={"one_in": 23})
    for _ in range(10):
        try:
            assert rows(resume(tmp_path))[-1]["step"] == 400
            break
        except marl.EnvError:
            continue
    assert status(tmp_path) == "finished"


def test_retries_drop_only_the_failed_episodes_wherever_the_envs_run(tmp_path, caplog):
    run = train(tmp_path / "here", FLAKY, env_retries=50)
    last = [row for row in rows(run) if "episodes" in row][-1]
    failures = last["env_failures"]
    assert failures == caplog.text.count("the simulator hung up") > 3
    assert 0 <= 400 - 5 * last["episodes"] - 3 * failures <= 2 * 4  # the rest are in the two envs' episodes
    assert {row["return_mean"] for row in rows(run) if "return_mean" in row} == {10}
    assert stored_lengths(run) == {5}
    assert outcome(train(tmp_path / "there", FLAKY, env_retries=50, workers=1)) == outcome(run)


def test_a_run_with_retries_resumes_exactly(tmp_path):
    with at_steps({250: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "killed")}):
        run = train(tmp_path / "run", FLAKY, env_retries=50, checkpoint_every=100)
    assert outcome(resume(tmp_path / "killed")) == outcome(run)


def test_one_failure_too_many_ends_the_run_with_its_traceback(tmp_path):
    with pytest.raises(marl.EnvError, match=r"(?s)Traceback.*hung up.*all its 2 env_retries"):
        train(tmp_path, FLAKY, env_retries=2)
    assert archive.read_state(checkpoints(tmp_path)[0])["env_failures"] == 2


@pytest.mark.parametrize(("how", "workers"), [("nan", 0), ("exit", 0), ("crash", 1)])
def test_a_failure_of_the_whole_batch_is_survived_too(tmp_path, how, workers):
    run = train(
        tmp_path, FLAKY, env_args={"how": how, "one_in": 23}, env_retries=9, workers=workers, steps=200
    )
    assert status(run) == "finished" and rows(run)[-1]["env_failures"] > 0 and stored_lengths(run) == {5}


def test_a_failed_episode_of_an_evaluation_is_left_out_of_it(tmp_path):
    settings = {"eval_env_args": {"one_in": 3, "training_only": False}, "eval_episodes": 12, "steps": 20}
    last = rows(train(tmp_path, FLAKY, env_args={"one_in": 2**31}, env_retries=50, **settings))[-1]
    assert 0 < last["eval_episodes"] < 12 and (last["eval_return_mean"], last["eval_length_mean"]) == (10, 5)


@on_linux
def test_a_timeout_names_the_env_and_where_it_hangs_and_counts_as_a_failure(tmp_path):
    settings = {"env_args": {"how": "hang", "one_in": 23}, "env_timeout": 1, "steps": 200}
    message = (
        r"(?s)parts:Flaky' hangs: step\(\), in the episode with seed \d+, took over 1 s.*in wait_for_ever"
    )
    with pytest.raises(marl.EnvError, match=message):
        train(tmp_path / "a", FLAKY, **settings)
    assert rows(train(tmp_path / "b", FLAKY, env_retries=5, **settings))[-1]["env_failures"] > 0


@on_linux
def test_with_a_timeout_an_env_gets_a_worker_which_ends_even_in_native_code(tmp_path):
    (tmp_path / "env.py").write_text(
        f"import {guarded.__name__} as guarded\nfrom tests.training.parts import Flaky\n"
        "def make():\n    guarded._GRACE_SECONDS = 0.1 if guarded.Deadline.expendable else 3.0\n"
        "    return Flaky(how='deadlock', training_only=False)\n"
    )
    with open_env(EnvConfig(f"{tmp_path}/env.py:make", timeout=1), 1, workers=None) as env:
        assert env.workers == 1
        with pytest.raises(marl.EnvError, match="env_timeout"):
            play(env, seed=7)


def test_an_env_file_that_exits_as_it_loads_is_a_failure(tmp_path):
    (tmp_path / "env.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(marl.EnvError, match=r"sys.exit\(0\) while it was being loaded"):
        train(tmp_path / "run", LINEAR, env=f"{tmp_path}/env.py:make")
