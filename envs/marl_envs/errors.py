"""The errors and warnings about environments, and helpers for their messages."""

import difflib
import traceback
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input, found before any training. The message names the cause and the remedy."""


class EnvError(RuntimeError):
    """An environment raised, died or returned something unusable while it ran."""


class EnvWarning(UserWarning):
    """Something about an env that may spoil a run. One line says what, and a second gives the remedy."""


def failure(error: BaseException, when: str) -> EnvError:
    """Wrap the `error` that is being handled in an `EnvError`. `when` is a phrase such as "on reset".

    The env's own traceback goes in the text, so that it survives the way back from an env worker.
    """
    if isinstance(error, SystemExit):
        if isinstance(error.code, int) and error.code > 128:
            raise error  # a signal's handler ran while the env did
        return EnvError(
            f"The env called sys.exit({error.code!r}) {when}.\n\n{traceback.format_exc().rstrip()}"
        )
    if isinstance(error, EnvError):
        return EnvError(f"The env failed {when}. {error}")
    return EnvError(f"The env raised {type(error).__name__} {when}.\n\n{traceback.format_exc().rstrip()}")


def nearest(name: str, options: Iterable[str]) -> str:
    """Suggest the option closest to `name` as " Did you mean 'x'?", or return "" if none is close."""
    folded = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(name.lower(), folded, n=1)
    return f" Did you mean '{folded[matches[0]]}'?" if matches else ""
