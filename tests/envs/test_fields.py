"""The fields that each kind of env adds to a step."""

from dataclasses import replace

import numpy as np
import pytest

from marl_envs.check.habits import check_recorded
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, EnvWarning, InputError
from marl_envs.team import open_env
from tests.envs import stubs
from tests.envs.loads import (
    LOADS,
    SHIFT_ENDS,
    BatchedLoads,
    Grumbling,
    Loads,
    ShortShift,
    TurnLoads,
    WholeInfo,
)
from tests.envs.support import ROW, choose, one, play


def reported(env, name, absent=None, **playing):
    _, steps = play(env, **playing)
    return [step.fields[name][0].tolist() if name in step.fields else absent for step in steps]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Loads, {}),
        (Loads, {"replace_failed": True}),
        (WholeInfo, {}),
        (WholeInfo, {"args": {"form": dict}}),
        (BatchedLoads, {}),
        (TurnLoads, {}),
    ],
)
def test_each_agent_gets_its_own_number(env, settings):
    assert reported(one(env, record_info=("load",), **settings), "info/load") == LOADS


def test_one_side_gets_its_own_numbers():
    env = one(Loads, record_info=("load",), team="agent_1")
    assert reported(env, "info/load") == [[11], [21], [31], [41], [51]]


def test_a_number_of_the_whole_env_goes_to_every_agent():
    env = one(stubs.Skirmish, record_info=("battle_won",))
    env.reset(ROW, ROW)
    steps = [env.step(ROW, choose(3, other)) for other in (1, 1, 0)]
    assert [step.fields["info/battle_won"][0].tolist() for step in steps] == [[0, 0], [0, 0], [1, 1]]


def test_a_batched_envs_metric_is_a_field_too():
    class Winning(stubs.Counter):
        def step(self, rows, actions):
            step = super().step(rows, actions)
            return replace(step, metrics={0: {"won": 1.0}} if step.terminated[0] else {})

    assert reported(one(Winning, record_info=("won",)), "info/won") == [None, None, [1, 1]]


def test_workers_pass_on_each_envs_fields():
    rows = np.arange(3)
    with open_env(EnvConfig(Loads, record_info=("load",)), 3, workers=2) as env:
        env.reset(rows, rows)
        env.step(rows[1:2], choose(0, 0))
        step = env.step(rows[1:], {"actions": np.zeros((2, 2, 1), np.int32)})
    assert step.fields["info/load"].tolist() == [[20, 21], [10, 11]]


def test_workers_pass_on_warnings():
    with open_env(EnvConfig(Grumbling), 1, workers=1) as env:
        env.reset(ROW, ROW)
        with pytest.warns(EnvWarning, match="The pump is hot"):
            env.step(ROW, choose(0, 0))


def test_only_an_agent_that_runs_out_of_time_alone_is_marked():
    assert reported(one(ShortShift), "own_truncated", absent=[False] * 3) == SHIFT_ENDS
    side = one(ShortShift, team=("agent_0", "agent_1"))
    assert reported(side, "own_truncated", absent=[False] * 2) == [flags[:2] for flags in SHIFT_ENDS]


@pytest.mark.parametrize("value", [float("nan"), 1e300, "high", [1, 2]])
def test_what_is_no_number_is_refused(value):
    class Odd(stubs.Stub):
        def info(self, agent):
            return {"load": value}

    with pytest.raises(EnvError, match="The env's 'load' is"):
        play(one(Odd, record_info=("load",)))


@pytest.mark.parametrize(
    ("values", "message"), [(np.zeros((1, 3)), "shape"), (np.array([np.inf]), "infinite")]
)
def test_a_batched_envs_wrong_field_is_refused(values, message):
    class Odd(stubs.Counter):
        def step(self, rows, actions):
            return replace(super().step(rows, actions), fields={"info/load": values})

    with pytest.raises(EnvError, match=message):
        play(one(Odd, record_info=("load",)))


def test_a_name_that_is_never_reported_is_refused():
    check_recorded(EnvConfig(Loads, record_info=("load",)))
    with pytest.raises(InputError, match=r"'laod' was never in the env's info.*'load'"):
        check_recorded(EnvConfig(Loads, record_info=("load", "laod")))
