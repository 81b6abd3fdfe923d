"""The source of data that a method's settings ask for, and the fields that it gives."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from marl.agents.actor import Actor
from marl.agents.building import build_actor, with_actor
from marl.batch import OF_THE_POLICY, extra_fields, step_layout
from marl.config.common import Config
from marl.config.datasets import pools_of
from marl.config.replay import ReplaySettings
from marl.data.base import Source
from marl.data.dataset import HELD_OUT, Dataset
from marl.data.mixture import Mixture
from marl.data.queue import Queue
from marl.data.replay import Replay, Sampled
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout


def usual_source(config: Config, team: TeamSpec, actor: type[Actor], folder: Path) -> Source:
    """Make a queue for fresh experience, or else replay in `folder` and any datasets copied there."""
    if not isinstance(config, ReplaySettings):
        return Queue()
    plan = config.replay(team)
    rng = stream(config.seed, "sampling")
    stored = config.replay_share or float(bool(config.dataset))
    parts: list[tuple[Sampled, float]] = []
    if not config.dataset:
        parts.append((Replay(plan, team, rng, folder), 1 - stored))
    parts += [(Dataset(plan, team, rng, place), stored * share) for _, share, place in copies(config, folder)]
    if len(parts) == 1:
        return parts[0][0]
    return Mixture(parts, source_fields(config, team, actor), rng)


def copies(config: Config, folder: Path) -> list[tuple[list[str], float, Path]]:
    """List each pool of a run's stored episodes, with its share of them and the place of its copy."""
    datasets = config.dataset or config.replay_from
    pools = pools_of(datasets) if datasets else []
    is_alone = config.dataset and len(pools) == 1
    return [(*pool, folder if is_alone else folder / f"dataset-{i}") for i, pool in enumerate(pools)]


def held_out_episodes(config: Config, team: TeamSpec, folder: Path) -> Iterator[Arrays]:
    """Yield batches of the episodes that a run kept out of its training."""
    for _, _, place in copies(config, folder):
        if isinstance(config, ReplaySettings) and (place / HELD_OUT).exists():
            held_out = Dataset(config.replay(team), team, stream(config.seed, "sampling"), place / HELD_OUT)
            yield from held_out.initial_contents()


def source_fields(config: Config, team: TeamSpec, actor: type[Actor]) -> Layout:
    """Declare each step's fields in a run's batches, where the algorithm acts by `actor`."""
    fields = step_layout(team) | config.env_fields(team) | own_actor_fields(config, team, actor)
    has_stored = config.dataset or config.replay_from
    return fields if has_stored else fields | build_actor(config, team, actor).recorded


def own_actor_fields(config: Config, team: TeamSpec, actor: type[Actor]) -> Layout:
    """Declare what a user's actor keeps, and what it records beyond the policy that acted."""
    config = with_actor(config, team, actor)
    recorded = build_actor(config, team, actor).recorded if config.loaded_actor else {}
    return extra_fields(team, config.extras) | {k: x for k, x in recorded.items() if k not in OF_THE_POLICY}
