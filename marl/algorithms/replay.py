"""Put a Q learner together with its replay, or with a dataset."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.agents.exploration import Explorer
from marl.buffers.dataset import Dataset
from marl.buffers.replay import Replay
from marl.config.q import QConfig
from marl.runners.system import Pace, System, stream
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.learners.q import QLearner
    from marl.networks.heads import QNetwork


def replay_system(
    config: QConfig,
    spec: TeamSpec,
    folder: Path,
    learner: Callable[..., QLearner],
    networks: Callable[[], dict[str, Any]],
    explore: QNetwork,
) -> System:
    """With a `dataset`, `folder` already holds its shards."""
    from marl.learners.conservative import conservative

    built = (conservative(learner) if config.cql_weight else learner)(config, spec, networks)
    rng = stream(config.seed, "sampling")
    buffer: Dataset | Replay
    if config.dataset:
        buffer = Dataset(config, spec, rng, folder, explore.memory_size)
        for batch in buffer.everything():
            built.observe(batch)
        built.sync_target()
    else:
        buffer = Replay(config, spec, rng, folder)
    return System(learner=built, explore=explore, explorer=Explorer, buffer=buffer, pace=Pace.of(config))
