"""Load the compiled kernels into TensorFlow."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from marl.errors import one_line
from marl.kernels.native import build


class Library(NamedTuple):
    """The loaded library: its TensorFlow `ops`, and its plain C `functions`."""

    ops: Any
    functions: ctypes.CDLL

    @property
    def form(self) -> str:
        """The form that runs: `avx512`, `avx2` or `portable`."""
        self.functions.marl_form.restype = ctypes.c_char_p
        return str(self.functions.marl_form().decode())

    def use_form(self, form: str) -> bool:
        """Switch the whole process to another form. Return False if this processor cannot run it."""
        self.functions.marl_use_form.restype = ctypes.c_bool
        return bool(self.functions.marl_use_form(form.encode()))


@cache
def load() -> Library:
    """Load the library. It is compiled first if it is missing, as after a change to the source in a clone."""
    path = build.library_path()
    if not path.exists():
        build.build()
    if sys.platform == "darwin":  # there the library looks for TensorFlow's C API among the global symbols
        framework = Path(tf.sysconfig.get_lib(), "libtensorflow_framework.2.dylib")
        ctypes.CDLL(str(framework), ctypes.RTLD_GLOBAL)
    return Library(tf.load_op_library(str(path)), ctypes.CDLL(str(path)))


@cache
def why_unavailable() -> str | None:
    """Try to load the library. Return the reason if that fails, and otherwise None."""
    try:
        load()
    except (build.BuildError, OSError, tf.errors.OpError) as error:
        return one_line(error)
    return None
