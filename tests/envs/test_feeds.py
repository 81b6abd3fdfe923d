"""What makes an env a feed, and the news feed's rules."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from marl_envs import EnvError, spec_from_spaces
from marl_envs.check.probe import check_env
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from marl_envs.feeds import LARGEST_ID, feed_of, not_a_feed
from marl_envs.games import GAMES
from marl_envs.team import open_env
from tests.tasks import Pick, feed_space

ROW = np.zeros(1, int)


def spec_of(space, actions=Pick.action_space, **settings):
    return spec_from_spaces({"a": space}, {"a": actions}, form="single", **settings)


def showing(**ids):
    class Showing(Pick):
        def see(self):
            return super().see() | ids

    return open_env(EnvConfig(Showing), 1)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (spec_of(spaces.Box(0, 1, (3,))), "lacks 'user', 'clicked', 'skipped', 'candidates'"),
        (replace(spec_of(feed_space()), agents=("a", "b")), "has one agent"),
        (spec_of(feed_space(hour=spaces.Discrete(24))), "'hour' would be ignored"),
        (spec_of(feed_space(user=spaces.Discrete(10**9))), "'user' is not a Box of ids"),
        (spec_of(feed_space(user=spaces.Box(0, 6, (1,)))), "'user' is not a Box of ids"),
        (spec_of(feed_space(clicked=spaces.Box(0, 6, (2, 1), np.uint8))), "'clicked' is not a Box of ids"),
        (spec_of(feed_space(largest=2**24)), "upper bound of 'user' is 16,777,216"),
        (spec_of(feed_space(skipped=spaces.Box(0, 6, (2, 3), int))), "'skipped' has the shape (2, 3)"),
        (spec_of(feed_space(history=0)), "'clicked' is empty"),
        (spec_of(feed_space(), spaces.Discrete(5)), "Make it Discrete(4)"),
        (spec_of(feed_space(), frame_stack=2), "Leave frame_stack out"),
    ],
)
def test_an_env_that_is_no_feed_is_told_why(spec, cause):
    assert cause in not_a_feed(spec)
    assert feed_of(spec) is None


def test_the_largest_ids_are_kept_apart_and_padding_is_not_legal():
    spec = spec_of(feed_space(LARGEST_ID, fields=(2,), action_mask=spaces.MultiBinary(4)))
    candidates = [[LARGEST_ID, LARGEST_ID - 1], [0, 0], [0, 3], [5, 3]]
    seen = {"user": [1], "clicked": [[0, 0]], "skipped": [[0, 0]], "candidates": candidates}
    arrays = Codec(spec).encode(seen | {"action_mask": [1, 1, 1, 0]})
    assert arrays["obs"][0, feed_of(spec).columns["candidates"]].reshape(4, 2).tolist() == candidates
    assert arrays["legal"].tolist() == [[True, False, True, False]]
    with pytest.raises(EnvError, match="'user' holds 16777216"):
        Codec(spec).encode(seen | {"user": [2**24 + 1], "action_mask": [1] * 4})


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ({"clicked": [7]}, "'clicked' holds 7, which is not an id from 0 to 6"),
        ({"user": [-1]}, "'user' holds -1"),
        ({"skipped": [1.5]}, "'skipped' holds 1.5"),
        ({"candidates": [0, 0, 0, 0]}, "Offer at least one candidate"),
    ],
)
def test_a_bad_id_or_an_empty_list_stops_the_env(ids, message):
    with pytest.raises(EnvError, match=message):
        showing(**ids).reset(ROW, ROW)


@pytest.mark.parametrize(("env", "masks"), [("games/news_feed", "env"), (Pick, "padding")])
def test_check_env_finds_nothing_wrong(env, masks):
    report = check_env(EnvConfig(env), episodes=5)
    assert (report.problems, report.masks) == ([], masks)


def test_a_step_of_the_news_feed_by_hand():
    rows = np.arange(4000)
    env = GAMES["news_feed"].batched(len(rows), readers=1, history=2)
    user = env.reset(rows, rows)["obs"][0, 0, env.feed.columns["user"]]
    topic = int(user[1]) - 1  # the favourite. Article i has topic i, and the id i + 10.
    env.world["candidates"][0], env.world["tired"][:] = topic, 0.4
    click, leave = (p[0, 0] for p in env.probabilities(env.world))
    assert 0.7 <= click / (0.9 * 0.8) <= 1 and leave == pytest.approx(0.16)

    step = env.step(rows, {"actions": np.zeros((len(rows), 1, 1), int)})
    assert (step.rewards.mean(), step.terminated.mean()) == pytest.approx((click, leave), abs=0.025)
    for reward, key, other, tired in ((1, "clicked", "skipped", 0.64), (0, "skipped", "clicked", 0.46)):
        row = np.flatnonzero((step.rewards[:, 0] == reward) & ~step.terminated)[0]
        obs = step.observation["obs"][row, 0]
        assert obs[env.feed.columns[key]].tolist() == [0, 0, topic + 10, topic + 1]
        assert not obs[env.feed.columns[other]].any()
        assert step.observation["state"][row] == pytest.approx(np.where(np.arange(8) == topic, tired, 0.28))


def mean_return(rate, episodes=1000):
    """Of a ranker that knows the probabilities of a click and of leaving, and shows what it `rate`s best."""
    env, rows = GAMES["news_feed"].batched(episodes), np.arange(episodes)
    env.reset(rows, rows)
    reading, total = np.ones(episodes, bool), 0.0
    for _ in range(env.spec.max_episode_steps):
        best = np.where(env.world["candidates"] >= 0, rate(*env.probabilities(env.world)), -np.inf).argmax(0)
        step = env.step(rows, {"actions": best[:, None, None]})
        assert set(step.rewards.ravel()) <= {0, 1}
        total += step.rewards[reading].sum()
        reading &= ~step.terminated
    return total / episodes


def test_the_myopic_choice_is_not_the_best():
    rng = np.random.default_rng(0)
    random = mean_return(lambda click, leave: rng.random(click.shape))
    myopic = mean_return(lambda click, leave: click)
    patient = mean_return(lambda click, leave: click - 8 * leave)
    assert patient > 1.7 * max(myopic, random)
