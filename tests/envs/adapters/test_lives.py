"""Agents' lives follow the env's own flags, in every kind of env, as in its library's plain loop."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils.conversions import parallel_to_aec

from marl_envs.check.probe import check_env
from marl_envs.config import EnvConfig
from tests.envs import stubs
from tests.envs.support import choose, ending, one, play, total, trace

CLOCK, TWO = spaces.Discrete(9), spaces.Discrete(2)


class Shifts(stubs.Stub):
    """Each action earns 1, for five steps. The relief is away for step 3, with the end `flag` if any."""

    names = ("keeper", "relief")
    sees, does = CLOCK, TWO
    render_mode = None

    def __init__(self, flag=None, last_observations=True):
        super().__init__()
        self.flag, self.last_observations = flag, last_observations

    def observe(self, agent):
        return self.t

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.t += 1
        over = self.t == 5
        self.agents = [] if over else ["keeper"] if self.t == 2 else list(self.names)
        flags = [{a: self.flag == flag and a not in self.agents for a in actions} for flag in ("end", "late")]
        if over:
            flags = [dict.fromkeys(actions, False), dict.fromkeys(actions, True)]
        seen = dict.fromkeys(self.agents or (actions if self.last_observations else ()), self.t)
        return seen, dict.fromkeys(actions, 1.0), *flags, {}


class DictShifts(gymnasium.Env):
    """The same in mobile-env's form: Dict spaces by agent, and one flag and info for the whole env."""

    observation_space = spaces.Dict(dict.fromkeys(Shifts.names, CLOCK))
    action_space = spaces.Dict(dict.fromkeys(Shifts.names, TWO))

    def __init__(self, **args):
        self.task = Shifts(**args)

    def reset(self, seed=None, options=None):
        return self.task.reset(seed)[0], {}

    def step(self, actions):
        seen, rewards, *_ = self.task.step(actions)
        return seen, rewards, False, self.task.t == 5, {"hour": self.task.t}


class RllibShifts(DictShifts):
    possible_agents = Shifts.names

    def step(self, actions):
        seen, rewards, ended, late, infos = self.task.step(actions)
        return seen, rewards, ended | {"__all__": False}, late | {"__all__": self.task.t == 5}, infos


class TupleShifts(DictShifts):
    observation_space, action_space = spaces.Tuple([CLOCK] * 2), spaces.Tuple([TWO] * 2)

    def reset(self, seed=None, options=None):
        self.task.reset(seed)
        return (0, 0), {}

    def step(self, actions):
        _, rewards, *flags, _ = self.task.step(dict.fromkeys(self.task.agents, 0))
        listed = [[values.get(agent, 0) for agent in Shifts.names] for values in (rewards, *flags)]
        return (self.task.t,) * 2, *listed, {}


def relief(steps, key):
    return [int(step.observation[key][0, 1]) for step in steps]


def errors(env, **settings):
    report = check_env(EnvConfig(env, **settings), episodes=3, seconds=60)
    return [problem.what for problem in report.problems if problem.severity == "error"]


@pytest.mark.parametrize("flag", ["end", "late"])
@pytest.mark.parametrize("form", [Shifts, RllibShifts, TupleShifts])
def test_an_agent_that_comes_back_after_its_flag_acts_again(form, flag):
    _, steps = play(one(form, args={"flag": flag}))
    assert (total(steps), ending(steps[-1])) == (9, "truncated")
    assert relief(steps, "alive") == relief(steps, "acting") == [1, 0, 1, 1, 1]
    assert not errors(form, args={"flag": flag})


@pytest.mark.parametrize("form", [Shifts, RllibShifts, DictShifts])
def test_an_agent_on_a_break_stays_alive_and_is_left_out_of_a_mean(form):
    env = one(form, team_reward="mean")
    _, steps = play(env)
    assert (relief(steps, "alive"), relief(steps, "acting")) == ([1] * 5, [1, 0, 1, 1, 1])
    assert (total(steps), env.spec.turn_based) == (5, False)
    assert not errors(form)


@pytest.mark.parametrize("form", [Shifts, RllibShifts, DictShifts])
def test_without_a_last_observation_the_one_before_it_serves(form):
    _, steps = play(one(form, args={"last_observations": False}))
    assert (total(steps), ending(steps[-1])) == (9, "truncated")
    assert steps[-1].observation["obs"][0].argmax(axis=1).tolist() == [4, 4]


def test_a_player_that_sits_out_a_turn_based_game_stays_alive():
    class Benched(stubs.Turns):
        def step(self, action):
            self.agents = list(self.possible_agents) if action is not None else self.agents
            super().step(action)
            if self.t == 2:
                self.agents = ["player_0"]

    assert relief(play(one(Benched))[1], "alive") == [1, 1, 1, 1, 1, 0]


def test_dicts_by_agent_keep_their_registered_time_limit_and_their_info():
    env = one(lambda: gymnasium.wrappers.TimeLimit(DictShifts(), 4))
    _, steps = play(env)
    assert (env.spec.agents, env.spec.max_episode_steps) == (Shifts.names, 4)
    assert (total(steps), ending(steps[-1]), steps[-1].metrics) == (7, "truncated", {0: {"hour": 4}})


def test_mobile_envs_own_generators_follow_the_episodes_seed():
    class Mobile(DictShifts):
        __module__ = "mobile_env.core.base"
        arrival, movement = SimpleNamespace(), SimpleNamespace(rng=np.random.default_rng(0))

        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, dict.fromkeys(rewards, self.movement.rng.random()), *rest

    env = one(Mobile)
    assert trace(env, 1) == trace(env, 1) != trace(env, 2)


def test_dict_spaces_with_one_reward_are_one_agents():
    class Hands(DictShifts):
        def step(self, actions):
            return dict.fromkeys(actions, 0), 1.0, True, False, {}

    assert one(Hands).spec.action_sizes == (2, 2)


class Lingering(stubs.LeaverJoiner):
    """Keeps the leaver in `agents` after its one flag."""

    def step(self, actions):
        self.agents = [agent for agent in self.agents if self.present(agent)]
        seen, *rest = super().step({agent: actions[agent] for agent in self.agents})
        self.agents = self.agents and list({*self.agents, "leaver"})
        return seen | {"leaver": np.zeros(2, np.float32)}, *rest


def test_a_flag_holds_while_the_env_keeps_the_agent_listed_and_the_check_says_so():
    assert relief(play(one(Lingering), actions=choose(0, 0, 0))[1], "alive") == [1, 0, 0, 0, 0]
    (what,) = errors(Lingering)
    assert "training has ['stayer'] act in step 3" in what


class Misspelt(stubs.Stub):
    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, rewards | {"agent1": 2.0}, *rest


class Unzeroed(stubs.Turns):
    """Pays 1 for each move, and leaves earlier rewards in what `last()` gives."""

    def step(self, action):
        kept = dict(self._cumulative_rewards)
        super().step(action)
        if action is not None:
            self.rewards = dict.fromkeys(self.agents, 1.0)
            self._cumulative_rewards = {agent: kept[agent] + 1 for agent in kept}


class Rematch(stubs.Turns):
    """Starts a second game once the first game's players have been stepped out."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.games = 1

    def step(self, action):
        super().step(action)
        if not self.agents and self.games == 1:
            self.reset(0)
            self.games = 2


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Misspelt, "has paid agent1 0 by step 1, and the plain loop 2"),
        (Unzeroed, "has paid player_1 3 by step 3, and the plain loop 4"),
        (Rematch, "ends after step 6, where the plain loop goes on"),
    ],
)
def test_a_difference_from_the_plain_loop_is_an_error(env, words):
    (what,) = errors(env)
    assert words in what


class GlobalDice(stubs.Stub):
    render_mode = None

    def reward(self, agent, action):
        return np.random.random()  # noqa: NPY002


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (stubs.LeaverJoiner, {"max_episode_steps": 3}),
        (stubs.LeaverJoiner, {"team": ("leaver",)}),
        (stubs.Turns, {"team": ("player_1",)}),
        (stubs.Skirmish, {}),
        (GlobalDice, {}),
        (lambda: parallel_to_aec(GlobalDice()), {}),
        ("CartPole-v1", {}),
        ("mpe/simple_spread", {}),
    ],
)
def test_sound_envs_play_as_their_plain_loops_do(env, settings):
    assert not errors(env, **settings)


@pytest.mark.parametrize("form", [Shifts, TupleShifts])
def test_an_agent_whose_own_time_runs_out_is_marked(form):
    _, steps = play(one(form, args={"flag": "late"}))
    marked = [bool(np.any(step.fields.get("own_truncated", False))) for step in steps]
    assert marked == [False, True, False, False, False]
