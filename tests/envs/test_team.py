"""Teams: rewards, endings, agents that come and go, masks, state and guards."""

import numpy as np
import pytest

from marl_envs import EnvError, InputError
from marl_envs.config import EnvConfig
from marl_envs.loading.resolve import resolve
from marl_envs.team import open_env
from marl_envs.vector.build import Builder
from tests.envs import stubs
from tests.envs.support import ROW, choose, ending, one, play, total, trace


@pytest.mark.parametrize(("rule", "expected"), [("sum", 15), ("mean", 5)])
def test_three_agents_paid_one_for_five_steps(rule, expected):
    _, steps = play(one(stubs.Trio, team_reward=rule))
    assert (total(steps), len(steps), ending(steps[-1])) == (expected, 5, "truncated")
    assert steps[-1].observation["alive"].all()
    assert steps[-1].observation["obs"][0, :, 1].tolist() == [1, 1, 1]


def test_only_live_agents_act_and_the_leavers_last_reward_counts():
    first, steps = play(one(stubs.LeaverJoiner))
    seen = [first, *(step.observation for step in steps)]
    assert [o["alive"][0].tolist() for o in seen] == [[1, 1, 0]] * 2 + [[1, 0, 0]] + [[1, 0, 1]] * 3
    assert [step.reward[0] for step in steps] == [2, 11, 1, 2, 2]
    for o in seen:
        assert (o["acting"] == o["alive"]).all()
        assert not o["obs"][~o["alive"]].any()
        assert (o["legal"][~o["alive"]] == [True, False, False]).all()


def test_a_mean_is_over_the_agents_that_took_part():
    _, steps = play(one(stubs.LeaverJoiner, team_reward="mean"))
    assert [step.reward[0] for step in steps] == [1, 5.5, 1, 1, 1]


def test_an_env_that_keeps_finished_agents_listed_still_ends():
    class Untidy(stubs.Stub):
        def step(self, actions):
            result = super().step(actions)
            self.agents = list(self.names)
            return result

    assert len(play(one(Untidy))[1]) == 5


def test_unlike_agents_are_padded_and_never_get_an_action_they_lack():
    env = one(stubs.Unlike, args={"length": 50})
    first, steps = play(env)
    assert (env.spec.obs_size, env.spec.action_sizes, env.spec.groups) == (11, (5,), (0, 1))
    assert first["obs"][0].sum(axis=1).tolist() == [3, 11]
    assert first["legal"][0].tolist() == [[1, 1, 1, 0, 0], [1] * 5]
    assert len(steps) == 50


def test_a_marker_in_the_state_reaches_the_state_array_alone():
    env = one(stubs.StateMarker)
    episodes = [play(env, seed) for seed in range(6)]
    assert env.spec.state_source == "env"
    assert {first["state"][0, 0] for first, _ in episodes} == {0, 1}
    for first, steps in episodes:
        assert total(steps) == 10 * first["state"][0, 0]
        assert (first["obs"] == episodes[0][0]["obs"]).all()


def test_without_a_state_joined_observations_serve():
    env = one(stubs.Stub)
    assert env.spec.state_source == "observations"
    assert "state" not in play(env)[0]


def test_an_image_state_stays_an_image_and_needs_no_declared_space():
    class Overhead(stubs.Stub):
        def state(self):
            return np.full((8, 8, 3), self.t, np.uint8)

    _, steps = play(one(Overhead, resize=(4, 4), greyscale=True, frame_stack=2))
    state = steps[2].observation["state_image0"]
    assert (state.shape, state.dtype, state[0, 0, 0].tolist()) == ((1, 4, 4, 2), np.uint8, [2, 3])


def test_a_mask_in_the_observation_or_in_info_is_no_feature():
    inside, beside = (one(stubs.DictObs, args={"mask_in": place}) for place in ("observation", "info"))
    assert trace(inside) == trace(beside)
    first, _ = play(inside)
    cue = first["obs"][0, 0, :3].argmax()
    assert inside.spec.obs_size == 5
    assert [(p.name, p.start, p.stop) for p in inside.spec.parts if p.agent == 0 and p.array == "obs"] == [
        ("cue", 0, 3),
        ("position", 3, 5),
    ]
    assert first["legal"][0, 0].tolist() == [choice != (cue + 1) % 3 for choice in range(3)]
    assert (first["obs_image0"].dtype, first["obs_image0"][0, 0, 0, 0, cue]) == (np.uint8, 255)


@pytest.mark.parametrize("stub", [stubs.MultiDiscreteActions, stubs.BoxActions, stubs.DictActions])
def test_actions_arrive_inside_the_envs_own_space(stub):
    assert len(play(one(stub, args={"length": 30}))[1]) == 30  # the stub asserts it on every step


def test_controls_are_clipped_and_mapped_onto_the_range():
    controls = np.array([[[0.5, 0.5], [9, -9]]], np.float32)  # arrive as [3, 3] and [4, 0]
    assert play(one(stubs.BoxActions), actions={"controls": controls})[1][0].reward[0] == -2


def test_a_live_agent_with_no_legal_action_is_named():
    with pytest.raises(EnvError, match="'agent_1' has no legal action at step 3"):
        play(one(stubs.NoLegalAction))


def test_an_empty_mask_after_the_last_step_is_no_error():
    _, steps = play(one(stubs.NoLegalAction, args={"at": 5}))
    assert steps[-1].observation["legal"].any(axis=-1).all()


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("observation", r"observation of agent 'agent_1' \(field 'speed', entry 1\)"),
        ("reward", "reward of agent 'agent_1'"),
        ("state", r"state \(entry 0\)"),
    ],
)
def test_nan_names_agent_field_and_step(field, words):
    with pytest.raises(EnvError, match=f"NaN in .*{words} at step 7"):
        play(one(stubs.NanAtSeven, args={"field": field}))


def test_an_observation_of_the_wrong_shape_is_not_broadcast():
    class Short(stubs.Stub):
        def observe(self, agent):
            return np.zeros(1 if self.t == 2 else 2, np.float32)

    with pytest.raises(EnvError, match=r"step 2.*agent 'agent_0'.*\(1,\).*\(2,\)"):
        play(one(Short))


def test_an_exception_comes_with_the_envs_traceback():
    with pytest.raises(EnvError, match=r"(?s)at step 7.*stubs\.py.*the conveyor jammed"):
        play(one(stubs.Raising))


def test_the_users_time_limit_truncates_and_brings_metrics():
    env = one(stubs.Reporting, max_episode_steps=3)
    for _ in range(2):
        _, steps = play(env)
        assert (len(steps), ending(steps[-1]), steps[-1].metrics[0]["won"]) == (3, "truncated", 0)
    assert env.spec.max_episode_steps == 3


def test_metrics_are_the_numbers_in_the_last_infos():
    _, steps = play(one(stubs.Reporting))
    assert not any(step.metrics for step in steps[:-1])
    assert (steps[-1].metrics[0]["won"], steps[-1].metrics[0]["rank"]) == (1, 0.5)
    assert "label" not in steps[-1].metrics[0]


def test_both_flags_at_once_mean_terminated():
    assert ending(play(one(stubs.Counter))[1][-1]) == "terminated"
    env = one(stubs.Solo, args={"length": 1}, max_episode_steps=1)
    assert ending(play(env, actions=choose(2))[1][-1]) == "terminated"


def test_returned_arrays_are_never_written_again():
    env = one(stubs.Stub)
    first = env.reset(ROW, ROW)
    kept = first["obs"].copy()
    play(env, seed=1)
    assert (first["obs"] == kept).all()


def test_a_batched_class_is_built_with_the_number_of_envs():
    env = open_env(EnvConfig("tests.envs.stubs:Counter", {"length": 2}), 4, None)
    rows = np.array([1, 3])
    env.reset(rows, rows)
    step = env.step(rows, {"actions": np.array([[[1], [2]], [[0], [1]]], np.int32)})
    assert (env.workers, step.reward.tolist()) == (0, [3, 1])
    with pytest.raises(InputError, match="frame_stack does not apply"):
        one(stubs.Counter, frame_stack=2)


def test_a_factory_with_a_batched_twin_is_trained_through_it():
    class Twinned(stubs.Stub):
        batched = stubs.Counter

    assert one(Twinned).spec.agents == ("a", "b")


def test_a_batched_env_that_breaks_its_spec_is_named():
    class Wrong(stubs.Counter):
        def reset(self, rows, seeds):
            return {**super().reset(rows, seeds), "obs": np.zeros((1, 2, 5))}

    with pytest.raises(EnvError, match="'obs' is float64"):
        play(one(Wrong))


def test_a_team_is_picked_by_name_or_stem_and_the_others_repeat_with_the_seed():
    env = one("mpe/simple_tag", team=("adversary",))
    assert env.spec.agents == ("adversary_0", "adversary_1", "adversary_2")
    assert env.spec.state_size == 62  # with the prey's observation, which the team lacks
    assert trace(env, 3) == trace(env, 3)
    assert one("mpe/simple_tag", team=("adversary_1", "agent")).spec.agents == ("adversary_1", "agent_0")
    with pytest.raises(InputError, match="Did you mean 'adversary'"):
        one("mpe/simple_tag", team=("adversery",))


@pytest.mark.parametrize("env", ["mpe/simple_tag", lambda: resolve("mpe/simple_push")()])
def test_a_competitive_env_without_a_team_is_refused_under_any_name(env):
    with pytest.raises(InputError, match="team: adversary or agent"):
        one(env)
    assert len(set(one(env, team=("adversary", "agent")).spec.groups)) == 2


def test_only_the_teams_rewards_count_and_its_end_ends_the_episode():
    _, steps = play(one(stubs.LeaverJoiner, team=("leaver",)))
    assert (total(steps), len(steps), ending(steps[-1])) == (11, 2, "terminated")


def test_a_spec_can_be_had_from_spaces_alone():
    class Declared:
        observation_space, action_space = stubs.vector(3), stubs.Stub.does

    spec, agents = Builder(EnvConfig(Declared)).declared(state=np.zeros(4))
    assert (agents, spec.obs_size, spec.state_size) == (["agent_0"], 3, 4)
