"""Observations that are lists of entities, and the actions that target them."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs import EnvError, InputError, Part, TeamSpec, spec_from_spaces
from marl_envs.codec.translator import Codec
from tests.envs import stubs
from tests.envs.support import one, play

UNIT = spaces.Dict({"kind": spaces.Discrete(2), "place": spaces.Box(-9, 9, (2,))})
SEVEN = spaces.Discrete(7)


def stating(space, **attributes):
    vars(space).update(attributes)
    return space


def table(rows=3, dtype=np.float32, **attributes):
    return stating(spaces.Box(0, 1, (rows, 2), dtype), **attributes)


def spec_of(observation, action=SEVEN, **settings):
    return spec_from_spaces({"a": observation}, {"a": action}, **settings)


def test_a_box_keeps_its_shape_and_its_targets_through_an_env_and_json():
    class Hunters(stubs.Stub):
        sees = spaces.Dict({"clock": stubs.vector(1), "prey": table(2, first_action=1)})

        def observe(self, agent):
            return {"clock": [9], "prey": [[1, 2], [3, 4]]}

    env = one(Hunters)
    clock, prey = (part for part in env.spec.parts if part.agent == 1 and part.array == "obs")
    assert (clock, prey) == (Part("clock", 1, "obs", 0, 1), Part("prey", 1, "obs", 1, 5, (2, 2), 1))
    assert play(env)[0]["obs"][0, 1, 1:5].reshape(prey.shape).tolist() == [[1, 2], [3, 4]]
    assert TeamSpec.from_json(json.loads(json.dumps(env.spec.to_json()))) == env.spec


def test_a_stored_part_without_a_shape_is_flat():
    data = spec_of(table()).to_json()
    data["parts"] = [{"name": "obs", "agent": 0, "array": "obs", "start": 0, "stop": 6}]
    assert [(part.shape, part.first_action) for part in TeamSpec.from_json(data).parts] == [((), None)]


@pytest.mark.parametrize(
    ("stack", "value"),
    [
        (False, ({"kind": 1, "place": [3, 4]}, {"kind": 0, "place": [0, 0]})),
        (True, {"kind": np.array([1, 0]), "place": np.array([[3, 4], [0, 0]])}),
    ],
)
def test_a_sequence_is_padded_with_rows_of_zeros(stack, value):
    spec = spec_of(stating(spaces.Sequence(UNIT, stack=stack), max_length=3, first_action=4))
    assert (spec.parts[0].shape, spec.parts[0].first_action) == ((3, 5), 4)
    rows = Codec(spec).encode({"a": value})["obs"].reshape(3, 5)
    assert rows.tolist() == [[0, 1, 3, 4, 1], [1, 0, 0, 0, 1], [0, 0, 0, 0, 0]]


def test_an_item_of_zeros_is_present_and_one_item_too_many_is_named():
    codec = Codec(spec_of(stating(spaces.Sequence(stubs.vector(1)), max_length=2)))
    assert codec.encode({"a": ()})["obs"].tolist() == [[0, 0, 0, 0]]
    assert codec.encode({"a": ([0],)})["obs"].tolist() == [[0, 1, 0, 0]]
    with pytest.raises(EnvError, match="3 items, but its max_length is 2"):
        codec.encode({"a": ([0], [1], [2])})


@pytest.mark.parametrize(
    ("observation", "action", "words"),
    [
        (spaces.Sequence(UNIT), SEVEN, "space.max_length = 8"),
        (table(first_action=5), SEVEN, "not all among the agent's 7 actions"),
        (table(first_action="4"), SEVEN, "whole number"),
        (table(first_action=0), spaces.MultiDiscrete([3, 3]), "one Discrete"),
        (table(dtype=np.uint8, first_action=0), SEVEN, "is an image"),
        (stating(stubs.vector(3), first_action=0), SEVEN, "no list of entities"),
        (spaces.Dict(x=table(first_action=0), y=table(first_action=2)), SEVEN, "both 'x' and 'y'"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(observation, action, words):
    with pytest.raises(InputError, match=words):
        spec_of(observation, action)


def test_a_batched_envs_parts_are_checked_too():
    with pytest.raises(InputError, match="holds 6 values, but its columns 0:5 hold 5"):
        Part("foes", 0, "obs", 0, 5, (3, 2))
    with pytest.raises(InputError, match="not all among"):
        TeamSpec(
            agents=("a",), obs_size=6, action_sizes=(3,), parts=(Part("foes", 0, "obs", 0, 6, (3, 2), 1),)
        )
