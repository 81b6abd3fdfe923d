"""Small tasks that each need one feature to be right."""

import json

import h5py
import pytest

import marl
from tests.envs import stubs
from tests.tasks import Copy, Recall

SMALL = {
    "hidden_size": 16,
    "lr": 0.01,
    "batch_splits": 1,
    "steps": 1500,
    "num_envs": 4,
    "eval_every": 0,
    "checkpoint_every": 0,
}


@pytest.fixture
def train(tmp_path_factory):
    return lambda **settings: marl.train(
        out=tmp_path_factory.mktemp("run"), progress=False, **SMALL | settings
    )


def rows_with(run, key):
    return [row[key] for row in run.metrics() if key in row]


@pytest.mark.parametrize(("algo", "score"), [("qmix", 8), ("vdn", 7)])
def test_the_two_step_game_under_uniform_exploration(tmp_path, algo, score):
    settings = {"team_reward": "mean", "td_lambda": 0, "gamma": 0.99, "epsilon": {"end": 1}, "eval_every": 0}
    settings |= {"num_envs": 20, "batch_splits": 1, "hidden_size": 16, "steps_per_update": 8, "lr": 0.005}
    assert (
        marl.train(algo=algo, env="games/two_step", steps=6000, out=tmp_path, **settings)
        .evaluate(4)
        .return_mean
        == score
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "iql"},
        {"algo": "iql", "window": 1, "burn_in": 3, "td_lambda": 0},
        {"algo": "ppo", "core": "lstm", "core_layers": 2, "steps": 6000, "lr": 0.003},
    ],
    ids=str,
)
def test_a_recurrent_agent_remembers_a_cue(train, settings):
    assert train(env=Recall, **settings).evaluate(100).return_mean == 1


def test_a_feed_forward_agent_does_not(train):
    assert 0.3 < train(algo="iql", env=Recall, core="none").evaluate(100).return_mean < 0.7


@pytest.mark.parametrize(
    "settings",
    [
        {
            "n_step": 2,
            "dueling": True,
            "huber": 1,
            "double_q": False,
            "target": {"every": 10},
            "grad_clip_by": "variable",
        },
        {
            "optimizer": {"name": "rmsprop", "centred": True, "momentum": 0.5},
            "lr": 2e-3,
            "priorities": {"alpha": 0.6},
        },
        {
            "epsilon": {"start": 0, "end": 0},
            "exploration": {"parameter_noise": {"start": 0.5, "end": 0.1}},
            "sharing": "none",
        },
    ],
    ids=["targets", "rmsprop-priorities", "parameter-noise"],
)
def test_qmix_learns_with_its_other_settings(train, settings):
    assert train(algo="qmix", env=Copy, **settings).evaluate(12).return_mean == 6


@pytest.mark.parametrize(
    ("algo", "env", "settings", "least"),
    [
        ("qmix", stubs.Unlike, {"sharing": "groups"}, 10),
        ("mappo", stubs.Unlike, {"lag": 1}, 10),
        ("qmix", stubs.DictObs, {"batch_size": 4, "steps": 1000}, 10),
        (
            "impala",
            stubs.DictObs,
            {"env_args": {"mask_in": "info"}, "steps": 3000, "lr": 0.003, "gamma": 0},
            10,
        ),
        ("vdn", stubs.MultiDiscreteActions, {}, 10),
        ("ippo", stubs.BoxActions, {"lr": 0.003, "gamma": 0}, -1),
        ("a2c", stubs.DictActions, {"n_step": 2, "gamma": 0.5, "steps": 5000}, 19),
    ],
)
def test_spaces_and_teams(train, algo, env, settings, least):
    assert train(algo=algo, env=env, **settings).evaluate(10).return_mean >= least


def test_images_stay_bytes_in_replay(train):
    (shard, *_) = (train(algo="iql", env=stubs.DictObs, steps=40).path / "replay").glob("*.h5")
    with h5py.File(shard) as file:
        assert file["obs_image0"].dtype == "uint8" and file["obs_image0"][:].max() == 255


@pytest.mark.parametrize("algo", ["qmix", pytest.param("iql", marks=pytest.mark.slow), "mappo"])
def test_players_who_take_turns_learn_to_copy_the_cue(train, algo):
    result = train(algo=algo, env=stubs.Turns).evaluate(10)
    assert result.return_mean == result.length_mean


@pytest.mark.parametrize("algo", ["qmix", "mappo"])
def test_agents_that_leave_and_join(train, algo):
    run = train(algo=algo, env=stubs.LeaverJoiner, steps=300, gamma=0)
    assert set(rows_with(run, "return_mean")) == {5 + (1 + 10) + 2}
    key = "q_mean" if algo == "qmix" else "value_mean"
    assert rows_with(run, key)[-1] == pytest.approx(18 / 5, rel=0.15)  # the mean reward of a step


@pytest.mark.parametrize(("rule", "total"), [("sum", 15), ("mean", 5)])
def test_reported_returns_follow_the_reward_rule_and_no_scaling(train, linear, rule, total):
    run = train(algo="linear", env=stubs.Trio, team_reward=rule, steps=50, reward={"scale": 0.1})
    assert set(rows_with(run, "return_mean") + rows_with(run, "eval_return_mean")) == {total}
    assert set(rows_with(run, "length_mean") + rows_with(run, "eval_length_mean")) == {5}
    assert json.loads((run.path / "run.json").read_text())["state_source"] == "observations"


def test_a_marker_in_the_state_alone_reaches_the_mixer(train):
    with_state, without = (train(algo=algo, env=stubs.StateMarker, gamma=0) for algo in ("qmix", "vdn"))
    assert rows_with(with_state, "td_error")[-1] < 0.1 < 0.9 < rows_with(without, "td_error")[-1]
    assert json.loads((with_state.path / "run.json").read_text())["state_source"] == "env"


def test_metrics_from_info_are_logged_and_workers_change_no_result(train, linear):
    runs = [
        train(algo="linear", lr=1e-3, env="tests.envs.stubs:Skirmish", steps=400, num_envs=4, workers=n)
        for n in (0, 2)
    ]
    first, second = (
        [{k: v for k, v in row.items() if "second" not in k} for row in run.metrics()] for run in runs
    )
    assert first == second
    assert 0 < max(rows_with(runs[0], "info_battle_won")) <= 1


@pytest.mark.parametrize("algo", ["dqn", pytest.param("ppo", marks=pytest.mark.slow)])
def test_a_team_of_one_and_a_gymnasium_env_give_identical_runs(train, algo):
    runs = [train(algo=algo, env=env, steps=200) for env in (stubs.Solo, stubs.SoloGymnasium)]
    first, second = (
        [{k: v for k, v in row.items() if "second" not in k} for row in run.metrics()] for run in runs
    )
    assert first == second
    assert len(set(rows_with(runs[0], "loss"))) > 5


def test_opponents_can_be_a_saved_policy(train, linear):
    """The opponent has learnt to take its last action, and the team is paid whenever it does."""
    rival = train(algo="linear", env=stubs.Unlike, team="listener_0", steps=200, lr=1e-3)
    settings = {"algo": "linear", "env": stubs.PaidByRival, "team": "speaker_0", "steps": 20, "lr": 1e-3}
    against_saved, against_random = train(opponents=rival.path, **settings), train(**settings)
    assert marl.load_policy(against_saved).agents == ("speaker_0",)
    assert against_saved.evaluate(20).return_mean == 5 > 2 * against_random.evaluate(20).return_mean
