"""`env_schedule` changes the env's arguments between episodes."""

import shutil

import pytest
from gymnasium import spaces

import marl
from marl.api.runs import _retargeted
from marl.runners.curriculum import all_stages, scheduled_arguments
from marl.store.folder import RunFolder
from tests.envs.stubs import Stub
from tests.runs import LINEAR, at_steps, outcome, resume, rows, train
from tests.support import make_config

pytestmark = pytest.mark.usefixtures("linear")

LONGER = {"length": {"start": 3, "end": 7, "steps": 200, "whole": True}}
STUB = LINEAR | {"env": "tests.envs.stubs:Stub", "env_schedule": LONGER, "log_every": 20}


def lengths(run, key="length_mean"):
    return [row[key] for row in rows(run) if key in row]


def test_training_follows_it_evaluation_does_not_and_a_resume_is_exact(tmp_path):
    with at_steps({150: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "killed")}):
        run = train(tmp_path / "run", STUB, num_envs=3)
    assert lengths(run) == sorted(lengths(run)) and set(lengths(run)) >= {3, 4, 5, 6, 7}
    assert set(lengths(run, "eval_length_mean")) == {5}
    assert outcome(resume(tmp_path / "killed")) == outcome(run)


def test_workers_change_no_result(tmp_path):
    settings = STUB | {"env_schedule": {"length": LONGER["length"] | {"end": 4, "steps": 40}}, "steps": 80}
    assert rows(train(tmp_path / "a", settings, workers=1)) == rows(train(tmp_path / "b", settings))


def test_a_twin_follows_it(tmp_path):
    schedule = {"max_cycles": {"shape": "piecewise", "points": [[0, 2], [100, 2], [101, 4]], "whole": True}}
    run = train(tmp_path, STUB, env="fast/simple_spread", env_schedule=schedule, steps=160)
    assert (lengths(run)[0], lengths(run)[-1]) == (2, 4)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"N": {"start": 2, "end": 4, "whole": True}}, "chain runs with init_only"),
        ({"N": {"shape": "piecewise", "points": [[0, 3], [80, 4], [160, 3]], "whole": True}}, "with N=4"),
        ({"max_cycles": {"start": 2, "end": 5}}, "whole: true"),
        ({"max_cycle": {"start": 2, "end": 4}}, "max_cycle"),
        ({"max_cycles": {"end": 4}}, "both `start` and `end`"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused_at_the_start(schedule, message, tmp_path):
    with pytest.raises(marl.InputError, match=message):
        train(tmp_path / "run", STUB, env="fast/simple_spread", env_schedule=schedule)
    assert not (tmp_path / "run").exists()


def test_the_end_is_trained_on_and_an_extended_run_stays_there(tmp_path):
    schedule = {"length": {"start": 1, "end": 2, "whole": True}}
    run = train(tmp_path, STUB, env_schedule=schedule, steps=100, num_envs=1, log_every=10)
    assert (lengths(run)[0], lengths(run)[-1]) == (1, 2)
    assert set(lengths(resume(run, steps=400))[10:]) == {2}


@pytest.mark.parametrize("span", [{}, {"steps": 2000}])
def test_every_stage_comes_before_the_run_ends(span):
    schedule = {"level": {"start": 0, "end": 20, "whole": True} | span}
    config = make_config(algo="vdn", env="x", steps=2000, env_schedule=schedule)
    assert [value for ((_, value),) in all_stages(config)] == list(range(21))
    assert [scheduled_arguments(config, step)[0][1] for step in (94, 95, 1899, 1900)] == [0, 1, 19, 20]


@pytest.mark.parametrize("schedule", [{"config": LONGER}, {"config.length": LONGER["length"]}])
def test_a_nested_argument_follows_it(schedule, tmp_path):
    def make(config):
        assert config["map"] == "small"
        return Stub(config["length"])

    args = {"config": {"length": 5, "map": "small"}}
    run = train(tmp_path, STUB, env=make, env_args=args, env_schedule=schedule, steps=260)
    assert (lengths(run)[0], lengths(resume(run, steps=300))[-1]) == (3, 7)
    assert set(lengths(run, "eval_length_mean")) == {5}


class Valve(Stub):
    def __init__(self, widest=1.0):
        super().__init__()
        self.does = spaces.Box(0, widest, (1,))


def test_a_stage_with_other_action_bounds_is_refused(tmp_path):
    schedule = {"widest": {"start": 0.5, "end": 1}}
    with pytest.raises(marl.InputError, match="env_schedule"):
        marl.train(algo="ppo", env=Valve, env_schedule=schedule, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_shortened_run_still_reaches_the_last_value(tmp_path):
    schedule = {"length": {"start": 2, "end": 20, "whole": True}}
    config = make_config(algo="iql", env="a", steps=2000, env_schedule=schedule)
    assert _retargeted(config, 1000, RunFolder(tmp_path)).env_schedule["length"].steps == 950
