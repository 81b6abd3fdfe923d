"""Write the table of keys in docs/configuration.md from the config types. `make reference` runs this."""

import json
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from marl.algorithms import RECIPES
from marl.config.base import fields_of
from marl.config.schedule import Schedule

PAGE = Path(__file__).with_name("configuration.md")
MARK = "<!-- Generated from the config types by `make reference`. -->\n"


def description(kind, name):
    """A field's docstring, from the nearest class that gives one."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in kind.__mro__ if base is not BaseModel)
    return next((field.description for field in fields if field and field.description), "")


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


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
