"""Put a run's envs, networks and runner together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from marl.config.common import Config
from marl.config.tasks import tasks_with_curves
from marl.evaluation.pools import Sources, fill, fill_for_training
from marl.evaluation.tasks import env_config
from marl.evaluation.trained import Trained
from marl.runners.curriculum import open_scheduled
from marl.runners.ray.bundle import CodeBundle
from marl.runners.ray.connection import connected
from marl.runners.ray.messages import ActorSpec
from marl.runners.retries import Failures, RetryingEnv
from marl.runtime import start_tensorflow
from marl.runtime.settings import own_settings, script_is_eager
from marl.store.folder import RunFolder
from marl.store.pool import keep_policies, kept_policies, with_own_policies
from marl.streams import stream
from marl.training.paths import data_paths, pool_sources
from marl.training.signals import Stopped, StopRequest
from marl.training.teams import OtherSides, Side, sides_of
from marl_envs import TeamSpec
from marl_envs.config import EnvConfig
from marl_envs.team import TeamEnv, open_env, open_evaluation_env

if TYPE_CHECKING:
    from marl.runners.base import Runner
    from marl.runners.ray.pool import ActorPool
    from marl.runners.system import System
    from marl.training.loop import Training

_TRIAL_ENVS = 16  # on which the greedy policy is held to its limits


@contextmanager
def assembled(config: Config, spec: TeamSpec, folder: RunFolder) -> Iterator[Training]:
    """Assemble a run at step 0. From here on a signal waits for a checkpoint."""
    keep_policies(folder, pool_sources(dict(config), kept_policies(folder)))
    sides = sides_of(config, spec, folder)
    with ExitStack() as stack:
        stop = stack.enter_context(StopRequest())
        failures = Failures(config.env_retries)
        pool = None
        if config.runner == "ray":
            pool = stack.enter_context(_actor_pool(with_own_policies(config, folder), spec))
        batches = 0 if pool or config.dataset else config.actors or 1
        envs = [[_training_env(stack, side, failures) for _ in range(batches)] for side in sides]
        eval_envs = [_greedy_env(stack, side, failures) for side in sides if config.eval_episodes]
        trial_env = _greedy_env(stack, sides[0], failures, is_trial=True) if config.penalised else None
        named = tasks_with_curves(config.tasks, config.eval_tasks) if eval_envs else {}
        task_envs = {name: _greedy_env(stack, sides[0], failures, task=task) for name, task in named.items()}
        start_tensorflow(config.threads, device=config.device)
        from marl.runners.local import LocalRunner
        from marl.runners.offline import OfflineRunner
        from marl.runners.ray.runner import RemoteRunner
        from marl.runners.teams import TeamsRunner
        from marl.training.loop import Training
        from marl.training.task_curves import TaskCurves

        replays = [folder.replay, *(folder.replay / f"side-{i}" for i in range(1, len(sides)))]
        systems = [_system(stack, side, replay) for side, replay in zip(sides, replays, strict=True)]
        online = _seat_others(sides, systems, envs, eval_envs, trial_env, kept_policies(folder))
        runner: Runner
        others = None
        if pool:
            runner = RemoteRunner(config, systems[0], pool)
            try:
                pool.await_start(stop.check)
            except Stopped:
                raise stop.exception() from None
        elif config.teams:
            runners = list(map(LocalRunner, (side.config for side in sides), systems, envs))
            names = [team[0] for team in config.sides]
            runner = TeamsRunner(dict(zip(names, runners, strict=True)), config.steps)
            learners = [side.learning for side in runners]
            others = OtherSides(config, list(zip(learners, online, eval_envs, strict=True))[1:])
        else:
            runner = (
                LocalRunner(config, systems[0], envs[0]) if batches else OfflineRunner(config, systems[0])
            )
        stack.enter_context(closing(runner))
        eval_env = eval_envs[0] if eval_envs else None
        curves = TaskCurves(task_envs, online, kept_policies(folder))
        yield Training(config, folder, runner, eval_env, stop, failures, trial_env, others, curves)


def _training_env(stack: ExitStack, side: Side, failures: Failures) -> TeamEnv:
    config = side.config
    opener = partial(
        _open, open_env, num_envs=config.num_envs or 1, workers=config.workers, failures=failures
    )
    return stack.enter_context(closing(open_scheduled(opener, env_config(config), config)))


def _greedy_env(
    stack: ExitStack,
    side: Side,
    failures: Failures,
    is_trial: bool = False,
    task: Mapping[str, Any] | None = None,
) -> TeamEnv:
    """Open the evaluation env, for all tasks or for one. A trial of the limits gets the training env."""
    config = side.config
    copies = _TRIAL_ENVS if is_trial else min(config.eval_episodes or 1, max(config.num_envs or 0, 10))
    # Only a worker can always be interrupted, and only its crash can be reported.
    workers = config.workers if config.env_timeout or config.workers else 0
    settings = replace(env_config(config, evaluation=not is_trial), trained_team=side.spec)
    settings = settings if task is None else settings.for_task(task)
    return stack.enter_context(closing(_open(open_evaluation_env, settings, copies, workers, failures)))


def _system(stack: ExitStack, side: Side, replay: Path) -> System:
    from marl.runners.reuse import lent_system

    config = side.config.replaced(eager=True) if script_is_eager() else side.config
    stack.enter_context(own_settings(config.seed, stateful_ops=bool(config.own_code)))
    return stack.enter_context(lent_system(config, side.spec, replay))


def _seat_others(
    sides: list[Side],
    systems: list[System],
    envs: list[list[TeamEnv]],
    eval_envs: list[TeamEnv],
    trial_env: TeamEnv | None,
    kept: dict[str, str],
) -> list[Trained]:
    """Fill the pools of each side's envs, and return each side's online network as a policy."""
    from marl.agents.model import NetworkModel
    from marl.networks import weights

    online = []
    acting = []
    for (config, spec), system in zip(sides, systems, strict=True):
        network = system.updater.learner.networks["agent"]
        online.append(Trained(config, spec, NetworkModel(network, config.kernels)))
        acting.append((spec, NetworkModel(system.explore, config.kernels), system.past))
        if config.teams:  # another side's envs may ask it to move before its own learner has begun
            weights.copy(weights.named_variables(network), weights.named_variables(system.explore))
            if system.past:
                system.past.start_from(network)
    for side, batches in zip(sides, envs, strict=True):
        for i, env in enumerate(batches):
            fill_for_training(env.others, side.config, acting, i, kept)
    for (config, _), env in zip(sides, eval_envs, strict=False):
        fill(env.others, config.for_evaluation(), Sources(online, kept=kept), stream(config.seed, "pool"))
    if trial_env:
        fill_for_training(trial_env.others, sides[0].config, acting, 0, kept, sample=False)
    return online


def _open(
    how: Callable[..., TeamEnv], config: EnvConfig, num_envs: int, workers: int | None, failures: Failures
) -> TeamEnv:
    if not failures.allowed:
        return how(config, num_envs, workers)
    opener = partial(how, replace(config, replace_failed=True), num_envs, workers)
    return cast(TeamEnv, RetryingEnv(opener, failures))


def actor_spec_of(config: Config, spec: TeamSpec) -> ActorSpec:
    return ActorSpec(config, spec, env_config, fill_for_training)


@contextmanager
def _actor_pool(config: Config, spec: TeamSpec) -> Iterator[ActorPool]:
    with connected(config.ray_address, config.actors or 1) as started_here:
        from marl.runners.ray.pool import ActorPool

        settings = config.model_dump(
            exclude={"init_from", "replay_from", "embeddings"}
        )  # weights come from the driver
        bundle = (
            CodeBundle.for_this_machine() if started_here else CodeBundle.pack(settings, data_paths(settings))
        )
        with closing(ActorPool(actor_spec_of(config, spec), bundle)) as pool:
            yield pool
