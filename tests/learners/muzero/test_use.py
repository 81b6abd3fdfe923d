"""MuZero through the product: settings, spaces, policies, exports and a loop of one's own."""

import json
from dataclasses import replace

import numpy as np
import pytest

import marl
from marl.agents import ActorSpec, TreeSearch
from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.model import NetworkModel
from marl.algorithms import check_fit
from marl.batch import step_bytes
from marl.evaluation.collection import collect
from marl.evaluation.scoring import evaluate
from marl.runners.system import build_network
from marl_envs.spec import allocate
from tests.api.test_agent import cartpole_agent, drive
from tests.envs import stubs
from tests.exports.test_exports import normed, untrained
from tests.runs import python
from tests.support import PAIR, make_config

SHORT = {"algo": "muzero", "steps": 120, "num_envs": 4, "hidden_size": 8, "batch_size": 8, "progress": False}


@pytest.mark.parametrize("key", ["core", "sharing", "last_action", "window", "dataset", "td_lambda"])
def test_keys_that_it_would_ignore_are_refused(key):
    with pytest.raises(marl.InputError, match=f"'{key}' would be ignored by muzero.*use one of: iql"):
        make_config(algo="muzero", **{key: 1})


def test_too_many_joint_actions_are_refused():
    check_fit(make_config(algo="muzero"), replace(PAIR, action_sizes=(32,)))
    with pytest.raises(marl.InputError, match=r"1,089 joint actions.*at most 1,024. Use one of: iql"):
        check_fit(make_config(algo="muzero"), replace(PAIR, action_sizes=(33,)))


def test_the_size_of_replay_counts_the_stored_visits():
    assert make_config(algo="muzero").step_bytes(PAIR) == step_bytes(PAIR) + 9 * 4


def test_an_actor_needs_only_the_network_and_names_a_diverged_model():
    config, rows = make_config(algo="muzero", hidden_size=8), np.arange(2)
    config = config.resolved(PAIR)
    network, rng = build_network(config, PAIR), np.random.default_rng(0)
    explorer = Explorer(PAIR, config.epsilon, config.exploration, 2, config.steps, rng)
    agent = TeamAgent(TreeSearch(ActorSpec(PAIR, NetworkModel(network), config, explorer)), 2)
    seen = allocate(PAIR.observation_layout(), 2)
    seen["legal"][:, :, 2] = True
    chosen = agent.act(rows, seen)
    assert (chosen["actions"] == 2).all()
    assert chosen["policy"].tolist() == [[0] * 8 + [1]] * 2
    for head in (network.prediction.policy, network.dynamics.reward):
        head.bias.assign(head.bias * np.nan)
        with pytest.raises(marl.RunError, match=r"NaN.*for the team"):
            agent.act(rows, seen)
        head.bias.assign(np.zeros(head.bias.shape))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return marl.train(env=stubs.LeaverJoiner, out=folder, **SHORT, search={"simulations": 4}, eval_every=0)


@pytest.fixture(scope="module")
def onnx(run, tmp_path_factory):
    return run.export(tmp_path_factory.mktemp("export") / "policy.onnx")


@pytest.mark.slow
def test_a_policy_needs_every_agent_that_training_never_lost(run, onnx):
    seen = np.zeros(2, np.float32)
    for policy in map(marl.load_policy, (run, onnx)):
        assert set(policy.act({"stayer": seen, "leaver": seen})) == {"stayer", "leaver"}
        with pytest.raises(marl.InputError, match=r"whole team, but the observations lack stayer"):
            policy.act({"leaver": seen})
        assert set(policy.act({"stayer": None, "leaver": seen})) == {"leaver"}


@pytest.mark.slow
def test_onnx_searches_in_a_fresh_process_without_tensorflow(run, onnx):
    script = (
        "import sys, marl; policy = marl.load_policy(sys.argv[1], sample=True, seed=1); "
        "print([policy.act({'stayer': [0, 0]}) for _ in range(20)], 'tensorflow' in sys.modules)"
    )
    policy = marl.load_policy(run, sample=True, seed=1)
    drawn = [policy.act({"stayer": [0, 0]}) for _ in range(20)]
    assert len({actions["stayer"] for actions in drawn}) > 1
    assert python("-c", script, onnx).stdout == f"{drawn} False\n"
    described = json.loads(onnx.with_suffix(".json").read_text())["functions"]
    assert {name: [set(entry["inputs"]), set(entry["outputs"])] for name, entry in described.items()} == {
        "initial_inference": [{"obs", "alive"}, {"root_hidden", "root_logits", "root_value"}],
        "recurrent_inference": [{"hidden", "action"}, {"next_hidden", "next_logits", "next_value", "reward"}],
    }


@pytest.mark.slow
def test_it_collects_episodes(onnx, tmp_path):
    env = {"env": "tests.envs.stubs:LeaverJoiner"}
    assert collect(onnx, tmp_path / "episodes.h5", 3, epsilon=0.5, settings=env).returns == (18, 18, 18)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"), [("DictObs", {}), ("Turns", {"encoder": normed}), ("SoloGymnasium", {"layers": 2})]
)
def test_images_masks_and_turns_export(env, settings, tmp_path):
    run = untrained(tmp_path / "run", env, algo="muzero", **settings)
    for kind in ("savedmodel", "onnx"):
        path = run.export(tmp_path / kind, kind)
        for sample in (False, True):
            played = evaluate(path, 4, sample=sample, settings={"env": f"tests.envs.stubs:{env}"})
            assert played.returns == run.evaluate(4, sample=sample).returns


@pytest.mark.slow
@pytest.mark.parametrize(("env", "best"), [(stubs.Unlike, 10), (stubs.Turns, 6)])
def test_it_learns_with_unlike_and_waiting_agents_and_starts_another_run(env, best, tmp_path):
    settings = SHORT | {"env": env, "hidden_size": 32, "batch_size": 64, "num_envs": 10, "eval_every": 0}
    run = marl.train(out=tmp_path / "a", **settings | {"steps": 1500})
    assert run.evaluate(10).return_mean == best
    assert marl.train(out=tmp_path / "b", **settings, init_from=run, lr=0).evaluate(10).return_mean == best


@pytest.mark.slow
def test_it_trains_on_images_in_parts(tmp_path):
    losses = [
        row["loss"] for row in marl.train(env=stubs.DictObs, out=tmp_path, **SHORT).metrics() if "loss" in row
    ]
    assert losses[-1] < losses[0]


@pytest.mark.slow
def test_a_saved_agent_goes_on_exactly(tmp_path):
    agent, env = cartpole_agent("muzero", batch_size=8, search={"simulations": 4})
    drive(agent, env, 80)
    agent.save(tmp_path / "agent")
    loaded = marl.Agent.load(tmp_path / "agent")
    assert loaded.act(np.zeros(4), deterministic=True) == agent.policy().act(np.zeros(4))
    assert drive(agent, env, 40, seed=1) == drive(loaded, env, 40, seed=1)
    np.testing.assert_equal(agent.get_weights(), loaded.get_weights())
    for _ in range(3):
        agent.act(np.zeros(4))
        agent.observe(np.zeros(4), 1)
    assert agent.update(per_instance=True)["losses"].shape == (8,)


@pytest.mark.slow
def test_it_finds_the_optimum_of_the_two_step_game(tmp_path):
    run = marl.train(algo="muzero", env="games/two_step", team_reward="mean", steps=6000, out=tmp_path)
    assert run.evaluate(100).return_mean == 8
