"""Forms of env beside the plain ones: RLlib's, masks from a method, and PettingZoo's looser habits."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from examples.warehouse import make_env
from marl_envs.codec.translator import Codec
from marl_envs.errors import InputError
from tests.envs import stubs
from tests.envs.support import ROW, choose, ending, one, play, total

TWO = spaces.Discrete(2)


class MultiAgentEnv(gymnasium.Env):
    """RLlib's base class, as far as the toolkit can see it."""

    agents, possible_agents = [], []
    observation_spaces = action_spaces = None


class Doors(MultiAgentEnv):
    """Each agent earns its action. After three steps the flag "__all__" is set in `end`."""

    def __init__(self, end="terminated", last_observations=True):
        self.end, self.last_observations = end, last_observations
        self.declare()

    def declare(self):
        self.agents = self.possible_agents = ["left", "right"]
        self.observation_spaces = dict.fromkeys(self.agents, spaces.Discrete(4))
        self.action_spaces = dict.fromkeys(self.agents, TWO)

    def movers(self):
        return ["left", "right"]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return dict.fromkeys(self.movers(), 0), {}

    def step(self, actions):
        assert list(actions) == self.movers()
        self.t += 1
        over = self.t == 3
        seen = dict.fromkeys(self.movers(), self.t) if self.last_observations or not over else {}
        flags = [{"__all__": over and self.end in (flag, "both")} for flag in ("terminated", "truncated")]
        return seen, dict(actions), *flags, {"__common__": {"opened": self.t}}


class DictDoors(Doors):
    def declare(self):
        self._agent_ids = {"right", "left"}
        self.observation_space = spaces.Dict(dict.fromkeys(self._agent_ids, spaces.Discrete(4)))
        self.action_space = spaces.Dict(dict.fromkeys(self._agent_ids, TWO))


class SharedSpaceDoors(Doors):
    def declare(self):
        self._agent_ids = {"right", "left"}
        self.observation_space, self.action_space = spaces.Discrete(4), TWO


@pytest.mark.parametrize("form", [Doors, DictDoors, SharedSpaceDoors])
@pytest.mark.parametrize(
    ("args", "end"),
    [
        ({}, "terminated"),
        ({"last_observations": False}, "terminated"),
        ({"end": "truncated"}, "truncated"),
        ({"end": "both", "last_observations": False}, "truncated"),
    ],
)
def test_rllibs_flag_for_all_agents_ends_the_episode(form, args, end):
    env = one(form, args=args)
    _, steps = play(env, actions=choose(1, 1))
    assert (env.spec.agents, env.spec.turn_based) == (("left", "right"), False)
    assert (total(steps), len(steps), ending(steps[-1])) == (6, 3, end)
    assert steps[-1].metrics == {0: {"opened": 3}}
    assert steps[-1].observation["alive"].all() == (end == "truncated")


def test_an_rllib_agent_without_an_observation_waits_for_its_turn():
    class Alternating(Doors):
        def movers(self):
            return [self.agents[self.t % 2]]

    first, steps = play(one(Alternating), actions=choose(1, 1))
    seen = [first, *(step.observation for step in steps[:-1])]
    assert [o["acting"][0].tolist() for o in seen] == [[1, 0], [0, 1], [1, 0]]
    assert (all(o["alive"].all() for o in seen), total(steps)) == (True, 3)


def test_an_rllib_agent_may_begin_to_wait_later():
    class Later(Doors):
        def movers(self):
            return ["right"] if self.t == 1 else self.agents

    assert total(play(one(Later), actions=choose(1, 1))[1]) == 5
    Later.turn_based = True
    assert total(play(one(Later), actions=choose(1, 1))[1]) == 5


def test_an_rllib_agent_leaves_by_its_own_flag():
    class Leaving(DictDoors):
        def movers(self):
            return ["left", "right"] if self.t == 0 else ["left"]

        def step(self, actions):
            seen, rewards, terminated, truncated, infos = super().step(actions)
            return seen, rewards, terminated | {"right": self.t == 1}, truncated, infos

    _, steps = play(one(Leaving), actions=choose(1, 1))
    assert (steps[0].observation["alive"].tolist(), total(steps)) == ([[1, 0]], 4)


class Shelf(gymnasium.Env):
    """Takes two of four items, each worth its number. It does not check the mask."""

    observation_space, action_space = stubs.vector(1), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.taken = []
        return np.zeros(1), {}

    def step(self, action):
        self.taken.append(action)
        return np.zeros(1), action, len(self.taken) == 2, False, {}


class MaskedShelf(Shelf):
    def action_masks(self):
        return [item not in self.taken for item in range(4)]


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return MaskedShelf.action_masks(self.unwrapped)


@pytest.mark.parametrize("factory", [MaskedShelf, lambda: gymnasium.Wrapper(Masker(Shelf()))])
def test_a_mask_comes_from_the_action_masks_method(factory):
    env = one(factory)
    assert env.reset(ROW, ROW)["legal"].all()
    assert env.step(ROW, choose(3)).observation["legal"].tolist() == [[[1, 1, 1, 0]]]
    assert Codec(env.spec).encode([0], {"action_mask": [0, 1, 1, 1]})["legal"].tolist() == [[0, 1, 1, 1]]
    with pytest.raises(InputError, match=r"no action mask(?s:.*)action_masks"):
        Codec(env.spec).encode([0], {})


def test_a_mask_that_is_left_out_of_an_observation_is_refused():
    observations, _ = make_env().reset(seed=0)
    codec = Codec(one(make_env).spec)
    assert not codec.encode(observations)["legal"].all()
    bare = {
        agent: {k: v for k, v in own.items() if k != "action_mask"} for agent, own in observations.items()
    }
    with pytest.raises(InputError, match="'action_mask' in its observation"):
        codec.encode(bare)


@pytest.mark.parametrize("base", [stubs.Stub, stubs.Turns])
def test_data_in_an_attribute_named_state_is_not_the_state(base):
    from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

    class Keeper(base):
        def reset(self, seed=None, options=None):
            self.state = {"moves": 0}
            return super().reset(seed)

    wrapper = BaseWrapper if base is stubs.Turns else BaseParallelWrapper
    for factory in (Keeper, lambda: wrapper(Keeper())):
        env = one(factory)
        assert (env.spec.state_source, bool(ending(play(env)[1][-1]))) == ("observations", True)


def test_spaces_and_agents_that_need_a_reset_get_one():
    class LateSpace(stubs.Stub):
        def action_space(self, agent):
            return spaces.Discrete(3, seed=self.rng)

    class LateAgents(stubs.Stub):
        def __init__(self):
            self.length = 5

    class LateGym(Shelf):
        action_space = None

        def reset(self, *, seed=None, options=None):
            self.action_space = TWO
            return super().reset()

    assert total(play(one(LateSpace))[1]) == total(play(one(LateAgents))[1]) == 10
    assert one(LateGym).spec.action_sizes == (2,)


def test_a_mask_may_come_beside_an_observation_whose_space_does_not_list_it():
    class Paired(stubs.Stub):
        def observe(self, agent):
            return {"observation": (3, 4), "action_mask": np.array([0, 1, 1])}

    first, _ = play(one(Paired))
    assert (first["obs"][0, 0].tolist(), first["legal"][0, 0].tolist()) == ([3, 4], [0, 1, 1])
