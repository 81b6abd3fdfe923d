"""A user's method: a whole one under `algo`, or a `learner` that changes a built-in one."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import cloudpickle

from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.datasets import Datasets
from marl.config.keys import NetworkSettings, RunSettings, TaskSettings
from marl.config.objects import CODE_KEYS
from marl.config.sections import SearchExploration, SearchSettings
from marl.errors import InputError
from marl.parts import LEARNERS
from marl.runtime import onednn_allowed, start_tensorflow
from marl_envs.loading.copies import source_of

TIED = "tied_method"
_ACTING = ("actor", "agent_network")  # which exports and evaluation take from `algo` alone


class Outline(Config):
    """What is known of a user's method without importing it: enough to list, score or serve its run."""

    has_workers: ClassVar[bool] = True  # so that any `actors` passes
    known: ClassVar[set[str]] = {
        *(key for kind in (RunSettings, TaskSettings, NetworkSettings) for key in kind.model_fields),
        *CODE_KEYS,
        *("dataset", "gamma", "epsilon", "exploration", "search", "squash", "dueling", "actor_args"),
    }

    mixer: str | None = None
    critic: str | None = None
    dataset: Datasets | None = None
    squash: bool = False
    dueling: bool = False
    exploration: SearchExploration = SearchExploration()
    search: SearchSettings = SearchSettings()


def outlined(values: dict[str, Any], kind: type[Config]) -> dict[str, Any]:
    """Leave out the settings that only the user's method could check."""
    known = Outline.known if kind is Outline else fields_of(kind)
    return {key: value for key, value in values.items() if key in known}


def full_name(name: str) -> str:
    """Turn `mine.py` into `mine.py:Class`, by the last learner in the file."""
    if not name.endswith(".py"):
        return name
    try:
        statements = ast.parse(source_of(Path(name).expanduser().resolve()).read_bytes(), name).body
    except (OSError, SyntaxError) as error:
        raise InputError(f"algo: cannot read {name}: {error}. `marl-run copy` writes such a file.") from None
    learners: list[str] = []
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            bases = [ast.unparse(base) for base in statement.bases]
            if any(base in learners or re.search("(Learner|ActorCritic)$", base) for base in bases):
                learners.append(statement.name)
    if not learners:
        raise InputError(f"algo: found no subclass of Learner in {name}. Name the class, as {name}:Class.")
    return f"{name}:{learners[-1]}"


def load(name: str, key: str) -> Any:
    """Import the `Learner` subclass that the config key `algo` or `learner` names."""
    replace(LEARNERS, key=key).check_name(name)
    start_tensorflow()
    kind = LEARNERS.load(name)
    if name.rpartition(":")[0].endswith(".py") and not _is_built_in(kind):
        # Ray's actors are sent the config, and could not import its class from such a module by name.
        cloudpickle.register_pickle_by_value(sys.modules[kind.__module__])
    if key == "algo" and (kind.settings is Config or not hasattr(kind, "actor")):
        raise InputError(
            f"{name} is not a whole method: it lacks `settings` or `actor`. Give it as `learner` beside a "
            "built-in `algo`, or start from the file that `marl-run copy` writes."
        )
    return kind


def tied_to(method: type, config: Config) -> Config:
    """Return a config that holds its `method`, so that the user's file, which may change, is read once."""
    kind: Any = type(
        type(config).__name__,
        (type(config),),
        {"__module__": __name__, "__annotations__": {TIED: ClassVar[type]}, TIED: method},
    )
    tied: Config = kind.model_construct(config.model_fields_set, **dict(config))
    return tied


def settings_for(values: dict[str, Any], built_in: type[Config] | None) -> type[Config]:
    """Return the settings class of `algo`, with the keys that a `learner`'s own settings class adds."""
    name = values.get("learner")
    with onednn_allowed(values.get("onednn") is True):
        kind: type[Config] = built_in or load(values["algo"], "algo").settings
        own = load(str(name), "learner").settings if name else kind
    if _is_built_in(own) or issubclass(kind, own):
        return kind
    if lacking := _lacking_base(own, kind):
        raise InputError(
            f"The settings of the learner {name} extend {lacking.__name__}, and those of {values['algo']} "
            "do not. Use another algorithm, or extend Config."
        )
    joined: type[Config] = _joined(own, kind)
    return joined


def with_priorities(config: Config) -> Config:
    """Turn on the prioritised replay that a user's `priority` needs."""
    names = {"algo": config.algo, "learner": config.learner or ""}
    kinds = [load(name, key) for key, name in names.items() if ":" in name]
    priorities = getattr(config, "priorities", None)
    if priorities is None or not any(kind.overrides("priority") for kind in kinds):
        return config
    if "alpha" not in priorities.model_fields_set:
        return config.replaced(priorities=priorities.replaced(alpha=1.0))
    if not priorities.alpha:
        raise InputError("priorities.alpha: 0 would ignore the learner's `priority`. Remove one of the two.")
    return config


def learner_class(name: str, method: Any, config: Config) -> Any:
    """Return the class that trains when the user's learner `name` changes the algorithm's `method`.

    The user's hooks come first, and `super()` leads to the algorithm's. A class on `Learner` whose `loss`
    does without `super()` is a new objective, and takes only the algorithm's way of acting.
    """
    kind = load(name, "learner")
    own = _own_classes(kind)
    for attribute in _ACTING:
        if any(attribute in vars(base) for base in own):
            raise InputError(
                f"{name} has its own `{attribute}`, so it is a whole method. Train it with --algo {name}."
            )
    if lacking := _lacking_base(kind, method):
        raise InputError(
            f"The learner {name} does not go with {config.algo}. Use an algorithm whose learner extends "
            f"{lacking.__name__}, as docs/learners.md lists them, or subclass Learner, which goes with all."
        )

    losses = [inspect.unwrap(vars(base)["loss"]) for base in own if "loss" in vars(base)]
    if hasattr(kind, "actor") or all("super" in loss.__code__.co_names for loss in losses):
        return _joined(kind, method)
    if config.mixer:
        raise InputError(f"The learner {name} would ignore the mixer. Use iql, or subclass QLearner.")
    return type(kind.__name__, (kind,), {"__module__": kind.__module__, "actor": method.actor})


@cache
def _joined(own: type, algorithm: type) -> Any:
    """Make a class that looks in the user's classes first, and then in all of the algorithm's.

    Where the algorithm is a copy, its classes so come before the built-in one that the user's extends.
    """
    copied = [base for base in own.__mro__ if base not in algorithm.__mro__ and _is_built_in(base)]
    bases = dict.fromkeys([*_own_classes(own), *_own_classes(algorithm), algorithm, *copied])
    return type(own.__name__, tuple(bases), {"__module__": own.__module__})


def _lacking_base(own: type, algorithm: type) -> type | None:
    """Find a built-in base of `own` that the algorithm's class lacks. A copy of it, by its name, will do."""
    names = {base.__name__ for base in algorithm.__mro__}
    return next((base for base in own.__mro__ if _is_built_in(base) and base.__name__ not in names), None)


def _own_classes(kind: type) -> list[type]:
    """List a class and its bases, less the toolkit's classes and what those extend."""
    ours = [base for base in kind.__mro__ if _is_built_in(base)]
    return [base for base in kind.__mro__ if not any(issubclass(other, base) for other in ours)]


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("marl.")
