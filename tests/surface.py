"""The public surface, one fact a line. `make reference` adds new lines to its record."""

import inspect
from importlib import import_module
from pathlib import Path

import typer

from marl.algorithms import RECIPES
from marl.cli import app
from marl.config.base import keys_of
from marl.learners.base import Objective
from marl_envs.loading.catalogue import built_in

RECORD = Path(__file__).with_name("fixtures") / "surface.txt"
PACKAGES = ("marl", "marl.learners", "marl.mixers", "marl.networks", "marl_envs", "marl_envs.games")
NOT_BUILT_BY_USERS = ("Policy", "Evaluation", "Report", "SweepResult", "Table", "LearnerSpec")


def call(name, function):
    """A parameter's place is listed unless it can only be named."""
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    for place, parameter in enumerate(parameters):
        is_placed = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        yield f"{name}({f'{place}: ' * is_placed}{parameter.name})"


def python_names():
    for package in PACKAGES:
        module = import_module(package)
        for short in module.__all__:
            name, value = f"{package}.{short}", getattr(module, short)
            yield from call(name, value) if inspect.isfunction(value) else [name]
            if not inspect.isclass(value):
                continue
            yield from (
                f"{name}.{field}" for field in vars(value).get("__annotations__", {}) if field[0] != "_"
            )
            for key, member in vars(value).items():
                is_public = key[0] != "_" or (key == "__init__" and short not in NOT_BUILT_BY_USERS)
                is_public &= not (package == "marl.learners" and key != "__init__" and key in vars(Objective))
                if is_public and inspect.isroutine(getattr(value, key)):
                    yield from call(f"{name}.{key}", getattr(value, key))
                elif is_public and isinstance(member, property):
                    yield f"{name}.{key}"


def surface():
    lines = {*python_names(), *(f"env {name}" for name in built_in())}
    for name, command in typer.main.get_command(app).commands.items():
        flags = (flag for parameter in command.params for flag in parameter.opts if flag.startswith("-"))
        lines |= {f"marl-run {name} {flag}".strip() for flag in ("", *flags)}
    return lines | {f"key {key} of {algo}" for algo in RECIPES for key in keys_of(RECIPES[algo].config)}


def recorded():
    return set(RECORD.read_text(encoding="utf-8").splitlines()) if RECORD.exists() else set()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())), encoding="utf-8")
