"""Plays an env at random, says what the toolkit sees, and looks for the usual mistakes."""

from __future__ import annotations

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marl_envs.adapters import Adapter
from marl_envs.batched import BatchedEnv
from marl_envs.check.bounds import wide_bounds
from marl_envs.check.copies import DISTURBED, checksum, try_copies
from marl_envs.check.inspector import Inspector
from marl_envs.check.observer import Observer
from marl_envs.check.plain import Difference, Transcriber, compare_with_plain_loop
from marl_envs.check.report import Problem, Report
from marl_envs.check.wrappers import check_wrappers
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, EnvWarning, InputError
from marl_envs.feeds import feed_of
from marl_envs.metrics import average_metrics
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv, open_env
from marl_envs.vector.build import Builder, SharedInstanceError, SidesWarning
from marl_envs.vector.serial import SerialEnvs
from marl_envs.vector.wrapping import wrapped

_ROW = np.zeros(1, np.intp)
_ENDLESS_STEPS = 30_000  # longer than an episode of Atari
_REPLAYED_EPISODES = 8
_REPLAYED_STEPS = 200


@dataclass
class _Episode:
    """A random episode. Its first actions, and checksums of what they led to, are kept for a replay."""

    seed: int
    checksums: list[int]
    actions: list[Arrays] = field(default_factory=list)
    length: int = 0
    total: float = 0.0
    ended: bool = False
    metrics: dict[str, float] = field(default_factory=dict)


def check_env(config: EnvConfig, *, episodes: int = 50, seconds: float = 5.0) -> Report:
    """Play up to `episodes` random episodes for up to `seconds`, then replay them for twice as long.

    An env that cannot be built raises `InputError` or `EnvError`. All else goes into `problems`.
    """
    if config.tasks:
        raise InputError("check-env tries one task at a time. Give its arguments as env_args.NAME.")
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EnvWarning)
        check_wrappers(config)
        builder = Builder(config)
        transcribers = _transcribe(builder)
        with contextlib.closing(builder.build(1)) as batch:
            cautions = [warning for warning in caught if issubclass(warning.category, EnvWarning)]
            knows_sides = config.has_seats or any(w.category is SidesWarning for w in cautions)
            report, played = _explore(batch, config, episodes, seconds, knows_sides)
            differences = _differences(transcribers[0], seconds) if played and transcribers else []
        if played:  # the first copy is closed by now, for a simulator that allows one at a time
            with _reporting(report):
                fresh = (
                    open_env(config, 1)
                    if config.isolate
                    else TeamEnv(wrapped(builder.build(1), config), config)
                )
                with fresh:
                    _check_seeding(report, fresh, played, time.monotonic() + seconds)
                if report.repeats:  # otherwise any two plays differ
                    report.problems += differences
                if not config.isolate:
                    _check_copies(report, config)
    for warning in cautions:
        report.warn(*str(warning.message).split("\n", 1))
    return report


def _transcribe(builder: Builder) -> list[Transcriber]:
    """Make each env of `builder` record its episodes. The returned list grows as envs are built."""
    transcribers: list[Transcriber] = []

    def watch(adapter: Adapter) -> Adapter:
        transcribers.append(Transcriber(adapter))
        return transcribers[-1]

    builder.watch = watch
    return transcribers


def _differences(transcriber: Transcriber, seconds: float) -> list[Problem]:
    """Find where the env's own plain loop differs from the episodes that it played through our adapter."""
    try:
        compare_with_plain_loop(transcriber, seconds)
    except Difference as difference:
        return [Problem("error", *difference.args)]
    except EnvError as error:
        return [Problem("error", str(error), "Have the env work in the loop that its library documents.")]
    return []


@contextlib.contextmanager
def _reporting(report: Report) -> Iterator[None]:
    """Turn an `EnvError` into a problem of `report`."""
    try:
        yield
    except EnvError as error:
        remedy = "Correct the env: this would stop a training run."
        if "NaN" in str(error) or "infinite" in str(error):
            remedy = "Look for a division by zero or an overflow in the env, and return finite values."
        report.error(str(error), remedy)


def _explore(
    batch: BatchedEnv, config: EnvConfig, episodes: int, seconds: float, knows_sides: bool
) -> tuple[Report, list[_Episode]]:
    """Play one copy at random, and return the report and the episodes to replay (none after an error)."""
    inspector = None
    if isinstance(batch, SerialEnvs):
        inspector = Inspector(batch.adapters[0])
        batch = SerialEnvs([inspector], batch.spec, config)
    observer = Observer(wrapped(batch, config))
    env = TeamEnv(observer, config)
    report = Report(config.name, "batched", env.spec, config.team_reward, config.summed)
    if finding := wide_bounds(env.spec):
        report.warn(*finding.split("\n"))
    played: list[_Episode] = []
    replayable: list[_Episode] = []
    with _reporting(report):
        _play(env, played, episodes, time.monotonic() + seconds)
        _check_ending(report, played[-1])
        observer.check_rewards(report)
        if not knows_sides:
            observer.check_sides(report)
        observer.check_units(report)
        observer.check_images(report)
        replayable = played
    _summarise(report, [episode for episode in played if episode.ended])
    if inspector:
        _describe_spaces(report, inspector)
    elif observer.masked_steps:
        report.masks = "env"
    if report.masks == "none" and feed_of(env.spec):
        report.masks = "padding"
    return report, replayable


def _check_copies(report: Report, config: EnvConfig) -> None:
    try:
        if try_copies(config) == "disturbed":
            report.warn(DISTURBED, "Training switches isolate_envs on, which gives every copy a process.")
    except SharedInstanceError as error:
        report.error(*str(error).split("\n", 1))


def _play(env: TeamEnv, played: list[_Episode], count: int, deadline: float) -> None:
    rng = np.random.default_rng(0)
    longest = max(_ENDLESS_STEPS, (env.spec.max_episode_steps or 0) + 1)
    for seed in range(count):
        observation = env.reset(_ROW, np.array([seed]))
        episode = _Episode(seed, [checksum(observation)])
        played.append(episode)
        while not episode.ended:
            actions = random_actions(env.spec, observation, rng)
            step = env.step(_ROW, actions)
            observation = step.observation
            episode.length += 1
            episode.total += float(step.reward[0])
            episode.ended = bool(step.terminated[0] or step.truncated[0])
            episode.metrics = step.metrics.get(0, {})
            if episode.length <= _REPLAYED_STEPS:
                episode.actions.append(actions)
                episode.checksums.append(checksum(observation, step.reward, step.terminated, step.truncated))
            if episode.length >= longest or time.monotonic() > deadline:
                return


def _check_ending(report: Report, last: _Episode) -> None:
    limit = report.spec.max_episode_steps
    remedy = "Have the env set terminated or truncated, or set max_episode_steps."
    if last.ended:
        return
    what = f"An episode had not ended after {last.length} random steps."
    if last.length >= _ENDLESS_STEPS and (limit is None or last.length > limit):
        report.error(f"{what} It seems that it never ends.", remedy)
    elif limit is None and last.seed == 0:
        report.warn(f"{what} It may be that it never ends.", remedy)


def _check_seeding(report: Report, env: TeamEnv, played: list[_Episode], deadline: float) -> None:
    """Check that seeded episodes repeat, and measure the steps per second.

    It replays the first episode on a fresh env, and then later ones in another order.
    """
    steps = 0
    spent = 0.0
    report.repeats = True
    for turn, episode in enumerate([played[0], *reversed(played[:_REPLAYED_EPISODES])]):
        seen = [checksum(env.reset(_ROW, np.array([episode.seed])))]
        for actions in episode.actions:
            if seen[-1] != episode.checksums[len(seen) - 1] or (steps and time.monotonic() > deadline):
                break
            start = time.perf_counter()
            step = env.step(_ROW, actions)
            steps += 1
            spent = spent + time.perf_counter() - start
            report.steps_per_second = steps / spent
            seen.append(checksum(step.observation, step.reward, step.terminated, step.truncated))
        if seen != episode.checksums[: len(seen)]:
            what = f"Seeding does not repeat: one seed and the same actions differ at step {len(seen) - 1}."
            remedy = "Draw all random numbers from a generator that reset(seed) seeds."
            if turn:
                what += " An episode depends on the ones before it."
                remedy = "Have reset() set everything that step() changes, and seed the env's generator."
            is_smac = report.spec.native.get("form") == "smac"  # StarCraft takes no seed on reset
            if is_smac:
                report.warn(what, remedy)
            else:
                report.error(what, remedy)
            report.repeats = False
        if not report.repeats or time.monotonic() > deadline:
            return


def _summarise(report: Report, ended: list[_Episode]) -> None:
    report.episodes = len(ended)
    if ended:
        lengths = [e.length for e in ended]
        totals = [e.total for e in ended]
        report.length_mean = float(np.mean(lengths))
        report.length_max = max(lengths)
        report.return_mean = float(np.mean(totals))
        report.return_std = float(np.std(totals))
        metrics = [episode.metrics for episode in ended]
        report.metrics, report.metric_counts = average_metrics(metrics, report.summed)


def _describe_spaces(report: Report, inspector: Inspector) -> None:
    adapter = inspector.inner
    report.kind = adapter.kind
    for agent, space in adapter.observation_spaces.items():
        if str(agent) in report.spec.agents:
            report.observation_spaces[str(agent)] = _space_text(space)
            report.action_spaces[str(agent)] = _space_text(adapter.action_spaces[agent])
    if adapter.form == "smac":
        report.masks = "env"
    else:
        report.masks = " and ".join(sorted(inspector.mask_sources)) or "none"
    if report.masks == "info" and adapter.traits.get("mask_method"):
        report.masks = "action_masks()"
    for (owner, name), finding in list(inspector.outside.items())[:3]:
        what = f"Field '{name}' of {owner} is outside its space: {finding}."
        report.error(what, "Clip the value, or widen the space's bounds.")


def _space_text(space: Any) -> str:
    """Format a space on one line, without a Box's arrays of bounds."""
    children = getattr(space, "spaces", None)
    if isinstance(children, dict):
        return f"Dict({', '.join(f'{key}: {_space_text(child)}' for key, child in children.items())})"
    if hasattr(space, "feature_space"):
        return f"Sequence(up to {space.max_length} of {_space_text(space.feature_space)})"
    if children is not None:
        return f"{type(space).__name__}({', '.join(map(_space_text, children))})"
    if hasattr(space, "low") and space.low.size:
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    return " ".join(str(space).split())
