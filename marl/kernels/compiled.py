"""Functions that are traced once, whatever the sizes of their arguments."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from marl.runtime.settings import own_settings

log = logging.getLogger("marl")

_ONE_THREAD = "SINGLE_THREADED_EXECUTOR"


def on_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def one_thread(wanted: bool = True) -> AbstractContextManager[Any]:
    """Graphs traced and called in here run op after op on one CPU thread.

    For small ops that is faster than the default executor, which hands each one to a pool.
    """
    if wanted and not on_gpu():
        return tf.experimental.function_executor_type(_ONE_THREAD)
    return nullcontext()


class Compiled:
    """Calls `function` on dicts and arrays of NumPy, and gives NumPy back.

    The first call fixes the arguments' structure, and all of each shape but its `free_axes(key)` first axes.
    With `single` it runs on the calling thread, and with `eager` it is not traced at all.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        free_axes: Callable[[str], int] = lambda key: 1,
        single: bool = True,
        eager: bool = False,
    ) -> None:
        self._function, self._free_axes, self._single = function, free_axes, single
        self._concrete: Any = None
        self._eager = eager

    def trace(self, inputs: dict[str, Any]) -> tf.Graph:
        self._keys = list(inputs)
        specs = []
        for key, value in inputs.items():
            tensor = tf.convert_to_tensor(value)
            free = min(self._free_axes(key), tensor.shape.rank)
            specs.append(tf.TensorSpec([None] * free + list(tensor.shape[free:]), tensor.dtype))

        def flat(*tensors: Any) -> Any:
            return self._function(dict(zip(self._keys, tensors, strict=True))) or {}

        with own_settings(), one_thread(self._single):
            self._concrete = tf.function(flat, autograph=False).get_concrete_function(*specs)
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in specs]
        self._outputs = dict(sorted(self._concrete.structured_outputs.items()))
        self._direct = self._single and not on_gpu() and _direct_calls_work()
        if self._direct:
            self._concrete.add_to_graph()
            self._captured = self._concrete.captured_inputs
        return self._concrete.graph

    def __call__(self, inputs: dict[str, Any], /) -> dict[str, Any]:
        if self._eager:
            with own_settings():
                outputs = self._function({key: tf.constant(value) for key, value in inputs.items()})
            return {key: value.numpy() for key, value in outputs.items()}
        if self._concrete is None:
            self.trace(inputs)
        arrays = [np.asarray(inputs[key], kind) for key, kind in zip(self._keys, self._dtypes, strict=True)]
        if not self._direct:
            return {key: value.numpy() for key, value in self._concrete(*map(tf.constant, arrays)).items()}
        values = _call_directly(self._concrete, arrays + self._captured, self._outputs)
        return {key: value.numpy() for key, value in zip(self._outputs, values or (), strict=True)}


def _call_directly(concrete: Any, arguments: list[Any], outputs: dict[str, Any]) -> Any:
    """Run the op behind a call of a concrete function, and give its `outputs` in the order of their names.

    That skips Python's checks of the arguments, which take longer than a small network does, and runs on
    this thread, where a call would queue behind the learner's work.
    """
    types = [output.dtype for output in outputs.values()]
    return tf.raw_ops.StatefulPartitionedCall(
        args=arguments, Tout=types, f=concrete.name, executor_type=_ONE_THREAD
    )


@functools.cache
def _direct_calls_work() -> bool:
    """Direct calls rest on TensorFlow's internals, such as the order of outputs, so they are tried once."""
    try:
        offset = tf.Variable(10.0)
        function = tf.function(lambda x, y: {"b": x - y, "c": x + offset, "a": y}, autograph=False)
        concrete = function.get_concrete_function(tf.TensorSpec([]), tf.TensorSpec([]))
        concrete.add_to_graph()
        arguments = [np.float32(5), np.float32(2), *concrete.captured_inputs]
        values = _call_directly(concrete, arguments, concrete.structured_outputs)
        if [float(value) for value in values] == [2, 3, 15]:
            return True
    except Exception:
        pass  # whatever has changed, the ordinary call remains
    log.warning(f"TensorFlow {tf.__version__} has no fast path for calls, so small networks run more slowly.")
    return False
