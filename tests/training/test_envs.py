"""What a run and an evaluation make of envs with awkward habits."""

import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.evaluation.scoring import episode_seeds, evaluate
from marl.training.planning import plan
from tests.envs import stubs

STUBS = "tests.envs.stubs"
SINGLE = stubs.Stub()


def single():
    return SINGLE


def planned(env, **settings):
    return plan(parse_config(Document({"algo": "mappo", "env": env, **settings})))[0]


@pytest.mark.parametrize("stub", ["OneWorld", "OneLicence"])
def test_copies_that_disturb_each_other_get_a_process_each_and_are_few(stub, caplog):
    config = planned(f"{STUBS}:{stub}")
    assert (config.isolate_envs, config.num_envs, "isolate_envs" in caplog.text) == (True, 4, True)


def test_evaluation_keeps_such_copies_apart_too():
    result = evaluate("random", 3, settings={"env": f"{STUBS}:OneWorld"})
    assert (result.returns, result.length_mean) == ((10, 10, 10), 5)


def test_starcraft_has_few_copies_unless_told_otherwise():
    env = "tests.envs.adapters.test_smac:StarCraft"
    assert (planned(env).num_envs, planned(env, num_envs=9).num_envs) == (4, 9)
    assert planned(f"{STUBS}:Skirmish").num_envs > 4


def test_one_env_object_is_refused_before_the_run_begins():
    with pytest.raises(marl.InputError, match="same env object"):
        planned(f"{__name__}:single", workers=2)


def test_a_run_says_that_its_env_does_not_repeat(caplog):
    planned("tests.envs.check.test_probe:Unseeded")
    assert "vary from run to run" in caplog.text


def test_a_flag_that_only_wins_report_is_averaged_over_all_episodes_of_an_evaluation():
    wins = sum(np.random.default_rng(seed).random() < 0.25 for seed in episode_seeds(0, 40))
    result = evaluate("random", 40, settings={"env": f"{STUBS}:RareWinner"})
    assert result.info == {"margin": 3, "won": wins / 40, "won_when_reported": 1}
    assert result.info_counts["won"] == wins


class Dosing(stubs.Stub):
    does = spaces.Box(np.array([10, 0], np.float32), np.array([20, np.inf], np.float32))


def test_a_control_with_one_bound_reaches_the_env_in_its_own_units_as_exports_say():
    from marl.networks import meanings
    from marl_envs.codec.translator import Codec
    from tests.envs.support import one

    codec = Codec(one(Dosing).spec)
    actions = codec.decode({"controls": np.array([[3, 3], [0, -3]], np.float32)})
    assert [action.tolist() for action in actions.values()] == [[20, 3], [15, 0]]
    assert "own units" in meanings.OF_A_TEAM["controls"]
