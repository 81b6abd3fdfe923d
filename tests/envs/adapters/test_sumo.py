"""The corrections for sumo-rl, on mocks that have its module's name and its habits."""

import sys
from types import SimpleNamespace

import pettingzoo.utils
import pytest

from marl_envs.check.copies import try_copies
from marl_envs.config import EnvConfig
from tests.envs import stubs
from tests.envs.support import one

MODULE = "sumo_rl.environment.env"
CLOCK = {"begin_time": 100, "sim_max_time": 122, "delta_time": 5}


class Junctions(stubs.Stub):
    __module__ = MODULE

    def __init__(self):
        super().__init__()
        self.env = SimpleNamespace(**CLOCK)


class Junction(stubs.SoloGymnasium):
    __module__ = MODULE

    def __init__(self):
        super().__init__()
        vars(self).update(CLOCK)


@pytest.mark.parametrize("mock", [Junctions, Junction])
def test_the_time_limit_follows_from_the_simulated_seconds(mock):
    assert one(mock).spec.max_episode_steps == 5


@pytest.mark.parametrize("mock", [Junctions, Junction])
@pytest.mark.parametrize("timeout", [None, 60])
def test_copies_on_libsumo_are_isolated_without_a_step_which_would_never_end(mock, timeout, monkeypatch):
    config = EnvConfig(mock, timeout=timeout)
    monkeypatch.setitem(sys.modules, MODULE, SimpleNamespace(LIBSUMO=False))
    assert try_copies(config) == "apart"
    monkeypatch.setitem(sys.modules, MODULE, SimpleNamespace(LIBSUMO=True))
    monkeypatch.setattr(mock, "step", lambda *_: pytest.fail("a copy was stepped"))
    assert try_copies(config) == "disturbed"


def test_an_env_may_call_agent_selector_as_a_class_or_use_it_as_a_module(monkeypatch):
    selector = pettingzoo.utils.agent_selector
    monkeypatch.setattr(selector, "__class__", type(sys))

    def factory():
        assert selector(["a", "b"]).reset() == selector.AgentSelector(["a", "b"]).reset() == "a"
        return stubs.Stub()

    assert one(factory).spec.n_agents == 2
