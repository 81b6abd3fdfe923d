"""Compute once, before a graph's loop, what none of its passes changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import tensorflow as tf

Value = TypeVar("Value")

# The graph that holds the loop, and what has been computed in it.
_OUTSIDE: ContextVar[tuple[tf.Graph, dict[Hashable, Any]] | None] = ContextVar("outside", default=None)


@contextmanager
def loop() -> Iterator[None]:
    """Mark the tracing of a loop, out of which `hoisted` moves its work."""
    token = _OUTSIDE.set(None if tf.executing_eagerly() else (tf.compat.v1.get_default_graph(), {}))
    try:
        yield
    finally:
        _OUTSIDE.reset(token)


def hoisted(method: Callable[[], Value]) -> Value:
    """Return `method()`. Within a `loop`, it is computed once, from the variables as the loop finds them.

    TensorFlow does not do this itself, and running statistics would be a third of a small update's ops.
    """
    outside = _OUTSIDE.get()
    if outside is None or tf.executing_eagerly():
        return method()
    graph, computed = outside
    if method not in computed:
        with graph.as_default():
            computed[method] = method()
    value: Value = computed[method]
    return value
