"""Keep a user's breakpoints and prints for real batches."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from typing import TypeVar

Built = TypeVar("Built")


def unwatched(build: Callable[[], Built], eager: bool) -> Built:
    """Call `build`, which runs the user's code on made-up inputs. With `eager`, no debugger sees that.

    If it fails it is called again in the open, so that the failure can be debugged.
    """
    if eager:
        from unittest.mock import patch

        with suppress(Exception), ExitStack() as stack:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(patch("sys.breakpointhook"))
            stack.enter_context(patch("pdb.set_trace"))
            stack.callback(sys.settrace, sys.gettrace())
            sys.settrace(None)
            return build()
    return build()
