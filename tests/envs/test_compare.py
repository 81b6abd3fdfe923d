"""Spaces of equal sizes fit only where they mean the same."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from marl_envs import InputError, Part, TeamSpec, spec_from_spaces
from marl_envs.compare import check_alike

PAIR = Box(0, 1, (2,))
SWITCH = Discrete(2)


def team(sees=PAIR, does=SWITCH, agents="ab", **settings):
    return spec_from_spaces(dict.fromkeys(agents, sees), dict.fromkeys(agents, does), **settings)


def fields(**spaces):
    return Dict(list(spaces.items()))  # a list of pairs keeps its order


def picture(high):
    return team(Box(0, high, (4, 4)), images=["obs"])


def named(*names):
    box = Box(0, 1, (len(names),))
    box.names = names
    return team(box)


UNLIKE = {
    r"columns of the observation of 'a' is \['y', 'x'\]": (named("x", "y"), named("y", "x")),
    "upper bound.* is 20.0, and the policy's 10.0": (team(does=Box(0, 10)), team(does=Box(0, 20))),
    "lower bound.* is None": (team(does=Box(0, 1)), team(does=Box(-np.inf, 1))),
    "whole numbers": (team(does=Box(0, 9)), team(does=Box(0, 9, (1,), int))),
    "first choice for the action": (team(), team(does=Discrete(2, start=1))),
    "first choice for the observation": (team(Discrete(3)), team(Discrete(3, start=-1))),
    "kind": (team(SWITCH), team(PAIR)),
    r"choices.* is \[3, 2\]": (team(MultiDiscrete([2, 3])), team(MultiDiscrete([3, 2]))),
    r"shape.* is \[3, 2\]": (team(Box(0, 1, (2, 3))), team(Box(0, 1, (3, 2)))),
    "shape for 'x'": (team(fields(x=PAIR, y=Box(0, 1))), team(fields(x=Box(0, 1), y=PAIR))),
    r"observation of 'a' is \['y', 'x'\]": (team(fields(x=PAIR, y=PAIR)), team(fields(y=PAIR, x=PAIR))),
    r"observation of 'a' is \['x', 'z'\]": (team(fields(x=PAIR, y=PAIR)), team(fields(x=PAIR, z=PAIR))),
    "fields in the action": (team(does=fields(x=PAIR, y=PAIR)), team(does=fields(y=PAIR, x=PAIR))),
    r"agents is \['b', 'a'\]": (team(), team(agents="ba")),
    r"agents is \['c', 'd'\]": (team(), team(agents="cd")),
    "frame_stack": (team(Box(0, 1, (4,))), team(frame_stack=2)),
    "range": (picture(1), picture(2)),
    "fields in the state": (
        team(state_space=fields(x=PAIR, y=PAIR)),
        team(state_space=fields(y=PAIR, x=PAIR)),
    ),
}
HALVES = tuple(Part(name, i, "obs", at, at + 1) for i in range(2) for at, name in enumerate("xy"))
ALIKE = {
    "observed bounds": (team(), team(Box(-5, 5, (2,), np.float64))),
    "flags": (team(), team(MultiBinary(2))),
    "a mask": (team(), team(fields(observation=PAIR, action_mask=MultiBinary(2)))),
    "one agent's name": (team(agents="a"), team(agents="b")),
    "a tuple's names": (team(), team(agents=["agent_0", "agent_1"], form="tuple")),
    "bare arrays": (
        team(Discrete(2)),
        TeamSpec(agents=("agent_0", "agent_1"), obs_size=2, action_sizes=(2,)),
    ),
    "named stretches": (team(), replace(team(), parts=HALVES)),
    "an unused state": (team(), team(state_space=PAIR)),
}


@pytest.mark.parametrize("cause", UNLIKE)
def test_another_meaning_is_refused_and_named(cause):
    stored, found = UNLIKE[cause]
    check_alike(stored, TeamSpec.from_json(stored.to_json()), "env", with_state=True)
    with pytest.raises(InputError, match=cause):
        check_alike(stored, found, "env", with_state=True)
    with pytest.raises(InputError):
        check_alike(found, stored, "env", with_state=True)


@pytest.mark.parametrize("case", ALIKE)
def test_what_leaves_the_meaning_alone_fits(case):
    assert check_alike(*ALIKE[case], "env") is None
    assert check_alike(*reversed(ALIKE[case]), "env") is None


def test_controls_without_bounds_suit_any_as_episodes_but_not_as_a_policy():
    bare, env = TeamSpec(agents=("a", "b"), obs_size=2, control_sizes=(1, 1)), team(does=Box(0, 100))
    check_alike(bare, env, "env", owner="dataset")
    check_alike(env, bare, "the dataset")
    with pytest.raises(InputError, match="lower bound"):
        check_alike(bare, env, "env")
