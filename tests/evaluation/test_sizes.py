"""A policy plays with other numbers of agents and entities where its weights allow that."""

import csv

import numpy as np
import pytest

import marl
from marl.evaluation.scoring import evaluate
from marl.store.checkpoints import Checkpoints
from tests.envs.stubs import Largest

ENV = "tests.envs.stubs:Largest"
SMALL = {"env": ENV, "hidden_size": 8, "batch_splits": 1, "eval_every": 0, "progress": False, "workers": 0}
UNTRAINED = SMALL | {"steps": 2, "warmup_steps": 9}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("attention") / "run"
    run = marl.train(algo="vdn", network="attention", steps=1000, lr=0.01, out=out, **SMALL)
    run.export(out.with_name("policy.onnx"))
    return run


def play(policy, env):
    (observations, infos), total = env.reset(seed=0), 0
    policy.reset()
    while env.agents:
        observations, rewards, *_, infos = env.step(policy.act(observations, infos))
        total += sum(rewards.values())
    return total


@pytest.mark.parametrize("source", ["run", "policy.onnx"])
def test_attention_plays_its_best_in_a_larger_team_with_more_entities_and_new_names(run, source):
    path, sizes = run.path.with_name(source), {"n": 4, "k": 5, "prefix": "robot"}
    assert evaluate(path, 4, settings={"env": ENV, "env_args": sizes}).return_mean == 8
    assert play(marl.load_policy(path), Largest(**sizes)) == 8


@pytest.mark.parametrize(
    ("settings", "sizes", "tie"),
    [
        ({}, {"n": 3}, "agent_id: true"),
        ({"sharing": "none"}, {"n": 3}, "sharing: none"),
        ({"agent_id": False}, {"k": 4}, "observation size"),
    ],
)
def test_the_setting_that_ties_a_policy_to_its_size_is_named(settings, sizes, tie, tmp_path):
    run = marl.train(algo="iql", out=tmp_path, **UNTRAINED | settings)
    with pytest.raises(marl.InputError, match=tie):
        evaluate(run.path, 1, settings={"env_args": sizes})


def test_renamed_agents_are_refused_where_the_policy_goes_by_their_ids(tmp_path):
    run = marl.train(algo="iql", out=tmp_path, **UNTRAINED)
    with pytest.raises(marl.InputError, match="agent_id: true"):
        evaluate(run.path, 1, settings={"env_args": {"prefix": "robot"}})
    with pytest.raises(marl.EnvError, match="robot_0"):
        marl.load_policy(run).act(Largest(prefix="robot").reset(seed=0)[0])


def test_the_default_network_without_ids_takes_any_team(tmp_path):
    run = marl.train(algo="iql", agent_id=False, out=tmp_path, **UNTRAINED)
    assert marl.load_policy(run).act(Largest(n=5).reset(seed=0)[0]).keys() == set(Largest(n=5).names)


def test_init_only_carries_the_agents_to_another_size_and_mixer(run, tmp_path):
    settings = UNTRAINED | {"algo": "qmix", "env_args": {"n": 3, "k": 4}, "init_from": run}
    with pytest.raises(marl.InputError, match="do not fit"):
        marl.train(out=tmp_path / "whole", network="attention", **settings)
    warm = marl.train(out=tmp_path / "warm", init_only="agent", **settings)
    assert warm.metrics()[0]["eval_return_mean"] == 6
    assert any(name.startswith("mixer/") for name in Checkpoints(warm.path / "checkpoints").weights()[0])


def test_credit_is_written_as_csv(run, tmp_path):
    run.evaluate(1, credit=tmp_path / "credit.csv")
    rows = list(csv.DictReader((tmp_path / "credit.csv").read_text().splitlines()))
    assert [(row["step"], row["agent"]) for row in rows] == [(t, f"agent_{i}") for t in "01" for i in "01"]
    np.testing.assert_allclose([float(row["q"]) for row in rows], run.trace().values.ravel(), rtol=1e-6)
    assert {row["weight"] for row in rows} == {"1"}
