"""What every registered algorithm must do. A new recipe is tested here without a new test."""

import json
import shutil

import numpy as np
import pytest

import marl
from marl.algorithms import RECIPES, fitting
from marl.api.runs import named
from marl.config.base import fields_of
from marl.evaluation.collection import collect
from marl.store import archive
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs
from tests.runs import rows
from tests.tasks import Aim, Copy, Pick

TASKS = (Copy, Pick)  # each pays at most 6, as does Aim
CONTINUOUS = ("ddpg", "td3", "sac", "facmac", "ppo")  # these meet Aim instead
SETTINGS = {
    "steps": 1000,
    "hidden_size": 32,
    "lr": 0.005,
    "num_envs": 2,
    "eval_every": 300,
    "batch_splits": 1,
    "eval_episodes": 2,
    "keep_checkpoints": 9,
    "checkpoint_every": 400,
}
GENTLER = {
    "mat": {"lr": 0.002, "steps": 2000, "num_envs": 4},  # attention does not bear the usual rate
    "sac": {"steps": 1500},
}
# These differ little from another algorithm, and wait for `make test-slow`.
VARIANTS = (
    *("iql", "vdn", "qatten", "qplex", "wqmix", "ippo", "ppo", "a2c", "maa2c", "a3c"),
    *("ddpg", "td3", "sac", "maddpg", "matd3", "masac", "hasac"),
)


def cases(*marks):
    return [
        pytest.param(algo, marks=[*(mark(algo) for mark in marks), *[pytest.mark.slow] * (algo in VARIANTS)])
        for algo in RECIPES
    ]


def able_to_serve(env):
    with open_env(EnvConfig(env), 1) as opened:
        return fitting(opened.spec)


@pytest.fixture(scope="module", params=cases(pytest.mark.xdist_group))
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def task(recipe):
    """The first task that the algorithm can serve."""
    return Aim if recipe in CONTINUOUS else next(task for task in TASKS if recipe in able_to_serve(task))


@pytest.fixture(scope="module")
def run(recipe, task, tmp_path_factory):
    folder = tmp_path_factory.mktemp(recipe)
    settings = with_data(recipe, task, folder, SETTINGS | GENTLER.get(recipe, {}))
    return marl.train(algo=recipe, env=task, out=folder / "run", **settings)


def with_data(algo, task, folder, settings):
    """An algorithm that only imitates gets the best play, or else random play, in place of envs."""
    if algo != "bc":
        return settings
    if hasattr(task, "best_play"):
        plays = [zip(*task.best_play(cue), strict=True) for cue in range(3)]
        episodes = [
            {"observations": [*seen, seen[-1]], "actions": best, "rewards": [2] * 3} for seen, best in plays
        ]
        marl.write_dataset(folder / "data.h5", episodes, env=task)
    else:
        collect("random", folder / "data.h5", 2, settings=named({"env": task}))
    return {key: x for key, x in settings.items() if key != "num_envs"} | {"dataset": folder / "data.h5"}


def assert_same_outcome(run, other):
    def variables(run):
        state = archive.read_state(max((run.path / "checkpoints").glob("step-*")))
        return state["runner"]["learning"]["variables"]

    assert rows(run) == rows(other)
    np.testing.assert_equal(variables(run), variables(other))


def test_it_learns_a_task_with_a_known_optimum(run):
    assert run.evaluate(12).return_mean == pytest.approx(6, abs=0.01)


@pytest.mark.slow
def test_its_config_repeats_it_however_it_is_watched(run, tmp_path):
    until = [lambda row: "loss" in row]
    again = marl.train(
        run.path / "config.yaml", out=tmp_path, checkpoint_every=0, histograms=True, callbacks=until
    )
    *repeated, _ = rows(again)
    assert repeated == rows(run)[: len(repeated)] and "loss" in repeated[-1]


def test_it_resumes_exactly(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    for checkpoint in sorted((copy / "checkpoints").glob("step-*"))[-1:]:
        checkpoint.unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert_same_outcome(run, marl.resume(copy))


@pytest.mark.parametrize("name", [pytest.param("savedmodel", marks=pytest.mark.slow), "policy.onnx"])
def test_its_export_plays_as_it_does(run, task, tmp_path, name):
    policies = [marl.load_policy(source) for source in (run.path, run.export(tmp_path / name))]
    for cue in range(3):
        for policy in policies:
            policy.reset()
            for observation, best in task.best_play(cue):
                actions = policy.act(observation)
                if task is Aim:
                    actions = {agent: pytest.approx(x.item(), abs=0.3) for agent, x in actions.items()}
                assert actions == best


@pytest.mark.parametrize(
    "env", [pytest.param(stubs.MultiDiscreteActions, marks=pytest.mark.slow), stubs.BoxActions]
)
@pytest.mark.parametrize("algo", cases())
def test_it_acts_inside_the_space_or_names_an_algorithm_that_can(algo, env, tmp_path):
    """The stubs raise on an action outside their space."""
    able = able_to_serve(env)
    if algo not in able:
        with pytest.raises(marl.InputError, match=f"{algo} cannot serve.*Use one of: {able[0]}"):
            marl.train(algo=algo, env=env, out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
        return
    once = {key: 1 for key in ("epochs", "minibatches") if key in fields_of(RECIPES[algo].config)}
    settings = once | {"steps": 40, "hidden_size": 8, "eager": True, "eval_episodes": 1, "eval_every": 0}
    until = [lambda row: "loss" in row]
    run = marl.train(
        algo=algo, env=env, out=tmp_path / "run", callbacks=until, **with_data(algo, env, tmp_path, settings)
    )
    assert np.isfinite(rows(run)[-2]["loss"])
