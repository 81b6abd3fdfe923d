"""Find Python that would silently do nothing: a hook that nobody calls, and what a trace would freeze.

Hooks and `call` methods are traced once into a graph. Only their TensorFlow ops run again in each update.
"""

from __future__ import annotations

import difflib
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl import learners
from marl.checks.common import differ
from marl.parts import is_users
from marl.runtime.settings import own_settings

_TRACED = "The code is traced once into a graph, so"
_KEEP_IN_GRAPH = (
    "Compute a schedule from self.progress (inputs.progress in a network or a mixer), and keep a running "
    "value in a layer's tf.Variable."
)
_DRAW_IN_GRAPH = (
    'In a learner, draw with tf.random.stateless_normal(shape, batch["seed"]) or its like. In a layer, use '
    "keras.random with a keras.random.SeedGenerator that is an attribute of the layer."
)
_MAIN_HOOKS = ("reward", "discount", "prepare", "target", "loss")
_FAMILIES = ("QLearner", "PPOLearner", "A2CLearner", "SACLearner", "DDPGLearner")
_SCALARS = (bool, int, float, str, np.generic)


# Hooks that are never called


@contextmanager
def watching_calls(learner: Any) -> Iterator[set[str]]:
    """Collect the names of the user's methods that are called on a learner."""
    called: set[str] = set()

    def record(name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        called.add(name)
        return method(*args, **kwargs)

    names = _methods(type(learner), users=True).keys() - vars(learner).keys()
    for name in names:
        setattr(learner, name, partial(record, name, getattr(learner, name)))
    try:
        yield called
    finally:
        for name in names:
            delattr(learner, name)


@contextmanager
def watching_reads(learner: Any) -> Iterator[set[str]]:
    """Collect the names of a learner's attributes that are read."""
    read: set[str] = set()
    kind = type(learner)

    def record(self: Any, name: str) -> Any:
        read.add(name)
        return object.__getattribute__(self, name)

    learner.__class__ = type(
        kind.__name__, (kind,), {"__getattribute__": record, "__module__": kind.__module__}
    )
    try:
        yield read
    finally:
        learner.__class__ = kind


def idle_hook(kind: type, called: Collection[str] = ()) -> str | None:
    """Check that a method meant as a hook is one, and was `called`. Other methods may go unused."""
    hooks = _methods(kind, users=False)
    mentioned = _mentioned_names(kind)
    for name, method in _methods(kind, users=True).items():
        if name in called or name in mentioned:
            continue
        if name in hooks and not _takes_batch(hooks[name]):
            continue
        start = f"Nothing calls {kind.__name__}.{name}, so it would have no effect."
        if name in hooks or (_takes_batch(method) and name in _hooks_of_any_learner()):
            return f"{start} This algorithm does not use that hook. Remove it, or call it from `loss`."
        meant = difflib.get_close_matches(name.lower(), hooks, n=1, cutoff=0.8)
        meant += [hook for hook in _MAIN_HOOKS if hook in name and hook in hooks and _takes_batch(method)]
        meant += ["call"] if name == "forward" and "call" in hooks else []
        if meant:
            return f"{start} Did you mean `{meant[0]}`? If it is a helper, begin its name with _."
    return None


def _methods(kind: type, users: bool) -> dict[str, FunctionType]:
    """Return the public methods that a class has from the user's code, or else from the toolkit's."""
    found: dict[str, FunctionType] = {}
    for base in reversed(kind.__mro__):
        if is_users(base.__module__) if users else base.__module__.startswith("marl."):
            found |= {name: x for name, x in vars(base).items() if inspect.isfunction(x) and name[0] != "_"}
    return found


def _takes_batch(method: FunctionType) -> bool:
    return "batch" in inspect.signature(method).parameters


def _hooks_of_any_learner() -> set[str]:
    return {name for family in _FAMILIES for name in _methods(getattr(learners, family), users=False)}


def _mentioned_names(kind: type) -> set[str]:
    """Collect the names that the user's methods refer to, leaving out each method's own name."""

    def names_in(code: CodeType) -> set[str]:
        inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
        return set(code.co_names).union(*inner)

    names: set[str] = set()
    for base in (base for base in kind.__mro__ if is_users(base.__module__)):
        for name, member in vars(base).items():
            function = inspect.unwrap(getattr(member, "fget", member))  # a property's getter
            if inspect.isfunction(function):
                names |= names_in(function.__code__) - {name}
    return names


# What a trace would freeze


def frozen_python(
    owner: Any, run: Callable[[int], Any], trace: Callable[[], tf.Graph]
) -> tuple[tf.Graph, str | None]:
    """Trace a computation, and say what would differ between its calls in Python but not in the graph.

    A value that is only set once, as in a cache, is no fault.

    Args:
        owner: The learner or the layer whose attributes are watched.
        run: Computes it eagerly on the inputs that a seed picks, and leaves the variables as they were.
        trace: Gives its graph. Any exception is passed on.
    """
    # Seeding makes the next ops slow, so it is kept for code that has drawn from TensorFlow's own stream.
    repeats = _repeats(run) or _repeats(partial(_seeded, run))
    before = _python_state(owner)
    graph = trace()
    after = _python_state(owner)

    for name in (name for name in before if name in after and before[name] != after[name]):
        if name.endswith("()"):
            return (
                graph,
                f"It draws from {name[:-2]}. {_TRACED} that draw would never change. {_DRAW_IN_GRAPH}",
            )
        return graph, f"It changes {name}. {_TRACED} that would not happen in each update. {_KEEP_IN_GRAPH}"
    if not repeats and not any("PyFunc" in op for op in op_types(graph)):
        return graph, (
            "It gives other values for the same inputs, so it keeps something in Python between calls, or "
            f"draws with NumPy. {_TRACED} that would be frozen. {_KEEP_IN_GRAPH} {_DRAW_IN_GRAPH}"
        )
    return graph, None


def _repeats(run: Callable[[int], Any]) -> bool:
    first = run(0)
    run(1)
    return not differ(first, run(0))


def _seeded(run: Callable[[int], Any], seed: int) -> Any:
    with own_settings(seed=0):
        return run(seed)


def op_types(graph: tf.Graph) -> set[str]:
    """Return the kinds of op in a graph and in its loops and branches."""
    found = graph.as_graph_def()
    inner = {node.op for function in found.library.function for node in function.node_def}
    return inner | {node.op for node in found.node}


def _python_state(owner: Any) -> dict[str, Any]:
    """Return the plain values that can be reached from `owner`, by path. A generator's path ends in "()"."""
    _, key, *position = np.random.get_state()  # noqa: NPY002 (it is the user's use that is watched)
    state: dict[str, Any] = {
        "np.random()": (np.asarray(key).tobytes(), position),
        "Python's random()": random.getstate(),
    }
    seen: dict[int, Any] = {}

    def visit(value: Any, path: str) -> None:
        if isinstance(value, _SCALARS):
            state[path] = repr(value)
        elif isinstance(value, np.ndarray):
            state[path] = hash(value.tobytes())
        elif isinstance(value, np.random.Generator):
            state[f"{path}()"] = repr(value.bit_generator.state)
        elif id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, list | deque):
                state[f"the length of {path}"] = sum(isinstance(x, (*_SCALARS, np.ndarray)) for x in value)
            for name, child in _members(value, path):
                visit(child, name)

    visit(owner, "self")
    return state


def _members(value: Any, path: str) -> list[tuple[str, Any]]:
    """List what a container holds or, for an object, its attributes and its class's and module's values."""
    if isinstance(value, Mapping):
        return [(f"{path}[{key!r}]", x) for key, x in value.items()]
    if isinstance(value, list | tuple | deque):
        return [(f"{path}[{i}]", x) for i, x in enumerate(value)]
    kind = type(value)
    is_layer = isinstance(value, keras.layers.Layer)
    if not (is_layer or is_users(kind.__module__) or isinstance(value, learners.Learner)):
        return []

    attributes: dict[str, Any] = {}
    members = []
    for base in (base for base in reversed(kind.__mro__) if is_users(base.__module__)):
        attributes |= {name: x for name, x in vars(base).items() if not name.startswith("__")}
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        members += [
            (name, x) for name, x in module.items() if isinstance(x, (*_SCALARS, np.random.Generator))
        ]
    attributes |= getattr(value, "__dict__", {})
    if is_layer:  # TensorFlow tracks a layer's attributes a second time, under `_self_*`
        own = attributes.keys() - _attributes_of_any_layer()
        attributes = {
            name: x for name, x in attributes.items() if name in own and not name.startswith("_self_")
        }
    return members + [(f"{path}.{name}", x) for name, x in attributes.items()]


@cache
def _attributes_of_any_layer() -> set[str]:
    return set(vars(keras.layers.Layer(name="any")))
