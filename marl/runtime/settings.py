"""Keras and TensorFlow keep their settings in globals, which a user's script shares with the toolkit."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from marl.runtime.start import start_tensorflow


@contextmanager
def own_settings(seed: int | None = None) -> Iterator[None]:
    """Build and trace networks under the settings that they are written for, and then put the script's back.

    With a `seed`, all global generators are seeded too, and ops on a GPU are deterministic.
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
            _seed_for_now(seed, undo)
        yield


def _seed_for_now(seed: int, undo: ExitStack) -> None:
    """Neither library has a public way to read its generators' state, or to turn determinism off again."""
    import keras
    import tensorflow as tf
    from keras.src.backend.common import global_state
    from tensorflow.python.eager.context import context
    from tensorflow.python.framework import config

    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002 (the script's, not ours)
    for name in ("global_random_seed", "global_seed_generator"):
        undo.callback(global_state.set_global_attribute, name, global_state.get_global_attribute(name))
    for name in ("_seed", "_rng"):
        undo.callback(setattr, context(), name, getattr(context(), name, None))
    keras.utils.set_random_seed(seed)
    if tf.config.get_visible_devices("GPU") and not config.is_op_determinism_enabled():
        tf.config.experimental.enable_op_determinism()
        undo.callback(config.disable_op_determinism)


def script_is_eager() -> bool:
    """Whether the user's script has asked TensorFlow to run all functions eagerly."""
    import tensorflow as tf

    return bool(tf.config.functions_run_eagerly())
