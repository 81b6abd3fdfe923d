"""The lever game: its reward, and that it takes messages or ids."""

import itertools
import math

import numpy as np
import pytest

from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs.support import choose, ending, one, play, total


def mean_return(policy, count=20_000, **args):
    """Of a `policy` from the team's numbers `[R, N]` to its levers."""
    env, rows = open_env(EnvConfig("games/levers", args), count), np.arange(count)
    numbers = env.reset(rows, rows)["obs"].argmax(axis=2)
    return env.step(rows, {"actions": policy(numbers)[..., None]}).reward.mean()


@pytest.mark.parametrize(("levers", "share"), [((4, 2, 0, 1, 3), 1), ((0, 0, 1, 1, 1), 0.4), ((3,) * 5, 0.2)])
def test_the_return_is_the_share_of_distinct_levers(levers, share):
    _, steps = play(one("games/levers"), actions=choose(*levers))
    assert (total(steps), len(steps), ending(steps[0])) == (pytest.approx(share), 1, "terminated")


def test_random_play_pulls_two_thirds_and_knowing_the_others_numbers_pulls_all():
    rng = np.random.default_rng(0)
    assert mean_return(lambda numbers: rng.integers(5, size=numbers.shape)) == pytest.approx(0.672, abs=0.005)
    assert mean_return(lambda numbers: numbers.argsort(axis=1).argsort(axis=1)) == pytest.approx(1)


def test_no_shared_table_from_numbers_to_levers_comes_near():
    def value(shares):
        """A lever is missed if all five numbers are among those of other levers."""
        return np.mean([1 - math.comb(20 - share, 5) / math.comb(20, 5) for share in shares])

    tables = (shares for shares in itertools.combinations_with_replacement(range(21), 5) if sum(shares) == 20)
    best = max(tables, key=value)
    assert (best, round(value(best), 3)) == ((4,) * 5, 0.718)
    for table in (lambda numbers: numbers % 5, lambda numbers: numbers // 4):
        assert mean_return(table) == pytest.approx(0.718, abs=0.005)
