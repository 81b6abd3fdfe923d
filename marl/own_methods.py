"""A user's method: a whole one under `algo`, or a `learner` that changes a built-in one."""

from __future__ import annotations

import ast
import re
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.keys import NetworkSettings, RunSettings, TaskSettings
from marl.config.sections import SearchExploration, SearchSettings
from marl.errors import InputError
from marl.parts import LEARNERS
from marl.runtime import onednn_allowed, start_tensorflow

_ACTING = ("actor", "agent_network")  # which exports and evaluation take from `algo` alone


class Outline(Config):
    """What is known of a user's method without importing it: enough to list, score or serve its run."""

    has_workers: ClassVar[bool] = True  # so that any `actors` passes
    keys: ClassVar[set[str]] = {
        *(key for kind in (RunSettings, TaskSettings, NetworkSettings) for key in kind.model_fields),
        *("learner", "dataset", "gamma", "epsilon", "exploration", "search", "squash", "dueling"),
    }

    dataset: str | None = None
    squash: bool = False
    dueling: bool = False
    exploration: SearchExploration = SearchExploration()
    search: SearchSettings = SearchSettings()


def outlined(values: dict[str, Any], kind: type[Config]) -> dict[str, Any]:
    """Leave out the settings that only the user's method could check."""
    known = Outline.keys if kind is Outline else fields_of(kind)
    return {key: value for key, value in values.items() if key in known}


def full_name(name: str) -> str:
    """Turn `mine.py` into `mine.py:Class`, by the last learner in the file."""
    if not name.endswith(".py"):
        return name
    try:
        statements = ast.parse(Path(name).expanduser().read_bytes(), name).body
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
    start_tensorflow()
    kind = LEARNERS.load(name)
    if key == "algo" and (kind.settings is Config or not hasattr(kind, "actor")):
        raise InputError(
            f"{name} is not a whole method: it lacks `settings` or `actor`. Give it as `learner` beside a "
            "built-in `algo`, or start from the file that `marl-run copy` writes."
        )
    return kind


def settings_for(values: dict[str, Any], built_in: type[Config] | None) -> type[Config]:
    """Give the settings class of `algo`, with the keys that a `learner`'s own settings class adds."""
    with onednn_allowed(values.get("onednn") is True):
        kind: type[Config] = built_in or load(values["algo"], "algo").settings
        own = load(str(values["learner"]), "learner").settings if values.get("learner") else kind
    if issubclass(kind, own) or _is_built_in(own):
        return kind
    return _joined(own, kind)


def learner_class(name: str, method: Any, config: Config) -> Any:
    """Give the class that trains when the user's learner `name` changes the algorithm's `method`.

    The user's hooks come first, and `super()` leads to the algorithm's. A class that writes `loss` directly
    on `Learner` is a new objective, and takes only the algorithm's way of acting.
    """
    kind = load(name, "learner")
    own = [base for base in kind.__mro__[:-1] if not _is_built_in(base)]
    for attribute in (attribute for base in own for attribute in _ACTING if attribute in vars(base)):
        raise InputError(
            f"{name} has its own `{attribute}`, so it is a whole method. Train it with --algo {name}."
        )
    if not isinstance(config, kind.settings):
        raise InputError(f"The learner {name} does not go with {config.algo}. {_suited(kind)}")

    is_new_objective = not hasattr(kind, "actor") and any("loss" in vars(base) for base in own)
    if is_new_objective and config.mixer:
        raise InputError(f"The learner {name} would ignore the mixer. Use iql, or subclass QLearner.")
    if is_new_objective:
        return type(kind.__name__, (kind,), {"__module__": kind.__module__, "actor": method.actor})
    return kind if issubclass(kind, method) else _joined(kind, method)


@cache
def _joined(own: type, built_in: type) -> Any:
    bases = (
        (built_in,) if issubclass(built_in, own) else (own,) if issubclass(own, built_in) else (own, built_in)
    )
    return type(own.__name__, bases, {"__module__": own.__module__})


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("marl.")


def _suited(kind: Any) -> str:
    base = next(base for base in kind.__mro__ if _is_built_in(base))
    return f"Use an algorithm whose learner extends {base.__name__}; docs/learners.md lists them."
