"""Shorten the seconds that importing TensorFlow and Keras takes."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from marl.runtime.memory import keep_freed_memory

# The two import these if they are installed, for features that no run uses: converting JAX to TensorFlow
# Lite, reading audio files, galleries of images, and data frames as inputs of `fit`.
_UNUSED = ("jax", "scipy.signal", "matplotlib", "matplotlib.pyplot", "pandas")

_claimed = False


def claim_process() -> None:
    """Declare that this process is the toolkit's own, and not a user's script that also calls it."""
    global _claimed
    _claimed = True
    gc.set_threshold(20_000)  # imports and tracing make a great many objects, and little garbage
    keep_freed_memory()


def is_claimed() -> bool:
    """Tell whether this process is the toolkit's own."""
    return _claimed


@contextmanager
def importing_quickly() -> Iterator[None]:
    """Pause the garbage collector. In a claimed process, also hide the unused libraries meanwhile."""
    hidden = [name for name in _UNUSED if _claimed and name not in sys.modules]
    collecting = gc.isenabled()
    gc.disable()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if _claimed:
            gc.freeze()  # or else each full collection, and the exit, would walk all that was imported
        if collecting:
            gc.enable()
