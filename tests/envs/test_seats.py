"""An env as the learner sees it from its seats, with the others at random."""

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs import InputError, TeamSpec
from marl_envs.batched import BatchedEnv, Step, shared_reward
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.view import View
from marl_envs.config import EnvConfig
from marl_envs.seating import Seating
from marl_envs.team import open_env
from tests.envs import stubs
from tests.envs.support import ROW, choose, one, play, total, trace

ARMIES = TeamSpec(agents=("red_0", "red_1", "blue_0", "blue_1"), obs_size=1, action_sizes=(2,))


@pytest.mark.parametrize(
    ("settings", "lineups"),
    [
        ({}, ["LLLL"]),
        ({"team": "blue"}, ["ooLL"]),
        ({"opponents": True}, ["LLoo", "ooLL"]),
        ({"partners": True}, ["Lppp", "pLpp", "ppLp", "pppL"]),
        ({"partners": True, "team": "red_1"}, ["pLpp"]),
        ({"partners": True, "opponents": True, "team": "red"}, ["Lpoo", "pLoo"]),
        ({"partners": True, "opponents": True}, ["Lpoo", "pLoo", "ooLp", "oopL"]),
    ],
)
def test_who_sits_where(settings, lineups):
    seating = Seating(ARMIES, EnvConfig("armies", **settings))
    assert ["".join(row) for row in np.select([seating.own, seating.partners], ["L", "p"], "o")] == lineups


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (stubs.Stub, {"opponents": True, "team": "agent"}, "every agent is in the team"),
        ("CartPole-v1", {"opponents": True}, "every agent is in the team"),
        ("CartPole-v1", {"partners": True}, "no teammate"),
        ("mpe/simple_tag", {"partners": True, "team": "adversary_0"}, "Set opponents too"),
    ],
)
def test_a_pool_without_seats_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        one(env, **settings)


def test_a_view_has_the_spec_and_the_arrays_that_its_agents_would_have_alone():
    sees = {"a": spaces.Box(0, 255, (4, 4, 1), np.uint8), "b": spaces.Box(0, 255, (2, 2, 3), np.uint8)}
    sees["c"] = stubs.vector(5)
    does = {"a": spaces.MultiDiscrete([4, 3, 2]), "b": spaces.MultiDiscrete([2, 3]), "c": stubs.vector(2)}
    whole = spec_from_spaces(sees, does)
    view = View(whole, [1])
    alone = spec_from_spaces({"b": sees["b"]}, {"b": does["b"]})
    alone.native["agents"][0]["position"] = 1
    assert view.spec == alone

    rng = np.random.default_rng(0)
    arrays = {
        key: rng.integers(2, size=(3, *shape)).astype(kind)
        for key, (shape, kind) in whole.observation_layout().items()
    }
    seen = view.observation(arrays, np.array([0, 2]), np.array([[True], [False]]))
    assert seen.keys() == alone.observation_layout().keys()
    assert (seen["obs_image0"][0, 0] == arrays["obs_image1"][0, 1]).all()
    assert seen["legal"][0, 0].tolist() == arrays["legal"][0, 1, [0, 1, 4, 5, 6]].tolist()
    assert seen["legal"][1, 0].tolist() == [1, 0, 1, 0, 0]
    assert not (seen["obs_image0"][1].any() or seen["alive"][1].any())


def test_a_batched_env_takes_a_side():
    env = one(stubs.Counter, team="b")
    assert env.spec.agents == ("b",)
    assert total(play(env, actions=choose(2))[1]) == 6


def test_the_seed_picks_the_seat_and_the_partners_rewards_count():
    env = one(stubs.Stub, partners=True)
    assert env.spec.sides == (0, 1)
    for seed in (4, 7):
        first, steps = play(env, seed)
        own = [seed % 2 == 0, seed % 2 == 1]
        assert first["alive"][0].tolist() == first["obs"][0].any(axis=1).tolist() == own
        assert (total(steps), steps[0].fields["own_reward"][0].tolist()) == (10, own)


def test_random_others_follow_from_the_seed_alone_in_any_row_and_process():
    config = EnvConfig(stubs.PaidByRival, {"length": 50}, team="speaker")
    returns = []
    for count, workers in ((1, 0), (3, 2)):
        with open_env(config, count, workers) as env:
            assert env.workers == workers
            rows = np.arange(count)
            env.reset(rows, rows[::-1] + 5)
            idle = {"actions": np.zeros((count, 1, 1), np.int32)}
            returns.append([env.step(rows, idle).reward[-1] for _ in range(50)])
    assert returns[0] == returns[1] and 3 < sum(returns[0]) < 20
    assert trace(one(stubs.Turns, opponents=True), 3) == trace(one(stubs.Turns, opponents=True), 3)


class OnePurse(stubs.Counter):
    def step(self, rows, actions):
        step = super().step(rows, actions)
        step.rewards, step.paid = shared_reward(np.full(len(rows), 4.0), 2)
        return step


@pytest.mark.parametrize("rule", ["sum", "mean"])
@pytest.mark.parametrize(("env", "team"), [(OnePurse, "a"), (OnePurse, "b")])
def test_a_side_gets_all_of_a_reward_that_is_one_for_everyone(env, team, rule):
    assert total(play(one(env, team=team, team_reward=rule))[1]) == 12


def test_so_it_does_in_an_ordinary_env():
    for team in one(stubs.Skirmish).spec.agents:
        assert play(one(stubs.Skirmish, team=team))[1][0].reward == [1]


class Costly(stubs.Stub):
    def info(self, agent):
        return {"cost": 1.0 + 2 * (agent == "agent_1"), "seat": int(agent[-1])}


def test_the_opponents_numbers_are_not_the_teams():
    for seed in (0, 1):
        metrics = play(one(Costly, opponents=True), seed)[1][-1].metrics[0]
        assert metrics == {"cost": 5 + 10 * seed, "seat": seed}
    assert play(one(Costly, partners=True))[1][-1].metrics[0] == {"cost": 10, "seat": 0.5}


class BatchedTurns(BatchedEnv):
    """Two players take turns for four moves, each of which costs 1 and pays both players 1."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.spec = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(2,), turn_based=True)
        self.t = np.zeros(num_envs, int)

    def reset(self, rows, seeds):
        self.t[rows] = 0
        return self._observe(rows)

    def step(self, rows, actions):
        self.t[rows] += 1
        over = self.t[rows] == 4
        costs = {at: {"cost": 1.0} for at in range(len(rows))}
        return Step(self._observe(rows), np.ones((len(rows), 2)), over, over & False, metrics=costs)

    def _observe(self, rows):
        acting = self.t[rows, None] % 2 == [0, 1]
        legal = np.ones((len(rows), 2, 2), bool)
        return {
            "obs": np.float32(acting[..., None]),
            "legal": legal,
            "alive": acting | True,
            "acting": acting,
        }


def test_a_step_adds_up_the_moves_until_the_learners_next_turn():
    steps = play(one(BatchedTurns, team="b"))[1]
    assert [step.reward[0] for step in steps] == [3, 1]
    assert steps[-1].metrics[0] == {"cost": 4}


def test_a_policy_that_was_trained_in_all_seats_is_shown_every_move():
    env = one(BatchedTurns, team="b", trained_team=one(BatchedTurns).spec)
    assert env.reset(ROW, ROW)["alive"].tolist() == [[False, True]]
    assert len(play(env)[1]) == 4
