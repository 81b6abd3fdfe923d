"""Learning from stored episodes."""

import shutil

import h5py
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import marl
from marl import InputError
from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.evaluation.collection import collect
from marl.ops.losses import conservative_penalty
from marl.store.folder import RunFolder
from marl.training import planning
from marl.training.curve import draw_curve
from tests.data.test_datasets import arrays_in, pymarl, write
from tests.runs import SMALL, UNEVEN, at_steps, outcome, resume, rows, train

TWO_STEP = {"env": "games/two_step", "team_reward": "mean"}


@pytest.fixture(scope="module")
def two_step(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "two_step.h5"
    collect("random", path, 500, settings=TWO_STEP)
    return path


def test_the_action_gap_by_hand():
    q = tf.constant([[0.0, np.log(3.0), 100.0], [5.0, 100.0, 100.0], [1.0, 2.0, 3.0]])
    legal = tf.constant([[True, True, False], [True, False, False], [False, False, False]])
    with tf.GradientTape() as tape:
        tape.watch(q)
        gap = conservative_penalty(q, legal, tf.constant([0, 0, 0]))
    np.testing.assert_allclose(gap, [np.log(4), 0, 0], atol=1e-6)
    np.testing.assert_allclose(tape.gradient(gap, q), [[-0.75, 0.75, 0], [0, 0, 0], [0, 0, 0]], atol=1e-6)


def test_random_play_is_enough_to_learn_the_best_policy(two_step, tmp_path):
    settings = {"steps": 5000, "td_lambda": 0, "gamma": 0.99, "core": "none", "lr": 5e-3}
    run = train(tmp_path, {"algo": "qmix"}, dataset=two_step, env="games/two_step", **settings)
    assert rows(run)[-1]["eval_return_mean"] == 8  # in the dataset's units: the mean over agents
    assert rows(run)[-1]["updates"] == 1000 and "cql_gap" in rows(run)[-2] and "epsilon" not in rows(run)[-2]


@pytest.mark.parametrize(("algo", "weight"), [("iql", 0), ("iql", None), ("wqmix", None)])
def test_the_penalty_keeps_to_the_actions_that_the_data_shows(tmp_path, algo, weight):
    arrays = pymarl()
    arrays["actions"][:], arrays["reward"][:], arrays["avail_actions"][:] = 2, -1, 1
    settings = {"algo": algo, "cql_weight": weight, "lr": 0.02, "reward.standardise": False, "core": "none"}
    run = train(tmp_path / "run", SMALL, dataset=write(tmp_path / "d.h5", arrays), **settings)
    actions = marl.load_policy(run).act(
        {"agent_0": arrays["obs"][2, 0, 0], "agent_1": arrays["obs"][2, 0, 1]}
    )
    assert (set(actions.values()) == {2}) == (weight is None)


def test_a_run_with_no_env_resumes_exactly_even_once_its_dataset_is_gone(unbroken, tmp_path):
    source, killed = shutil.copytree(unbroken.run.path, tmp_path / "source"), tmp_path / "killed"
    settings = {"checkpoint_every": 100, "priorities.alpha": 0.5, "obs.standardise": True}
    with at_steps({250: lambda _: shutil.copytree(tmp_path / "run", killed)}):
        run = train(tmp_path / "run", SMALL, algo="iql", core="none", dataset=source, **settings)
    shutil.rmtree(source)
    assert outcome(resume(killed)) == outcome(run)
    assert not any("eval_return_mean" in row for row in rows(run))
    draw_curve(run.metrics(), RunFolder(run.path).config(), tmp_path / "loss.png")
    assert (np.asarray(Image.open(tmp_path / "loss.png"))[..., :3] == (0x00, 0x72, 0xB2)).all(axis=-1).any()
    with pytest.raises(InputError, match="Give --env"):
        run.evaluate(2)
    assert run.evaluate(2, env=UNEVEN).episodes == 2


def test_a_pymarl_file_is_evaluated_on_an_env_that_has_no_state(tmp_path, linear):
    arrays = pymarl()
    arrays |= {"obs": arrays["obs"][..., :2], "avail_actions": arrays["avail_actions"][..., :3]}
    arrays["actions"] %= 3
    run = train(
        tmp_path / "run",
        SMALL,
        algo="linear",
        dataset=write(tmp_path / "d.h5", arrays),
        eval_env=UNEVEN,
        steps=100,
    )
    assert run.evaluate(2, checkpoint="last").return_mean == rows(run)[-1]["eval_return_mean"]


def test_epsilon_is_each_agents_chance_of_a_random_action(unbroken, tmp_path):
    def first_actions(name, epsilon):
        unbroken.run.collect(tmp_path / name, 300, epsilon=epsilon)
        return arrays_in(tmp_path / name)["actions"][:, 0]

    assert (first_actions("greedy.h5", 0) != first_actions("noisy.h5", 0.3)).mean() == pytest.approx(
        0.2, abs=0.05
    )
    with pytest.raises(InputError, match="never overwritten"):
        first_actions("noisy.h5", 0)
    with pytest.raises(InputError, match="probability"):
        first_actions("other.h5", 30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_envs": 4}, "num_envs would be ignored.*nothing is collected"),
        ({"epsilon.end": 0.1}, "epsilon would be ignored"),
        ({"buffer_episodes": 10, **TWO_STEP}, "buffer_episodes would be ignored"),
        ({"eval_episodes": 4}, "eval_episodes would be ignored.*no env is given"),
        ({"dataset": None, "dataset_time_limit": 3, **TWO_STEP}, "without `dataset`"),
        ({"algo": "ppo"}, "'dataset' would be ignored by ppo"),
        ({"team_reward": "sum"}, "are the agents' mean"),
        ({"env": "tests.envs.stubs:Trio"}, "does not fit the dataset: its agent count is 3"),
    ],
)
def test_settings_that_do_not_suit_a_dataset_are_refused(two_step, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", {"algo": "qmix", "dataset": two_step}, **settings)
    assert not list(tmp_path.iterdir())


def test_a_bad_value_is_found_before_training_and_leaves_no_folder(two_step, tmp_path):
    path = shutil.copy(two_step, tmp_path / "d.h5")
    with h5py.File(path, "a") as file:
        file["reward"][499, 1] = np.nan
    with pytest.raises(InputError, match=r"'reward' holds NaN.*episode 499"):
        train(tmp_path / "run", SMALL, dataset=path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("env", [None, "CartPole-v1"])
def test_short_episodes_in_the_data_do_not_shorten_the_horizon(tmp_path, env):
    assert collect("random", tmp_path / "d.h5", 5, settings={"env": "CartPole-v1"}).length_mean < 100
    config = parse_config(Document({"algo": "dqn", "dataset": str(tmp_path / "d.h5"), "env": env}))
    config, spec = planning.plan(config)
    assert (spec.max_episode_steps, config.gamma) == (500, 0.99)


def test_data_with_no_known_time_limit_keeps_the_usual_discount(tmp_path):
    given = {"algo": "iql", "core": "gru", "dataset": str(write(tmp_path / "d.h5", pymarl()))}
    configs = [parse_config(Document(given | more)) for more in ({}, {"dataset_time_limit": 5})]
    assert [planning.plan(config)[0].gamma for config in configs] == [0.99, 0.9]
