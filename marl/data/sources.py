"""The source of data that a method's settings ask for, and the fields that it gives."""

from __future__ import annotations

from pathlib import Path

from marl.agents.selector import ActionSelector
from marl.batch import env_fields, step_layout
from marl.config.common import Config
from marl.config.replay import ReplaySettings
from marl.data.base import Source
from marl.data.dataset import Dataset
from marl.data.queue import Queue
from marl.data.replay import Replay
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.spec import Layout


def usual_source(config: Config, team: TeamSpec, folder: Path) -> Source:
    """Make a queue for fresh experience, or else replay in `folder`, or the dataset that was copied there."""
    if not isinstance(config, ReplaySettings):
        return Queue()
    kind = Dataset if config.dataset else Replay
    return kind(config.replay(team), team, stream(config.seed, "sampling"), folder)


def source_fields(config: Config, team: TeamSpec, actor: type[ActionSelector]) -> Layout:
    """Declare each step's fields in a run's batches. A dataset was not played by the run's `actor`."""
    fields = step_layout(team) | env_fields(team, bool(config.own_reward), config.record_info)
    return fields if config.dataset else fields | actor.records(team)
