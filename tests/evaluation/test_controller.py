"""A user's rule plays, fills a dataset, and is cloned."""

import json

import h5py
import numpy as np
import pytest

import marl
from marl.evaluation.collection import collect
from marl.evaluation.scoring import evaluate, evaluate_rival
from marl.evaluation.verdict import paired_gain
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.cli.test_cli import cli  # noqa: F401
from tests.envs import stubs
from tests.runs import LINEAR, rows, train
from tests.support import PAIR, make_config

HERE, LARGEST = "tests.evaluation.test_controller", {"env": "tests.envs.stubs:Largest"}


def best(observation):
    return 1 + observation["entities"][:, 1].argmax()


def copy(row):
    return row[:3].argmax()


def always_nine(observation):
    return 9


def always_one(observation):
    return 1


def test_it_gets_the_envs_own_observation_or_a_batched_envs_row():
    assert evaluate(f"{HERE}:best", 3, settings=LARGEST).return_mean == 4
    assert evaluate(f"{HERE}:copy", 3, settings={"env": "tests.tasks:Copy"}).return_mean == 6


@pytest.mark.parametrize(
    ("name", "message"), [("always_nine", "action 9 of agent 'agent_0'"), ("copy", "failed.*")]
)
def test_its_faults_are_named(name, message):
    with pytest.raises(marl.EnvError, match=message):
        evaluate(f"{HERE}:{name}", 1, settings=LARGEST)


def test_a_comparison_pairs_the_episodes(cli):  # noqa: F811
    flags = ["--env", LARGEST["env"], "--episodes", 9, "--seed", 3, "--against", f"{HERE}:always_one"]
    rival = evaluate(f"{HERE}:always_one", 9, 3, settings=LARGEST)
    gains = 4 - np.array(rival.returns)
    half = 2.306 * gains.std(ddof=1) / 3  # Student's t with 8 degrees of freedom
    found = json.loads(cli("eval", f"{HERE}:best", *flags, "--json")[1])["against"]
    low, high = found.pop("interval")
    paired = paired_gain([4] * 9, rival.returns)
    assert (low, high) == pytest.approx((paired.low, paired.high))
    assert low < gains.mean() - half and gains.mean() + half < high  # these gains have a long tail
    wanted = {"return_mean": rival.return_mean, "gain": gains.mean(), "better": (gains > 0).sum(), "worse": 0}
    assert {key: found[key] for key in wanted} == pytest.approx(wanted) and half > 0
    assert f"Gain {gains.mean():+.4g} (95% interval" in cli("eval", f"{HERE}:best", *flags)[1]


def test_a_rival_plays_the_runs_own_env_and_the_episodes_of_its_best_checkpoint(tmp_path):
    settings = LARGEST | {"team_reward": "mean", "max_episode_steps": 1}
    run = marl.train(
        algo="iql", core="none", steps=4, eval_episodes=2, out=tmp_path, progress=False, **settings
    )
    rival = evaluate_rival(f"{HERE}:always_one", str(run.path), 20, 0, "best", {})
    assert rival.returns == evaluate(f"{HERE}:always_one", 22, settings=settings).returns[2:]


def test_it_plays_the_opponents(tmp_path, linear):
    sides = {"env": "tests.envs.stubs:Largest", "team": "agent_0", "steps": 10}
    assert rows(train(tmp_path / "a", LINEAR, opponents=f"{HERE}:best", **sides))[-1]["step"] == 10
    with pytest.raises(marl.EnvError, match="action 9 of agent 'agent_1'"):
        train(tmp_path / "b", LINEAR, opponents=f"{HERE}:always_nine", **sides)


def logs(env, seed):
    episode = {"observations": [env.reset(seed=seed)[0]], "actions": [], "rewards": []}
    while env.agents:
        episode["actions"].append(dict.fromkeys(env.agents, 1))
        observations, rewards, *_ = env.step(episode["actions"][-1])
        episode["observations"].append(
            {agent: observations[agent] for agent in env.names if env.present(agent)}
        )
        episode["rewards"].append(rewards)
    return episode


def test_written_logs_are_what_collect_would_have_stored(tmp_path, monkeypatch):
    seeds, reset = [], stubs.Stub.reset
    monkeypatch.setattr(
        stubs.Stub, "reset", lambda self, seed=None, **_: seeds.append(seed) or reset(self, seed)
    )
    collect(f"{HERE}:always_one", tmp_path / "a.h5", 1, settings={"env": "tests.envs.stubs:LeaverJoiner"})
    marl.write_dataset(tmp_path / "b.h5", [logs(stubs.LeaverJoiner(), seeds[-1])], env=stubs.LeaverJoiner)
    with h5py.File(tmp_path / "a.h5") as collected, h5py.File(tmp_path / "b.h5") as written:
        np.testing.assert_equal(
            {k: v[:] for k, v in written.items()}, {k: v[:] for k, v in collected.items()}
        )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda episode: episode["observations"].pop(), "one observation more"),
        (lambda episode: episode.update(reward=episode.pop("rewards")), "Did you mean 'rewards'"),
        (lambda episode: episode["actions"][2].update(agent_1=7), "Episode 0, step 2"),
        (lambda episode: episode["actions"][2].pop("agent_1"), "'agent_1' has an observation, and no action"),
        (lambda episode: episode["observations"][1]["agent_0"].fill(np.nan), "step 1.*NaN"),
    ],
)
def test_bad_logs_are_refused_with_their_place(spoil, message, tmp_path):
    spoil(episode := logs(stubs.Stub(), 0))
    with pytest.raises(marl.InputError, match=message):
        marl.write_dataset(tmp_path / "data.h5", [episode], env=stubs.Stub)
    assert not list(tmp_path.iterdir())


def test_a_clone_has_the_datas_action_frequencies_and_starts_ppo_unharmed(tmp_path):
    with open_env(EnvConfig("games/climbing"), 1) as env:
        names = env.spec.agents
    seen = [dict.fromkeys(names, np.ones(env.spec.obs_size, np.float32))] * 2
    joints = [(0, 2)] * 6 + [(1, 2)] * 3 + [(2, 1)]
    episodes = [
        {"observations": seen, "actions": [dict(zip(names, j, strict=True))], "rewards": [0]} for j in joints
    ]
    marl.write_dataset(tmp_path / "data.h5", episodes, env="games/climbing")
    small = {"env": "games/climbing", "eval_every": 0, "progress": False}
    clone = marl.train(algo="bc", dataset=tmp_path / "data.h5", steps=1000, out=tmp_path / "bc", **small)
    policy = marl.load_policy(clone, sample=True, seed=0)
    draws = np.array([[*policy.act(seen[0]).values()] for _ in range(600)])
    np.testing.assert_allclose(np.eye(3)[draws].mean(axis=0), [[0.6, 0.3, 0.1], [0, 0.1, 0.9]], atol=0.05)

    settings = {"init_from": clone, "init_only": "agent", "steps": 5, "critic_head_start": 5, "eager": True}
    warm = marl.train(algo="mappo", epochs=1, out=tmp_path / "warm", **small | settings)
    ours, theirs = (np.load(run.export(tmp_path / f"{run.path.name}.npz")) for run in (warm, clone))
    assert rows(warm)[-1]["updates"] == 1
    np.testing.assert_array_equal(ours["agent/towers/0/head/kernel"], theirs["agent/towers/0/head/kernel"])


def test_a_warm_start_explores_little_and_its_rate_rises_after_the_critics_head_start():
    config = make_config(algo="mappo", steps=1000, init_from="run").resolved(PAIR)
    assert config.critic_head_start == 100
    assert [config.lr_schedule.at(step, 1000) for step in (50, 100, 200, 1000)] == [1, 0, 0.3, 0]
    assert make_config(algo="iql", init_from="run").resolved(PAIR).epsilon.peak == 0.05
    assert make_config(algo="iql", init_from="run", epsilon={"start": 0.5}).resolved(PAIR).epsilon.peak == 0.5
