"""Gymnasium-Robotics' multi-agent MuJoCo, under names such as `mamujoco/HalfCheetah-2x3`."""

from __future__ import annotations

import contextlib
import inspect
import io
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from marl_envs.adapters.base import Outcome
from marl_envs.adapters.zoo import ParallelAdapter
from marl_envs.errors import InputError, nearest

TASKS = (
    *("Ant-2x4", "Ant-2x4d", "Ant-4x2", "HalfCheetah-2x3", "HalfCheetah-6x1", "Hopper-3x1"),
    *("Humanoid-9|8", "HumanoidStandup-9|8", "Pusher-3p", "Reacher-2x1", "Swimmer-2x1", "Walker2d-2x3"),
)
_ANY_SIZE = r"ManySegment(Ant|Swimmer)-[1-9]\d*x[1-9]\d*"


class MujocoAdapter(ParallelAdapter):
    """One robot whose joints are divided among agents. Its reward is the team's, counted once.

    Args:
        task: The robot and its division, as in "HalfCheetah-2x3".
        args: Arguments of MaMuJoCo's `parallel_env`, such as `agent_obsk`.
    """

    kind = "MaMuJoCo"

    def __init__(self, task: str, /, **args: Any) -> None:
        if task not in TASKS and not re.fullmatch(_ANY_SIZE, task):
            raise InputError(
                f"MaMuJoCo has no task '{task}'.{nearest(task, TASKS)}\nThe tasks are {', '.join(TASKS)}, "
                "and ManySegmentAnt and ManySegmentSwimmer at any size, as in ManySegmentSwimmer-10x2."
            )
        with contextlib.redirect_stderr(io.StringIO()):  # the package prints a notice about other envs
            from gymnasium_robotics import mamujoco_v1

        scenario, _, division = task.partition("-")
        if scenario.startswith("ManySegment"):
            args["gym_env"] = _many_segments(scenario, division, args)
        super().__init__(mamujoco_v1.parallel_env(scenario, division, **args))
        _order_joints(self.core)
        self._robot = self.core.single_agent_env
        self.time_limit = self._robot.get_wrapper_attr("_max_episode_steps")

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env. It gives every agent the whole robot's reward, which is counted once here."""
        outcome = super().step(actions)
        assert not isinstance(outcome.rewards, float)
        outcome.rewards = float(outcome.rewards["agent_0"])
        return outcome

    def render(self) -> np.ndarray | None:
        """Render a frame only if `render_mode` is rgb_array, since MuJoCo needs OpenGL for it."""
        return self._robot.render() if self._robot.render_mode == "rgb_array" else None


def _many_segments(scenario: str, division: str, args: dict[str, Any]) -> Any:
    """Build the robot from a temporary XML file. MaMuJoCo's copies would share one in its own folder."""
    import gymnasium
    from gymnasium_robotics.envs.multiagent_mujoco import many_segment_ant, many_segment_swimmer, mujoco_multi

    robot = scenario.removeprefix("ManySegment")
    maker = many_segment_ant if robot == "Ant" else many_segment_swimmer
    for_the_team = inspect.signature(mujoco_multi.MultiAgentMujocoEnv).parameters.keys() - {"render_mode"}
    own = {key: value for key, value in args.items() if key not in for_the_team}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "robot.xml")
        maker.gen_asset(n_segs=math.prod(map(int, division.split("x"))), asset_path=path)
        return gymnasium.make(f"{robot}-v5", xml_file=path, **own)


def _order_joints(env: Any) -> None:
    """Give every copy of the env the same layout of observations.

    MaMuJoCo orders the joints that an agent sees by name. Three of Pusher's share a name, and their order
    would differ from copy to copy.
    """
    for by_distance in getattr(env, "k_dicts", []):  # absent if the agents see the whole robot
        for joints in by_distance.values():
            joints.sort(key=lambda joint: (joint.label, joint.act_ids))
