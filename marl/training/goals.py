"""Settle and check, before training, a run's `baseline`, `limits` and `elapsed`."""

from __future__ import annotations

import logging
from dataclasses import replace
from itertools import islice

import numpy as np

from marl.agents.actor import Actor
from marl.agents.controller import is_controller
from marl.config.common import Config
from marl.errors import InputError
from marl.evaluation.episodes import play_episodes
from marl.evaluation.scoring import opened
from marl.evaluation.tasks import env_config
from marl.runtime import start_tensorflow
from marl.training.own_network import own_actor
from marl.training.warm_start import read_source
from marl_envs import TeamSpec
from marl_envs.check.habits import reported_numbers
from marl_envs.limits import check_limited

log = logging.getLogger("marl")

_LONGEST_TRIAL = 5000


def with_start(config: Config) -> Config:
    """Choose what `from_baseline: auto` does, and refuse a start that cannot be made."""
    source = read_source(config.init_from) if config.init_from else None
    goes_on = bool(source and source.spec and source.spec.advised)  # from a correction
    if goes_on and source and not config.baseline:
        if not (source.config and source.config.baseline):
            raise InputError(f"init_from: {source.path} corrects a rule. Name that rule with --baseline.")
        config = config.replaced(baseline=source.config.baseline)
    if not config.baseline:
        return config
    if not (config.env or config.eval_env):
        raise InputError("baseline would be ignored: this run is never evaluated. Set `env`, or remove it.")
    start = config.from_baseline
    if start == "auto":
        usual = "correction" if is_controller(config.baseline) else "clone"
        reason = _why_not(config, usual, goes_on)
        start = "no" if reason else usual  # type: ignore[assignment]
        if reason:
            log.info(f"The run is compared with its baseline, but does not start from it: {reason}.")
    if reason := _why_not(config, start, goes_on):
        raise InputError(f"from_baseline cannot be `{start}` here: {reason}. Leave from_baseline out.")
    return config.replaced(from_baseline=start)


def _why_not(config: Config, start: str, goes_on: bool) -> str | None:
    """Say why a run cannot make this `start`. It `goes_on` if `init_from` names a correction."""
    baseline = config.baseline or ""
    if goes_on and start != "correction":
        return "init_from names a correction, which needs its rule"
    if start == "no":
        return None
    if config.init_from and not goes_on:
        return "the run starts from `init_from`"
    if config.dataset:
        return "the run learns from a dataset"
    if baseline.lower() == "random":
        return "random play has nothing to start from"
    if start == "correction" and config.replay_from:
        return "the episodes in replay_from do not hold the rule's actions"
    if start == "correction" and not is_controller(baseline):
        return "only a rule can be corrected, and the baseline is a trained policy"
    if start not in config.starts:
        return f"{config.algo} has no such start, though ippo has"
    if start == "clone" and (actor := own_actor(config)) and actor.begin is not Actor.begin:
        return "the baseline's episodes lack the arrays that the actor keeps"
    return None


def with_baselines_length(config: Config, spec: TeamSpec) -> TeamSpec:
    """Have any baseline play an episode, so that a faulty one fails before training, and note its length."""
    if not config.baseline:
        return spec
    if env_config(config, evaluation=True).others or not is_controller(config.baseline):
        start_tensorflow(config.threads, device=config.device)  # before a network fixes the threads
    with opened(config.baseline, 1, 0, host=config) as (env, agent):
        moments = islice(play_episodes(env, agent, np.zeros(1, np.int64)), 1, _LONGEST_TRIAL + 1)
        return replace(spec, typical_steps=sum(1 for _ in moments))


def with_reported(config: Config) -> Config:
    """Check that the env reports what `limits` and `elapsed` name, and fill in `typical_elapsed`."""
    if not (config.env or config.eval_env):
        if config.limits:
            raise InputError("limits would be ignored: this run is never evaluated. Set `env`, or remove it.")
        if config.elapsed and not config.typical_elapsed:
            raise InputError("With no env to measure it in, `elapsed` needs `typical_elapsed`. Set that too.")
        return config
    names = [*config.limits, *filter(None, [config.elapsed])]
    if not names:
        return config
    numbers = reported_numbers(env_config(config, evaluation=not config.env), names, config.workers)
    check_limited(config.limits, numbers, "the env's info during random play")
    if not config.elapsed:
        return config
    check_limited([config.elapsed], numbers, "the env's info during random play", key="elapsed")
    durations = numbers[config.elapsed]
    if min(durations, default=0) < 0 or not any(durations):
        raise InputError(
            f"elapsed: in random play '{config.elapsed}' was negative, or always 0. It must be a duration."
        )
    return config.with_defaults(typical_elapsed=float(f"{np.mean(durations):.3g}"))
