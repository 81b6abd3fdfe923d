"""A number that is declared once reaches the learner, by every way that experience can take."""

import numpy as np
import pytest

import marl
from marl.evaluation.collection import collect
from marl.update.updater import example_batch
from tests.envs.loads import LOADS, SHIFT_ENDS, Loads, ShortShift
from tests.linear import NumPyUpdater
from tests.runners.ray.support import finish, make_remote
from tests.runs import resume, train
from tests.support import make_learner

ENV = "tests.envs.loads:Loads"
RUN = {"algo": "linear", "steps": 100, "batch_size": 2, "record_info": ["load"]}
ONLINE = RUN | {"env": ENV, "num_envs": 2, "rollout_steps": 5, "workers": 0}


@pytest.fixture
def batches(linear, monkeypatch):
    """The batches that `linear` is updated on."""
    seen = []
    update = NumPyUpdater.update

    def spy(self, batch, rates, progress):
        seen.append(batch)
        return update(self, batch, rates, progress)

    monkeypatch.setattr(NumPyUpdater, "update", spy)
    return seen


def assert_loads(batches):
    assert batches
    for batch in batches:
        assert batch["info/load"].dtype == np.float32
        assert batch["info/load"].tolist() == [LOADS] * len(batch["mask"])


def logged(env):
    """One episode of a PettingZoo env, as `write_dataset` takes it."""
    observations, infos = env.reset(seed=0)
    episode = {"observations": [observations], "infos": [infos]}
    while env.agents:
        actions = dict.fromkeys(env.agents, 0)
        keys = ("actions", "observations", "rewards", "terminated", "truncated", "infos")
        for key, value in zip(keys, (actions, *env.step(actions)), strict=True):
            episode.setdefault(key, []).append(value)
    return episode


def drive(agent, env, episodes):
    for seed in range(episodes):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            observations, *rest, infos = env.step(agent.act(observations, infos))
            agent.observe(observations, *rest, infos)
            agent.update()
            observations = {name: observations[name] for name in env.agents}


def own_agent(env, **settings):
    return marl.Agent(observation_space=env.sees, action_space=env.does, agents=env.names, **RUN | settings)


def test_it_reaches_replay_its_shards_and_a_run_from_them(tmp_path, batches):
    run = train(tmp_path / "run", ONLINE)
    assert_loads(batches)
    batches.clear()
    resume(run.path, steps=150)
    assert_loads(batches)
    batches.clear()
    train(tmp_path / "offline", RUN, dataset=str(run.path))
    assert_loads(batches)


def test_it_comes_from_rays_actors(tmp_path, batches):
    finish(make_remote(tmp_path, **ONLINE)[0], 100)
    assert_loads(batches)


@pytest.mark.parametrize("writer", ["collect", "write_dataset"])
def test_it_reaches_a_dataset_and_a_run_from_that(tmp_path, batches, writer):
    def write(path, name):
        if writer == "collect":
            collect("random", path, 3, settings={"env": ENV, "record_info": [name]})
        else:
            marl.write_dataset(path, [logged(Loads())], ENV, record_info=[name])

    write(tmp_path / "loads.h5", "load")
    train(tmp_path / "run", RUN, dataset=str(tmp_path / "loads.h5"))
    assert_loads(batches)
    with pytest.raises(marl.InputError, match="does not hold 'laod'"):
        train(tmp_path / "wrong", RUN, dataset=str(tmp_path / "loads.h5"), record_info=["laod"])
    with pytest.raises(marl.InputError, match="'laod' was never in"):
        write(tmp_path / "wrong.h5", "laod")
    assert not (tmp_path / "wrong.h5").exists()


def test_it_reaches_an_agents_batches(batches):
    drive(own_agent(Loads(), max_episode_steps=5), Loads(), 10)
    assert_loads(batches)


def test_a_name_that_is_never_reported_is_refused_before_any_update(tmp_path, batches):
    with pytest.raises(marl.InputError, match="'laod' was never in"):
        train(tmp_path / "run", ONLINE, record_info=["laod"])
    with pytest.raises(marl.InputError, match="'laod' was never in"):
        drive(own_agent(Loads(), record_info=["laod"]), Loads(), 10)
    assert not batches


def test_a_loss_reads_it_in_shuffled_minibatches(tmp_path):
    settings = {"algo": "ippo", "steps": 20, "epochs": 1, "minibatches": 2, "hidden_size": 8, "eager": True}
    online = {key: value for key, value in ONLINE.items() if key != "batch_size"}
    run = train(tmp_path / "run", online | settings, learner="tests.runners.parts:LoadedPPO")
    errors = [row["load_error"] for row in run.metrics() if "load_error" in row]
    assert errors == [pytest.approx(0, abs=1e-5)] * 2


def test_it_is_in_the_example_batch_and_in_the_size_of_a_step():
    learner = make_learner(algo="iql", record_info=["load"])
    assert example_batch(learner, size=3, steps=4)["info/load"].shape == (3, 4, 2)
    config, team = learner.config, learner.spec.team
    assert config.step_bytes(team) - config.replaced(record_info=[]).step_bytes(team) == 2 * 4


@pytest.mark.parametrize("way", ["run", "agent", "collect", "write_dataset"])
def test_an_agent_that_runs_out_of_time_alone_is_marked(tmp_path, batches, way):
    env = "tests.envs.loads:ShortShift"
    settings = {"own_reward": 1, "record_info": []}
    if way == "run":
        train(tmp_path / "run", ONLINE | settings, env=env)
    elif way == "agent":
        drive(own_agent(ShortShift(), max_episode_steps=5, **settings), ShortShift(), 10)
    else:
        if way == "collect":
            collect("random", tmp_path / "data.h5", 2, settings={"env": env})
        else:
            marl.write_dataset(tmp_path / "data.h5", [logged(ShortShift())], env)
        train(tmp_path / "run", RUN | settings, dataset=str(tmp_path / "data.h5"))
    assert batches[-1]["own_truncated"][0].tolist() == SHIFT_ENDS
