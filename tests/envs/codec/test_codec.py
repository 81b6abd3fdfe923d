"""Spaces to arrays and back."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_envs import EnvError, Image, InputError, TeamSpec
from marl_envs.codec.actions import random_actions
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.translator import Codec
from tests.envs import stubs
from tests.envs.support import ROW, one

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
starts, sizes = st.integers(-2, 2), st.integers(1, 4)
leaves = st.one_of(
    st.builds(lambda n, start: spaces.Discrete(n, start=start), sizes, starts),
    st.builds(
        lambda n, start: spaces.MultiDiscrete(n, start=[start] * len(n)),
        st.lists(sizes, min_size=1, max_size=3),
        starts,
    ),
    st.builds(lambda shape: spaces.MultiBinary([2, *shape]), shapes),
    st.builds(
        lambda low, width, shape, dtype: spaces.Box(low, low + width, shape, dtype),
        starts,
        sizes,
        shapes,
        st.sampled_from([np.float32, np.float64, np.int32]),
    ),
    st.builds(spaces.Box, st.sampled_from([-np.inf, 0.0]), st.just(np.inf), shapes),
)
images = st.builds(lambda c: spaces.Box(0, 255, (5, 6, c), np.uint8), sizes)


def nested(leaf):
    def wrap(inner):
        tuples = st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        return tuples | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)

    return st.recursive(leaf, wrap, max_leaves=5)


def flat_leaves(space, value):
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(space, value)]
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return [pair for key in keys for pair in flat_leaves(space[key], value[key])]


def single(observation, action=stubs.Stub.does, **options):
    return Codec(spec_from_spaces({"a": observation}, {"a": action}, form="single", **options))


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(nested(leaves | images), nested(leaves)), min_size=1, max_size=3))
def test_generated_spaces_go_through_an_adapter_and_back(pairs):
    own = {f"agent_{i}": pair for i, pair in enumerate(pairs)}
    for i, (observation, action) in enumerate(pairs):
        observation.seed(i)
        action.seed(i)
    seen = {agent: observation.sample() for agent, (observation, _) in own.items()}
    sent = {agent: action.sample() for agent, (_, action) in own.items()}

    class Generated(stubs.Stub):
        names = tuple(own)

        def observation_space(self, agent):
            return own[agent][0]

        def action_space(self, agent):
            return own[agent][1]

        def observe(self, agent):
            return seen[agent]

    inner = Generated()
    env = one(lambda: inner)
    spec = TeamSpec.from_json(json.loads(json.dumps(env.spec.to_json(), allow_nan=False)))
    assert spec == env.spec
    codec = Codec(spec)

    arrays = env.reset(ROW, ROW)
    assert all((array == arrays[key][0]).all() for key, array in codec.encode(seen).items())
    for i, (agent, (observation, _)) in enumerate(own.items()):
        columns = [np.zeros(0)]
        for space, value in flat_leaves(observation, seen[agent]):
            if space.dtype == np.uint8:
                assert any(np.array_equal(arrays[key][0, i], value) for key in arrays if "image" in key)
            else:
                columns.append(gymnasium.spaces.flatten(space, value))
        expected = np.concatenate(columns).astype(np.float32)
        if spec.obs_size:
            assert (arrays["obs"][0, i] == np.pad(expected, (0, spec.obs_size - len(expected)))).all()

    env.step(ROW, {key: array[None] for key, array in codec.encode_actions(sent).items()})
    for agent, (_, action) in own.items():
        got, wanted = (spaces.flatten(action, a[agent]) for a in (inner.last_actions, sent))
        np.testing.assert_allclose(got, wanted, atol=1e-5)
    wild = random_actions(spec, arrays, np.random.default_rng(0))
    env.step(ROW, {key: array * 5 if key == "controls" else array for key, array in wild.items()})


def test_one_agent_can_act_alone_and_strangers_are_ignored():
    codec = Codec(one(stubs.Unlike).spec)
    arrays = codec.encode({"listener_0": np.ones(11), "stranger": "anything"})
    assert arrays["alive"].tolist() == arrays["acting"].tolist() == [False, True]
    actions = codec.decode({"actions": np.array([[0], [4]], np.int32)})
    assert (actions, type(actions["listener_0"])) == ({"listener_0": 4}, int)
    with pytest.raises(EnvError, match="Did you mean 'listener_0'"):
        codec.encode({"listener": np.ones(11)})


def test_an_action_that_an_agent_lacks_is_never_delivered():
    with pytest.raises(ValueError, match="outside"):
        Codec(one(stubs.Unlike).spec).decode({"actions": np.array([[4], [4]])})


def test_bare_and_tuple_forms_come_back_as_they_came():
    codec = single(spaces.Discrete(3, start=1))
    assert codec.encode(3, {"action_mask": [0, 1, 1]})["obs"].tolist() == [[0, 0, 1]]
    assert codec.decode({"actions": np.array([[2]])}) == 2
    both = dict.fromkeys(["agent_0", "agent_1"], spaces.Discrete(2))
    codec = Codec(spec_from_spaces(both, both, form="tuple"))
    assert codec.encode((1, 0), {})["obs"].tolist() == [[0, 1], [1, 0]]
    assert codec.decode(codec.encode_actions((0, 1))) == (0, 1)


@pytest.mark.parametrize("value", [3, -1, 0.5, float("nan")])
def test_a_discrete_value_outside_its_space_is_refused(value):
    with pytest.raises(EnvError, match=r"from 0 to 2|NaN"):
        single(spaces.Discrete(3)).encode(value)


@pytest.mark.parametrize(
    ("action", "mask", "legal"),
    [
        (spaces.MultiDiscrete([2, 3]), ([1, 0], [0, 1, 1]), [1, 0, 0, 1, 1]),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0, 0, 1, 1]), [1, 0, 0, 1, 1]),
        (spaces.MultiBinary(3), np.array([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (None, [0, 1]), [1, 1, 0, 1]),
        (stubs.DictActions.does, {"gear": [0, 0, 1]}, [0, 0, 1, 1, 1, 1, 1]),
    ],
)
def test_masks_of_compound_actions(action, mask, legal):
    assert single(spaces.Discrete(1), action).encode(0, {"action_mask": mask})["legal"].tolist() == [legal]


def test_a_mask_of_the_wrong_length_is_named():
    with pytest.raises(EnvError, match=r"action_mask of agent 'a'.*2 entries for 3 choices"):
        single(spaces.Discrete(1)).encode(0, {"action_mask": [1, 1]})


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((3, 8, 9), np.uint8, Image("obs", (8, 9, 3))),
        ((8, 9), np.uint8, Image("obs", (8, 9, 1))),
        ((3, 3, 8), np.uint8, Image("obs", (3, 3, 8))),
        ((10, 10, 10), np.bool_, Image("obs", (10, 10, 10), 1)),
    ],
)
def test_images_become_uint8_with_channels_last(shape, dtype, expected):
    space = spaces.Box(0, expected.high, shape, dtype, seed=0)
    codec, value = single(space), space.sample()
    image = codec.encode(value)["obs_image0"][0]
    assert (codec.spec.obs_images, image.dtype) == ((expected,), np.uint8)
    assert (image == (value.transpose(1, 2, 0) if shape == (3, 8, 9) else np.atleast_3d(value))).all()


def test_frames_are_resized_greyed_stacked_and_forgotten():
    codec = single(spaces.Box(0, 255, (8, 12, 3), np.uint8), resize=(2, 3), greyscale=True, frame_stack=3)

    def see(level):
        image = codec.encode(np.full((8, 12, 3), level, np.uint8))["obs_image0"]
        assert image.shape == (1, 2, 3, 3)
        return image[0, 0, 0].tolist()

    assert [see(10), see(20), see(30), see(40)] == [[10, 10, 10], [10, 10, 20], [10, 20, 30], [20, 30, 40]]
    codec.reset()
    assert see(50) == [50, 50, 50]


def test_vectors_stack_too_but_cannot_be_resized():
    codec = single(stubs.vector(1), frame_stack=2)
    assert [codec.encode([x])["obs"].tolist() for x in (1, 2)] == [[[1, 1]], [[2, 1]]]
    with pytest.raises(InputError, match="no image"):
        single(stubs.vector(1), resize=(4, 4))


def test_text_and_one_of_are_observations():
    assert single(spaces.Text(2, charset="ab")).encode("b")["obs"].tolist() == [[0, 1, 0, 0]]
    either = single(spaces.OneOf([spaces.Discrete(2), stubs.vector(1)]))
    assert either.encode((1, [7.0]))["obs"].tolist() == [[0, 1, 0, 0, 7]]


def test_groups_need_equal_spaces_and_the_same_stem():
    sees = {"a_0": 2, "a_1": 2, "b_0": 2, "a_2": 3, 7: 2, 8: 2}
    own = {agent: spaces.Discrete(n) for agent, n in sees.items()}
    assert spec_from_spaces(own, dict.fromkeys(own, spaces.Discrete(2))).groups == (0, 0, 1, 2, 3, 3)


def test_a_spec_without_spaces_takes_flat_vectors_and_gives_ints():
    codec = Codec(TeamSpec(agents=("a", "b"), obs_size=3, action_sizes=(3,)))
    arrays = codec.encode({"a": [1, 2, 3], "b": {"observation": [4], "action_mask": [0, 1]}})
    assert arrays["obs"].tolist() == [[1, 2, 3], [4, 0, 0]]
    assert arrays["legal"].tolist() == [[1, 1, 1], [0, 1, 0]]
    assert codec.decode({"actions": np.array([[2], [1]])}) == {"a": 2, "b": 1}


def test_two_natural_slips_are_named():
    seen = {name: spaces.Dict(place=spaces.Box(0, 1, (2,))) for name in "ab"}
    codec = Codec(spec_from_spaces(seen, dict.fromkeys("ab", spaces.Discrete(2))))
    with pytest.raises(EnvError, match=r"\(observations, infos\)"):
        codec.encode(({name: space.sample() for name, space in seen.items()}, {}))
    with pytest.raises(EnvError, match="a bare array"):
        codec.encode({"a": np.zeros(2)})


def test_a_float_grid_becomes_an_image_between_each_channels_bounds():
    grid = spaces.Box(np.zeros((6, 6, 2), np.float32), np.full((6, 6, 2), [1, 10], np.float32))
    seen = spaces.Dict(map=grid, speed=stubs.vector(1))
    spec = spec_from_spaces({"a": seen}, {"a": spaces.Discrete(2)}, grid, images=["map", "state"])
    spec = TeamSpec.from_json(json.loads(json.dumps(spec.to_json())))
    assert (spec.obs_size, spec.obs_images, len(spec.state_images)) == (1, (Image("map", (6, 6, 2)),), 1)
    arrays = Codec(spec).encode({"a": {"map": np.full((6, 6, 2), [1, 2]), "speed": [0]}})
    assert arrays["obs_image0"][0, 0, 0].tolist() == [255, 51]
    with pytest.raises(EnvError, match="NaN"):
        Codec(spec).encode({"a": {"map": np.full((6, 6, 2), np.nan), "speed": [0]}})


@pytest.mark.parametrize(
    ("space", "name", "words"),
    [
        (spaces.Box(0, np.inf, (6, 6, 2)), "obs", "unbounded"),
        (spaces.Box(0, 1, (6,)), "obs", "two or three axes"),
        (spaces.Dict(map=spaces.Box(0, 1, (6, 6))), "mapp", "Did you mean 'map'"),
    ],
)
def test_what_cannot_be_an_image_is_refused(space, name, words):
    with pytest.raises(InputError, match=words):
        spec_from_spaces({"a": space}, {"a": spaces.Discrete(2)}, images=[name])
