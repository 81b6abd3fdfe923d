"""A user's values must be their space's, in shape, kind of number and range."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs import InputError
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.resize import with_agents
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import flag, number

ONE, GRID = spaces.Box(0, 40, (1,)), spaces.Box(0, 10, (3, 2))
NAMED = spaces.Dict(gear=spaces.Discrete(3), valve=spaces.Box(0, 100, (1,)))
CAMERA = spaces.Box(0, 255, (5, 5, 3), np.uint8)


def single(observation=ONE, action=NAMED["gear"], **habits):
    spec = spec_from_spaces({"a": observation}, {"a": action}, form="single")
    return Codec(replace(spec, **{"fits_spaces": True} | habits))


@pytest.mark.parametrize("value", [7, 7.0, [7], np.float64([7]), np.array([7], object)])
def test_harmless_forms_pass(value):
    assert single().encode(value)["obs"].tolist() == [[7]]


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (GRID, np.zeros((2, 3)), r"shape is \(2, 3\)"),
        (GRID, np.zeros(6), r"shape is \(6,\)"),
        (ONE, ["7"], "numbers are needed"),
        (ONE, [None], "numbers are needed"),
        (ONE, [1j], "numbers are needed"),
        (ONE, np.ma.masked_all(1), "numbers are needed"),
        (ONE, None, "is None"),
        (ONE, -9999, "-9999 is far outside its bounds, 0 to 40"),
        (spaces.Box(0, np.inf, (1,)), -9999, "0 to inf"),
        (spaces.Box(-np.inf, np.inf, (1,)), 1e300, "infinity"),
        (spaces.Box(0, 9, (1,), np.int32), 1.5, "whole"),
        (spaces.MultiBinary(2), [0, 2], "from 0 to 1"),
        (CAMERA, np.full((5, 5, 3), 0.5), "whole"),
        (NAMED, {"gear": 1, "valve": [[1]]}, "in field 'valve', its shape"),
        (spaces.Tuple([ONE, ONE]), (1, 2, 3), "a tuple of 2"),
        (spaces.OneOf([ONE, ONE]), (-1, [1]), "from 0 to 1"),
    ],
)
def test_an_observation_that_is_not_its_spaces_is_refused(space, value, words):
    with pytest.raises(InputError, match=words):
        single(space).encode(value)


def test_a_reading_may_overshoot_a_little():
    assert single().encode(40.5)["obs"].tolist() == [[40.5]]


def test_an_env_that_broke_its_spaces_in_training_may_go_on_so():
    assert single(fits_spaces=False).encode([[500]])["obs"].tolist() == [[500]]


def test_a_new_agent_is_held_to_the_bounds_and_masks_of_the_one_that_it_is_like():
    codec = Codec(with_agents(single(masks={"a": "always"}).spec, {"b": 0}))
    with pytest.raises(InputError, match="far outside"):
        codec.encode(500, {"action_mask": [1, 1, 1]})
    with pytest.raises(InputError, match="no action mask"):
        codec.encode(5, {})


def test_a_tuple_has_as_many_entries_as_the_env_has_agents():
    both = dict.fromkeys(["agent_0", "agent_1"], spaces.Discrete(2))
    spec = spec_from_spaces(both, both, form="tuple")
    with pytest.raises(InputError, match="got 3"):
        Codec(spec).encode((0, 1, 1))
    assert Codec(spec, has_opponents=True).encode((0, 1, 1))["obs"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("mask", "words"),
    [([0, 0, 0], "no legal action"), ([0, -1e9, 0], "1 for each legal"), (["1", "0", "0"], "1 for each")],
)
def test_a_mask_must_allow_something_and_hold_flags(mask, words):
    with pytest.raises(InputError, match=words):
        single().encode(1, {"action_mask": mask})


@pytest.mark.parametrize(
    ("space", "action", "words"),
    [
        (spaces.Discrete(3), 1.9999999, "1.9999999 is not a whole number from 0 to 2"),
        (spaces.Discrete(3), -1, "from 0 to 2"),
        (spaces.Discrete(3), "1", "numbers are needed"),
        (spaces.MultiBinary(2), [0.5, 1], "from 0 to 1"),
        (GRID, np.zeros((2, 3)), "shape"),
        (ONE, np.inf, "infinity"),
        (NAMED, {"gear": 1}, "lacks the entry 'valve'"),
        (NAMED, {"gear": 1, "valve": 1, "fan": 1}, "no entry 'fan'"),
    ],
)
def test_an_action_that_is_not_its_spaces_is_refused(space, action, words):
    with pytest.raises(InputError, match=words):
        single(action=space).encode_actions(action)


def test_controls_are_clipped_and_counted():
    codec = single(action=NAMED)
    stored = [codec.encode_actions({"gear": 2.0, "valve": x})["controls"].item() for x in (300, 75, 100, -1)]
    assert (stored, codec.clipped_share) == ([1, 0.5, 1, -1], 0.5)


def test_rewards_are_numbers_and_flags_are_true_or_false():
    assert (number(np.float32([2]), "x"), flag(np.int8(1), "x"), flag(0.0, "x")) == (2, True, False)
    for read, value in [(number, "1"), (number, [1, 2]), (flag, "False"), (flag, np.nan), (flag, 0.5)]:
        with pytest.raises(InputError, match="It must be"):
            read(value, "x")
