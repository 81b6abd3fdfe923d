"""Copies of an env that do not keep apart."""

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from marl_envs import InputError
from marl_envs.check.copies import try_copies
from marl_envs.check.probe import check_env
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs

SINGLE = stubs.Stub()


class Coin(stubs.Stub):
    """Does not repeat, though two episodes are often the same."""

    flips = np.random.default_rng(0)

    def start(self):
        self.heads = self.flips.random() < 0.5

    def reward(self, agent, action):
        return float(self.heads)


class OwnMap(stubs.Stub):
    """Each copy differs from the others, but repeats."""

    def reward(self, agent, action):
        return float(id(self) % 1000)


class BlindWorld(stubs.OneWorld):
    """Its shared clock shows only in when the episode ends."""

    def __init__(self):
        super().__init__(length=30)

    def observe(self, agent):
        return np.zeros(2, np.float32)


class NoisyWorld(stubs.OneWorld):
    def observe(self, agent):
        return np.random.default_rng().random(2)


class FragileWorld(stubs.OneWorld):
    def reset(self, seed=None, options=None):
        self.fails = seed == 1
        return super().reset(seed)

    def reward(self, agent, action):
        return 1 / (not self.fails)


@pytest.mark.parametrize(
    ("stub", "verdict"),
    [
        (stubs.Stub, "apart"),
        (OwnMap, "apart"),
        (stubs.OneWorld, "disturbed"),
        (stubs.OneLicence, "disturbed"),
        (BlindWorld, "disturbed"),
        (FragileWorld, "disturbed"),
        (NoisyWorld, "unrepeatable"),
    ],
)
def test_copies_that_disturb_each_other_are_told_from_others(stub, verdict):
    assert try_copies(EnvConfig(stub)) == verdict


def test_neither_chance_nor_a_fault_is_taken_for_a_disturbance():
    assert {try_copies(EnvConfig(Coin)) for _ in range(40)} == {"apart", "unrepeatable"}
    assert try_copies(EnvConfig(stubs.Raising, {"at": 2})) == "unknown"


@pytest.mark.parametrize("factory", [lambda: SINGLE, lambda: BaseParallelWrapper(SINGLE)])
def test_a_factory_that_returns_one_object_is_refused(factory):
    with pytest.raises(InputError, match="build a new env on each call"):
        open_env(EnvConfig(factory), 2)
    ((severity, what, _),) = check_env(EnvConfig(factory, team_reward="mean"), episodes=2).problems
    assert (severity, "same env object" in what) == ("error", True)


@pytest.mark.parametrize("stub", [stubs.OneWorld, stubs.OneLicence])
def test_check_env_names_the_setting(stub):
    ((severity, what, remedy),) = check_env(EnvConfig(stub, team_reward="mean"), episodes=2).problems
    assert (severity, "disturb each other" in what, "isolate_envs" in remedy) == ("warning", True, True)


def test_isolated_copies_each_have_a_process_and_none_is_built_here(monkeypatch):
    monkeypatch.setitem(stubs.WORLD, "owner", "another simulation")
    rows, actions = np.arange(2), {"actions": np.zeros((2, 2, 1), np.int32)}
    with open_env(EnvConfig("tests.envs.stubs:OneLicence", isolate=True), 2) as env:
        env.reset(rows, rows)
        assert [env.step(rows, actions).truncated.tolist() for _ in range(5)][-2:] == [[0, 0], [1, 1]]
        assert env.workers == 2


def test_a_worker_that_describes_the_env_passes_a_refusal_on():
    with pytest.raises(InputError, match="Did you mean 'length'"):
        open_env(EnvConfig(stubs.OneWorld, {"lenght": 2}, isolate=True), 2)
