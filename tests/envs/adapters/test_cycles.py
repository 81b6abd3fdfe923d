"""The short cut through PettingZoo's AEC-to-parallel conversion gives what the conversion does."""

import mpe2  # noqa: F401 (registers its ids)
import numpy as np
import pettingzoo
import pytest

from marl_envs.adapters.cycles import step_of


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mpe/simple_spread", {"continuous_actions": True}),
        ("mpe/simple_speaker_listener", {}),
        ("butterfly/knights_archers_zombies", {"max_cycles": 400}),
    ],
)
def test_whole_episodes_agree(name, arguments):
    plain, short = (pettingzoo.make("parallel", name, **arguments) for _ in range(2))
    step = step_of(short)
    assert step != short.step
    for seed in range(2):
        np.testing.assert_equal(short.reset(seed=seed), plain.reset(seed=seed))
        for agent in plain.agents:
            plain.action_space(agent).seed(seed)
        while plain.agents:
            actions = {agent: plain.action_space(agent).sample() for agent in plain.agents}
            np.testing.assert_equal(step(actions), tuple(map(dict, plain.step(actions))))
            assert short.agents == plain.agents


def test_a_users_wrapper_keeps_its_own_step():
    env = pettingzoo.utils.BaseParallelWrapper(pettingzoo.make("parallel", "mpe/simple_spread"))
    assert step_of(env) == env.step
