"""One collector with several actors, each in its own seats."""

import copy

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.selector import ActionSelector
from marl.runners.collector import Collector
from marl.runners.tally import Stopwatch, Tally
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.data.support import assert_same
from tests.envs.loads import BatchedLoads
from tests.support import make_config

ENVS = 4


class Constant(ActionSelector):
    """Always takes one action, and counts its steps in its hidden state. The env pays the action."""

    memory_size = 1

    def __init__(self, spec, action):
        super().__init__(None, spec)
        self.action = action
        self.calls = []

    def select(self, envs, inputs, step):
        self.calls.append((envs.tolist(), inputs["memory"][:, 0, 0].tolist()))
        return {"actions": np.full((len(envs), 2, 1), self.action, np.int32), "memory": inputs["memory"] + 1}


def collector_for(seating, learners=2):
    env = open_env(EnvConfig(BatchedLoads, record_info=("load",)), ENVS)
    config = make_config(algo="ippo", own_reward=1, record_info=["load"], rollout_steps=5).resolved(env.spec)
    actors = [TeamAgent(Constant(env.spec, action), ENVS) for action in (1, 2)]
    rng = np.random.default_rng(0)
    collector = Collector(
        config, env, actors[:learners], rng, Tally(), Stopwatch(), partners=actors[learners:], seating=seating
    )
    return collector, [actor.selector for actor in actors]


def every_way(rng, count):
    return np.array([[0, 1], [1, 0], [0, 0], [1, 1]])


def at_random(rng, count):
    return rng.integers(2, size=(count, 2))


def test_each_actor_is_called_once_a_step_for_the_envs_that_it_sits_in():
    collector, (first, second) = collector_for(every_way)
    collector.collect(0, 6 * ENVS, cut=False)
    assert first.calls == [([0, 1, 2], [t] * 3) for t in (0, 1, 2, 3, 4, 0)]
    assert second.calls == [([0, 1, 3], [t] * 3) for t in (0, 1, 2, 3, 4, 0)]


def test_each_learner_gets_the_experience_of_its_own_seats():
    first, second = collector_for(every_way)[0].collect(0, 5 * ENVS, cut=False)
    assert first["reward"].tolist() == [[3] * 5, [3] * 5, [2] * 5]
    assert second["reward"].tolist() == [[3] * 5, [3] * 5, [4] * 5]
    for batch, action, seats in ((first, 1, [[1, 0], [0, 1], [1, 1]]), (second, 2, [[0, 1], [1, 0], [1, 1]])):
        seats = np.array(seats)
        np.testing.assert_array_equal(batch["acting"][:, 2], seats)
        np.testing.assert_array_equal(batch["alive"][:, 2], seats)
        np.testing.assert_array_equal(batch["obs"][:, 2, :, 0], 2 * seats)
        np.testing.assert_array_equal(batch["legal"][:, 2].sum(axis=-1), 1 + 2 * seats)
        np.testing.assert_array_equal(batch["last_actions"][:, 2, :, 0], np.where(seats, action, -1))
        np.testing.assert_array_equal(batch["own_reward"][:, 2], action * seats)
        np.testing.assert_array_equal(batch["info/load"][:, 2], [30, 31] * seats)


def test_a_partner_acts_and_is_not_recorded():
    (alone,) = collector_for(every_way, learners=1)[0].collect(0, 5 * ENVS, cut=False)
    assert_same(alone, collector_for(every_way)[0].collect(0, 5 * ENVS, cut=False)[0])


def test_the_seats_are_restored_with_the_episodes_in_flight():
    unbroken, _ = collector_for(at_random)
    unbroken.collect(0, 7 * ENVS, cut=False)
    resumed, _ = collector_for(at_random)
    resumed.restore(copy.deepcopy(unbroken.state()))
    expected = unbroken.collect(7 * ENVS, 9 * ENVS, cut=True)
    for batch, same in zip(resumed.collect(7 * ENVS, 9 * ENVS, cut=True), expected, strict=True):
        assert_same(batch, same)
