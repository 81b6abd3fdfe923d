"""A user's logs, as the env gave them, and what a dataset leaves to its env to settle."""

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marl
from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.data.dataset import DatasetFiles
from marl.training.dataset_facts import with_masks, with_time_limit
from tests.data.test_datasets import arrays_in, everything, pymarl, write
from tests.envs import stubs


class Plant(ParallelEnv):
    """It has nothing but spaces."""

    possible_agents = ("valve",)

    def __init__(self, limit=100):
        self.limit = limit

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Box(0, self.limit, (1,))

    def reset(self, seed=None, options=None):
        pytest.fail("the plant was reset")


VALVE = {"observations": [{"valve": 0.5}] * 3, "actions": [{"valve": 300}, {"valve": 20}], "rewards": [0, 0]}


def logged(env):
    """An episode with everything that the env gave."""
    observations, infos = env.reset(seed=0)
    log = {key: [] for key in ("actions", "rewards", "terminated", "truncated")}
    log |= {"observations": [observations], "infos": [infos]}
    while env.agents:
        log["actions"].append(dict.fromkeys(env.agents, 1))
        keys = ("observations", "rewards", "terminated", "truncated", "infos")
        for key, value in zip(keys, env.step(log["actions"][-1]), strict=True):
            log[key].append(value)
    return log


@pytest.fixture
def stored(tmp_path):
    def store(episode, env=stubs.Stub, **settings):
        path = marl.write_dataset(tmp_path / "logs.h5", [episode], env, **settings)
        return {key: array[0] for key, array in arrays_in(path).items()}

    return store


def test_an_env_with_only_spaces_serves_and_actions_are_stored_as_it_ran_them(stored, caplog):
    assert stored(VALVE, Plant)["controls"].ravel() == pytest.approx([1, -0.6])
    assert "50% of the logged actions" in caplog.text


def test_controls_beyond_their_bounds_in_a_file_are_clipped_as_it_is_read(tmp_path):
    path = marl.write_dataset(tmp_path / "logs.h5", [VALVE], Plant)
    with h5py.File(path, "r+") as file:
        file["controls"][0, 0] = file["last_controls"][0, 1] = 5
    read = everything(path, tmp_path / "copy")
    assert read["controls"].max() == read["last_controls"].max() == 1


def test_logs_are_refused_for_an_env_with_other_bounds(tmp_path):
    path = marl.write_dataset(tmp_path / "logs.h5", [VALVE], Plant)

    class Larger(Plant):
        def reset(self, seed=None, options=None):
            raise NotImplementedError

        state = None

    with pytest.raises(marl.InputError, match=r"upper bound.*200.*100"):
        marl.train(algo="bc", dataset=path, env=Larger, env_args={"limit": 200}, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("flags", "ends"),
    [
        ({"agent_0": False, "agent_1": False}, False),
        ({"agent_0": True, "agent_1": False}, False),
        ({"agent_0": True, "agent_1": True}, True),
        ({"__all__": True}, True),
        ([{"agent_0": False, "agent_1": False}] * 5, False),
        (np.arange(5) == 4, True),
        (True, True),
    ],
)
def test_end_flags_are_read_by_their_values(stored, flags, ends):
    log = logged(stubs.Stub())
    del log["truncated"]
    arrays = stored(log | {"terminated": flags})
    assert arrays["terminated"].tolist() == [False] * 4 + [ends]
    assert arrays["truncated"].tolist() == [False] * 4 + [not ends]


@pytest.mark.parametrize("left_out", [(), ("terminated", "truncated")])
def test_an_agent_may_end_early(stored, left_out):
    log = {key: value for key, value in logged(stubs.LeaverJoiner()).items() if key not in left_out}
    arrays = stored(log, stubs.LeaverJoiner)
    assert arrays["alive"][:, 1].tolist() == [True, True, False, False, False, False]
    assert arrays["own_reward"][:, 1].tolist() == [1, 10, 0, 0, 0] and arrays["truncated"][-1]


def test_an_absence_without_a_flag_is_a_break(stored):
    log = logged(stubs.Stub())
    del log["observations"][2]["agent_1"], log["actions"][2]["agent_1"]
    arrays = stored(log)
    assert arrays["alive"].all() and arrays["acting"][:, 1].tolist() == [1, 1, 0, 1, 1, 1]


def test_without_a_final_observation_the_one_before_stands_in(stored):
    log = logged(stubs.Stub())
    log["observations"][-1] = {}
    arrays = stored(log)
    assert arrays["truncated"][-1] and (arrays["obs"][-1] == arrays["obs"][-2]).all()


def test_the_opponents_may_be_in_the_log(stored):
    assert stored(logged(stubs.Stub()), team="agent_1")["reward"].tolist() == [1] * 5


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda log: log.update(terminated=[False, True, False, False, False]), "ended with step 1"),
        (lambda log: log.update(terminated="no"), "True or False"),
        (lambda log: log["rewards"][1].update(agnet_1=1), "no agent 'agnet_1'.*Did you mean 'agent_1'"),
        (lambda log: log["actions"][1].update(agnet_1=1), "no agent 'agnet_1'"),
        (lambda log: log["observations"][1].update(agnet_1=[0, 0]), "no agent 'agnet_1'"),
        (lambda log: log["terminated"][1].update(agnet_1=True), "no agent 'agnet_1'"),
        (lambda log: log["observations"][1].update(agent_1=None), "'agent_1' is None"),
        (lambda log: log["rewards"][1].update(agent_1="1"), "reward of agent 'agent_1'"),
        (lambda log: log["actions"][1].update(agent_1=1.9999999), "not a whole number"),
        (lambda log: log["infos"][1].update(agent_1={"action_mask": [1, 0, 1]}), "mask forbids"),
    ],
)
def test_a_log_that_would_be_misread_is_refused(stored, spoil, words):
    spoil(log := logged(stubs.Stub()))
    with pytest.raises(marl.InputError, match=words):
        stored(log)


def test_a_policy_learns_from_the_data_that_there_are_masks(tmp_path):
    log = logged(stubs.Stub())
    log["infos"][1]["agent_1"] = {"action_mask": [0, 1, 1]}
    source = DatasetFiles(marl.write_dataset(tmp_path / "logs.h5", [log], stubs.Stub))
    assert with_masks(source.spec, source).masks["agent_1"] == "sometimes"
    source = DatasetFiles(write(tmp_path / "pymarl.h5", pymarl()))
    assert with_masks(source.spec, source).masks == {}  # only its dead are masked


def time_limit(tmp_path, **settings):
    """The limit that is found for a file in which every episode of four steps is terminated."""
    arrays = pymarl()
    arrays["terminated"][1, 3] = 1
    path = write(tmp_path / "d.h5", arrays)
    config = parse_config(Document({"algo": "iql", "dataset": str(path)} | settings))
    return with_time_limit(config, DatasetFiles(path)).dataset_time_limit


def test_the_envs_time_limit_says_what_a_pymarl_files_last_flag_means(tmp_path):
    assert time_limit(tmp_path, env="tests.envs.stubs:Stub", env_args={"length": 4}) == 4
    assert time_limit(tmp_path, env="tests.envs.stubs:Stub", env_args={"length": 9}) is None


def test_with_no_env_the_user_must_say(tmp_path):
    with pytest.raises(marl.InputError, match=r"dataset_time_limit=4(?s:.*)dataset_time_limit=0"):
        time_limit(tmp_path)
    assert time_limit(tmp_path, dataset_time_limit=4) == 4
    assert time_limit(tmp_path, algo="bc") is None


@pytest.mark.parametrize("name", ["logs.csv", "pen-v0", "pen-v0/data", "pen-v0/data/main_data.hdf5"])
def test_a_table_or_a_minari_dataset_names_the_way_to_convert_it(tmp_path, name):
    (tmp_path / "logs.csv").write_text("time,agent,action\n0,a,1\n")
    (tmp_path / "pen-v0/data").mkdir(parents=True)
    write(tmp_path / "pen-v0/data/main_data.hdf5", {"episode_0/rewards": np.zeros(3)})
    with pytest.raises(marl.InputError, match=r"(a table|Minari's).*marl-run import"):
        DatasetFiles(tmp_path / name)
