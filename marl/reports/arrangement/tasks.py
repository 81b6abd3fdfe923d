"""Which runs share a task, and what it is called."""

from __future__ import annotations

import logging
import re
from collections import Counter

from marl.errors import InputError
from marl.reports.groups import Task, split, unique
from marl.reports.records import Record
from marl.reports.settings import TASK_CODE, Settings, describe, differing, identity, task_of
from marl.reports.style import Style, folded, lookup

log = logging.getLogger("marl")

_MAP = "eval_env_args.map_name"

TaskRuns = tuple[Task, list[Record]]


def group_by_task(records: list[Record], style: Style) -> list[TaskRuns]:
    """Group the runs into tasks, which have no methods yet. Tasks that a style labels alike are one."""
    only_named = [record for record in records if not record.has_settings]
    by_env = _split_by_env([record for record in records if record.has_settings])
    parts = [part for _, part in by_env]
    whole = [env for env, _ in by_env]
    envs = [_worth_naming(env, whole) if all(run.origin for run in part) else env for env, part in by_env]
    labels = unique([_label(env) for env in envs])
    short_names = [_short_names(env) for env in envs]
    titles = _titles(envs) or labels
    uses = Counter(folded(name) for names in short_names for name in names)
    found: dict[str, TaskRuns] = {}
    for label, title, short, part in zip(labels, titles, short_names, parts, strict=True):
        title = max(record.task_name for record in part) or title
        names = [label, title, *(name for name in short if uses[folded(name)] == 1)]
        _add(found, lookup(style.labels, names), Task(label, title, names, short_names=short), part)

    for part in split(only_named, lambda record: folded(record.settings["eval_env"])):
        name = max(record.settings["eval_env"] for record in part)  # one spelling, whatever the rows' order
        chosen = lookup(style.labels, [name])
        wanted = {folded(name), folded(chosen or name)}
        matches = [task for task, _ in found.values() if wanted & {*map(folded, task.names)}]
        if matches:
            _add(found, matches[0].label, Task(name, name, [name]), part)
        elif uses[folded(name)] > 1:
            raise InputError(
                f"The {part[0].origin} task '{name}' fits more than one of these: {'; '.join(labels)}. "
                "Write the whole name of the one that is meant."
            )
        else:
            _add(found, chosen, Task(name, name, [name], short_names=[name.rpartition("/")[2]]), part)
    _warn_of_lone_tasks(list(found.values()))
    return list(found.values())


def _split_by_env(records: list[Record]) -> list[tuple[Settings, list[Record]]]:
    """Give each env that was scored on, with its runs. An env whose code was edited is another env."""
    ours = {
        identity(task_of(record.settings) | {"max_episode_steps": record.time_limit}): record
        for record in records
        if record.time_limit
    }

    def env_of(record: Record) -> Settings:
        # EPyMARL always sets a time limit. Ours may be the same one, and come from the env itself.
        env = task_of(record.settings)
        return task_of(ours.get(identity(env), record).settings) if record.origin else env

    found = []
    for same in split(records, lambda record: identity(env_of(record))):
        edited = [key for key in differing([record.settings for record in same]) if key in TASK_CODE]
        for part in split(same, lambda record: identity(record.settings, edited)):  # noqa: B023
            code = {key: part[0].settings[key] for key in edited if key in part[0].settings}
            found.append((env_of(part[0]) | code, part))
    return found


def _worth_naming(env: Settings, everyone: list[Settings]) -> Settings:
    """Leave out what Sacred's logs spell out for every env, unless it tells `env` from another."""
    on_a_map = _MAP in env
    name = ["eval_env", _MAP] if on_a_map else [key for key in env if key != "max_episode_steps"]
    namesakes = [other for other in everyone if identity(other, name) == identity(env, name)]
    return {
        key: value
        for key, value in env.items()
        if key in name or any(other.get(key) != value for other in namesakes)
    }


def _add(found: dict[str, TaskRuns], chosen: str | None, task: Task, records: list[Record]) -> None:
    """Add a task under its `chosen` label, or add its runs and names to the task that has that label."""
    if chosen:
        task = Task(chosen, chosen, [chosen, *task.names], short_names=task.short_names)
    same, runs = found.setdefault(task.label, (task, []))
    same.names = list(dict.fromkeys([*same.names, *task.names]))
    runs += records


def _label(env: Settings) -> str:
    arguments = sorted(env.keys() - {"eval_env"})
    return f"{env['eval_env']} ({describe(env, arguments)})" if arguments else env["eval_env"]


def _short_names(env: Settings) -> list[str]:
    """List the end of an env's name or, if it has arguments, those that are names, such as a map's."""
    if env.keys() <= {"eval_env", *TASK_CODE}:
        return [re.split("[/:]", env["eval_env"])[-1]]
    return sorted({value for key, value in env.items() if "_args." in key and isinstance(value, str)})


def _titles(envs: list[Settings]) -> list[str]:
    """Title the tasks by their maps, or a similar argument, if they differ in nothing else."""
    keys = differing(envs)
    if len(keys) != 1 or "_args." not in keys[0]:
        return []
    values = [env.get(keys[0]) for env in envs]
    names = [value for value in values if isinstance(value, str)]
    return names if len(set(names)) == len(envs) else []


def _warn_of_lone_tasks(tasks: list[TaskRuns]) -> None:
    """Warn of outside results that meet none of our runs. Most likely they name the task otherwise."""
    ours = [task.label for task, runs in tasks if not all(run.origin for run in runs)]
    alone = [task.label for task, runs in tasks if all(run.origin for run in runs)]
    if ours and alone:
        log.warning(
            f"Only outside results are on {'; '.join(alone)}, and your runs are on {'; '.join(ours)}. "
            "To join two tasks, give them the same name in a style's `labels`."
        )
