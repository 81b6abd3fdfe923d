"""Train for a number of steps or, with `minutes`, for a time.

A timed run is paused a few times, and each time its end is planned anew from the speed so far. Only the
future of its schedules changes, so its last config repeats all of it in steps.
"""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from marl.agents.controller import is_controller
from marl.algorithms import AUTO, parse_config
from marl.api import runs
from marl.api.names import named
from marl.api.runs import Run
from marl.config.base import Section
from marl.config.checks.ignored import refuse_ignored
from marl.config.common import Config, round_down
from marl.config.schedule import Schedule
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.store import code
from marl.store.folder import RunFolder, read_settings
from marl.sweeps.folder import SweepFolder
from marl.sweeps.race import plan_heats, race
from marl.training import auto, planning
from marl.training.callbacks import Callback, Deadline, checked
from marl.training.continuation import check_same_settings, given_keys
from marl.training.recipes import Recipe

log = logging.getLogger("marl")

SectionT = TypeVar("SectionT", bound=Section)

_TRACK = "race"  # a folder in the run's, while the race lasts
_MOST_MINUTES = 1_000_000
_RACE = 0.2  # of the time, besides starting each entrant
_FIRST_LEG = 0.3  # of the time that is left; it measures the speed, at a constant learning rate
_LATER_LEG = 0.7
_LAST_LEG = 0.2  # of all the time: once less is left, the plan stands
_EVALUATION = 0.01  # of the time, for each one
_FEWEST_EPISODES = 4  # in an evaluation
_MOST_EPISODES = 100
_USUAL_EPISODE = 200  # steps; a trained team may last longer than random play does
_BATCHED_GAIN = 30  # by which a batched env's step gets cheaper among many copies
_EXIT_SECONDS = 1.5  # to load the program, and to end it


def train(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    callbacks: Iterable[Callback] = (),
    **settings: Any,
) -> Run:
    """Train, and give the finished run.

    Args:
        config: A YAML file, or the name of a shipped config.
        out: A new folder for the run. By default one is made under `runs/`.
        progress: Whether to show progress on stderr.
        callbacks: Functions that are given each row of metrics. One that returns True stops the run early.
        settings: Config keys, which win over `config`, or `minutes` in place of `steps`. `env` may also be a
            factory, `baseline` a rule, and `algo`, `mixer`, `network`, `critic`, `learner`, `actor`,
            `encoder` and each of `wrappers` a class.
    """
    document = Document({}) if config is None else read_settings(config)
    return start(override(document, named(settings)), out, progress, callbacks)


def start(
    document: Document, out: str | Path | None, progress: bool, callbacks: Iterable[Callback] = ()
) -> Run:
    """Train from raw settings, among which may be `minutes`."""
    began = time.monotonic()
    minutes = document.values.get("minutes")
    document = untimed(document)
    if minutes is None:
        return runs.start(document, out, progress, callbacks)
    seconds = _seconds(minutes)
    end = began + seconds - _EXIT_SECONDS
    callbacks = checked(callbacks)
    config = parse_config(document)
    if config.dataset:
        raise InputError("minutes is for an env: more updates on a dataset only overfit it. Remove it.")
    entrants = _entrants(config, document, seconds)
    count, jobs, heat = plan_heats(len(entrants), _RACE * seconds)
    (name, favourite), *_ = entrants.items()
    with code.current_code(config, code.read_code(config)):
        resolved, spec = planning.plan(parse_config(Document(favourite, document.places), imports=True))
    refuse_ignored(document, resolved.model_dump(), spec)

    if count > 1:
        log.info(f"Racing {count} recipes for {heat:.0f} s each.")
        folder = _winner(dict(list(entrants.items())[:count]), config, out, jobs, heat)
        folder.note(given_keys=given_keys(document))
        leg = _first_leg(folder, end, progress, callbacks)
    else:
        if config.algo == AUTO:
            log.info(f"Chose {name}.{' There is no time to race others.' * (len(entrants) > 1)}")
        leg = _first_deadline(end, favourite["steps"])
        first = Document(favourite, document.places)
        folder = RunFolder(runs.start(first, out, progress, [*callbacks, leg], given=document).path)
    folder.note(minutes=minutes)
    _finish(folder, leg, end, seconds, progress, callbacks)
    return Run(folder.path)


def resume_or_start(document: Document, out: Path) -> Run:
    """Go on with the run that these settings began in `out`, or start it if there is none."""
    began = time.monotonic()
    folder = RunFolder(out)
    if not folder.exists():
        _clear_race(folder)
        return start(document, out, progress=True)
    check_same_settings(untimed(document), folder)
    minutes = document.values.get("minutes")
    record = folder.record()
    if (
        minutes is None
        or not folder.config().planned_steps
        or "minutes" in record
        or folder.status == "finished"
    ):
        return runs.resume(out)

    # Its speed was never measured, so its steps are still a guess.
    seconds = _seconds(minutes)
    rows = Run(out).metrics()
    spent = (rows[-1]["seconds"] if rows else 0) + _RACE * seconds * ("race" in record)
    end = began + seconds - spent - _EXIT_SECONDS
    leg = _first_leg(folder, end, True, [])
    folder.note(minutes=minutes)
    _finish(folder, leg, end, seconds, True, [])
    return Run(out)


def untimed(document: Document) -> Document:
    """Take `minutes` out of the settings. As a flag, it also replaces a file's length and its rates."""
    values = {key: value for key, value in document.values.items() if key != "minutes"}
    if document.values.get("minutes") is None:
        return replace(document, values=values)
    in_file = {key.partition(".")[0] for key in document.places} if "minutes" not in document.places else ()
    for key in ("steps", "planned_steps", "lr_schedule"):
        if values.pop(key, None) is not None and key not in in_file:
            raise InputError(f"minutes plans a run's steps and its falling rate. Remove {key}, or minutes.")
    return replace(document, values=values)


def _seconds(minutes: Any) -> float:
    if type(minutes) not in (int, float) or not 0 < minutes <= _MOST_MINUTES:
        raise InputError(f"minutes must be a number above 0, and at most {_MOST_MINUTES:,}; got {minutes!r}.")
    return 60.0 * minutes


def _entrants(config: Config, document: Document, seconds: float) -> dict[str, dict[str, Any]]:
    """Give each recipe's settings by its name, laid out for the steps that it is likely to get through."""
    seen = auto.glance(config)
    spec = seen.facts.spec
    env_seconds = seen.seconds_a_step / (_BATCHED_GAIN if spec.batched else 1)

    def likely_steps(recipe: Recipe) -> int:
        return max(round_down(seconds / (env_seconds + recipe.seconds_a_step(spec))), 100)

    recipes = [Recipe(config.algo, {}, "")]
    if config.algo == AUTO:
        recipes = auto.suitable(document, replace(seen.facts, steps=likely_steps(Recipe("ppo", {}, ""))))
    affordable = _EVALUATION * seconds / max(seen.seconds_a_step / (5 if spec.batched else 1), 1e-6)
    shared: dict[str, Any] = {"eval_episodes": _eval_episodes(config, spec.max_episode_steps, affordable)}
    shared |= {"seed": config.seed, "eval_every": 0, "checkpoint_every": 0}
    if not (config.init_from or (config.baseline and not is_controller(config.baseline))):  # which warm up
        shared["lr_schedule"] = {"shape": "constant"}
    entrants = {}
    for recipe in recipes:
        steps = dict.fromkeys(("steps", "planned_steps"), likely_steps(recipe))
        laid_out = replace(recipe, settings=recipe.settings | shared | steps)
        entrants[str(recipe)] = auto.beneath(document, laid_out).values
    return entrants


def _eval_episodes(config: Config, limit: int | None, steps: float) -> int:
    """Choose how many episodes an evaluation plays in about this many `steps`, under a time `limit`."""
    length = limit or _USUAL_EPISODE
    if not limit and steps / _FEWEST_EPISODES > length:
        length = max(length, auto.episode_steps(config, most=int(steps / _FEWEST_EPISODES)))
    return min(max(int(steps / length), _FEWEST_EPISODES), _MOST_EPISODES)


def _winner(
    entrants: dict[str, dict[str, Any]], config: Config, out: str | Path | None, jobs: int, seconds: float
) -> RunFolder:
    """Hold the race inside the new run's folder, and leave only the winner's files there."""
    with RunFolder.claimed(out, config) as folder:
        track = folder.path / _TRACK
        try:
            unseen = {name: settings | {"wandb_project": None} for name, settings in entrants.items()}
            winner, lines = race(unseen, track, jobs, seconds)
            for entry in sorted(winner.path.glob("[!.]*"), key=lambda entry: entry == winner.record_file):
                entry.rename(folder.path / entry.name)
        finally:
            shutil.rmtree(track, ignore_errors=True)
        folder.write_config(folder.config(imports=True).replaced(wandb_project=config.wandb_project))
        folder.note(race=lines)
    log.info("\n".join(lines))
    return folder


def _clear_race(folder: RunFolder) -> None:
    """Remove a race that a kill left, so that it can be held again."""
    track = SweepFolder(folder.path / _TRACK)
    if track.record_file.exists() and {entry.name for entry in folder.path.iterdir()} == {_TRACK, ".lock"}:
        with folder.locked():
            shutil.rmtree(track.path)


def _first_leg(folder: RunFolder, end: float, progress: bool, callbacks: list[Callback]) -> Deadline:
    """Go on with a run whose end is not yet planned, for long enough to measure its speed."""
    with folder.locked():
        _replan(folder, _step(folder), None)
    leg = _first_deadline(end, folder.config().steps)
    runs.resume(folder.path, progress=progress, callbacks=[*callbacks, leg])
    return leg


def _first_deadline(end: float, steps: int) -> Deadline:
    left = end - time.monotonic()
    return Deadline(_FIRST_LEG * left, steps, budget=left)


def _finish(
    folder: RunFolder, leg: Deadline, end: float, seconds: float, progress: bool, callbacks: list[Callback]
) -> None:
    """Go on in legs, each planned from the speed of the one before, so that the run ends at `end`."""
    from marl.training.conclusion import fresh_episodes  # which loads TensorFlow

    restart = 1.0  # seconds
    while leg.is_over:  # and not where a callback of the user's stopped the run
        config = folder.config()
        row = Run(folder.path).metrics()[-1]
        has_goals = bool(config.limits or config.baseline)
        closing = 1 + (
            2.5 * fresh_episodes(config, row["eval_length_mean"]) / row["eval_episodes"] if has_goals else 1
        )
        left = end - time.monotonic() - restart - closing * leg.evaluation_seconds
        is_last = left < max(_LAST_LEG * seconds, 10 * (restart + leg.evaluation_seconds))
        if not is_last:
            left -= restart + leg.evaluation_seconds
        step = _step(folder)
        more = max(int(left * leg.speed), 0)
        _replan(folder, step, step + more)
        leg = (
            Deadline(math.inf, math.inf) if is_last else Deadline(_LATER_LEG * left, step + _LATER_LEG * more)
        )
        runs.resume(folder.path, progress=progress, callbacks=[*callbacks, leg])
        restart = leg.start_seconds


def _step(folder: RunFolder) -> int:
    return max(folder.checkpoint_files(), default=0)


def _replan(folder: RunFolder, step: int, end: int | None) -> None:
    """Let a run that is paused at `step` end near `end`. With None, only leave it ample room."""
    config = folder.config(imports=True)
    config = _pinned(config, config.horizon)
    if end is None:
        folder.write_config(config.replaced(steps=max(config.steps, 10 * step)))
        return
    size = config.round_steps
    end = max(end // size, step // size + 1) * size
    rate = config.lr_schedule
    earlier = rate.points or [(0, rate.start)]
    points = {at: value for at, value in earlier if at < step}
    warm_up = {at: value for at, value in earlier if at > step and (at, value) != (config.steps, 0)}
    if all(at < end for at in warm_up):
        points |= warm_up
    points |= {step: rate.at(step, config.steps), end: 0.0}
    gap = max(end // size // 8, 1) * size
    changes = {
        key: gap for key in ("eval_every", "checkpoint_every") if key not in folder.record()["given_keys"]
    }
    schedule = Schedule(shape="piecewise", points=sorted(points.items()))
    folder.write_config(config.replaced(steps=end, lr_schedule=schedule, **changes))


def _pinned(section: SectionT, steps: int) -> SectionT:
    """Give each schedule that spans the whole run this many `steps`, so that it stays as it began."""

    def pinned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pinned(inner) for key, inner in value.items()}
        return _pinned(value, steps) if isinstance(value, Section) else value

    if isinstance(section, Schedule):
        is_open = section.steps is None and not section.points and section.shape != "constant"
        return section.replaced(steps=steps) if is_open else section
    return section.replaced(**{key: pinned(value) for key, value in section if pinned(value) != value})
