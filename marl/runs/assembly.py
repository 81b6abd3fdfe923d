"""Put a run's envs, networks and runner together."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from marl.algorithms import RECIPES
from marl.cluster.connection import connected
from marl.cluster.parcel import Parcel
from marl.config.common import Config
from marl.runners.orders import Brief
from marl.runs import planning
from marl.runs.folder import RunFolder
from marl.runs.paths import data_paths
from marl.runs.signals import Stopped, StopRequest
from marl.runs.tasks import env_config
from marl.runtime import start_tensorflow
from marl_envs import TeamSpec
from marl_envs.team import open_env

if TYPE_CHECKING:
    from marl.runners.base import Runner
    from marl.runners.fleet import Fleet
    from marl.runs.training import Training


@contextmanager
def assembled(config: Config, spec: TeamSpec, folder: RunFolder) -> Iterator[Training]:
    """A run at step 0. From here on a signal waits for a checkpoint."""
    with ExitStack() as stack:
        stop = stack.enter_context(StopRequest())
        fleet = stack.enter_context(_fleet(config, spec)) if config.runner == "ray" else None
        envs = [
            stack.enter_context(open_env(env_config(config), config.num_envs or 1, config.workers))
            for _ in range(0 if fleet or planning.dataset_of(config) else config.actors or 1)
        ]
        eval_env = None
        if config.eval_episodes:
            copies = min(config.eval_episodes, max(config.num_envs or 0, 10))
            eval_env = stack.enter_context(open_env(env_config(config, evaluation=True), copies))
        start_tensorflow(config.threads, seed=config.seed)
        from marl.runners.local import LocalRunner
        from marl.runners.offline import OfflineRunner
        from marl.runners.remote import RemoteRunner
        from marl.runs.training import Training

        system = RECIPES[config.algo].build(config, spec, folder.replay)
        runner: Runner
        if fleet:
            runner = RemoteRunner(config, system, fleet)
            try:
                fleet.await_start(stop.check)
            except Stopped:
                raise stop.exception() from None
        else:
            runner = LocalRunner(config, system, envs) if envs else OfflineRunner(config, system)
        stack.enter_context(closing(runner))
        yield Training(config, folder, runner, eval_env, stop)


def brief_of(config: Config, spec: TeamSpec) -> Brief:
    recipe = RECIPES[config.algo]
    plain = type(config).model_validate(config.model_dump())  # without data that it has read
    return Brief(plain, spec, env_config, recipe.network, recipe.explorer, recipe.build)


@contextmanager
def _fleet(config: Config, spec: TeamSpec) -> Iterator[Fleet]:
    with connected(config.ray_address, config.actors or 1) as started_here:
        from marl.runners.fleet import Fleet

        settings = config.model_dump(exclude={"init_from", "embeddings"})  # weights come from the driver
        parcel = Parcel.for_this_machine() if started_here else Parcel.pack(settings, data_paths(settings))
        with closing(Fleet(brief_of(config, spec), parcel)) as fleet:
            yield fleet
