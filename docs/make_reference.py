"""Write the tables of configuration.md and epymarl.md from the config types. `make reference` runs this."""

import json
import re
from collections import defaultdict
from operator import attrgetter
from pathlib import Path

from pydantic import BaseModel

from marl.algorithms import RECIPES, parse_config
from marl.config.base import fields_of
from marl.config.schedule import Schedule
from marl.config.yaml_file import Document
from marl.training.planning import plan

PAGE = Path(__file__).with_name("configuration.md")
EPYMARL = PAGE.with_name("epymarl.md")
MARK = "<!-- Generated from the config types by `make reference`. -->\n"


def description(kind, name):
    """A field's docstring, from the nearest class that gives one."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in kind.__mro__ if base is not BaseModel)
    return " ".join(next((field.description for field in fields if field and field.description), "").split())


def shown(value):
    if isinstance(value, Schedule):
        value = value.model_dump(include={"start", "end"})
        return "0" if not any(value.values()) else f"{value['start']:g} → {value['end']:g}"
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def entries(kind, values=None, prefix=""):
    """Key, default and meaning. A schedule is one entry, since all have the same keys."""
    for name, field in fields_of(kind).items():
        default = None if field.is_required() or field.default_factory else field.default
        value = default if values is None else getattr(values, name)
        if isinstance(value, BaseModel) and not isinstance(value, Schedule):
            yield f"{prefix}{name}.*", "", description(kind, name)
            yield from entries(type(value), value, f"{prefix}{name}.")
        else:
            yield prefix + name, shown(value), description(kind, name)


def table(rows):
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(
        f"| `{k}` | {d} | {m} |\n" for k, d, m in rows
    )


def reference():
    defaults = defaultdict(lambda: defaultdict(list))
    for algo, recipe in RECIPES.items():
        for key, default, meaning in entries(recipe.config):
            defaults[key, meaning][default].append(algo)
    sections = defaultdict(list)
    for (key, meaning), by_value in defaults.items():
        users = tuple(algo for algo in RECIPES if any(algo in algos for algos in by_value.values()))
        (usual, _), *others = sorted(by_value.items(), key=lambda item: -len(item[1]))
        cell = "; ".join(
            filter(None, [usual, *(f"{', '.join(algos)}: {value or 'none'}" for value, algos in others)])
        )
        sections[users].append((key, cell, meaning))
    text = "\n## Schedules\n\nA key whose default reads `start → end` is a schedule, with these keys.\n\n"
    text += table((key, "", meaning) for key, _, meaning in entries(Schedule))
    for users, rows in sorted(sections.items(), key=lambda item: -len(item[0])):
        title = "every algorithm" if len(users) == len(RECIPES) else ", ".join(users)
        text += f"\n## Keys of {title}\n\n{table(rows)}"
    return text


def page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + reference()


def epymarl_page():
    """The page with our default in the last column of the table under each algorithm's name."""
    start, *sections = EPYMARL.read_text(encoding="utf-8").split("\n### ")
    for i, section in enumerate(sections):
        given = {"algo": section.split()[0], "env": "mpe/simple_spread", "steps": 2_050_000}
        config, _ = plan(parse_config(Document(given)))
        for row, key in re.findall(r"^(\|[^|]*\|[^|]*\| `([\w.]+)` \|.*\|)$", section, re.MULTILINE):
            cells = row[:-1].rpartition("|")[0]
            sections[i] = sections[i].replace(row, f"{cells}| {shown(attrgetter(key)(config))} |")
    return "\n### ".join([start, *sections])


if __name__ == "__main__":
    EPYMARL.write_text(epymarl_page(), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
