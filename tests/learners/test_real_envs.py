"""Other people's envs train by name, with no code."""

import sys

import pytest

import marl
from marl.cli import main

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("qmix", "mpe/simple_spread", []),
        ("linear", "mpe/simple_speaker_listener", []),
        ("linear", "mpe/simple_reference", []),
        ("linear", "mpe/simple_formation", []),
        ("linear", "mpe/collect_treasure", []),
        ("linear", "mpe/simple_line", []),
        ("qmix", "classic/hanabi", []),
        ("linear", "lbforaging:Foraging-8x8-2p-2f-coop-v3", []),
        ("linear", "rware:rware-tiny-2ag-v2", []),
        ("linear", "gym:CartPole-v1", []),
        ("ppo", "MinAtar/Breakout-v1", []),
        ("linear", "examples/warehouse.py:make_env", []),
        pytest.param("qmix", "sisl/pursuit", ["max_episode_steps=50"], marks=SLOW),
        pytest.param("qmix", "butterfly/cooperative_pong", ["max_episode_steps=50"], marks=SLOW),
        pytest.param("qmix", "butterfly/knights_archers_zombies", [], marks=SLOW),
        pytest.param("mappo", "sisl/multiwalker", [], marks=SLOW),
        pytest.param("dqn", "ALE/Pong-v5", [], marks=SLOW),
    ],
)
def test_it_trains_from_the_command_line(algo, env, settings, tmp_path, monkeypatch, linear):
    flags = [word for setting in [*settings, "eval_every=0", "lr=1e-4"] for word in ("--set", setting)]
    monkeypatch.setattr(
        sys,
        "argv",
        ["marl-run", "train", "--algo", algo, "--env", env, "--steps", "150", "--out", str(tmp_path), *flags],
    )
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0
    *_, trained, evaluated = marl.Run(tmp_path).metrics()
    losses = [row["loss"] for row in marl.Run(tmp_path).metrics() if "loss" in row]
    assert trained["step"] == 150 and len(set(losses)) > 1
    again = marl.Run(tmp_path).evaluate(evaluated["eval_episodes"], checkpoint="last")
    assert evaluated["eval_return_mean"] == again.return_mean


@SLOW
@pytest.mark.parametrize("name", ["dqn_atari", "ppo_atari", "impala_atari"])
def test_the_atari_configs_run(name, tmp_path):
    short = {"warmup_steps": 100} if name == "dqn_atari" else {"rollout_steps": 20}
    run = marl.train(
        name,
        out=tmp_path,
        steps=200,
        num_envs=2,
        max_episode_steps=60,
        eval_episodes=1,
        eval_every=0,
        **short,
    )
    assert run.metrics()[-1]["updates"] > 0
