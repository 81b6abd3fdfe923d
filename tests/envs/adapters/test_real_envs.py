"""Envs from other packages, and what each of them gets wrong."""

import numpy as np
import pytest

from marl_envs import InputError
from marl_envs.codec.translator import Codec
from tests.envs.support import choose, ending, one, plain, play, total, trace

LBF = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
ENVS = [  # name, the module that it needs, agents, width or image of an observation, choices
    ("mpe/simple_spread", "mpe2", 3, 18, (5,)),
    ("mpe/simple_speaker_listener", "mpe2", 2, 11, (5,)),
    ("mpe/simple_reference", "mpe2", 2, 21, (50,)),
    ("mpe/simple_formation", "mpe2", 4, 6, (5,)),
    ("mpe/simple_line", "mpe2", 4, 8, (5,)),
    ("mpe/collect_treasure", "mpe2", 8, 86, (5,)),
    ("sisl/pursuit", "Box2D", 8, 147, (5,)),
    ("sisl/multiwalker", "Box2D", 3, 31, ()),
    ("butterfly/cooperative_pong", "pymunk", 2, (280, 480, 3), (3,)),
    ("butterfly/knights_archers_zombies", "pymunk", 4, 135, (6,)),
    ("classic/hanabi", "pyspiel", 2, 658, (20,)),
    (LBF, "lbforaging", 2, 12, (6,)),
    ("rware-tiny-2ag-v2", "rware", 2, 71, (5,)),
    ("CartPole-v1", "gymnasium", 1, 4, (2,)),
    ("Blackjack-v1", "gymnasium", 1, 45, (2,)),
    ("gym:CartPole-v1", "gym", 1, 4, (2,)),
    ("gym:Acrobot-v1", "gym", 1, 6, (3,)),
    ("MinAtar/Breakout-v1", "minatar", 1, (10, 10, 4), (3,)),
    ("ALE/Pong-v5", "ale_py", 1, (84, 84, 4), (6,)),
    ("PongNoFrameskip-v4", "ale_py", 1, (84, 84, 4), (6,)),
]


@pytest.mark.parametrize(("name", "module", "agents", "sees", "choices"), ENVS, ids=[row[0] for row in ENVS])
def test_it_steps_repeats_and_renders_without_a_display(name, module, agents, sees, choices):
    pytest.importorskip(module)
    with one(name) as env:
        spec = env.spec
        assert (spec.n_agents, spec.action_sizes) == (agents, choices)
        assert (spec.obs_size or spec.obs_images[0].shape) == sees
        first = trace(env, seed=1, most=27)
        picture = env.render(0)
        assert (picture.dtype, picture.shape[2], picture.std() > 0) == (np.uint8, 3, True)
        assert first[0] != first[-1][0]
        assert trace(env, seed=1, most=27) == first


def test_mpe_truncates_and_its_state_is_not_stored_twice():
    env = one("mpe/simple_spread")
    _, steps = play(env)
    assert (len(steps), ending(steps[-1]), env.spec.max_episode_steps) == (25, "truncated", 25)
    assert env.spec.state_source == "observations"


@pytest.mark.parametrize(("name", "module"), [row[:2] for row in ENVS if row[1] in ("Box2D", "pymunk")])
def test_pettingzoos_limits_are_known_and_truncate(name, module):
    pytest.importorskip(module)
    env = one(name, args={"max_cycles": 4})
    _, steps = play(env)
    assert (env.spec.max_episode_steps, len(steps), ending(steps[-1])) == (4, 4, "truncated")


def test_zombies_kill_agents_one_by_one():
    pytest.importorskip("pymunk")
    env = one("butterfly/knights_archers_zombies", args={"spawn_delay": 2})
    _, steps = play(env, actions=choose(0, 5, 5, 5))
    assert any(0 < step.observation["alive"].sum() < 4 for step in steps)
    assert ending(steps[-1]) == "terminated"


def test_mpe_does_not_alter_the_callers_actions():
    actions = choose(37, 37)
    play(one("mpe/simple_reference"), most=1, actions=actions)
    assert actions["actions"].ravel().tolist() == [37, 37]


def test_mpe_gets_continuous_actions_inside_its_range(caplog):
    env = one("mpe/simple_speaker_listener", args={"continuous_actions": True})
    play(env, most=2, actions={"controls": np.full((1, 2, 5), -3, np.float32)})
    assert (env.spec.control_sizes, caplog.records) == ((3, 5), [])


def test_cooperative_pong_is_not_black():
    pytest.importorskip("pymunk")
    first, _ = play(one("butterfly/cooperative_pong", resize=(42, 42), greyscale=True), most=1)
    assert first["obs_image0"].shape == (1, 2, 42, 42, 1)
    assert first["obs_image0"].any()
    assert first["state_image0"].any()


def test_hanabi_takes_turns_with_legal_moves_and_pays_its_score():
    pytest.importorskip("pyspiel")
    env = one("classic/hanabi", team_reward="mean")
    for seed in range(5):
        first, steps = play(env, seed)
        movers = [o["acting"][0].tolist() for o in [first, *(step.observation for step in steps[:-1])]]
        assert movers == [[t % 2 == 0, t % 2 == 1] for t in range(len(steps))]
        assert (total(steps), ending(steps[-1])) == (0, "terminated")  # the last life takes the score back
    assert env.spec.state_source == "observations"


def test_foraging_truncates_at_its_limit_and_terminates_when_the_food_is_gone():
    pytest.importorskip("lbforaging")
    for args, length in (({}, 50), ({"max_episode_steps": 70}, 70)):
        _, steps = play(one(LBF, args=args), actions=choose(0, 0))
        assert (len(steps), ending(steps[-1])) == (length, "truncated")
    env = one("Foraging-5x5-2p-1f-v3")
    episodes = [play(env, seed)[1] for seed in range(10)]
    assert {(round(total(steps)), ending(steps[-1])) for steps in episodes} == {
        (1, "terminated"),
        (0, "truncated"),
    }


def test_foraging_forgets_where_players_stood():
    pytest.importorskip("lbforaging")
    used = one("Foraging-5x5-2p-1f-v3")
    for seed in range(25):
        assert trace(used, seed, most=3) == trace(one("Foraging-5x5-2p-1f-v3"), seed, most=3)


def test_foraging_says_how_to_get_more_food():
    pytest.importorskip("lbforaging")
    with pytest.raises(InputError, match="max_num_food"):
        one("Foraging-15x15-4p-5f-v3")


def test_rware_truncates():
    pytest.importorskip("rware")
    _, steps = play(one("rware:rware-tiny-2ag-v2", args={"max_steps": 6}))
    assert (len(steps), ending(steps[-1])) == (6, "truncated")


def test_minatar_forgets_its_sticky_action():
    pytest.importorskip("minatar")
    used = one("MinAtar/Breakout-v1", args={"sticky_action_prob": 0.5})
    for seed in range(8):
        play(used, actions=choose(1))
        assert trace(used, seed) == trace(one("MinAtar/Breakout-v1", args={"sticky_action_prob": 0.5}), seed)


def test_atari_skips_frames_keeps_its_rewards_and_serves_a_loop_of_ones_own():
    pytest.importorskip("ale_py")
    import gymnasium

    env = one("ALE/SpaceInvaders-v5", max_episode_steps=150)
    first, steps = play(env, actions=choose(1))
    assert steps[-1].metrics[0]["episode_frame_number"] == 600
    assert max(step.reward[0] for step in steps) > 1
    arrays = Codec(env.spec).encode(*gymnasium.make("ALE/SpaceInvaders-v5").reset(seed=0))
    assert plain(arrays) == plain({key: array[0] for key, array in first.items()})
