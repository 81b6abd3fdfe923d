"""What random play shows of an env, and what serving then asks for."""

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs import InputError
from marl_envs.check.habits import runs_out_after, with_habits
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from tests.envs import stubs
from tests.envs.support import one

SEEN = {"agent_0": np.zeros(2), "agent_1": np.zeros(2)}


class Open(stubs.Stub):
    """Its masks never forbid anything."""

    def info(self, agent):
        return {"avail_actions": np.ones(3)}


class Late(stubs.Stub):
    def info(self, agent):
        return {"action_mask": [1, 0, 1]} if self.t == 3 and agent == "agent_1" else {}


class Drifting(stubs.Stub):
    sees = spaces.Box(0, 1, (2,))

    def observe(self, agent):
        return np.float32([self.t, 0])


def tried(env, **settings):
    return with_habits(one(env, **settings).spec, EnvConfig(env, **settings))


def test_an_env_without_masks_needs_no_infos():
    spec = tried(stubs.Stub)
    assert (spec.masks, spec.fits_spaces) == ({}, True)
    assert Codec(spec).encode(SEEN)["legal"].all()


@pytest.mark.parametrize("infos", [None, {}, {"agent_0": {"action_mask": [1, 1, 0]}, "agent_1": {}}])
def test_masks_that_training_always_saw_are_needed_for_each_agent(infos):
    with pytest.raises(InputError, match="given no action mask"):
        Codec(tried(Open)).encode(SEEN, infos)


def test_a_worker_shows_the_same_habits_and_its_crash_spares_this_process():
    spec = with_habits(one(Open).spec, EnvConfig(Open), workers=1)
    assert (spec.masks, spec.fits_spaces) == (dict.fromkeys(SEEN, "always"), True)
    spec = one(stubs.Dying).spec
    assert with_habits(spec, EnvConfig(stubs.Dying), workers=1) == spec


def test_masks_that_come_and_go_need_the_infos_only():
    codec = Codec(tried(Late))
    assert codec.spec.masks == {"agent_1": "sometimes"}
    assert codec.encode(SEEN, {"agent_0": {}, "agent_1": {}})["legal"].all()
    with pytest.raises(InputError, match="infos"):
        codec.encode(SEEN)


def test_a_batched_env_shows_its_masks_in_its_arrays():
    assert set(tried("games/predator_prey").masks.values()) == {"always"}
    assert tried("fast/simple_speaker_listener").masks == {}  # its agents only differ in their actions


def test_an_env_that_leaves_its_bounds_is_not_held_to_them():
    assert tried(Drifting).fits_spaces is False


@pytest.mark.parametrize(
    ("env", "steps", "runs_out"),
    [
        (stubs.Stub, 5, True),
        (stubs.Stub, 3, False),
        (stubs.Stub, 9, None),
        ("games/two_step", 2, False),
        ("fast/simple_spread", 25, True),
    ],
)
def test_an_ending_is_told_from_a_time_limit(env, steps, runs_out):
    assert runs_out_after(steps, EnvConfig(env)) is runs_out
