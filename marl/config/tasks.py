"""The keys `tasks` and `eval_tasks`: their form, and what each task is called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

MOST_TASKS = 100  # each has copies of the env, and evaluations, of its own
TASK = "task/"  # and then a task's name, a slash and the key of an evaluation's metric

Arguments = dict[str, Any]


def _as_list(tasks: Any) -> Any:
    tasks = [] if tasks is None else tasks
    if not isinstance(tasks, list | tuple) or not all(isinstance(task, Mapping) for task in tasks):
        raise ValueError("give a list of the env's arguments, such as [{map: 3m}, {map: 2s3z}].")
    return _within_limit(tasks)


def _by_name(tasks: Any) -> Any:
    if not isinstance(tasks, Mapping) or not all(isinstance(task, Mapping) for task in tasks.values()):
        raise ValueError("give a name to each set of the env's arguments, such as {large: {map: 8m}}.")
    return _within_limit({str(name): task for name, task in tasks.items()})


def _within_limit(tasks: Any) -> Any:
    if len(tasks) > MOST_TASKS:
        raise ValueError(
            f"{len(tasks):,} tasks are over the limit of {MOST_TASKS}. For more variety, have the env draw "
            "its own settings in reset()."
        )
    return tasks


Tasks = Annotated[list[Arguments], BeforeValidator(_as_list)]
NamedTasks = Annotated[dict[str, Arguments], BeforeValidator(_by_name)]


def holds_arguments(key: str) -> bool:
    """Tell whether a key's values are passed on to the user's code, and so may be anything."""
    return key.endswith("_args") or key in ("tasks", "eval_tasks")


def task_names(tasks: Sequence[Arguments]) -> dict[str, Arguments]:
    """Name each distinct task by its one word, as `3m`, or else by its arguments, as `N=4`."""
    distinct = [task for i, task in enumerate(tasks) if tasks.index(task) == i]
    values = [value for task in distinct for value in task.values()]
    words = {value for value in values if isinstance(value, str)}
    if len(words) == len(distinct) and all(len(task) == 1 for task in distinct):
        return dict(zip(values, distinct, strict=True))
    return {",".join(f"{key}={x}" for key, x in task.items()) or "default": task for task in distinct}


def tasks_with_curves(
    tasks: Sequence[Arguments], eval_tasks: Mapping[str, Arguments]
) -> dict[str, Arguments]:
    """Name every task of a run. A name in `eval_tasks` replaces the usual one for the same arguments."""
    trained = {name: task for name, task in task_names(tasks).items() if task not in eval_tasks.values()}
    for name in trained.keys() & eval_tasks.keys():
        raise ValueError(f"eval_tasks.{name} has the name of the task {trained[name]}. Choose another.")
    return trained | dict(eval_tasks)


def split_task(key: str) -> tuple[str, str]:
    """Split `task/3m/eval_return_mean` into its task and metric. Any other key has the task ""."""
    task, found, metric = key.removeprefix(TASK).rpartition("/eval_")
    return (task, f"eval_{metric}") if found and key.startswith(TASK) else ("", key)
