"""`mamujoco/…` against Gymnasium-Robotics called directly."""

import sys
from pathlib import Path

import numpy as np
import pytest

from marl_envs import InputError
from marl_envs.adapters.mamujoco import TASKS
from marl_envs.check.probe import check_env
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs.support import ROW, ending, one, play


@pytest.mark.parametrize("team_reward", ["sum", "mean"])
def test_the_reward_is_the_robots_and_the_state_its_whole_observation(team_reward):
    with one("mamujoco/HalfCheetah-2x3", team_reward=team_reward) as env:
        from gymnasium_robotics import mamujoco_v1

        original = mamujoco_v1.parallel_env("HalfCheetah", "2x3")
        original.reset(seed=4)
        env.reset(ROW, np.array([4]))
        controls = np.float32([[0.5, -0.25, 1], [-1, 0, 0.75]])
        seen, rewards, *_ = original.step(dict(zip(original.agents, controls, strict=True)))
        step = env.step(ROW, {"controls": controls[None]})
        assert (env.spec.control_sizes, env.spec.max_episode_steps) == ((3, 3), 1000)
    assert step.reward[0] == rewards["agent_0"] != 0
    np.testing.assert_equal(step.observation["obs"][0], np.float32(list(seen.values())))
    np.testing.assert_equal(step.observation["state"][0], np.float32(original.state()))


def test_a_fall_terminates_and_the_time_limit_truncates():
    with one("mamujoco/Hopper-3x1") as hopper, one("mamujoco/Reacher-2x1") as reacher:
        assert [ending(play(env)[1][-1]) for env in (hopper, reacher)] == ["terminated", "truncated"]


@pytest.mark.slow
@pytest.mark.parametrize("task", [*TASKS, "ManySegmentSwimmer-3x2", "ManySegmentAnt-2x3"])
def test_every_task_passes_the_check(task):
    report = check_env(EnvConfig(f"mamujoco/{task}"), episodes=1)
    assert report.repeats and all("raw units" in problem.what for problem in report.problems)


def test_pushers_joints_that_share_a_name_have_one_order_in_every_copy():
    seen = set()
    for _ in range(8):
        with one("mamujoco/Pusher-3p") as env:
            seen.add(env.reset(ROW, np.array([0]))["obs"].tobytes())
    assert len(seen) == 1


def test_each_copy_of_a_robot_with_many_segments_is_built_from_a_file_of_its_own():
    with open_env(EnvConfig("mamujoco/ManySegmentSwimmer-2x2", {"agent_obsk": 0, "frame_skip": 2}), 2) as env:
        robots = [adapter.core.single_agent_env.unwrapped for adapter in env._batch.adapters]
        assert (env.spec.control_sizes, robots[0].frame_skip) == ((2, 2), 2)
    paths = {Path(robot.fullpath) for robot in robots}
    assert len(paths) == 2 and not any(path.parent.exists() for path in paths)


def test_an_unknown_task_is_refused():
    with pytest.raises(InputError, match="Did you mean 'HalfCheetah-2x3'"):
        one("mamujoco/HalfCheetah2x3")


def test_a_missing_package_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    with pytest.raises(InputError, match=r'pip install "\.\[mamujoco\]"'):
        one("mamujoco/Ant-4x2")
