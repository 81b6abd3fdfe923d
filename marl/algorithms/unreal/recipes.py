"""UNREAL (Jaderberg et al. 2016): A3C with a replay of its own rollouts, and tasks that learn from it."""

from pathlib import Path

from marl.algorithms.recipe import policy_recipe
from marl.algorithms.unreal.config import UnrealConfig
from marl.algorithms.unreal.replay import RecentReplay
from marl.buffers.queue import Queue
from marl.runners.system import stream
from marl_envs import TeamSpec


def _buffer(config: UnrealConfig, spec: TeamSpec, folder: Path) -> Queue:
    return RecentReplay(config, spec, stream(config.seed, "sampling"), folder) if config.samples else Queue()


RECIPES = {
    "unreal": policy_recipe(
        "A3C with pixel control, reward prediction and value replay",
        UnrealConfig,
        learner=f"{__package__}.learner:UnrealLearner",
        buffer=_buffer,
    )
}
