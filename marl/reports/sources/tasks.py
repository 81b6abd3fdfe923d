"""Turn a run on several tasks into a run for each of them."""

from __future__ import annotations

from dataclasses import replace

from marl.config.metric import short_name
from marl.config.tasks import split_task
from marl.reports.records import Record
from marl.reports.settings import CURVES_OF_TASKS, dotted


def by_task(record: Record) -> list[Record]:
    """Give a record for each task that has a curve, as if the run had been scored there alone.

    A run with `tasks` is not given itself, since its score is only a mixture of theirs.
    """
    settings = dict(record.settings)
    tasks = settings.pop(CURVES_OF_TASKS, None)
    if not tasks:
        return [record]
    curves: dict[str, dict[str, str]] = {}  # by task, each metric's name and its key in `series`
    for key in record.series:
        task, metric = split_task(key)
        curves.setdefault(task, {})[short_name(metric)] = key
    whole = {name: record.series[name] for name in curves.pop("", {})}
    scored = {name for names in curves.values() for name in names}
    training = {name: table for name, table in whole.items() if name not in scored}

    records = [] if "tasks" in settings else [replace(record, settings=settings, series=whole)]
    shared = {key: value for key, value in settings.items() if not key.startswith("eval_env_args.")}
    for name, arguments, is_named in tasks:
        own = {metric: record.series[key] for metric, key in curves.get(name, {}).items()}
        records.append(
            replace(
                record,
                settings=shared | dict(dotted({"eval_env_args": arguments})),
                series=training | own,
                task_name=name if is_named else "",
                time_limit=0,
            )
        )
    return records
