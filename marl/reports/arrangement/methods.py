"""Which runs on a task are one method, and what it is called."""

from __future__ import annotations

from marl.config.objects import PART_KEYS
from marl.errors import InputError
from marl.reports.groups import Group, Task, split, unique
from marl.reports.records import MISSING, Record, seed_order
from marl.reports.settings import TASK_CODE, describe, differing, edited_code, identity, label_keys
from marl.reports.style import Style, folded, lookup

_LONGEST_LABEL = 44
_ROOM_FOR_SETTINGS = 30  # beside a name that is long itself
_LEAST_SHARE = 0.95  # of the steps of an outside method's longest seed, for a seed to count as finished


def group_by_method(records: list[Record]) -> list[Group]:
    """Group the runs of one task into methods, which have no labels yet."""
    groups = []
    for same in split(records, lambda r: (r.origin, r.settings["algo"], str(r.team_reward), r.label)):
        # Runs without settings may spell their task in several ways.
        keys = differing([record.settings for record in same]) if same[0].has_settings else []
        for alike in split(same, lambda record: identity(record.settings, keys)):  # noqa: B023
            # A run from outside the sweep is one more seed of the config that has its settings.
            configs = {record.config_name for record in alike} - {""}
            parts = split(alike, lambda record: record.config_name) if len(configs) > 1 else [alike]
            groups += [Group(_distinct(part)) for part in parts]
    unplanned = [record for record in records if not (record.origin or record.planned)]
    for group in groups:
        if group.origin:
            _mark_short_seeds(group.records)
        # A sweep says which seeds a method should have. Otherwise, the other runs outside a sweep do.
        others = [] if group.planned or group.origin else unplanned
        group.expected = {record.seed for record in (*group.records, *others)}
    return groups


def _mark_short_seeds(records: list[Record]) -> None:
    """Take an outside run for unfinished if it stops well before its method's other seeds."""
    finished = [record for record in records if record.status == "finished"]
    longest = max((record.last_step for record in finished), default=0)
    for record in finished:
        if record.last_step < _LEAST_SHARE * longest:
            record.status = "shorter than its other seeds"


def _distinct(records: list[Record]) -> list[Record]:
    def rank(record: Record) -> tuple[object, ...]:
        """Put a seed's finished runs first, in the order given, and then the one that got furthest."""
        progress = (-len(record.evaluations), record.status == MISSING) if record.problem else ()
        return seed_order(record.seed), progress

    kept: list[Record] = []
    for record in sorted(records, key=rank):
        same = next((other for other in kept if other.seed == record.seed and other.holds(record)), None)
        if not same:
            kept.append(record)
            continue
        same.planned |= record.planned
        same.config_name = same.config_name or record.config_name
        if record.status == "finished":  # a curves file may hold less than the run's folder
            same.series = record.series | same.series
            same.reductions = record.reductions | same.reductions
            same.warnings = same.warnings or record.warnings
    return kept


def name_methods(tasks: list[Task], style: Style) -> None:
    """Give each group its label: its own name, then the settings that tell it from its namesakes."""
    groups = [group for task in tasks for group in task.groups]
    _give_names(tasks)
    for namesakes in split(groups, lambda group: group.label):
        name = namesakes[0].label
        members = {id(group) for group in namesakes}
        on_tasks = [[group for group in task.groups if id(group) in members] for task in tasks]
        _tell_apart(name, [some for some in on_tasks if some])
    for task in tasks:
        for group, label in zip(task.groups, unique([group.label for group in task.groups]), strict=True):
            group.label = lookup(style.labels, [label]) or label
            group.names = [group.label, label]
        for first, *others in split(task.groups, lambda group: group.label):
            if others:
                raise InputError(
                    f"The style labels both {first.names[1]} and {others[0].names[1]} as '{first.label}' on "
                    f"{task.label}. Give each a label of its own."
                )
    centralised = {group.label for group in groups if group.is_centralised}
    for group in groups:
        if group.label in centralised and "centrali" not in group.label.lower():
            group.label += " (centralised)"
            group.names.append(group.label)


def _give_names(tasks: list[Task]) -> None:
    """Start each label as the runs' `label`, or else their config's name, or else their algorithm."""
    ours = [(task, group) for task in tasks for group in task.groups if not group.origin]
    algos_of: dict[str, set[str]] = {}
    for _, group in ours:
        algos_of.setdefault(_config_name(group), set()).add(group.settings["algo"])
    unlabelled = [(task, group) for task, group in ours if not group.records[0].label]
    for same in split(unlabelled, lambda pair: pair[1].settings["algo"]):
        # A config that is one task's tuning of an algorithm, or serves several algorithms, names no method.
        configs = {_config_name(group) for _, group in same}
        is_one_method = len({task.label for task, _ in same}) == len(same)
        use_algo = is_one_method and (len(configs) > 1 or any(len(algos_of[name]) > 1 for name in configs))
        for _, group in same:
            group.label = group.method if use_algo else _config_name(group) or group.method
    for task in tasks:
        for group in task.groups:
            group.label = group.records[0].label or group.label
    clashing = {
        folded(same[0].label)
        for task in tasks
        for same in split(task.groups, lambda group: folded(group.label))
        if len({group.origin for group in same}) > 1
    }
    for task in tasks:
        for group in task.groups:
            if group.origin and folded(group.label) in clashing:
                group.label += f" ({group.origin})"


def _config_name(group: Group) -> str:
    return max(record.config_name for record in group.records)


def _tell_apart(name: str, tasks: list[list[Group]]) -> None:
    """Label groups that share a name.

    A setting is named only if it differs within a task, so that tasks agree. Edited code is always named.
    """
    longest = max(_LONGEST_LABEL, len(name) + _ROOM_FOR_SETTINGS)
    started = [some for groups in tasks if (some := [group for group in groups if group.started])]
    edited = set(edited_code([group.settings for groups in started for group in groups])) - set(TASK_CODE)

    def telling_keys(fewest: bool) -> set[str]:
        return edited.union(*(label_keys([group.settings for group in groups], fewest) for groups in started))

    every = telling_keys(fewest=False)
    for fewest in (False, True):
        keys = sorted(telling_keys(fewest))
        for groups in tasks:
            given = label_keys([group.settings for group in groups], fewest)
            for group in groups:
                own = keys if group.started else given
                group.label = f"{name} {describe(group.settings, own, rounded=True)}".strip()
                if unnamed := len(every - set(own)) if group.started else 0:
                    group.label += f", +{unnamed} more"  # or one key would get the credit of several
        if all(len(group.label) <= longest for groups in started for group in groups):
            break
    # Beside the variants that every task has, one more on each task is one method with its own tuning.
    labels = [{group.label for group in groups} for groups in started]
    local = [[g for g in groups if not all(g.label in own for own in labels)] for groups in started]
    local = [[g for g in groups if g.planned] or groups for groups in local]  # a sweep's, before a lone run
    own_code = (every & {"algo", "wrappers", "tasks", *PART_KEYS}) | edited
    parts = {identity(group.settings, own_code) for groups in local for group in groups}
    if len(parts) == 1 and all(len(groups) == 1 for groups in local):
        for (group,) in local:
            group.label = f"{name}, tuned per task"
    everyone = [group for groups in tasks for group in groups]
    long = sorted({group.label for group in everyone if len(group.label) > longest})
    for group in everyone:
        if group.label in long:
            group.label = f"{name} variant {long.index(group.label) + 1}"
    for groups in tasks:
        taken = {group.label for group in groups if group.started}
        for group in groups:
            if not group.started and group.label in taken:
                group.label += " (planned)"
