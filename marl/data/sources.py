"""The source of data that a method's settings ask for."""

from __future__ import annotations

from pathlib import Path

from marl.config.common import Config
from marl.config.replay import ReplaySettings
from marl.data.base import Buffer
from marl.data.dataset import Dataset
from marl.data.queue import Queue
from marl.data.replay import Replay
from marl.streams import stream
from marl_envs import TeamSpec


def usual_source(config: Config, team: TeamSpec, folder: Path) -> Buffer:
    """Make a queue for fresh experience, or else replay in `folder`, or the dataset that was copied there."""
    if not isinstance(config, ReplaySettings):
        return Queue()
    kind = Dataset if config.dataset else Replay
    return kind(config.replay(team), team, stream(config.seed, "sampling"), folder)
