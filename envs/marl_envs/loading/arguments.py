"""Calls an env's factory with the user's `env_args`, and turns what goes wrong into a message."""

from __future__ import annotations

import inspect
import traceback
from typing import Any

from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError, failure, nearest
from marl_envs.loading.names import summarise
from marl_envs.loading.resolve import Factory, missing_extra


def call_factory(factory: Factory, config: EnvConfig, *positional: Any) -> Any:
    """Call `factory(*positional, **config.args)`, and turn any error into `InputError` or `EnvError`."""
    name = config.name
    args = config.args
    try:
        return factory(*positional, **copied_arguments(args))
    except (InputError, EnvError):
        raise
    except ImportError as error:
        raise missing_extra(name, error) from error
    except Exception as error:
        if type(error).__name__ == "DependencyNotInstalled":
            raise InputError(f"'{name}' needs a package that is not installed: {error}") from error
        if isinstance(error, TypeError):
            _explain_arguments(name, args, factory, error)
        if args:
            raise InputError(f"'{name}' refused env_args {args}: {summarise(error)}") from error
        raise failure(error, "while it was being built") from None


def copied_arguments(value: Any) -> Any:
    """Copy nested lists and dicts for each env, since some envs, such as SMACv2, write into them."""
    if type(value) is dict:
        return {key: copied_arguments(item) for key, item in value.items()}
    return [copied_arguments(item) for item in value] if type(value) is list else value


def _explain_arguments(name: str, args: dict[str, Any], factory: Any, error: TypeError) -> None:
    """Raise a plain message if `error` says that an argument is unknown or missing."""
    for key in args:
        if f"unexpected keyword argument '{key}'" in str(error):
            known = _parameters(factory, error)
            listing = f"\nIt takes: {', '.join(known)}." if known else ""
            raise InputError(f"'{name}' has no argument '{key}' (env_args).{nearest(key, known)}{listing}")
    if "missing" in str(error) and "required" in str(error) and error.__traceback__.tb_next is None:  # type: ignore[union-attr]
        raise InputError(f"'{name}' cannot be built: {error}.\nPass arguments as env_args.NAME.")


def _parameters(factory: Any, error: TypeError) -> list[str]:
    """List the keywords of the function that raised `error`. It may lie behind several `**kwargs`."""
    candidates = [factory]
    for cause in (error, error.__context__):
        for frame, _ in traceback.walk_tb(cause.__traceback__ if cause else None):
            for value in (*frame.f_locals.values(), *frame.f_globals.values()):
                candidates += type(value).__mro__ if value is frame.f_locals.get("self") else [value]
    for candidate in candidates:
        function = candidate.__init__ if isinstance(candidate, type) else candidate  # type: ignore[misc]
        if inspect.isfunction(function) and str(error).startswith(f"{function.__qualname__}()"):
            parameters = inspect.signature(function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            return [name for name in names if name not in ("self", "num_envs")]
    return []
