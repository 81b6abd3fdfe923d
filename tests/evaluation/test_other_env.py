"""Another env, or another part, starts without the settings of the old one."""

import pytest

from marl.config.keys import TaskSettings
from marl.config.same_name import is_same
from marl.config.sources import override, read_config
from marl.config.yaml_file import Document
from marl.evaluation.tasks import evaluation_task


@pytest.mark.parametrize("config", ["smax_fast", "qmix_smax_2s3z"])
def test_a_config_loses_what_belongs_to_its_env(config):
    values = override(read_config(config), {"env": "mpe/simple_spread", "env_args.N": 4}).values
    assert values["env_args"] == {"N": 4}
    assert not values.keys() & {"eval_env", "metric"}


def test_arguments_stay_with_the_same_env_or_where_none_was_named():
    assert override(read_config("smax_fast"), {"env": "jaxmarl:smax"}).values["env_args"] == {"map": "2s3z"}
    assert override(Document({"env_args": {"N": 4}}), {"env": "a"}).values["env_args"] == {"N": 4}


@pytest.mark.parametrize("key", ["eval_env", "mixer", "network"])
def test_any_other_part_starts_without_arguments(key):
    assert override(Document({key: "a", f"{key}_args": {"n": 1}}), {key: "b"}).values == {key: "b"}


@pytest.mark.parametrize(
    ("env", "arguments"), [(None, {"n": 2}), ("judge", {"n": 2}), ("gym", {"n": 1}), ("other", {})]
)
def test_each_env_of_a_run_is_evaluated_with_its_own_arguments(env, arguments):
    run = TaskSettings(env="gym", env_args={"n": 1}, eval_env="judge", eval_env_args={"n": 2})
    task = evaluation_task(run, {"env": env} if env else {})
    assert (task.env, task.env_args) == (env or "judge", arguments)


def test_a_file_that_was_moved_is_the_same_env_and_its_namesake_is_not(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "plant.py").touch()
    name = f"{tmp_path}/a/plant.py:Env"
    assert is_same(f"{tmp_path}/gone/plant.py:Env", name) and is_same("plant:Env", name)
    assert not is_same(f"{tmp_path}/b/plant.py:Env", name) and not is_same("plant:Other", name)
