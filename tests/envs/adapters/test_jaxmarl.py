"""`jaxmarl:ID` against the same envs called directly. JAX's compiling is dear, so most of it is slow."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from marl_envs import InputError
from marl_envs.codec.actions import random_actions
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from marl_envs.fast.smax import Smax
from marl_envs.loading.resolve import resolve
from marl_envs.team import open_env
from tests.envs.support import ROW, ending, one, play, total, trace
from tests.runs import python

pytestmark = pytest.mark.xdist_group("jax")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "args", "shared", "last"),
    [
        ("switch_riddle", {}, True, "terminated"),
        pytest.param(
            "MPE_simple_speaker_listener_v4", {"action_type": "Continuous"}, False, "truncated", marks=slow
        ),
        pytest.param("MPE_simple_speaker_listener_v4", {}, False, "truncated", marks=slow),
        pytest.param(
            "smax", {"allies": ["stalker"] * 2, "enemies": ["zealot"]}, True, "terminated", marks=slow
        ),
        pytest.param("hanabi", {}, True, "terminated", marks=slow),
        pytest.param(
            "overcooked", {"layout": "coord_ring", "shaped_rewards": 0.5}, True, "truncated", marks=slow
        ),
        pytest.param("overcooked_v2", {"shaped_rewards": True}, True, "truncated", marks=slow),
    ],
    ids=str,
)
def test_an_episode_is_the_envs_own_as_a_policy_would_see_it(name, args, shared, last):
    batch, seed, rng = resolve(f"jaxmarl:{name}")(1, **args), 3, np.random.default_rng(0)
    import jax

    task, codec, paid = batch.task, Codec(batch.spec), 0.0
    observation = batch.reset(ROW, np.array([seed]))
    seen, state = task.env.reset(jax.random.fold_in(jax.random.PRNGKey(seed), 0))
    own_step = jax.jit(task.env.step_env)
    for clock in range(1, 1000):
        infos = {agent: {"action_mask": mask} for agent, mask in (task.masks(state) or {}).items()}
        expected = codec.encode(seen, infos) | ({"state": seen["world_state"]} if name == "smax" else {})
        assert observation.keys() == expected.keys()
        for key, array in expected.items():
            np.testing.assert_allclose(observation[key][0], array, atol=1e-4, err_msg=key)
        actions = random_actions(batch.spec, observation, rng)
        own = codec.decode({key: array[0] for key, array in actions.items()})
        key = jax.random.fold_in(jax.random.PRNGKey(seed), clock)  # as the adapter gives it
        seen, state, rewards, dones, info = own_step(key, state, own)
        step = batch.step(ROW, actions)
        observation = step.observation
        rewards = [float(rewards[agent]) for agent in task.agents]
        shaped = args.get("shaped_rewards", 0) * float(sum(info.get("shaped_reward", {}).values()))
        assert step.rewards.sum() == pytest.approx(
            (rewards[0] if shared else sum(rewards)) + shaped, abs=1e-4
        )
        paid += abs(step.rewards.sum())
        if dones["__all__"]:
            break
        assert ending(step) is None
    assert ending(step) == last
    assert clock == batch.spec.max_episode_steps or last == "terminated"
    assert paid or name == "hanabi"
    assert name in ("hanabi", "switch_riddle") or batch.render(0).std() > 0


def test_an_episode_does_not_depend_on_its_row_or_its_neighbours():
    config = EnvConfig("jaxmarl:MPE_simple_speaker_listener_v4", {"action_type": "Continuous"})
    rows = np.arange(1, 40)  # more than one block
    controls = np.random.default_rng(0).uniform(-1, 1, (39, 2, 5)).astype(np.float32)
    with open_env(config, 40) as many, open_env(config, 1) as alone:
        assert many._batch.task is alone._batch.task
        np.testing.assert_equal(many.reset(rows, rows)["obs"][-1:], alone.reset(ROW, rows[-1:])["obs"])
        for _ in range(3):
            ours, theirs = (
                many.step(rows, {"controls": controls}),
                alone.step(ROW, {"controls": controls[-1:]}),
            )
            np.testing.assert_equal(ours.observation["obs"][-1:], theirs.observation["obs"])
        assert len(np.unique(ours.reward)) == 39
        assert many.step(rows[:0], {"controls": controls[:0]}).reward.shape == (0,)
        assert trace(alone, seed=1) == trace(alone, seed=1) != trace(alone, seed=2)


@slow
def test_smax_has_the_twins_spec():
    resolve("jaxmarl:smax")
    from marl_envs.adapters.jaxmarl.families import make_task

    args = {"allies": ["marine", "zealot"], "enemies": {"zergling": 1}, "max_steps": 20}
    assert make_task("smax", args).spec == Smax(1, **args).spec


@slow
def test_smax_reports_a_win_and_counts_a_time_out_as_a_defeat():
    args = {"allies": ["stalker"] * 2, "enemies": ["zealot"]}
    with one("jaxmarl:smax", args=args) as env:
        _, won = play(env, actions={"actions": np.full((1, 2, 1), 5, np.int32)})
        _, lost = play(env, actions={"actions": np.full((1, 2, 1), 3, np.int32)})
        env.reset(ROW, ROW)
        env._batch.states.state.step[:] = 100
        late = env.step(ROW, {"actions": np.full((1, 2, 1), 4, np.int32)})
    assert total(won) == pytest.approx(2)
    assert [(ending(step), step.metrics[0]["battle_won"]) for step in (won[-1], lost[-1], late)] == [
        ("terminated", 1),
        ("terminated", 0),
        ("terminated", 0),
    ]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("overcoked", {}, "Did you mean 'overcooked'"),
        ("overcooked", {"layout": "cramped"}, "Did you mean 'cramped_room'"),
        ("smax", {"map": "2s3"}, "Did you mean '2s3z'"),
        ("smax", {"map": "3m", "num_allies": 4}, "num_allies does not go with a map"),
        ("switch_riddle", {"num_agent": 4}, "Did you mean 'num_agents'"),
        ("MPE_simple_spread_v3", {"N": 6}, "no argument 'N'.*Use num_agents"),
        ("MPE_simple_reference_v3", {"max_step": 6}, "Did you mean 'max_steps'"),
        ("switch_riddle", {"shaped_rewards": True}, "has no shaped rewards"),
    ],
)
def test_bad_names_and_arguments_are_refused(name, args, message):
    with pytest.raises(InputError, match=message):
        one(f"jaxmarl:{name}", args=args)


def test_a_missing_package_gives_its_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "marl_envs.adapters.jaxmarl", raising=False)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(InputError, match=r'pip install "\.\[jaxmarl\]"'):
        resolve("jaxmarl:smax")


@slow
def test_an_env_with_sides_is_refused():
    with pytest.raises(InputError, match="play against each other"):
        one("jaxmarl:coin_game")


@slow
def test_facmacs_team_is_the_predators_alone():
    with one("jaxmarl:MPE_simple_facmac_3a_v1", team=("adversary",)) as env:
        assert env.spec.agents == ("adversary_0", "adversary_1", "adversary_2")
        assert all(step.reward[0] >= 0 for step in play(env)[1])  # the prey's rewards are negative


def toy(**attributes):
    """A JaxMARL env of three steps that pays each agent 1. Agent "b" is done after the first."""
    resolve("jaxmarl:smax")
    import jax.numpy as jnp
    from jaxmarl.environments.spaces import Discrete

    def each(value):
        return {"a": value, "b": value}

    def step_env(key, t, actions):
        dones = {"a": t == 2, "b": t >= 0, "__all__": t == 2}
        info = {"clock": t, "load": {"a": t, "b": 2 * t}, "heat": jnp.array([t, 7]), "map": jnp.ones((3, 3))}
        return each(jnp.ones(1)), t + 1, each(1.0), dones, info

    return SimpleNamespace(
        agents=["a", "b"],
        action_space=lambda agent: Discrete(3),
        reset=lambda key: (each(jnp.ones(1)), jnp.array(0)),
        step_env=step_env,
        get_avail_actions=lambda state: {"a": jnp.ones(2), "b": jnp.array([1, 0, 1])},
        **attributes,
    )


def test_an_agents_own_flag_ends_its_life_and_a_mask_of_another_length_is_not_used(monkeypatch):
    env = toy(max_steps=3)
    monkeypatch.setattr("jaxmarl.make", lambda name, **args: env)
    first, steps = play(one("jaxmarl:jaxnav", args={"toy": True}))
    assert first["legal"][0].tolist() == [[1, 1, 1], [1, 0, 1]]
    assert [step.observation["alive"][0].tolist() for step in steps] == [[1, 0]] * 3
    assert ending(steps[-1]) == "truncated"


def test_the_numbers_in_its_info_are_fields(monkeypatch):
    env = toy(max_steps=3)
    monkeypatch.setattr("jaxmarl.make", lambda name, **args: env)
    _, steps = play(one("jaxmarl:jaxnav", args={"toy": True}, record_info=("clock", "load", "heat")))
    last = [steps[-1].fields[f"info/{name}"][0].tolist() for name in ("clock", "load", "heat")]
    assert last == [[2, 2], [2, 4], [2, 7]]


def test_a_mabrax_robots_reward_counts_once_and_its_limit_truncates(monkeypatch):
    env = toy(episode_length=6, action_repeat=2)
    monkeypatch.setattr("jaxmarl.make", lambda name, **args: env)
    monkeypatch.setattr("jaxmarl.registered_envs", ["hopper_3x1"])
    _, steps = play(one("jaxmarl:hopper_3x1", args={"toy": True}))
    assert (total(steps), ending(steps[-1])) == (3, "truncated")


@slow
def test_the_import_prints_nothing_keeps_the_streams_and_stays_on_the_cpu():
    done = python(
        "-c",
        "import io, sys\n"
        "sys.path.insert(0, 'envs')\n"
        "sys.stdout, sys.stderr = streams = io.StringIO(), io.StringIO()\n"
        "import marl_envs.adapters.jaxmarl, jax\n"
        "assert (sys.stdout, sys.stderr) == streams and not any(s.getvalue() for s in streams)\n"
        "assert jax.config.jax_platforms == 'cpu'",
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
