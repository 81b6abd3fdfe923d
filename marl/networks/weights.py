"""Find a layer's variables under names that are the same in every process, and load them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl.errors import InputError

Variables = dict[str, tf.Variable]


def named_variables(root: Any) -> Variables:
    """Collect every variable under layers, lists and dicts, named by the attributes that lead to it.

    Keras overlooks a bare `tf.Variable` and numbers its layers by the order of their creation, so its
    own lists and names do not serve.
    """
    found: Variables = {}
    seen: dict[int, Any] = {}

    def visit(value: Any, path: str) -> None:
        if isinstance(value, keras.Variable):
            value = value.value
        if id(value) in seen:
            return
        seen[id(value)] = value
        if isinstance(value, tf.Variable):
            found[path[1:] if path[1:] not in found else f"{path[1:]}_{len(found)}"] = value
        else:
            for name, child in _children(value):
                visit(child, f"{path}/{name}")

    visit(root, "")
    return found


def _children(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if not isinstance(value, keras.layers.Layer | tf.Module):
        return []
    children = [(name, child) for name, child in vars(value).items() if not name.startswith("_")]
    if isinstance(value, keras.Model):
        children.append(("layers", value.layers))
    if isinstance(value, keras.layers.Layer):
        for i, variable in enumerate(value.variables):
            is_unnamed = re.fullmatch(r"variable(_\d+)?", variable.name)
            children.append((f"weight{i}" if is_unnamed else variable.name, variable))
    return children + [(name, child) for name, child in vars(value).items() if name.startswith("_")]


def constraints(layers: Mapping[str, Any], variables: Variables) -> dict[str, Callable[[Any], Any]]:
    """Return the Keras constraint of each of the layers' `variables` that has one, by the variable's name."""
    trained = [weight for layer in layers.values() for weight in layer.trainable_weights]
    found = {id(weight.value): weight.constraint for weight in trained if weight.constraint is not None}
    return {name: found[id(variable)] for name, variable in variables.items() if id(variable) in found}


def read(variables: Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def load(variables: Variables, arrays: Mapping[str, np.ndarray], source: str) -> None:
    """Assign all of `arrays`, or raise and assign none."""
    problems = [f"'{name}' is missing" for name in variables if name not in arrays]
    problems += [f"'{name}' has no place here" for name in arrays if name not in variables]
    problems += [
        f"'{name}' has shape {np.shape(arrays[name])} where {tuple(variable.shape)} is needed"
        for name, variable in variables.items()
        if name in arrays and np.shape(arrays[name]) != tuple(variable.shape)
    ]
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise InputError(
            f"The weights in {source} do not fit: {'; '.join(problems[:3])}{more}. "
            "Use the env and the network settings that they were trained with."
        )
    values = {name: np.asarray(arrays[name], v.dtype.as_numpy_dtype) for name, v in variables.items()}
    for name, variable in variables.items():
        variable.assign(values[name])


def copy(source: Variables, into: Variables, tau: float = 1.0) -> None:
    """Move `into` a share `tau` of the way to `source`. What is not trained is always copied whole."""
    for name, variable in into.items():
        if tau == 1 or not variable.trainable:
            variable.assign(source[name], read_value=False)
        else:
            variable.assign_add(tau * (source[name] - variable), read_value=False)
