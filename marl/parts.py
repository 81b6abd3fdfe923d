"""The plug-ins that a config names, built in or a user's own: mixers, networks, critics, learners, actors."""

from __future__ import annotations

import inspect
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from marl.config.common import Config
from marl.config.objects import resolve
from marl.errors import InputError, RunError, one_line
from marl_envs.loading.copies import source_of
from marl_envs.loading.names import nearest

_LIBRARIES = ("marl", "marl_envs", "tensorflow", "keras", "numpy", "optree", "pydantic")


@dataclass(frozen=True)
class Kind:
    """One kind of plug-in. Its classes are named as text, so that a name is checked without TensorFlow.

    Attributes:
        key: The config key that names the part. `{key}_args` holds its arguments.
        base: The class that such a part extends.
        built_in: Each built-in part's class and summary.
    """

    key: str
    base: str
    built_in: dict[str, tuple[str, str]] = field(default_factory=dict)

    def check_name(self, name: str) -> None:
        """Refuse a name that is not built in and has no `:Class`, or whose file is missing."""
        key = self.key
        place, colon, _ = name.rpartition(":")
        if not colon and name not in self.built_in:
            listed = f"{', '.join(self.built_in)}, or " if self.built_in else ""
            raise InputError(
                f"There is no {key} '{name}'.{nearest(name, list(self.built_in))} "
                f"Use {listed}your own as my_{key}.py:My{key.title()}."
            )
        if place.endswith(".py") and not source_of(Path(place).expanduser().resolve()).is_file():
            raise InputError(f"The {key}'s file {place} is missing. Put it back there, or correct `{key}`.")

    def load(self, name: str) -> Any:
        """Import the class behind a name."""
        self.check_name(name)
        found = resolve_name(self.built_in[name][0]) if name in self.built_in else resolve(name, self.key)
        if not (isinstance(found, type) and issubclass(found, resolve_name(self.base))):
            article = "an" if self.key == "actor" else "a"
            raise InputError(f"{name} is not {article} {self.key}. Make it a subclass of {self.base}.")
        return found

    def build(self, name: str, spec: Any, args: dict[str, Any]) -> Any:
        """Make a new instance, or raise an InputError that says what to change."""
        return self.instance(self.load(name), name, spec, args)

    def instance(self, kind: Any, name: str, spec: Any, args: dict[str, Any]) -> Any:
        """Make an instance of the class `kind`, which messages call `name`."""
        key = self.key
        self.check_args(kind, args)
        try:
            part = kind(spec, **args)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Cannot build the {key} {name}: {cause(error)}. Check its __init__ and {key}_args."
            ) from error
        if not hasattr(part, "spec"):
            raise InputError(
                f"The {key} {name} has no `spec`. Begin its __init__ with super().__init__(spec)."
            )
        return part

    def check_args(self, kind: Any, args: dict[str, Any]) -> None:
        """Refuse an argument that the class `kind` does not take."""
        parameters = list(inspect.signature(kind.__init__).parameters.values())[2:]
        known = [parameter.name for parameter in parameters]
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            for name in args.keys() - set(known):
                raise InputError(
                    f"{self.key}_args.{name}: {kind.__name__} has no such argument.{nearest(name, known)} "
                    f"It takes: {', '.join(known) or 'none'}."
                )


MIXERS = Kind(
    "mixer",
    "marl.mixers.Mixer",
    {
        "vdn": ("marl.mixers.vdn:VDN", "The sum of the agents' values"),
        "qmix": ("marl.mixers.qmix:QMIX", "A monotonic network whose weights come from the state"),
        "qplex": (
            "marl.mixers.qplex:QPLEX",
            "Duplex dueling: advantages weighted by attention on the state and the joint action",
        ),
        "qatten": ("marl.mixers.qatten:Qatten", "A weighted sum, by multi-head attention over the agents"),
    },
)
NETWORKS = Kind(
    "network",
    "marl.networks.Network",
    {
        "default": (
            "marl.networks.default:Default",
            "Dense layers and a recurrent core over each agent's own observation",
        ),
        "attention": (
            "marl.networks.attention:Attention",
            "Attention over the entities of an observation, for any number of them",
        ),
        "graph": (
            "marl.networks.graph:Graph",
            "Message passing over an observed graph, for any number of nodes and edges",
        ),
        "comm": ("marl.networks.comm:Comm", "Agents read each other's messages by attention (TarMAC)"),
    },
)
CRITICS = Kind(
    "critic",
    "marl.networks.Critic",
    {
        "obs": ("marl.networks.critics:ObsCritic", "Reads the agent's own observation"),
        "state": ("marl.networks.critics:StateCritic", "Reads the state"),
        "shared": ("marl.networks.critics:SharedCritic", "A head on the actor's features"),
        "pooled": ("marl.networks.critics:PooledCritic", "Reads the actor's features of the whole team"),
    },
)
LEARNERS = Kind("learner", "marl.learners.Learner")
ACTORS = Kind("actor", "marl.agents.Actor")


def check_names(config: Config) -> None:
    """Refuse a config that names a plug-in which cannot exist."""
    settings = dict(config)
    for kind in (MIXERS, NETWORKS, CRITICS, LEARNERS, ACTORS):
        if settings.get(kind.key):
            kind.check_name(settings[kind.key])


def is_users(module: str) -> bool:
    """Say whether a module is the user's, and not the toolkit's or that of a library which it builds on."""
    package = module.partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def cause(error: Exception) -> str:
    """Format an exception as one line, with the innermost line of the user's code in its traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame.f_globals.get("__name__", "marl")):
            return f"{one_line(error)} ({Path(frame.f_code.co_filename).name}, line {line})"
    return one_line(error)


@contextmanager
def naming(own_code: Sequence[str], when: str) -> Iterator[None]:
    """Turn an exception in a run into a RunError that names the user's code, if any of it was running."""
    try:
        yield
    except Exception as error:
        if not own_code or isinstance(error, InputError | RunError | BdbQuit):
            raise
        raise RunError(
            f"{' or '.join(own_code)} fails {when}: {cause(error)}. `eager: true` lets a debugger in."
        ) from error
