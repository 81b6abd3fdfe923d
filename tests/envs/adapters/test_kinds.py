"""Each kind of env, through stubs that have its habits."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils.conversions import parallel_to_aec, turn_based_aec_to_parallel

from marl_envs import InputError
from marl_envs.codec.translator import Codec
from tests.envs import stubs
from tests.envs.support import ROW, choose, ending, one, play, total, trace


def test_one_agent_gives_the_same_arrays_from_pettingzoo_and_gymnasium():
    zoo, gym = one(stubs.Solo, args={"length": 2}), one(stubs.SoloGymnasium, args={"length": 2})
    traces = [trace(zoo, seed) for seed in range(12)]
    assert traces == [trace(gym, seed) for seed in range(12)]
    assert {episode[-1][-1] for episode in traces} == {"terminated", "truncated"}


def test_an_aec_env_with_simultaneous_moves_steps_by_whole_cycles():
    def make():
        env = stubs.Trio()
        env.render_mode = None
        return parallel_to_aec(env)

    assert trace(one(make)) == trace(one(stubs.Trio))


@pytest.mark.parametrize(("flags", "end"), [("terminations", "terminated"), ("truncations", "truncated")])
def test_turns_have_one_mover_and_waiting_is_no_error(flags, end):
    env = one(stubs.Turns, args={"ending": flags})
    observation, earned = env.reset(ROW, ROW), 0
    for t in range(6):
        assert observation["alive"].all()
        assert observation["acting"][0].tolist() == [t % 2 == 0, t % 2 == 1]
        assert observation["legal"][0, 1 - t % 2].tolist() == [True, False, False]
        step = env.step(ROW, choose(*observation["obs"][0].argmax(axis=1)))
        observation, earned = step.observation, earned + step.reward[0]
    assert (env.spec.turn_based, earned, ending(step)) == (True, 6, end)
    assert observation["alive"].all() == (end == "truncated")


def test_pettingzoos_turn_based_wrapper_is_seen_through():
    def make():
        env = stubs.Turns()
        env.render_mode = None
        return turn_based_aec_to_parallel(env)

    assert trace(one(make)) == trace(one(stubs.Turns))


def test_a_loop_of_ones_own_sees_what_training_saw_in_a_turn_based_game():
    env, game = one(stubs.Turns), stubs.Turns()
    first, _ = play(env)
    game.reset(seed=0)
    codec = Codec(env.spec)
    for agents in (["player_0"], game.agents):
        arrays = codec.encode({agent: game.observe(agent) for agent in agents})
        assert all((arrays[key] == first[key][0]).all() for key in first)
        assert codec.decode({"actions": np.array([[1], [0]])}) == {"player_0": 1}


@pytest.mark.parametrize("player", ["player_0", "player_1"])
def test_opponents_move_inside_the_teams_step(player):
    first, steps = play(one(stubs.Turns, team=(player,)))
    assert all(o["acting"].all() for o in [first, *(step.observation for step in steps[:-1])])
    assert (len(steps), ending(steps[-1])) == (3, "terminated")


def test_a_game_that_ends_before_the_teams_first_move_lasts_one_idle_step():
    first, steps = play(one(stubs.Turns, args={"length": 1}, team=("player_1",)))
    assert not first["acting"].any()
    assert [ending(step) for step in steps] == ["terminated"]


class Pair(gymnasium.Env):
    observation_space = spaces.Tuple([stubs.vector(1), stubs.vector(2)])
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])

    def __init__(self, reward=(1, 3)):
        self.reward = reward

    def reset(self, seed=None, options=None):
        self.t = 0
        return (np.ones(1), np.ones(2)), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.t += 1
        info = {"action_mask": [[1, 1], [0, 0, 1]]}
        return (np.ones(1), np.ones(2)), self.reward, [self.t >= 1, self.t >= 3], False, info


def test_tuples_may_carry_rewards_endings_and_masks_per_agent():
    _, steps = play(one(Pair))
    assert [step.observation["alive"][0].tolist() for step in steps] == [[0, 1], [0, 1], [0, 0]]
    assert steps[0].observation["legal"][0, 1].tolist() == [0, 0, 1]
    assert (total(steps), ending(steps[-1])) == (12, "terminated")


def test_tuple_spaces_with_one_reward_are_one_agent_unless_the_env_counts_its_agents():
    class Counted(Pair):
        n_agents = 2

    assert one(Pair, args={"reward": 2.0}).spec.action_sizes == (2, 3)
    for rule in ("sum", "mean"):
        env = one(Counted, args={"reward": 2.0}, team_reward=rule)
        assert (env.spec.n_agents, total(play(env)[1])) == (2, 6)


def test_a_four_value_gym_env_is_seeded_and_its_time_limit_truncates():
    gym = pytest.importorskip("gym")

    class Old(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

        def __init__(self, info=None):
            self.info = info

        def seed(self, seed):
            self.rng = np.random.default_rng(seed)

        def reset(self):
            return self.rng.random(1)

        def step(self, action):
            return self.rng.random(1), 1, self.info is not None, self.info or {}

    gym.register("OldStyle-v0", entry_point=Old, max_episode_steps=4)
    env = one("gym:OldStyle-v0")
    assert trace(env, 1) == trace(env, 1) != trace(env, 2)
    assert [ending(step) for step in play(env)[1]] == [None, None, None, "truncated"]
    assert ending(play(one(Old, args={"info": {"TimeLimit.truncated": True}}))[1][0]) == "truncated"
    assert ending(play(one(Old, args={"info": {}}))[1][0]) == "terminated"


class SkirmishV2:
    """SMACv2 forwards everything to the env that it wraps."""

    def __init__(self):
        self.env = stubs.Skirmish()

    def __getattr__(self, name):
        return getattr(self.env, name)


class SkirmishLite(gymnasium.Env):
    """SMAClite is a Gymnasium env with no `get_env_info` and no time limit."""

    def __init__(self):
        self.game = game = stubs.Skirmish()
        self.get_obs, self.get_state = game.get_obs, game.get_state
        self.get_avail_actions = game.get_avail_actions

    def reset(self, seed=None, options=None):
        return self.game.reset()[0], {}

    def step(self, actions):
        reward, _, info = self.game.step(actions)
        return self.get_obs(), reward, info["battle_won"], False, info


@pytest.mark.parametrize("rule", ["sum", "mean"])
@pytest.mark.parametrize("stub", [stubs.Skirmish, SkirmishV2, SkirmishLite])
def test_smac_has_deaths_one_reward_and_a_time_limit_that_truncates(stub, rule):
    env = one(stub, team_reward=rule, max_episode_steps=5 if stub is SkirmishLite else None)
    _, lost = play(env, actions=choose(1, 1))
    assert [step.observation["alive"][0].tolist() for step in lost] == [[1, 1]] + [[1, 0]] * 4
    assert (total(lost), ending(lost[-1]), lost[-1].metrics) == (5, "truncated", {0: {"battle_won": 0}})
    assert lost[-1].observation["state"].tolist() == [[5] * 5]
    _, won = play(env, actions=choose(3, 1))
    assert (total(won), ending(won[-1]), won[-1].metrics) == (13, "terminated", {0: {"battle_won": 1}})


def test_the_codec_takes_smacs_lists():
    codec, game = Codec(one(stubs.Skirmish).spec), stubs.Skirmish()
    game.t = 2
    for infos in (game.get_avail_actions(), {"avail_actions": game.get_avail_actions()}):
        arrays = codec.encode(game.get_obs(), infos)
        assert (arrays["alive"].tolist(), arrays["legal"][0].tolist()) == ([1, 0], [0, 1, 1, 1])
        assert codec.decode({"actions": np.array([[3], [0]])}) == [3, 0]


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (lambda: None, "returned None, which is not an env"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "vector env"),
        (type("Nameless", (stubs.Stub,), {"names": ()}), "no possible_agents"),
        (type("Ragged", (stubs.Stub,), {"sees": spaces.Sequence(spaces.Discrete(2))}), "is a Sequence"),
        (type("Chatty", (stubs.Stub,), {"does": spaces.Text(4)}), "action space of 'agent_0' is a Text"),
    ],
)
def test_what_cannot_be_adapted_is_refused(factory, words):
    with pytest.raises(InputError, match=words):
        one(factory)
