"""Settings and state of older formats."""

import shutil

import numpy as np
import pytest

from marl.algorithms import parse_config
from marl.store import migrate
from marl.store.folder import RunFolder, read_settings
from marl.training.planning import probe
from tests.runs import ROOT

CONFIGS = sorted((ROOT / "tests/fixtures").glob("**/config.yaml"))


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: "-".join(file.parts[-3:-1]))
def test_train_reads_a_stored_config_and_its_copy_as_resume_does(file, tmp_path):
    config = RunFolder(file.parent).config()
    assert parse_config(read_settings(file)) == config
    assert parse_config(read_settings(shutil.copy(file, tmp_path))) == config


def test_a_warm_start_of_format_1_gets_no_head_start_that_it_did_not_have():
    values = {"algo": "mappo", "init_from": "runs/a"}
    assert migrate.upgraded_settings(values, 1) == values | {"critic_head_start": 0}
    assert migrate.upgraded_settings(values | {"revision": 2, "critic_head_start": 9}, None) == values | {
        "critic_head_start": 9
    }
    assert migrate.upgraded_settings(values, 2) == migrate.upgraded_settings(values, None) == values


def test_a_checkpoint_of_format_1_gets_the_state_that_it_lacks():
    state = migrate.upgraded_state({"metrics_position": [70, 90], "ending": True}, 1)
    assert state == {"metrics_position": 70, "ending": True, "env_failures": 0, "cpu_seconds": 0.0}


def test_a_run_of_format_1_on_a_competitive_env_keeps_both_sides_as_its_team(tmp_path):
    run = RunFolder(shutil.copytree(ROOT / "tests/fixtures/v1/run", tmp_path / "run"))
    run.config_file.write_text(run.config_file.read_text().replace("games/two_step", "mpe/simple_tag"))
    agents = ["adversary_0", "adversary_1", "adversary_2", "agent_0"]
    run.note(env_spec=run.record()["env_spec"] | {"agents": agents})
    assert run.config().team == ["adversary", "agent"]
    assert list(probe(run.config()).agents) == agents
    export = {"format_version": 2, "settings": {"env": "mpe/simple_tag"}, "env_spec": {"agents": agents}}
    assert migrate.upgraded_export_settings(export)["team"] == ["adversary", "agent"]


def test_todays_weights_are_left_alone_though_a_bare_file_states_no_version():
    weights = {"agent/towers/0/kernel": np.ones(1), "agent/inputs/reward_moments/mean": np.array(3.0)}
    assert migrate.upgraded_weights(weights, 1) is weights
