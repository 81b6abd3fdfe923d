"""Turns an env's name into the factory that builds it."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any

from marl_envs.errors import InputError, nearest
from marl_envs.loading.catalogue import KNOWN, LEGACY_GYM, built_in, family_of
from marl_envs.loading.names import import_module, is_installed, load_object, summarise

Factory = Callable[..., Any]

_VERSION = re.compile(r"[-_]v(\d+)$")


def resolve(name: str) -> Factory:
    """Find the factory for an env's name.

    The factory of a registered id carries its registry entry, so any process can call it.
    """
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame reports its search for a display
    if is_user_code(name):
        if name.startswith(("smac.env", "smacv2.env")):
            _import_smac(name.rpartition(":")[0])
        factory = load_object(name)
        if isinstance(factory, ModuleType):
            example = next((key for key in ("parallel_env", "env") if hasattr(factory, key)), "Name")
            raise InputError(f"'{name}' is a module. Name a factory in it: '{factory.__name__}:{example}'.")
        if not callable(factory):
            raise InputError(
                f"'{name}' is an instance of {type(factory).__name__}, not a factory or a class.\n"
                "Several copies of the env run at once, so name what builds one."
            )
        return factory
    if name.startswith(("games/", "fast/")):
        if name not in built_in():
            raise _unknown(name, ())
        return built_in()[name]
    if name.startswith("mamujoco/"):
        from marl_envs.adapters.mamujoco import MujocoAdapter

        return partial(MujocoAdapter, name.removeprefix("mamujoco/"))
    _import_family(name)
    if name.startswith("gym:"):
        return _legacy_gym(name)
    if name.startswith("jaxmarl:"):
        from marl_envs.adapters.jaxmarl import batched_class

        return batched_class(name.removeprefix("jaxmarl:"))
    module, _, env_id = name.rpartition(":")
    if module:
        import_module(module)
    return _registered(name, env_id)


def is_user_code(name: str) -> bool:
    """Tell whether a name is "file.py:Name" or "module:Name", and not "module:Registered-v0"."""
    source, _, attribute = name.rpartition(":")
    if name.endswith(".py") or source.endswith(".py"):
        return True
    is_name = all(part.isidentifier() for part in attribute.split("."))
    return bool(source) and is_name and not name.startswith(("gym:", "jaxmarl:"))


def missing_extra(name: str, error: ImportError) -> InputError:
    """Build the error, with the install command, for an env `name` that failed to import something."""
    family = family_of(name)
    if family is None and is_installed(error.name):
        return InputError(
            f"'{name}' imports something that the installed '{error.name}' lacks: {summarise(error)}\n"
            "Correct the name, or install the version of that package that the env was written for."
        )
    remedy = family.remedy if family else "Install that package."
    return InputError(f"'{name}' needs a package that is not installed ({error}).\n{remedy}")


def _import_family(name: str) -> None:
    """Import the package that registers an id."""
    family = family_of(name)
    if family is None:
        return
    try:
        # Legacy Gym prints a notice on import, out of reach of warning filters.
        with contextlib.redirect_stderr(io.StringIO()) if family is LEGACY_GYM else contextlib.nullcontext():
            module = importlib.import_module(family.module)
    except ImportError as error:
        raise missing_extra(name, error) from None
    if family.extra == "minatar" and "MinAtar/Breakout-v1" not in sys.modules["gymnasium"].registry:
        module.register_envs()


def _import_smac(module: str) -> None:
    """Import SMAC or SMACv2, which no plain `pip install` puts beside TensorFlow."""
    try:
        importlib.import_module(module)
    except (ImportError, TypeError) as error:  # protobuf refuses StarCraft's old messages with a TypeError
        package = module.partition(".")[0]
        raise InputError(
            f"Importing '{module}' failed: {summarise(error).splitlines()[0]}\n"
            "It comes from GitHub (PyPI's `smac` is another package), and pins a protobuf that is too old:\n"
            f"  pip install --no-deps git+https://github.com/oxwhirl/{package} pysc2 s2clientprotocol\n"
            "Add the other packages that pysc2 imports, and set the environment variable\n"
            "  PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python"
        ) from None


def _registered(name: str, env_id: str) -> Factory:
    import gymnasium
    import pettingzoo

    registries: list[Any] = [pettingzoo.parallel_registry, pettingzoo.aec_registry, gymnasium.registry]
    for registry, make in zip(registries, (_make_pettingzoo, _make_pettingzoo, _make_gymnasium), strict=True):
        found = _find(env_id, registry)
        if found:
            return partial(make, registry[found])
    raise _unknown(name, [known for registry in registries for known in registry])


def _legacy_gym(name: str) -> Factory:
    registry = sys.modules["gym"].envs.registry
    module, _, env_id = name.removeprefix("gym:").rpartition(":")
    if module:
        import_module(module)
    found = _find(env_id, registry)
    if found:
        return partial(_make_legacy_gym, registry[found])
    raise InputError(f"Legacy Gym has no env '{env_id}'.{nearest(env_id, registry)}")


def _find(env_id: str, registry: Iterable[str]) -> str | None:
    """Find the registered id that `env_id` means: itself, or its latest version if it names none."""
    if env_id in registry:
        return env_id
    base = _VERSION.sub("", env_id)
    matches = (_VERSION.fullmatch(other, len(base)) for other in registry if other.startswith(base))
    versions = {int(match[1]): match.string for match in matches if match}
    if not versions:
        return None
    latest = versions[max(versions)]
    wanted = _VERSION.search(env_id)
    if wanted and int(wanted[1]) not in versions:
        raise InputError(f"The installed package has no '{env_id}'. Its current version is '{latest}'.")
    return versions[int(wanted[1])] if wanted else latest


def _unknown(name: str, registered: Iterable[str]) -> InputError:
    options = [*built_in(), *KNOWN]
    module, colon, _ = name.rpartition(":")
    plain = {_VERSION.sub("", option) for option in options}
    options += [module + colon + other for other in registered if _VERSION.sub("", other) not in plain]
    if _VERSION.search(name):
        options += [module + colon + other for other in registered]
    tail = _VERSION.sub("", name).rpartition("/")[2]
    same = [option for option in options if _VERSION.sub("", option).rpartition("/")[2] == tail]
    same.sort(key=lambda option: option.startswith("fast/"))
    hint = f" Did you mean '{same[0]}'?" if same else nearest(name, options)
    if re.search(r"Foraging.*-([5-9]|\d\d+)f", name):
        hint += "\nIds exist for 1 to 4 foods. For more, use the '4f' id with env_args.max_num_food."
    return InputError(
        f"Unknown env '{name}'.{hint}\n"
        "`marl-run list envs` shows the known names. Name an env of your own as 'file.py:factory'."
    )


def _make_pettingzoo(entry: Any, /, **args: Any) -> Any:
    if entry.namespace == "classic":  # Hanabi imports legacy Gym if it is there, which prints a notice
        with contextlib.suppress(InputError):
            _import_family("gym:")
    return entry.make(**args)


def _make_gymnasium(entry: Any, /, **args: Any) -> Any:
    import gymnasium

    if str(entry.entry_point).startswith("ale_py"):
        from marl_envs.adapters.atari import make_atari

        return make_atari(entry, **args)
    if str(entry.entry_point).startswith("lbforaging") and "max_episode_steps" in args:
        # `make` would keep the argument for a wrapper, and the env's own limit would stay.
        return gymnasium.envs.registration.load_env_creator(entry.entry_point)(**{**entry.kwargs, **args})
    return gymnasium.make(entry, **{"disable_env_checker": True, **args})


def _make_legacy_gym(entry: Any, /, **args: Any) -> Any:
    return importlib.import_module("gym").make(entry, **{"disable_env_checker": True, **args})
