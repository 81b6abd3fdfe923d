"""A user's network with the last layers that the algorithm needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.errors import InputError
from marl.networks.custom.public import NetworkInputs, NetworkSpec
from marl.networks.custom.recurrence import Recurrence
from marl.networks.heads import Head
from marl.parts import NETWORKS, cause
from marl_envs import Part


class CustomTower(keras.layers.Layer):
    """The weights of one group of agents. They are run over the whole team, so that messages can be read.

    Attributes:
        memory_size: The width of the hidden state of its recurrent layers.
        targeted: The lists of entities whose actions are scored from the entities' own features.
    """

    def __init__(self, spec: NetworkSpec, head: Head, targets: list[Part], example: NetworkInputs) -> None:
        super().__init__()
        self.built, name = True, spec.config.network
        self.network = NETWORKS.build(name, spec, spec.config.network_args)
        for _ in range(2):  # Keras may call a layer more than once while it builds it
            recurrence = Recurrence()
            with recurrence.active():
                output = first_call(f"network {name}", self.network, lambda: self.network(example))
        self.memory_size = recurrence.used
        features, of_entities = _checked(output, example, spec)
        self.targeted = tuple(part for part in targets if part.name in of_entities)
        self.hidden_size = features.shape[-1]
        self._others = head.outputs - sum(part.shape[0] for part in self.targeted)
        self.head = head.layer(self._others) if self._others else None
        self.target_heads = [head.layer(1) for _ in self.targeted]
        self._outputs(features, of_entities)

    def run(self, inputs: NetworkInputs, training: bool) -> tuple[Tensor, Tensor]:
        """The head's outputs `[R, N, P]`, and the features `[R, N, H]` that it read."""
        output = self.network(inputs, training=training)
        features, of_entities = output if isinstance(output, tuple) else (output, {})
        features = tf.ensure_shape(features, [*inputs.alive.shape, self.hidden_size])
        return self._outputs(features, of_entities), features

    def _outputs(self, features: Tensor, of_entities: Tensors) -> Tensor:
        others = features[..., :0] if self.head is None else self.head(features)
        pieces, start, skipped = [], 0, 0
        for part, head in zip(self.targeted, self.target_heads, strict=True):
            stop = (part.first_action or 0) - skipped
            pieces += [others[..., start:stop]] if stop > start else []
            pieces.append(head(of_entities[part.name])[..., 0])
            start, skipped = stop, skipped + part.shape[0]
        pieces += [others[..., start:] if start else others] if start < self._others else []
        return tf.concat(pieces, axis=-1)


def first_call(what: str, layer: Any, call: Callable[[], Any]) -> Any:
    """The result of `call`, or an InputError that names the line of the user's `layer` that failed."""
    try:
        return call()
    except Exception as error:
        raise InputError(f"The {what} fails when it is called: {cause(error, type(layer))}") from error


def shape_fault(x: Any, *wanted: tuple[int, ...]) -> str | None:
    """What is wrong with features that should have one of the `wanted` shapes, and an axis more."""
    if not tf.is_tensor(x):
        return f"gives {type(x).__name__}, and no tensor"
    if tuple(x.shape[:-1]) not in wanted or not x.shape[-1]:
        return f"gives shape {list(x.shape)}, where {[*wanted[0], 'F']} is needed".replace("'", "")
    return None if x.dtype == tf.float32 else f"gives {x.dtype.name} values, where float32 is needed"


def _checked(output: Any, inputs: NetworkInputs, spec: NetworkSpec) -> tuple[Tensor, Tensors]:
    is_pair = isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], dict)
    features, of_entities = output if is_pair else (output, {})
    name = spec.config.network
    if fault := shape_fault(features, tuple(inputs.alive.shape)):
        raise InputError(f"The network {name} {fault}. Return features [..., N, F] for each of the N agents.")
    for part, x in of_entities.items():
        if part not in spec.targets:
            raise InputError(
                f"The network {name} gives features for '{part}', which no action targets. "
                f"`spec.targets` lists those that one does: {', '.join(spec.targets) or 'none'}."
            )
        if fault := shape_fault(x, tuple(inputs.parts[part].shape[:3])):
            raise InputError(f"For '{part}' the network {name} {fault}. Return [..., N, K, F].")
    return features, of_entities
