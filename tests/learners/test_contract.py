"""What every registered algorithm must do. A new one is tested here without a new test.

Tracing is the cost, so each algorithm trains once, and the other tests use that run.
"""

import json
import shutil

import numpy as np
import pytest

import marl
from marl.algorithms import ALGORITHMS, fitting
from marl.api.runs import named
from marl.config.base import fields_of
from marl.evaluation.collection import collect
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs
from tests.runs import checkpoints, outcome, rows
from tests.tasks import Aim, Copy, Pick

# The others meet Copy. Each task pays at most 6. An algorithm with two names meets two tasks.
TASKS = dict.fromkeys(("ppo", "ddpg", "td3", "sac", "facmac"), Aim) | {"rec_dqn": Pick}
SETTINGS = {
    "steps": 1500,
    "hidden_size": 32,
    "lr": 0.003,
    "num_envs": 4,
    "batch_splits": 1,
    "eval_every": 700,
    "eval_episodes": 2,
    "checkpoint_every": 1300,
    "progress": False,
}


def able_to_serve(env):
    with open_env(EnvConfig(env), 1) as opened:
        return fitting(opened.spec)


@pytest.fixture(
    scope="module", params=[pytest.param(algo, marks=pytest.mark.xdist_group(algo)) for algo in ALGORITHMS]
)
def algo(request):
    return request.param


@pytest.fixture(scope="module")
def task(algo):
    return TASKS.get(algo, Copy)


@pytest.fixture(scope="module")
def run(algo, task, tmp_path_factory):
    folder = tmp_path_factory.mktemp(algo)
    return marl.train(algo=algo, env=task, out=folder / "run", **with_data(algo, task, folder, SETTINGS))


def with_data(algo, task, folder, settings):
    """An offline algorithm gets random play in place of envs or, if it only imitates, the best play."""
    if algo not in ("bc", "icq"):
        return settings
    if algo == "bc" and hasattr(task, "best_play"):
        plays = [zip(*task.best_play(cue), strict=True) for cue in range(3)]
        episodes = [
            {"observations": [*seen, seen[-1]], "actions": best, "rewards": [2] * 3} for seen, best in plays
        ]
        marl.write_dataset(folder / "data.h5", episodes, env=task)
    else:
        collect(
            "random",
            folder / "data.h5",
            200 if hasattr(task, "best_play") else 2,
            settings=named({"env": task}),
        )
    return {key: x for key, x in settings.items() if key != "num_envs"} | {"dataset": folder / "data.h5"}


def played(policy, task):
    """The actions that a policy takes on the observations of the best play, and the best ones."""
    pairs = []
    for cue in range(3):
        policy.reset()
        for observation, best in task.best_play(cue):
            actions = policy.act(observation)
            pairs += [(actions[a].item(), best[a]) for a in best] if task is Aim else [(actions, best)]
    return zip(*pairs, strict=True)


def assert_export_plays_as_its_run(run, task, path):
    own, best = played(marl.load_policy(run.path), task)
    exported, _ = played(marl.load_policy(run.export(path)), task)
    if task is Aim:
        np.testing.assert_allclose(exported, own, atol=1e-5)
        np.testing.assert_allclose(own, best, atol=0.25)  # within which Aim pays in full
    else:
        assert exported == own == best


def test_it_learns_a_task_with_a_known_optimum(run):
    scores = [row["eval_return_mean"] for row in run.metrics() if "eval_return_mean" in row]
    assert scores[0] < 6 == scores[-1]


def test_it_resumes_exactly(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    final, earlier, *_ = checkpoints(copy)
    final.unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    step = int(earlier.stem.rpartition("-")[2])
    assert any("loss" in row and row["step"] > step for row in run.metrics())  # so there is more to learn
    assert outcome(marl.resume(copy, progress=False).path) == outcome(run.path)


def test_its_onnx_export_plays_as_it_does(run, task, tmp_path):
    assert_export_plays_as_its_run(run, task, tmp_path / "policy.onnx")


@pytest.mark.slow
def test_its_saved_model_plays_as_it_does(run, task, tmp_path):
    assert_export_plays_as_its_run(run, task, tmp_path / "savedmodel")


@pytest.mark.slow
def test_its_config_repeats_it_however_it_is_watched(run, tmp_path):
    until = [lambda row: "loss" in row]
    again = marl.train(
        run.path / "config.yaml", out=tmp_path, checkpoint_every=0, histograms=True, callbacks=until
    )
    *repeated, _ = rows(again)
    assert repeated == rows(run)[: len(repeated)] and "loss" in repeated[-1]


@pytest.mark.parametrize(
    "env", [pytest.param(stubs.MultiDiscreteActions, marks=pytest.mark.slow), stubs.BoxActions]
)
@pytest.mark.parametrize("name", {entry.learner_name: name for name, entry in ALGORITHMS.items()}.values())
def test_it_acts_inside_the_space_or_names_an_algorithm_that_can(name, env, tmp_path):
    """The stubs raise on an action outside their space. One algorithm stands for all with its learner."""
    able = able_to_serve(env)
    if name not in able:
        with pytest.raises(marl.InputError, match=f"{name} cannot serve.*Use one of: {able[0]}"):
            marl.train(algo=name, env=env, out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
        return
    once = {key: 1 for key in ("epochs", "minibatches") if key in fields_of(ALGORITHMS[name].settings)}
    settings = once | {"steps": 40, "hidden_size": 8, "eager": True, "eval_episodes": 1, "eval_every": 0}
    until = [lambda row: "loss" in row]
    run = marl.train(
        algo=name, env=env, out=tmp_path / "run", callbacks=until, **with_data(name, env, tmp_path, settings)
    )
    updated = rows(run)[-2]
    assert np.isfinite(updated["loss"]) and updated["grad_norm"] > 0
