import numpy as np
import pytest

from marl_envs.fast.overcooked import LAYOUTS, Overcooked
from marl_envs.loading.resolve import resolve
from tests.envs.support import ROW, choose

UP, DOWN, RIGHT, LEFT, STAY, USE = range(6)


def test_one_soup_by_hand():
    env = Overcooked(1, shaped_rewards=1)
    env.reset(ROW, ROW)
    onion = [LEFT, USE, RIGHT, UP, USE, LEFT]
    plan = [*onion * 3, DOWN, USE, UP, RIGHT, UP, *[USE] * 14, DOWN, RIGHT, DOWN, USE]
    rewards = [env.step(ROW, choose(action, STAY)).rewards[0].tolist() for action in plan]
    assert [paid for paid in rewards if any(paid)] == [[3, 0]] * 4 + [[5, 0], [10, 10]]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_plays_as_jaxmarls_does(layout):
    pytest.importorskip("jaxmarl")
    rows = np.arange(32)
    twin = Overcooked(len(rows), layout, max_steps=600, shaped_rewards=0.5)
    original = resolve("jaxmarl:overcooked")(len(rows), layout=layout, max_steps=600, shaped_rewards=0.5)
    first = original.reset(rows, rows)["obs"]
    twin.reset(rows, rows)
    twin.world["facing"] = original.states.agent_dir_idx.T.copy()
    shown = twin.shown.ravel()
    # Layer 11 marks the empty counters, and 25 has one value in every cell.
    constant = ~shown & ~np.isin(np.arange(len(shown)) % 26, [11, 25])
    rng = np.random.default_rng(0)
    served = 0
    for _ in range(600):
        actions = {"actions": np.minimum(rng.integers(8, size=(len(rows), 2, 1), dtype=np.int32), USE)}
        ours = twin.step(rows, actions)
        theirs = original.step(rows, actions)
        assert (ours.observation["obs"] == theirs.observation["obs"][..., shown]).all()
        assert (theirs.observation["obs"] == first)[..., constant].all()
        assert (ours.rewards == theirs.rewards).all() and (ours.truncated == theirs.truncated).all()
        served += (ours.rewards >= 10).sum()
    assert ours.truncated.all()
    assert served or layout != "cramped_room"  # elsewhere random play seldom gets so far
