"""Keras and TensorFlow keep their settings in globals, which a user's script shares with the toolkit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from marl.runtime.private import seeded
from marl.runtime.start import start_tensorflow


@contextmanager
def own_settings(seed: int | None = None, stateful_ops: bool = True) -> Iterator[None]:
    """Build and trace networks under the settings that they are written for, and then put the script's back.

    With a `seed`, all global generators are seeded too, and ops on a GPU are deterministic.
    `stateful_ops` also seeds TensorFlow's own, as in `tf.random.normal`, which only a user's code calls.
    That makes TensorFlow forget every function that it has optimised.
    """
    start_tensorflow()
    import keras
    import tensorflow as tf

    config = keras.config
    # Keras derives the policy from floatx when it is first asked for, so it is read before that changes.
    wanted: list[tuple[Callable[[], Any], Callable[[Any], None], Any]] = [
        (config.dtype_policy, config.set_dtype_policy, keras.DTypePolicy("float32")),
        (config.floatx, config.set_floatx, "float32"),
        (config.epsilon, config.set_epsilon, 1e-7),
        (config.image_data_format, config.set_image_data_format, "channels_last"),
        (tf.config.functions_run_eagerly, tf.config.run_functions_eagerly, False),
    ]
    with ExitStack() as undo:
        for get, put, value in wanted:
            before = get()
            if before != value:
                undo.callback(put, before)
                put(value)
        if seed is not None:
            undo.enter_context(seeded(seed, stateful_ops))
        yield


def script_is_eager() -> bool:
    """Tell whether the user's script has asked TensorFlow to run all functions eagerly."""
    import tensorflow as tf

    return bool(tf.config.functions_run_eagerly())
