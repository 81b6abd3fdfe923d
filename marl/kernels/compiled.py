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
    """Return a context in which graphs that are traced and called run op after op on one CPU thread.

    For small ops that is faster than the default executor, which hands each one to a pool.
    """
    if wanted and not on_gpu():
        return tf.experimental.function_executor_type(_ONE_THREAD)
    return nullcontext()


class Compiled:
    """Calls `function` on dicts and arrays of NumPy, and gives NumPy back.

    It is traced once for each set of keys. That fixes all of each shape but its `free_axes(key)` first axes.
    With `single` it runs on the calling thread, and with `eager` it is not traced at all.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        free_axes: Callable[[str], int] = lambda key: 1,
        single: bool = True,
        eager: bool = False,
    ) -> None:
        self._function = function
        self._free_axes = free_axes
        self._single = single
        self._eager = eager
        self._traces: dict[frozenset[str], _Trace] = {}

    def trace(self, inputs: dict[str, Any]) -> tf.Graph:
        """Trace the function for inputs like these, and return its graph."""
        specs = {}
        for key, value in inputs.items():
            tensor = tf.convert_to_tensor(value)
            free = min(self._free_axes(key), tensor.shape.rank)
            specs[key] = tf.TensorSpec([None] * free + list(tensor.shape[free:]), tensor.dtype)
        trace = _Trace(self._function, specs, self._single)
        self._traces[frozenset(inputs)] = trace
        return trace.concrete.graph

    def __call__(self, inputs: dict[str, Any], /) -> dict[str, Any]:
        if self._eager:
            with own_settings():
                outputs = self._function({key: tf.constant(value) for key, value in inputs.items()})
            return {key: value.numpy() for key, value in (outputs or {}).items()}
        keys = frozenset(inputs)
        if keys not in self._traces:
            self.trace(inputs)
        return self._traces[keys](inputs)


class _Trace:
    def __init__(self, function: Callable[..., Any], specs: dict[str, tf.TensorSpec], single: bool) -> None:
        def flat(*tensors: Any) -> Any:
            return function(dict(zip(specs, tensors, strict=True))) or {}

        with own_settings(), one_thread(single):
            self.concrete = tf.function(flat, autograph=False).get_concrete_function(*specs.values())
        self._dtypes = {key: spec.dtype.as_numpy_dtype for key, spec in specs.items()}
        self._outputs = dict(sorted(self.concrete.structured_outputs.items()))
        self._is_direct = single and not on_gpu() and _direct_calls_work()
        if self._is_direct:
            self.concrete.add_to_graph()
            self._captured = self.concrete.captured_inputs

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        arrays = [np.asarray(inputs[key], dtype) for key, dtype in self._dtypes.items()]
        if not self._is_direct:
            return {key: value.numpy() for key, value in self.concrete(*map(tf.constant, arrays)).items()}
        values = _call_directly(self.concrete, arrays + self._captured, self._outputs)
        return {key: value.numpy() for key, value in zip(self._outputs, values or (), strict=True)}


def _call_directly(concrete: Any, arguments: list[Any], outputs: dict[str, Any]) -> Any:
    """Run the op behind a call of a concrete function, and return its `outputs` in the order of their names.

    That skips Python's checks of the arguments, which take longer than a small network does, and runs on
    this thread, where a call would queue behind the learner's work.
    """
    types = [output.dtype for output in outputs.values()]
    return tf.raw_ops.StatefulPartitionedCall(
        args=arguments, Tout=types, f=concrete.name, executor_type=_ONE_THREAD
    )


@functools.cache
def _direct_calls_work() -> bool:
    """Test direct calls once, since they rely on TensorFlow's internals, such as the order of outputs."""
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
