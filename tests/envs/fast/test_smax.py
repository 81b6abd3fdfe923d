"""`fast/smax` on its own: its arguments, its entities, its endings, and how it is compiled."""

import numpy as np
import pytest

from marl_envs import InputError, uniform
from marl_envs.codec.translator import Codec
from marl_envs.fast import compiled
from marl_envs.fast.smax import Smax
from marl_envs.fast.smax.scenarios import MAPS
from marl_envs.fast.smax.units import FIRST_ATTACK, STOP, WEST
from tests.envs.support import ROW, choose, ending, one, play, total
from tests.runs import python


@pytest.mark.parametrize("team_reward", ["sum", "mean"])
def test_a_win_returns_two_however_the_teams_reward_is_taken(team_reward):
    args = {"allies": {"hydralisk": 3}, "enemies": ["zergling"]}
    with one("fast/smax", args=args, team_reward=team_reward) as env:
        _, steps = play(env, actions=choose(*[FIRST_ATTACK] * 3))
    assert total(steps) == pytest.approx(2)
    assert (ending(steps[-1]), steps[-1].metrics) == ("terminated", {0: {"battle_won": 1.0}})
    assert not any(step.metrics for step in steps[:-1])


def test_a_time_out_is_a_defeat():
    with one("fast/smax") as env:
        *_, lost = play(env, actions=choose(*[WEST] * 5))[1]
    with one("fast/smax", args={"max_steps": 3}) as env:
        *earlier, late = play(env, actions=choose(*[STOP] * 5))[1]
        assert len(earlier) + 1 == env.spec.max_episode_steps == 4
    assert ending(lost) == ending(late) == "terminated"
    assert lost.metrics == late.metrics == {0: {"battle_won": 0.0}}
    assert not late.observation["alive"].any() and not lost.observation["alive"].any()


@pytest.mark.parametrize("name", MAPS)
def test_entities_have_the_same_names_and_widths_on_every_map(name):
    spec, enemies = Smax(1, name).spec, len(MAPS[name].enemies)
    parts = [part for part in spec.parts if part.array == "obs" and part.agent == 1]
    assert [(part.name, part.shape, part.first_action) for part in parts] == [
        ("allies", (spec.n_agents - 1, 13), None),
        ("enemies", (enemies, 13), 5),
        ("own", (), None),
    ]
    assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), spec.obs_size]
    assert parts[-1].stop - parts[-1].start == 10


def test_counted_teams_line_up_by_kind_and_listed_ones_as_written():
    env = Smax(1, allies={"zealot": 1, "stalker": 2}, enemies=["zergling", "marine"])
    assert env.battles["kind"].tolist() == [[2, 2, 3, 4, 0]]


def test_in_the_originals_form_a_dead_unit_is_not_alive_and_stops():
    env = Smax(1, "3m")
    env.battles["health"][0, 1] = 0
    ours = {key: array[0] for key, array in env.observe(ROW, np.array([False])).items()}
    masks = np.uint8(ours["legal"])
    masks[1] = np.arange(8) == STOP
    observations = dict(zip(env.spec.agents, ours["obs"], strict=True)) | {"world_state": ours.pop("state")}
    infos = {agent: {"action_mask": mask} for agent, mask in zip(env.spec.agents, masks, strict=True)}
    codec = Codec(env.spec)
    np.testing.assert_equal(codec.encode(observations, infos), ours)
    assert codec.decode({"actions": np.array([[2], [0], [1]])}) == {"ally_0": 2, "ally_1": STOP, "ally_2": 1}


def test_an_attack_on_no_unit_is_refused():
    with pytest.raises(ValueError, match="does not exist"):
        Smax(1, "3m").step(ROW, choose(0, 8, 0))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"map": "2s3"}, "Did you mean '2s3z'"),
        ({"map": ["3m"]}, "It is one of: 3m"),
        ({"map_name": "3m"}, "which takes map, allies"),
        ({"map": "3m", "allies": ["marine"], "enemies": ["marine"]}, "both a map and teams"),
        ({"allies": ["marine"]}, "env_args.enemies must list a team"),
        ({"allies": "marine", "enemies": ["marine"]}, "env_args.allies must list a team"),
        ({"allies": {"marines": 2}, "enemies": ["marine"]}, "Did you mean 'marine'"),
        ({"allies": {"marine": 1.5}, "enemies": ["marine"]}, "allies.marine must be a whole number"),
        ({"allies": [], "enemies": ["marine"]}, "from 1 to 200 units"),
        ({"allies": ["marine"], "enemies": {"marine": 10**9}}, "from 1 to 200 units"),
    ],
)
def test_bad_arguments_are_refused(args, message):
    with pytest.raises(InputError, match=message):
        Smax(1, **args)


def test_compiled_draws_are_the_public_ones():
    seeds, starts = np.array([0, 7, 2**31 - 1]), np.array([-3, 0, 40])
    np.testing.assert_equal(compiled.uniform(seeds, 5, starts), uniform(seeds, 5, starts).T)


def test_numba_is_loaded_only_by_a_twin_that_needs_it_and_compiles_only_once():
    Smax(1)
    done = python(
        "-c",
        "import sys\n"
        "sys.path.insert(0, 'envs')\n"
        "import marl_envs.team, marl_envs.loading.catalogue as catalogue\n"
        "catalogue.list_envs(), catalogue.built_in()['fast/foraging'](1)\n"
        "assert not {'numba', 'jax'} & sys.modules.keys()\n"
        "catalogue.built_in()['fast/smax'](1)\n"
        "from marl_envs.fast.smax.physics import advance\n"
        "assert advance.stats.cache_hits and not advance.stats.cache_misses\n"
        "assert advance.targetoptions['nogil']",
    )
    assert done.returncode == 0, done.stderr
