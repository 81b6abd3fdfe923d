"""`marl_envs.make`, and wrappers around every kind of env."""

from dataclasses import replace

import numpy as np
import pytest

import marl_envs
from marl_envs import EnvError, InputError, Wrapper, random_actions
from marl_envs.check.probe import check_env
from marl_envs.check.wrappers import changes_rewards, check_wrappers
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from marl_envs.team import open_env, open_evaluation_env

ROWS = np.arange(3)
SPREAD = "fast/simple_spread"


class Noisy(Wrapper):
    def __init__(self, env, std=0.1):
        super().__init__(env)
        self.std = std

    def observation(self, rows, observation):
        observation["obs"] += self.std * self.normal(rows, *observation["obs"].shape[1:])
        return observation


class Bonus(Wrapper):
    def reward(self, rows, rewards, step):
        return rewards + 100


class Frozen(Wrapper):
    def action(self, rows, actions):
        actions["actions"][:] = 0
        return actions


class Timed(Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.spec = replace(env.spec, obs_size=env.spec.obs_size + 1)

    def observation(self, rows, observation):
        clock = np.broadcast_to(self.clock[rows, None, None], (len(rows), self.spec.n_agents, 1))
        return observation | {"obs": np.concatenate([observation["obs"], clock], axis=-1)}


class Twice(Wrapper):
    def step(self, rows, actions):
        self.env.step(rows, actions)
        return super().step(rows, actions)


def config(*wrappers, env=SPREAD, **settings):
    pairs = tuple(each if isinstance(each, tuple) else (each, {}) for each in wrappers)
    return EnvConfig(env, wrappers=pairs, **settings)


def played(env, steps=3):
    """The results of a few random steps."""
    rng = np.random.default_rng(0)
    with env:
        observation = env.reset(ROWS, ROWS + 5)
        results = []
        for _ in range(steps):
            results.append(env.step(ROWS, random_actions(env.spec, observation, rng)))
            observation = results[-1].observation
    return results


@pytest.mark.parametrize(
    ("name", "args"),
    [
        (SPREAD, {"N": 2}),
        ("mpe/simple_spread", {"N": 2}),
        ("CartPole-v1", {}),
        ("mpe/simple_tag", {"team": "adversary"}),
        ("classic/tictactoe", {"team": ["player_1", "player_2"]}),
    ],
)
def test_any_env_opens_and_takes_a_wrapper(name, args):
    plain = played(marl_envs.make(name, num_envs=3, **args))
    paid = played(Bonus(marl_envs.make(name, num_envs=3, **args)))
    for before, after in zip(plain, paid, strict=True):
        assert np.allclose(after.rewards, before.rewards + 100)
        assert after.rewards.shape[1] == args.get("N", after.rewards.shape[1])
        assert all(np.array_equal(after.observation[key], x) for key, x in before.observation.items())


def test_draws_are_standard_and_each_wrapper_has_its_own():
    inner = Wrapper(marl_envs.make(SPREAD, 3))
    outer = Wrapper(inner)
    outer.reset(ROWS, ROWS)
    draws = np.concatenate(
        [inner.normal(ROWS, 20_000), outer.normal(ROWS, 20_000), outer.normal(ROWS, 20_000)]
    )
    assert np.allclose(draws.mean(axis=1), 0, atol=0.03)
    assert np.allclose(np.cov(draws), np.eye(9), atol=0.04)
    assert np.mean(np.abs(draws) > 2) == pytest.approx(0.0455, abs=0.002)


def test_a_part_is_a_view_in_its_own_shape():
    env = Wrapper(marl_envs.make("fast/smax", 3, map="5m_vs_6m"))
    observation = env.reset(ROWS, ROWS)
    assert env.part(observation, "enemies").shape == (3, 5, 6, 13)
    env.part(observation, "enemies")[:, :, 1] = 7
    assert (observation["obs"] == 7).nonzero()[2].tolist() == list(range(65, 78)) * 15
    with pytest.raises(InputError, match="Did you mean 'enemies'"):
        env.part(observation, "enemy")


def test_workers_change_nothing_though_a_wrapper_resizes():
    settings = config(Timed, (f"{__name__}:Noisy", {"std": 0.01}), env="mpe/simple_spread")
    here, there = (played(open_env(settings, 3, workers))[-1].observation["obs"] for workers in (0, 2))
    assert np.array_equal(here, there)
    assert here.shape == (3, 3, 19) and np.allclose(here[..., -1], 3, atol=0.05)


def test_a_resized_observation_is_served_as_an_array_and_actions_keep_their_units():
    with open_env(config(Timed, env="Pendulum-v1"), 1) as env:
        codec = Codec(env.spec)
    assert codec.encode(np.arange(4.0))["obs"].tolist() == [[0, 1, 2, 3]]
    assert codec.decode({"controls": np.ones((1, 1))}).tolist() == [2]


def test_the_callers_actions_stay_as_chosen():
    with open_env(config(Frozen), 3) as env:
        first = env.reset(ROWS, ROWS)
        actions = {"actions": np.ones((3, 3, 1), np.int32)}
        step = env.step(ROWS, actions)
    assert actions["actions"].all()
    assert np.allclose(step.observation["obs"][..., 2:4], first["obs"][..., 2:4], atol=1e-6)


def test_evaluation_scores_the_envs_own_rewards():
    (plain,) = played(open_env(config(), 3), 1)
    (trained,) = played(open_env(config(Bonus), 3), 1)
    (scored,) = played(open_evaluation_env(config(Bonus), 3), 1)
    assert np.allclose(trained.reward, plain.reward + 300)
    assert np.array_equal(scored.reward, plain.reward) and np.array_equal(scored.seen_reward, trained.reward)
    both = sum(step.reward for step in played(open_env(config(Frozen), 3), 2))
    assert np.allclose(played(open_evaluation_env(config(Frozen, Twice), 3), 1)[0].reward, both)


def test_an_agent_that_is_dropped_sees_nothing_and_has_one_choice():
    class Dropped(Wrapper):
        def observation(self, rows, observation):
            observation["alive"][:, 1] = False
            return observation

    seen = played(open_env(config(Dropped, Noisy), 3))[-1].observation
    assert seen["acting"].tolist() == [[True, False, True]] * 3
    assert not seen["obs"][:, 1].any() and seen["legal"][:, 1].tolist() == [[1, 0, 0, 0, 0]] * 3


@pytest.mark.parametrize(
    ("name", "key"), [("mpe/simple_speaker_listener", "obs"), ("games/maze", "obs_image0")]
)
def test_older_frames_are_those_that_the_wrappers_made(name, key):
    class Speckled(Wrapper):
        def observation(self, rows, observation):
            observation[key][:] = 1 + 200 * self.uniform(rows, *observation[key].shape[1:])
            return observation

    before, after = (
        step.observation[key][:, -1]
        for step in played(open_env(config(Speckled, env=name, frame_stack=3), 3), 2)
    )
    frames = [
        np.split(seen, 3, axis=-1)[:: 1 if key == "obs" else -1] for seen in (before, after)
    ]  # newest first
    assert np.array_equal(frames[0][1], frames[0][2]) and not np.array_equal(frames[0][0], frames[0][1])
    assert np.array_equal(frames[1][1:], frames[0][:2])
    plain, same = (
        played(open_env(config(*kinds, env=name, frame_stack=3), 3))[-1] for kinds in ([], [Wrapper])
    )
    assert np.array_equal(plain.observation[key], same.observation[key])


def test_a_change_of_rewards_is_found_in_either_hook():
    assert [changes_rewards(config(kind)) for kind in (Noisy, Bonus, Twice)] == [False, True, True]


def test_a_rule_sees_what_the_wrappers_made():
    with open_env(config(Noisy, env="mpe/simple_spread"), 3) as env:
        seen = env.reset(ROWS, ROWS)
        assert np.array_equal(env.own_observations(2)["agent_1"], seen["obs"][2, 1])
    with open_env(config(Noisy, env="FrozenLake-v1"), 3) as env:
        env.reset(ROWS, ROWS)
        assert env.own_observations(0) is None  # a noisy one-hot is no Discrete


def changed(**methods):
    return type("Mine", (Wrapper,), methods)


def counting(self, rows, rewards, step):
    self.count = getattr(self, "count", 0) + 1
    return rewards + self.count


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (dict, "subclass of marl_envs.Wrapper"),
        ((Noisy, {"sdt": 1}), "wrapper_args.Noisy.sdt.*Did you mean 'std'"),
        (changed(__init__=lambda self, env: None), r"super\(\).__init__\(env\)"),
        (changed(observation=lambda self, rows, seen: None), "Mine fails on reset. It gave NoneType"),
        (changed(action=lambda self, rows, actions: None), "Return the dict of actions"),
        (changed(action=lambda self, rows, a: {"actions": a["actions"] + 5}), "Mine .* outside the env's"),
        (changed(reward=lambda self, rows, rewards, step: rewards.sum(1)), r"'rewards' of shape \(1,\)"),
        (changed(reward=lambda self, rows, rewards, step: rewards * np.nan), "wrapper Mine.*NaN"),
        (changed(reward=lambda self, rows, rewards, step: 1 / 0), "Mine raised ZeroDivisionError"),
        (changed(observation=lambda s, r, o: o | {"obs": o["obs"][..., 1:]}), "To change a size"),
        (changed(reward=counting), "wrapper Mine: One seed and the same actions give different"),
        (changed(reward=lambda self, rows, rewards, step: rewards + rows[:, None]), "index it by `rows`"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(wrapper, message):
    with pytest.raises(InputError, match=message):
        check_wrappers(config(Noisy, wrapper, Bonus))


def test_a_fault_of_the_env_is_not_blamed_on_a_wrapper():
    with open_env(config(Noisy), 3) as env, pytest.raises(EnvError, match=r"^The env raised"):
        env.reset(ROWS, ROWS)
        env.batch.unwrapped.step = lambda rows, actions: 1 / 0
        env.step(ROWS, {"actions": np.zeros((3, 3, 1), np.int32)})


def test_check_env_describes_the_wrapped_env():
    report = check_env(config(Timed, Noisy, env="mpe/simple_spread"), episodes=2)
    assert report.ok and report.repeats and report.to_json()["parts"] == {"obs": (18,), "other": (1,)}
