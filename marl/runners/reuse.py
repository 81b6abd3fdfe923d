"""Let runs in one process share their traces, which take seconds to make.

A trace is tied to its variables. So a finished run's system is kept, and the next run with the same settings
gets it with its variables reset. That run's numbers are those that it would have had alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from marl.config.common import Config
from marl.networks import weights
from marl.runners.system import System, build_system, graph_key
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

KEPT = 1  # systems that outlive their runs


@dataclass
class _Kept:
    key: str
    system: System
    seed: int
    initial: Arrays  # its variables as that seed makes them


_idle: list[_Kept] = []


@contextmanager
def lent_system(config: Config, team: TeamSpec, folder: Path) -> Iterator[System]:
    """Lend a system as `build_system` would make it. A user's code is traced anew: it may have changed."""
    key = graph_key(config, team)
    if key is None:
        yield build_system(config, team, folder)
        return
    kept = next((kept for kept in _idle if kept.key == key), None)
    if kept is None:
        system = build_system(config, team, folder)
        kept = _Kept(key, system, config.seed, weights.read(system.updater.state.variables))
    else:
        _idle.remove(kept)
        system = _as_new(kept, config, team, folder)
    yield system
    kept.system = replace(system, buffer=None)  # type: ignore[arg-type]  # which lets go of replay's memory
    _idle.append(kept)
    del _idle[:-KEPT]


def _as_new(kept: _Kept, config: Config, team: TeamSpec, folder: Path) -> System:
    if kept.seed != config.seed:
        kept.initial = weights.read(build_system(config, team, folder).updater.state.variables)
        kept.seed = config.seed
    updater = kept.system.updater
    weights.load(updater.state.variables, kept.initial, "a new system")
    updater.seed = config.seed
    updater.learner.config = config
    return replace(kept.system, buffer=updater.learner.source(folder))
