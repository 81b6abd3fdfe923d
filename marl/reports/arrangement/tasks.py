"""Which runs share a task, and what it is called."""

from __future__ import annotations

import logging
import re
from collections import Counter

from marl.errors import InputError
from marl.reports.groups import Task, split, unique
from marl.reports.records import Record
from marl.reports.settings import Settings, describe, differing, identity, task_of
from marl.reports.sources import spreadsheet
from marl.reports.style import Style, folded, lookup

log = logging.getLogger("marl")

TaskRuns = tuple[Task, list[Record]]


def group_by_task(records: list[Record], style: Style) -> list[TaskRuns]:
    """Each task, still without its groups, and its runs. Tasks that a style labels alike are one."""
    from_csv = [record for record in records if record.origin == spreadsheet.ORIGIN]
    others = [record for record in records if record.origin != spreadsheet.ORIGIN]
    parts = split(others, lambda record: identity(task_of(record.settings)))
    envs = [task_of(part[0].settings) for part in parts]
    labels, short_names = unique([_label(env) for env in envs]), [_short_names(env) for env in envs]
    titles = _titles(envs) or labels
    uses = Counter(folded(name) for names in short_names for name in names)
    found: dict[str, TaskRuns] = {}
    for label, title, short, part in zip(labels, titles, short_names, parts, strict=True):
        names = [label, title, *(name for name in short if uses[folded(name)] == 1)]
        _add(found, lookup(style.labels, names), Task(label, title, names, short_names=short), part)

    for part in split(from_csv, lambda record: folded(record.settings["eval_env"])):
        name = max(record.settings["eval_env"] for record in part)  # one spelling, whatever the rows' order
        chosen = lookup(style.labels, [name])
        wanted = {folded(name), folded(chosen or name)}
        matches = [task for task, _ in found.values() if wanted & {*map(folded, task.names)}]
        if matches:
            _add(found, matches[0].label, Task(name, name, [name]), part)
        elif uses[folded(name)] > 1:
            raise InputError(
                f"The CSV task '{name}' fits more than one of these: {'; '.join(labels)}. "
                "Write the whole name of the one that is meant."
            )
        else:
            _add(found, chosen, Task(name, name, [name]), part)
    _warn_of_lone_tasks(list(found.values()))
    return list(found.values())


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
    """The end of an env's name or, if it has arguments, those that are names, such as a map's."""
    if len(env) == 1:
        return [re.split("[/:]", env["eval_env"])[-1]]
    return sorted({value for key, value in env.items() if "_args." in key and isinstance(value, str)})


def _titles(envs: list[Settings]) -> list[str]:
    """Where the tasks are one env and differ only in a name, such as a map's, those names."""
    keys = differing(envs)
    if len(keys) != 1 or "_args." not in keys[0]:
        return []
    values = [env.get(keys[0]) for env in envs]
    names = [value for value in values if isinstance(value, str)]
    return names if len(set(names)) == len(envs) else []


def _warn_of_lone_tasks(tasks: list[TaskRuns]) -> None:
    """Outside results that meet none of our runs most likely have another name for the task."""
    ours = [task.label for task, runs in tasks if not all(run.origin for run in runs)]
    alone = [task.label for task, runs in tasks if all(run.origin for run in runs)]
    if ours and alone:
        log.warning(
            f"Only outside results are on {'; '.join(alone)}, and your runs are on {'; '.join(ours)}. "
            "To join two tasks, give them the same name in a style's `labels`."
        )
