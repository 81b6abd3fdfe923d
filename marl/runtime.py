"""Start TensorFlow quietly, with thread counts that come from the config and not from the machine."""

from __future__ import annotations

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger("marl")


def start_tensorflow(threads: int | None = None, seed: int | None = None) -> None:
    """Import TensorFlow. Set TF_CPP_MIN_LOG_LEVEL=0 to see its own log.

    Training passes `threads`, and a `seed` for the weights that are created next.
    """
    if "tensorflow" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
        quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0"
        with stderr_dropped(quiet):  # some notices are printed before the log level is read
            import tensorflow as tf

            tf.config.list_physical_devices()
        if quiet:
            tf.get_logger().setLevel(logging.ERROR)
    import tensorflow as tf

    try:
        before = tf.config.threading.get_intra_op_parallelism_threads()
        tf.config.threading.set_intra_op_parallelism_threads(threads or before or 1)
    except RuntimeError:
        if threads:
            log.warning(
                "TensorFlow was already running with another thread count, so `threads` has no effect "
                "and results may differ in their last digits from those of a fresh process."
            )
    with suppress(RuntimeError):
        # No number depends on this count. More threads than cores slow an update: idle ones spin.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        tf.config.threading.set_inter_op_parallelism_threads(max(2, min(cores, 16)))
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
            tf.config.experimental.enable_op_determinism()
    if seed is not None:
        tf.keras.utils.set_random_seed(seed)


@contextmanager
def stderr_dropped(drop: bool = True) -> Iterator[None]:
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
