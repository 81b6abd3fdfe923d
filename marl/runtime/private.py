"""The private names of Keras and TensorFlow that the toolkit needs. Try a new release against this first."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np


def sublayers(layer: Any) -> list[Any]:
    """List a layer and all the layers within it."""
    return list(layer._flatten_layers())


def clear_losses(layer: Any) -> None:
    """Forget what `add_loss` was given in earlier calls of a layer and its sublayers."""
    layer._clear_losses()


def honour_freezing(layer: Any) -> None:
    """Make the variables of frozen layers untrainable. Keras marks only its own wrappers of them."""
    for variable in layer.non_trainable_variables:
        variable.value._trainable = False


def uses_onednn() -> bool:
    """Tell whether TensorFlow runs ops on oneDNN. It decides that once, as it loads."""
    from tensorflow.python.util import _pywrap_util_port

    return bool(_pywrap_util_port.IsMklEnabled())


def run_eager_ops_directly() -> None:
    """Keep TensorFlow from building a function around each new eager op. Call it before any op has run."""
    from tensorflow.python import pywrap_tfe

    set_option = pywrap_tfe.TFE_ContextOptionsSetRunEagerOpAsFunction
    pywrap_tfe.TFE_ContextOptionsSetRunEagerOpAsFunction = lambda options, _: set_option(options, False)


@contextmanager
def seeded(seed: int, stateful_ops: bool) -> Iterator[None]:
    """Seed the global generators and make a GPU's ops deterministic, and afterwards undo both."""
    import tensorflow as tf
    from keras.src.backend.common import global_state
    from tensorflow.python.eager.context import context
    from tensorflow.python.framework import config

    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002 (the script's, not ours)
        np.random.seed(seed)  # noqa: NPY002
        for name, value in {"global_random_seed": seed, "global_seed_generator": None}.items():
            undo.callback(global_state.set_global_attribute, name, global_state.get_global_attribute(name))
            global_state.set_global_attribute(name, value)
        if stateful_ops:
            for name in ("_seed", "_rng"):
                undo.callback(setattr, context(), name, getattr(context(), name, None))
            tf.random.set_seed(seed)
        if tf.config.get_visible_devices("GPU") and not config.is_op_determinism_enabled():
            tf.config.experimental.enable_op_determinism()
            undo.callback(config.disable_op_determinism)
        yield
