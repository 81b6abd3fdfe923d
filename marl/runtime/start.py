"""Start TensorFlow quietly, with thread counts that come from the config and not from the machine."""

from __future__ import annotations

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from marl.errors import InputError
from marl.runtime.devices import use_device
from marl.runtime.imports import importing_quickly, is_claimed

log = logging.getLogger("marl")

_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_threads_set_here: set[int] = set()


def start_tensorflow(threads: int | None = None, seed: int | None = None, device: str | None = None) -> None:
    """Import TensorFlow, and set up what is fixed once it runs. TF_CPP_MIN_LOG_LEVEL=0 shows its own log.

    Args:
        threads: The threads within one op. A count that the user's script has set wins.
        seed: Seeds the weights that are created next, and the process's global generators.
        device: "auto", "cpu" or "gpu", as the config key.
    """
    if "tensorflow" not in sys.modules:
        _import_quietly()
    import keras
    import tensorflow as tf

    if keras.config.backend() != "tensorflow":
        raise InputError(
            f"Keras was loaded with its {keras.config.backend()} backend, and marl-run needs TensorFlow's. "
            "Set KERAS_BACKEND=tensorflow, or train in a process of its own, as `marl-run train` does."
        )
    if not tf.compat.v1.executing_eagerly_outside_functions():
        raise InputError(
            "TensorFlow is in its version 1 graph mode, and marl-run needs eager execution. Remove the call "
            "of disable_eager_execution, or train in a process of its own, as `marl-run train` does."
        )
    _set_threads(tf.config.threading, threads)
    use_device(device)
    if seed is not None:
        keras.utils.set_random_seed(seed)


def onednn_allowed(allowed: bool) -> AbstractContextManager[None]:
    """Load TensorFlow without oneDNN in this context, unless `allowed`. The user's variable wins."""
    return environment({} if allowed or _ONEDNN in os.environ else {_ONEDNN: "0"})


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Set these environment variables within the context."""
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            os.environ.pop(key, None)
            os.environ.update({} if value is None else {key: value})


@contextmanager
def stderr_dropped(drop: bool = True) -> Iterator[None]:
    """Discard what is written to stderr within the context, by native code too, if `drop`."""
    if not drop:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _import_quietly() -> None:
    from marl.runtime.private import run_eager_ops_directly, uses_onednn  # which loads NumPy

    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0"
    # Some notices are printed before the log level is read.
    with environment({"KERAS_BACKEND": "tensorflow"}), stderr_dropped(quiet), importing_quickly():
        import keras  # noqa: F401 (it reads the variable as it loads)
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
    if is_claimed() and not gpus and not uses_onednn():  # those two rewrite an op only inside a function
        run_eager_ops_directly()
    if quiet:
        tf.get_logger().setLevel(logging.ERROR)


def _set_threads(threading: Any, threads: int | None) -> None:
    before = threading.get_intra_op_parallelism_threads()
    with suppress(RuntimeError):  # TensorFlow is running already
        if not before or (threads and before in _threads_set_here):
            threading.set_intra_op_parallelism_threads(threads or 1)
            _threads_set_here.add(threads or 1)
        if not threading.get_inter_op_parallelism_threads():
            # No number depends on this count. More threads than cores slow an update: idle ones spin.
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            threading.set_inter_op_parallelism_threads(max(2, min(cores, 16)))
    if threads and threading.get_intra_op_parallelism_threads() != threads:
        log.warning(
            "TensorFlow was already set up with another thread count, so `threads` has no effect "
            "and results may differ in their last digits from those of a fresh process."
        )
