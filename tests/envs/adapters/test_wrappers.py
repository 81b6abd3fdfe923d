"""Envs under wrappers that change what agents see, or how long an episode lasts."""

import gymnasium
import mpe2  # noqa: F401 (registers its ids)
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper, aec_to_parallel, wrappers

from marl_envs.adapters.cycles import step_of
from marl_envs.errors import EnvWarning
from tests.envs.support import choose, one, play


def spread(form="aec"):
    return pettingzoo.make(form, "mpe/simple_spread", max_cycles=6)


@pytest.mark.parametrize(
    "wrap", [lambda env: wrappers.FrameStackV3(env, 2), lambda env: wrappers.DelayObservationV1(env, 1)]
)
def test_agents_see_what_the_wrapped_envs_own_loop_gives_them(wrap):
    with pytest.warns(EnvWarning, match="move by move"):
        env = one(lambda: wrap(spread()))
    first, steps = play(env, actions=choose(1, 1, 1))
    own = wrap(spread())
    own.reset(seed=0)
    for seen in [first, *(step.observation for step in steps[:-1])]:
        np.testing.assert_array_equal(seen["obs"][seen["acting"]][0], own.last()[0])
        own.step(1)
    assert (len(steps), all(own.truncations.values())) == (18, True)


def test_a_conversion_around_such_a_wrapper_draws_a_warning_and_no_short_cut():
    env = aec_to_parallel(wrappers.FrameStackV3(spread(), 2))
    assert step_of(env) == env.step
    with pytest.warns(EnvWarning, match="see the step before"):
        one(lambda: env)


class Noisy(BaseWrapper):
    rng = np.random.default_rng(0)

    def observe(self, agent):
        return super().observe(agent) + self.rng.normal()


@pytest.mark.filterwarnings("error::marl_envs.errors.EnvWarning")
@pytest.mark.parametrize("wrapper", [BaseWrapper, Noisy])
def test_a_wrapper_that_keeps_no_observations_is_still_played_by_cycles(wrapper):
    spec = one(lambda: wrapper(spread())).spec
    assert (spec.turn_based, spec.max_episode_steps) == (False, 6)


@pytest.mark.parametrize(
    ("wrap", "length", "limit"),
    [
        (lambda env: wrappers.MultiEpisodeParallelEnv(env, 3), 18, None),
        (lambda env: wrappers.FrameSkipParallelV1(env, 3), 2, None),
        (BaseParallelWrapper, 6, 6),
    ],
)
def test_a_time_limit_beneath_a_wrapper_is_the_real_one_or_none(wrap, length, limit):
    env = one(lambda: wrap(spread("parallel")))
    assert (len(play(env)[1]), env.spec.max_episode_steps) == (length, limit)


def test_the_same_holds_under_a_gymnasium_wrapper():
    pytest.importorskip("rware")

    class Twice(gymnasium.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    def warehouse():
        return gymnasium.make("rware-tiny-2ag-v2", max_steps=6, disable_env_checker=True)

    assert one(lambda: Twice(warehouse())).spec.max_episode_steps is None
    assert one(lambda: gymnasium.Wrapper(warehouse())).spec.max_episode_steps == 6
