"""Score any policy, and look at one of its episodes."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from marl.api.names import named
from marl.config.limits import check_episodes
from marl.config.objects import name_of
from marl.errors import InputError
from marl.evaluation import scoring
from marl.evaluation.naming import FINAL, Checkpoint, split_step
from marl.evaluation.summary import Evaluation
from marl.evaluation.tasks import task_settings
from marl.evaluation.trace import Trace
from marl.evaluation.tracing import traced
from marl.evaluation.verdict import paired_gain
from marl.evaluation.video import video_path
from marl.files import atomic, new_path
from marl.store.folder import RunFolder

log = logging.getLogger("marl")

_SUFFIXES = {"--trace": (".html", ".csv"), "--credit": (".png", ".pdf", ".svg", ".csv")}


@contextmanager
def warning_once() -> Iterator[None]:
    """Drop repeats of a message. A run repeats its warnings each time that it is loaded."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        is_repeat = record.getMessage() in seen
        seen.add(record.getMessage())
        return not is_repeat

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@warning_once()
def evaluate(
    policy: Any,
    *,
    against: Any = None,
    episodes: int = 100,
    seed: int = 0,
    checkpoint: Checkpoint = FINAL,
    sample: bool = False,
    video: str | Path | None = None,
    trace: str | Path | None = None,
    credit: str | Path | None = None,
    **settings: Any,
) -> Evaluation:
    """Play greedy episodes, or with `sample` drawn ones, and give their scores.

    Args:
        policy: A run, an export, "random", or a rule or its name.
        against: Another policy, which plays the same episodes. The result's `against` has the gain over it.
        video: A new `.gif` or `.mp4` file for the first episode.
        trace: A new `.html` or `.csv` file for the first episode, step by step.
        credit: A new `.png`, `.pdf`, `.svg` or `.csv` file for the agents' values in that episode.
        settings: The env's keys, such as `env`, `env_args` and `limits`, which win over the run's.
    """
    policy = policy_name(policy)
    rival = None if against is None else policy_name(against)
    given = task_keys(settings)
    check_episodes(episodes)
    video = video and video_path(video)
    files = {flag: _new_file(name, flag) for flag, name in (("--trace", trace), ("--credit", credit)) if name}
    if credit and not RunFolder(split_step(policy)[0]).exists():
        raise InputError(f"--credit needs a run folder, and {policy} is none. Give the run's folder.")
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("--trace and --credit name the same file. Give each its own.")
    if files:
        found = _traced(
            policy, rival if trace else None, episodes, seed, checkpoint, sample, given, bool(trace)
        )
        _write(found, files, given)
    result = scoring.evaluate(policy, episodes, seed, checkpoint, sample, given, video)
    if rival is None:
        return result
    other = scoring.evaluate_rival(rival, policy, episodes, seed, checkpoint, given)
    return replace(result, against=_against(result, other))


@warning_once()
def trace(
    policy: Any,
    *,
    against: Any = None,
    seed: int = 0,
    checkpoint: Checkpoint = FINAL,
    sample: bool = False,
    out: str | Path | None = None,
    **settings: Any,
) -> Trace:
    """Record the first episode that `evaluate` plays with this seed. `out` is a new .html or .csv file."""
    given = task_keys(settings)
    files = {"--trace": _new_file(out, "--trace")} if out else {}
    rival = None if against is None else policy_name(against)
    found = _traced(policy_name(policy), rival, 1, seed, checkpoint, sample, given, ranks=True)
    _write(found, files, given)
    return found


def policy_name(policy: Any) -> str:
    """Name a policy that is given as a path, a run or a rule."""
    if isinstance(policy, str | os.PathLike):
        return str(os.fspath(policy))
    if not callable(policy):
        raise InputError(
            f"{policy!r:.60} is no policy to play here. Give a run, an export's path, a rule or 'random'."
        )
    return name_of(policy)


def task_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check the keys of an env, and give each of its arguments and limits a dotted key of its own."""
    optional = ("env", "env_args", "limits")  # for which None leaves the run's own
    given = named({key: value for key, value in settings.items() if value is not None or key not in optional})
    task_settings({}, given)
    for key in ("env_args", "limits"):
        given |= {f"{key}.{name}": value for name, value in given.pop(key, {}).items()}
    return given


def _traced(
    policy: str,
    rival: str | None,
    episodes: int,
    seed: int,
    checkpoint: Checkpoint,
    sample: bool,
    settings: dict[str, Any],
    ranks: bool,
) -> Trace:
    seeds = scoring.seeds_for(policy, min(episodes, scoring.MOST_ENVS), seed, checkpoint)
    other = None if rival is None else traced(rival, seed, seeds, settings=settings, host=policy)
    return replace(traced(policy, seed, seeds, checkpoint, sample, settings, ranks=ranks), against=other)


def _new_file(name: str | Path, flag: str) -> Path:
    *others, last = _SUFFIXES[flag]
    if Path(name).suffix.lower() not in _SUFFIXES[flag]:
        raise InputError(f"{flag} {name}: the name must end in {', '.join(others)} or {last}.")
    return new_path(name, flag)


def _write(found: Trace, files: dict[str, Path], settings: dict[str, Any]) -> None:
    """Write the views of a trace."""
    if not files:
        return
    from marl.reports.signoff import trace as views

    if "--credit" in files and found.values is None and found.team_value is None:
        raise InputError(f"--credit plots a learner's values, and {found.policy} has none here. Use --trace.")
    for flag, path in files.items():
        kind = path.suffix[1:].lower()
        if kind == "html":
            content = views.trace_page(found, env_text(found.policy, settings)).encode()
        elif kind == "csv":
            content = (views.trace_csv if flag == "--trace" else views.credit_csv)(found).encode()
        else:
            content = views.credit_figure(found).to_bytes(kind, dpi=150)
        with atomic(path, new=True) as temporary:
            temporary.write_bytes(content)


def env_text(policy: str, settings: dict[str, Any]) -> str:
    """Name the env, with the arguments that were changed."""
    changed = (
        (key.removeprefix("env_args."), x) for key, x in settings.items() if key.startswith("env_args.")
    )
    return ", ".join([scoring.env_name(policy, settings), *(f"{key} = {value}" for key, value in changed)])


def _against(own: Evaluation, rival: Evaluation) -> dict[str, Any]:
    """Gather the rival's scores, and the paired gain over it."""
    if own.episodes != rival.episodes:
        raise InputError("--against: the env failed in some episodes, so they cannot be paired. Try again.")
    gain = paired_gain(own.returns, rival.returns)
    shown = ("return_mean", "info", "info_counts", "reductions", "costs", "clipped")
    return {key: getattr(rival, key) for key in shown} | {
        "gain": gain.mean,
        "interval": [gain.low, gain.high] if gain.episodes > 1 else None,
        "better": gain.better,
        "worse": gain.worse,
    }
