"""What every registered algorithm must do. A new recipe is tested here without a new test."""

import json
import shutil

import numpy as np
import pytest

import marl
from marl.algorithms import RECIPES, fitting
from marl.store import archive
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs
from tests.support import make_runner
from tests.tasks import Copy, Pick

TASKS = (Copy, Pick)  # each pays at most 6
SETTINGS = {
    "steps": 1000,
    "hidden_size": 32,
    "lr": 0.005,
    "num_envs": 2,
    "eval_every": 300,
    "batch_splits": 1,
    "keep_checkpoints": 9,
    "checkpoint_every": 400,
}
# These differ from another algorithm only in defaults or in their mixer, and wait for `make test-slow`.
VARIANTS = ("iql", "vdn", "qatten", "qplex", "ippo", "ppo", "a2c", "maa2c", "a3c")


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
    return next(task for task in TASKS if recipe in able_to_serve(task))


@pytest.fixture(scope="module")
def run(recipe, task, tmp_path_factory):
    return marl.train(algo=recipe, env=task, out=tmp_path_factory.mktemp(recipe), **SETTINGS)


def assert_same_outcome(run, other):
    def rows(run):
        return [{key: value for key, value in row.items() if "second" not in key} for row in run.metrics()]

    def variables(run):
        state = archive.read_state(max((run.path / "checkpoints").glob("step-*")))
        return state["runner"]["learning"]["variables"]

    assert rows(run) == rows(other)
    np.testing.assert_equal(variables(run), variables(other))


def test_it_learns_a_task_with_a_known_optimum(run):
    assert run.evaluate(12).return_mean == 6


@pytest.mark.slow
def test_its_config_repeats_it_however_it_is_watched(run, tmp_path):
    assert_same_outcome(
        run, marl.train(run.path / "config.yaml", out=tmp_path, checkpoint_every=0, histograms=True)
    )


def test_it_resumes_exactly(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    for checkpoint in sorted((copy / "checkpoints").glob("step-*"))[1:]:
        checkpoint.unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert_same_outcome(run, marl.resume(copy))


@pytest.mark.parametrize("name", ["savedmodel", "policy.onnx"])
def test_its_export_plays_as_it_does(run, task, tmp_path, name):
    policies = [marl.load_policy(source) for source in (run.path, run.export(tmp_path / name))]
    for cue in range(3):
        for policy in policies:
            policy.reset()
            for observation, best in task.best_play(cue):
                assert policy.act(observation) == best


@pytest.mark.parametrize("env", [stubs.MultiDiscreteActions, stubs.BoxActions])
@pytest.mark.parametrize("algo", cases())
def test_it_acts_inside_the_space_or_names_an_algorithm_that_can(algo, env, tmp_path):
    """The stubs raise on an action outside their space."""
    able = able_to_serve(env)
    if algo not in able:
        with pytest.raises(marl.InputError, match=f"{algo} cannot serve.*Use one of: {able[0]}"):
            marl.train(algo=algo, env=env, out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
        return
    runner = make_runner(tmp_path, algo=algo, env=env, steps=40)
    while runner.step < 40:
        runner.advance()
    assert np.isfinite(runner.learning.tally.take()["loss"])
