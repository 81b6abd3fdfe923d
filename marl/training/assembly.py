"""Put a run's envs, networks and runner together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from marl.config.common import Config
from marl.evaluation.tasks import env_config
from marl.runners.curriculum import open_scheduled
from marl.runners.ray.bundle import CodeBundle
from marl.runners.ray.connection import connected
from marl.runners.ray.messages import ActorSpec
from marl.runners.retries import Failures, RetryingEnv
from marl.runtime import start_tensorflow
from marl.runtime.settings import own_settings, script_is_eager
from marl.store.folder import RunFolder
from marl.training.paths import data_paths
from marl.training.signals import Stopped, StopRequest
from marl_envs import TeamSpec
from marl_envs.config import EnvConfig
from marl_envs.team import TeamEnv, open_env, open_evaluation_env

if TYPE_CHECKING:
    from marl.runners.base import Runner
    from marl.runners.ray.pool import ActorPool
    from marl.training.loop import Training


@contextmanager
def assembled(config: Config, spec: TeamSpec, folder: RunFolder) -> Iterator[Training]:
    """Assemble a run at step 0. From here on a signal waits for a checkpoint."""
    with ExitStack() as stack:
        stop = stack.enter_context(StopRequest())
        failures = Failures(config.env_retries)
        pool = stack.enter_context(_actor_pool(config, spec)) if config.runner == "ray" else None
        opener = partial(
            _open, open_env, num_envs=config.num_envs or 1, workers=config.workers, failures=failures
        )
        envs = [
            stack.enter_context(closing(open_scheduled(opener, env_config(config), config)))
            for _ in range(0 if pool or config.dataset else config.actors or 1)
        ]
        eval_env = None
        if config.eval_episodes:
            copies = min(config.eval_episodes, max(config.num_envs or 0, 10))
            # Only a worker can always be interrupted, and only its crash can be reported.
            workers = config.workers if config.env_timeout or config.workers else 0
            eval_env = _open(
                open_evaluation_env, env_config(config, evaluation=True), copies, workers, failures
            )
            stack.enter_context(closing(eval_env))
        start_tensorflow(config.threads, device=config.device)
        for_update = config.replaced(eager=True) if script_is_eager() else config
        stack.enter_context(own_settings(config.seed, stateful_ops=bool(config.own_code)))
        from marl.runners.local import LocalRunner
        from marl.runners.offline import OfflineRunner
        from marl.runners.ray.runner import RemoteRunner
        from marl.runners.reuse import lent_system
        from marl.training.loop import Training

        system = stack.enter_context(lent_system(for_update, spec, folder.replay))
        runner: Runner
        if pool:
            runner = RemoteRunner(config, system, pool)
            try:
                pool.await_start(stop.check)
            except Stopped:
                raise stop.exception() from None
        else:
            runner = LocalRunner(config, system, envs) if envs else OfflineRunner(config, system)
        stack.enter_context(closing(runner))
        yield Training(config, folder, runner, eval_env, stop, failures)


def _open(
    how: Callable[..., TeamEnv], config: EnvConfig, num_envs: int, workers: int | None, failures: Failures
) -> TeamEnv:
    if not failures.allowed:
        return how(config, num_envs, workers)
    opener = partial(how, replace(config, replace_failed=True), num_envs, workers)
    return cast(TeamEnv, RetryingEnv(opener, failures))


def actor_spec_of(config: Config, spec: TeamSpec) -> ActorSpec:
    return ActorSpec(config, spec, env_config)


@contextmanager
def _actor_pool(config: Config, spec: TeamSpec) -> Iterator[ActorPool]:
    with connected(config.ray_address, config.actors or 1) as started_here:
        from marl.runners.ray.pool import ActorPool

        settings = config.model_dump(exclude={"init_from", "embeddings"})  # weights come from the driver
        bundle = (
            CodeBundle.for_this_machine() if started_here else CodeBundle.pack(settings, data_paths(settings))
        )
        with closing(ActorPool(actor_spec_of(config, spec), bundle)) as pool:
            yield pool
