"""What an actor keeps reaches a real network, a dataset, Ray, an Agent, a policy and an export."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces

import marl
from examples.roles import Roles
from marl import InputError
from marl.agents import Actor
from marl.evaluation.collection import collect
from tests.exports.test_serving import ONLY
from tests.runners.ray.support import finish, make_remote
from tests.runs import ROOT, TINY, UNEVEN, checkpoints, outcome, python, resume, train

COUNTS = ROOT / "examples/counts.py"
OBSERVED = np.random.default_rng(0).random((12, 2, 2), np.float32)
PROGRAM = """
import json, marl, numpy as np
policy = marl.load_policy(sys.argv[1])
steps = np.float32(json.loads(sys.argv[2]))
print([[int(a) for a in policy.act(dict(zip(policy.agents, x))).values()] for x in steps])
"""


class Latent(Actor):
    def begin(self, rng):
        return {"z": np.tile(10 * rng.normal(size=4), (self.spec.n_agents, 1))}

    def records(self):
        return super().records() | {"first_z": ()}

    def explore(self, scores, legal, rng):
        self.record("first_z", self.inputs["z"][:, 0, 0])
        return super().explore(scores, legal, rng)


def played(policy, apart=False):
    """Each step's actions and kept arrays. With `apart`, each agent has a call of its own."""
    actions, kept = [], []
    for step in OBSERVED:
        named = dict(zip(policy.agents, step, strict=True))
        calls = [{name: x} for name, x in named.items()] if apart else [named]
        actions.append([int(a) for call in calls for a in policy.act(call).values()])
        kept.append(policy._agent.carried[next(iter(policy._agent.kept.values()))][0].tolist())
    return actions, kept


def assert_resumes_exactly(run, folder):
    copy = shutil.copytree(run, folder / "copy")
    checkpoints(copy)[0].unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    resume(copy)
    assert outcome(copy) == outcome(run)


@pytest.fixture(scope="module")
def roles(tmp_path_factory):
    """A run whose actor's file is gone."""
    folder = tmp_path_factory.mktemp("roles")
    file = Path(shutil.copy(ROOT / "examples/roles.py", folder))
    run = train(folder / "run", actor=f"{file}:Roles", actor_args={"every": 3}, steps=200, algo="vdn")
    file.unlink()
    return run


def test_a_policy_keeps_each_role_for_k_steps_however_it_is_called(roles):
    actions, kept = played(marl.load_policy(roles))
    assert all(kept[t] == kept[t - t % 3] for t in range(len(kept))) and len(set(map(str, kept))) > 1
    assert played(marl.load_policy(roles), apart=True) == (actions, kept)


def test_an_export_runs_the_actors_code_only_if_that_is_named(roles, tmp_path):
    roles.export(tmp_path / "policy.onnx")
    with pytest.raises(InputError, match=r"runs no code. Read .*policy\.actor\.py"):
        marl.load_policy(tmp_path / "policy.onnx")
    done = python("-c", ONLY + PROGRAM, tmp_path / "policy.actor.py", OBSERVED.tolist())
    assert (done.stderr, json.loads(done.stdout)) == ("", played(marl.load_policy(roles))[0])


def test_a_dataset_holds_the_kept_arrays_and_one_without_them_is_refused(roles, tmp_path):
    collect(roles.path, tmp_path / "roles.h5", episodes=8, epsilon=0.5)
    with h5py.File(tmp_path / "roles.h5") as file:
        role, mask = file["extras__role"][:], file["mask"][:]
    assert (role[:, 1:].sum(-1)[mask] == 1).all() and (role[:, 0] == role[:, 2]).all()
    for actor, args, name in ((Latent, {}, "z"), (Roles, {"roles": 5}, "role")):
        with pytest.raises(InputError, match=f"does not hold the actor's '{name}'"):
            train(
                tmp_path / "run", {"algo": "bc"}, dataset=tmp_path / "roles.h5", actor=actor, actor_args=args
            )


def test_an_agent_saves_its_latent_and_exports_the_draws_as_data(tmp_path):
    team = {"agents": ["a", "b"], "hidden_size": 8, "actor": Latent}
    agent = marl.Agent("ippo", spaces.Box(0, 1, (2,)), spaces.Discrete(5), **team)
    first, second = (dict(zip("ab", x, strict=True)) for x in OBSERVED[:2])
    agent.act(first)
    agent.observe(second, 1.0)
    agent.save(tmp_path / "saved")
    recorded = agent._player.recorder.state()["open"]
    assert recorded["first_z"].item() == recorded["extras__z"][0, 1, 1, 0] != 0
    np.testing.assert_equal(marl.Agent.load(tmp_path / "saved")._actor.state(), agent._actor.state())

    own, exported = agent.policy(), marl.load_policy(agent.export(tmp_path / "policy.onnx"))
    episodes = [[policy.reset() or played(policy) for _ in range(4)] for policy in (own, exported)]
    assert episodes[0] == episodes[1] and len({str(actions) for actions, _ in episodes[0]}) > 1
    assert not list(tmp_path.glob("*.py"))


@pytest.mark.slow
def test_roles_resume_exactly(roles, tmp_path):
    assert_resumes_exactly(roles.path, tmp_path)


@pytest.mark.slow
def test_kept_and_recorded_arrays_come_back_from_rays_actors(tmp_path):
    runner, _ = make_remote(tmp_path, algo="mappo", actor=Latent, env=UNEVEN, steps=40, actors=2, num_envs=2)
    finish(runner, 40)
    batch = runner.latest
    np.testing.assert_array_equal(batch["first_z"], batch["extras__z"][:, :-1, 0, 0] * batch["mask"])
    assert runner.learning.updates and batch["first_z"].any()


@pytest.mark.slow
def test_a_run_on_anothers_replay_gets_both_kinds_and_an_own_network_reads_them(tmp_path):
    from marl.learners import QLearner

    class Reading(QLearner):
        def loss(self, batch):
            self.log("mismatch", abs(batch["first_z"] - batch["z"][:, :-1, 0, 0]))
            self.log("size", abs(batch["first_z"]))
            return super().loss(batch)

    online = train(tmp_path / "online", algo="iql", actor=Latent, steps=100, buffer_episodes=100, eager=True)
    settings = {"algo": "iql", "steps": 40, "hidden_size": 8, "batch_size": 4, "eager": True, "actor": Latent}
    network = f"{ROOT}/examples/my_network.py:Talk"
    run = train(tmp_path / "offline", settings, dataset=online.path, learner=Reading, network=network)
    last = [row for row in run.metrics() if "size" in row][-1]
    assert last["mismatch"] == 0 and last["size"] > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"algo": f"{ROOT}/examples/maven.py", "env": "games/multi_step"},
        {"algo": "iql", "actor": f"{ROOT}/examples/boltzmann.py:Boltzmann"},
        {"algo": "vdn", "actor": f"{COUNTS}:Counting", "learner": f"{COUNTS}:Seeking"},
    ],
    ids=["maven", "boltzmann", "counts"],
)
def test_an_example_resumes_exactly_and_its_export_scores_as_it_does(settings, tmp_path):
    run = train(tmp_path / "run", steps=200, **settings)
    assert_resumes_exactly(run.path, tmp_path)
    env = (TINY | settings)["env"]
    export = run.export(tmp_path / "policy.onnx")
    scores = [marl.evaluate(x, env=env, episodes=8) for x in (run, next(tmp_path.glob("*.actor.py"), export))]
    np.testing.assert_array_equal(scores[0].returns, scores[1].returns)
