"""A warm start acts as its source did, or is refused."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import marl
from marl import InputError
from marl.exports import weights_file
from marl.training.warm_start import starting_weights, with_source_network
from marl_envs import spec_from_spaces
from tests.runs import ROOT
from tests.support import make_config

PAIR = Box(0, 1, (2,))
POWER = Box(0, 10)
WEIGHTS = {"agent/towers/0/head/kernel": np.ones((2, 1), np.float32)}
UNTIED = {"agent_id": False, "init_only": "agent"}


def team(sees=(("x", PAIR), ("y", PAIR)), does=POWER, agents=("a_0", "a_1")):
    return spec_from_spaces(dict.fromkeys(agents, Dict(list(sees))), dict.fromkeys(agents, does))


def saved(path, spec=None, **settings):
    weights_file.write(path / "w.npz", WEIGHTS, make_config(algo="ippo", **settings), spec or team())
    return str(path / "w.npz")


@pytest.mark.parametrize("init_only", [None, "agent"])
@pytest.mark.parametrize(
    ("source", "other", "cause"),
    [
        (team(), team(sees=[("y", PAIR), ("x", PAIR)]), "list of fields"),
        (team(), team(sees=[("x", Box(0, 1)), ("y", Box(0, 1, (3,)))]), "shape for 'x'"),
        (team(), team(agents=("a_1", "a_0")), "list of agents"),
        (team(), team(does=Box(0, 20)), "upper bound"),
        (team(does=MultiDiscrete([2, 3])), team(does=MultiDiscrete([3, 2])), "discrete actions"),
    ],
)
def test_spaces_of_another_meaning_are_refused(tmp_path, source, other, cause, init_only):
    config = make_config(algo="ippo", init_from=saved(tmp_path, source), init_only=init_only)
    assert starting_weights(config, source).arrays.keys() == WEIGHTS.keys()
    with pytest.raises(InputError, match=cause):
        starting_weights(config, other)


def test_a_network_without_ids_starts_any_team_but_keeps_the_meaning_of_its_actions(tmp_path):
    config, larger = make_config(algo="ippo", init_from=saved(tmp_path), **UNTIED), ("a_2", "a_1", "a_0")
    assert starting_weights(config, team(agents=larger)).scope == "agent"
    assert starting_weights(config, team(does=Discrete(5))).means == 0
    with pytest.raises(InputError, match="upper bound"):
        starting_weights(config, team(agents=larger, does=Box(0, 20)))


def test_a_file_of_weights_brings_its_networks_settings(tmp_path):
    file = saved(tmp_path, activation="elu", hidden_size=5, obs={"scale": 0.05, "standardise": False})
    config = with_source_network(make_config(algo="mappo", init_from=file, obs={"clip": 3}))
    assert (config.activation, config.hidden_size) == ("elu", 5)
    assert (config.obs.scale, config.obs.standardise, config.obs.clip) == (0.05, False, 3)


def test_a_file_of_weights_holds_no_path_and_asks_for_the_networks_file(tmp_path):
    network = f"{tmp_path}/mine.py:Net"
    file = saved(tmp_path, network=network, network_args={"gain": 2}, env_args={"key": "hunter2"})
    content = (tmp_path / "w.npz").read_bytes()
    assert b"hunter2" not in content and bytes(tmp_path) not in content
    with pytest.raises(InputError, match=r"network mine\.py:Net.*Set `network`"):
        with_source_network(make_config(algo="ippo", init_from=file))
    assert with_source_network(make_config(algo="ippo", init_from=file, network=network)).network_args == {
        "gain": 2
    }


def test_weights_of_format_2_start_a_run_that_scores_as_their_source(tmp_path):
    file = ROOT / "tests/fixtures/exports/v3/weights.npz"
    tiny = {"steps": 2, "warmup_steps": 9, "workers": 0, "progress": False, "eval_episodes": 2}
    run = marl.train(
        algo="iql", env="games/two_step", init_from=file, init_only="agent", out=tmp_path, **tiny
    )
    assert run.metrics()[0]["eval_return_mean"] == 16
