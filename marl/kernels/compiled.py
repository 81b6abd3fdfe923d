"""Functions that are traced once, whatever the sizes of their arguments."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from marl.runtime.settings import own_settings

log = logging.getLogger("marl")

_ONE_THREAD = "SINGLE_THREADED_EXECUTOR"

Pairs = Sequence[tuple[tf.Variable, tf.Variable]]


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
        self._loan: tuple[Compiled, Pairs] | None = None

    def borrow(self, lender: Compiled, pairs: Pairs) -> None:
        """Run the traces of the same function over other variables, where that is possible.

        Each of the `pairs` holds a variable of the `lender`, and the one that takes its place.
        """
        self._loan = lender, pairs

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
        return self._trace_for(inputs)(inputs)

    def _trace_for(self, inputs: dict[str, Any]) -> _Trace:
        keys = frozenset(inputs)
        if keys not in self._traces and self._loan:
            lender, pairs = self._loan
            if borrowed := lender._trace_for(inputs).over(pairs):
                self._traces[keys] = borrowed
        if keys not in self._traces:
            self.trace(inputs)
        return self._traces[keys]


class _Trace:
    def __init__(self, function: Callable[..., Any], specs: dict[str, tf.TensorSpec], single: bool) -> None:
        def flat(*tensors: Any) -> Any:
            return function(dict(zip(specs, tensors, strict=True))) or {}

        with own_settings(), one_thread(single):
            self.concrete = tf.function(flat, autograph=False).get_concrete_function(*specs.values())
        self._dtypes = {key: spec.dtype.as_numpy_dtype for key, spec in specs.items()}
        self._outputs = sorted(self.concrete.structured_outputs)
        self._is_direct = single and not on_gpu() and _direct_calls_work()
        if self._is_direct:
            self.concrete.add_to_graph()
            self._captured = self.concrete.captured_inputs
            self._call = _direct_call(self.concrete)

    def over(self, pairs: Pairs) -> _Trace | None:
        """Copy it for the second variable of each pair. Return None if it captures more than the first."""
        handles = {id(old.handle): new.handle for old, new in pairs}
        if not self._is_direct or any(id(tensor) not in handles for tensor in self._captured):
            return None
        other = copy.copy(self)
        other._captured = [handles[id(tensor)] for tensor in self._captured]
        return other

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        arrays = [np.asarray(inputs[key], dtype) for key, dtype in self._dtypes.items()]
        if not self._is_direct:
            return {key: value.numpy() for key, value in self.concrete(*map(tf.constant, arrays)).items()}
        values = self._call(args=arrays + self._captured)
        return {key: value.numpy() for key, value in zip(self._outputs, values or (), strict=True)}


def _direct_call(concrete: Any) -> Callable[..., Any]:
    """Return the op behind a concrete function. It takes `args`, and gives the outputs in their names' order.

    That skips Python's checks of the arguments, which take longer than a small network does, and runs on
    this thread, where a call would queue behind the learner's work.
    """
    types = [output.dtype.as_datatype_enum for _, output in sorted(concrete.structured_outputs.items())]
    call = tf.raw_ops.StatefulPartitionedCall
    return functools.partial(call, Tout=types, f=concrete.name, executor_type=_ONE_THREAD)


@functools.cache
def _direct_calls_work() -> bool:
    """Test direct calls once, since they rely on TensorFlow's internals, such as the order of outputs."""
    try:
        offset = tf.Variable(10.0)
        function = tf.function(lambda x, y: {"b": x - y, "c": x + offset, "a": y}, autograph=False)
        concrete = function.get_concrete_function(tf.TensorSpec([]), tf.TensorSpec([]))
        concrete.add_to_graph()
        arguments = [np.float32(5), np.float32(2), *concrete.captured_inputs]
        values = _direct_call(concrete)(args=arguments)
        if [float(value) for value in values] == [2, 3, 15]:
            return True
    except Exception:
        pass  # whatever has changed, the ordinary call remains
    log.warning(f"TensorFlow {tf.__version__} has no fast path for calls, so small networks run more slowly.")
    return False
