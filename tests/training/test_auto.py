"""`algo: auto`: what it chooses, and that `check-env` and the docs say the same."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.algorithms import ALGORITHMS, parse_config
from marl.api.names import named
from marl.config.yaml_file import Document
from marl.evaluation.collection import collect
from marl.store.folder import RunFolder
from marl.training import auto
from marl.training.recipes import Facts
from marl_envs import TeamSpec
from tests.cli.test_cli import cli  # noqa: F401
from tests.envs import stubs
from tests.sweeps.conftest import cheap_iql, inline  # noqa: F401

ROOT = Path(__file__).parents[2]
PLANT = f"{ROOT}/examples/plants/maintenance.py:parallel_env"
RULE = f"{ROOT}/examples/plants/maintenance.py:rule"


def chosen(**settings):
    return auto.chosen(Document(named(settings)))[0].values


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"env": "fast/simple_spread"}, {"algo": "mappo", "core": "none"}),
        ({"env": "fast/simple_spread", "core": "gru"}, {"algo": "mappo", "core": "gru"}),
        ({"env": "fast/simple_spread", "mixer": "qmix"}, {"algo": "pqn", "mixer": "qmix"}),
        ({"env": "mpe/simple_spread"}, {"algo": "qmix"}),
        ({"env": stubs.Turns}, {"algo": "mappo"}),
        ({"env": "CartPole-v1"}, {"algo": "ppo"}),
        ({"env": "CartPole-v1", "steps": 20_000}, {"algo": "dqn", "steps_per_update": 4}),
        ({"env": "Pendulum-v1"}, {"algo": "sac"}),
        ({"env": "games/news_feed"}, {"algo": "rec_dqn"}),
        ({"env": PLANT}, {"algo": "ippo", "own_reward": 1}),
        ({"env": PLANT, "baseline": "random"}, {"algo": "ippo", "own_reward": 1}),
        ({"env": PLANT, "baseline": RULE, "from_baseline": "clone", "steps": 20_000}, {"algo": "ippo"}),
        ({"env": PLANT, "replay_from": "logs.h5"}, {"algo": "dqn", "own_reward": 1}),
        ({"env": PLANT, "steps": 20_000}, {"algo": "dqn", "own_reward": 1, "gamma": 0.97}),
        ({"env": PLANT, "baseline": RULE}, {"algo": "ippo"}),
        ({"env": PLANT, "baseline": RULE, "steps": 20_000}, {"algo": "dqn", "own_reward": 1}),
    ],
)
def test_the_choice_follows_the_task_and_keeps_what_was_given(settings, expected):
    assert expected.items() <= chosen(**settings).items()


def test_a_slow_env_gets_replay_unless_the_budget_is_given(monkeypatch):
    monkeypatch.setattr(auto, "SLOW_STEPS_PER_SECOND", 1e12)
    assert chosen(env="CartPole-v1")["algo"] == "dqn"
    assert chosen(env="CartPole-v1", steps=200_000)["algo"] == "ppo"


def test_logs_are_learnt_from_by_their_own_rewards_and_durations(tmp_path):
    collect("random", tmp_path / "plant.h5", 1, settings={"env": PLANT})
    assert {"algo": "icq", "own_reward": 1}.items() <= chosen(dataset=str(tmp_path / "plant.h5")).items()
    rows = [f"{t},1,{t % 2},1" for t in (0, 3, 4, 9, 11, 20)]
    (tmp_path / "events.csv").write_text("\n".join(["time,x,action,reward", *rows]))
    events = marl.import_dataset(tmp_path / "events.csv", tmp_path / "events.h5")
    assert {"algo": "icq", "elapsed": "dt", "typical_elapsed": 4}.items() <= chosen(dataset=events).items()


def test_logs_of_a_teams_reward_get_muon_and_one_step_targets(tmp_path):
    collect("random", tmp_path / "team.h5", 1, settings={"env": "games/two_step"})
    logs = str(tmp_path / "team.h5")
    expected = {"algo": "icq", "td_lambda": 0, "optimizer": {"name": "muon"}}
    assert expected.items() <= chosen(dataset=logs).items()
    assert chosen(dataset=logs, optimizer={"name": "adam"})["optimizer"] == {"name": "adam"}


def test_rewards_are_the_agents_own_only_if_they_mostly_differ():
    present = np.ones((20, 3), bool)
    assert auto.are_own(np.tile([1.0, 2, 2], (20, 1)), present)
    assert not auto.are_own(np.tile([2.0, 0, 0], (20, 1)), present)
    assert not auto.are_own(np.tile([2.0, 2, 0], (20, 1)), present & [True, True, False])
    assert not auto.are_own(np.ones((20, 3)) + np.eye(20, 3), present)


def all_recipes():
    choices = TeamSpec(agents=("a", "b"), obs_size=3, action_sizes=(3,))
    amounts = TeamSpec(agents=("a", "b"), obs_size=3, control_sizes=(1, 1))
    alone = [
        replace(spec, agents=("a",), groups=(), control_sizes=spec.control_sizes[:1])
        for spec in (choices, amounts)
    ]
    for spec in (choices, amounts, replace(choices, batched=True), *alone):
        for more in ({}, {"own_rewards": spec.n_agents > 1}, {"start": "rule"}, {"is_offline": True}):
            for steps in (20_000, 200_000):
                given = {"dataset": "logs.h5"} if more.get("is_offline") else {}
                facts = Facts(spec=spec, steps=steps, **more)
                yield spec, Document(given), auto.suitable(Document(given), facts)


def test_every_recipe_is_a_valid_config_and_every_first_choice_is_in_the_docs():
    page = (ROOT / "docs/choosing.md").read_text(encoding="utf-8")
    table = page.partition("| `auto` takes |")[2].partition("\n\n")[0]
    for spec, given, recipes in all_recipes():
        for recipe in recipes:
            parse_config(auto.beneath(given, recipe)).resolved(spec)
        assert re.search(f"`{recipes[0].algo}`", table)


@pytest.mark.usefixtures("inline")
def test_a_run_says_what_it_chose_as_check_env_does(cli, tmp_path, monkeypatch):  # noqa: F811
    from marl.runners import system
    from tests.linear import NumPyUpdater

    monkeypatch.setitem(ALGORITHMS, "dqn", ALGORITHMS["linear"])
    monkeypatch.setattr(system, "build_updater", lambda *given: NumPyUpdater(system.build_learner(*given)))
    task = ("CartPole-v1", "--steps", 100)
    advice = json.loads(cli("check-env", *task, "--json")[1])
    line = ("train", "--env", *task, "--set", "lr=1e-5", "--out", "run", "--resume")
    status, _, errors = cli(*line)
    assert status == 0 and advice["reason"] in errors
    config = dict(RunFolder(tmp_path / "run").config())
    assert config["algo"] == advice["recommended"] and advice["settings"].items() <= config.items()
    assert cli(*line)[0] == 0  # as after a requeue
    swept = marl.sweep(
        {"base": {"env": "CartPole-v1", "steps": 100, "lr": 1e-5}}, out="sweep", progress=False
    )
    assert RunFolder(swept.runs[0].path).config().algo == "dqn"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPole-v1", "algoo": "ppo"}, "Did you mean 'algo'"),
        ({"env": "CartPole-v1", "opt_weight": 1}, "no method for this task that takes opt_weight"),
        ({"env": "CartPole-v1", "learner": "mine.py:Mine"}, "by its name"),
        ({}, "No env is given"),
    ],
)
def test_what_auto_cannot_serve_is_refused(tmp_path, settings, message):
    with pytest.raises(marl.InputError, match=message):
        marl.train(out=tmp_path / "run", **settings)
