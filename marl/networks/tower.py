"""One group's weights: an encoder, a `Network`, and the last layers that the algorithm needs."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.errors import InputError
from marl.networks.base import Network, NetworkInputs
from marl.networks.encoders import Encoder
from marl.networks.heads import Head
from marl.networks.recurrence import Recurrence
from marl.parts import cause
from marl_envs import Part


class Tower(keras.layers.Layer):
    """Builds a network by calling it on an `example`, refuses a wrong result, and adds the head.

    Args:
        targets: The lists of entities that actions target, in the order of those actions.

    Attributes:
        memory_size: The width of the hidden state of its recurrent layers.
        hidden_size: The width of its features.
        targeted: The lists whose actions are scored from the entities' own features.
    """

    def __init__(
        self,
        encoder: Encoder | None,
        network: Network,
        head: Head,
        targets: list[Part],
        example: NetworkInputs,
    ) -> None:
        super().__init__()
        self.built = True
        self.encoder = encoder
        self.network = network
        for _ in range(1 if network.built else 2):  # Keras may call a layer more than once as it builds it
            recurrence = Recurrence()
            with recurrence.active():
                output = first_call(f"network {network.spec.config.network}", network, example)
        self.memory_size = recurrence.used
        features, second = _checked(output, example, network, head)
        self.hidden_size = features.shape[-1]

        gives_scores = tf.is_tensor(second)
        self.targeted = () if gives_scores else tuple(part for part in targets if part.name in second)
        self._untargeted = 0 if gives_scores else head.outputs - sum(part.shape[0] for part in self.targeted)
        self.head = head.layer(self._untargeted) if self._untargeted else None
        self.target_heads = [head.layer(1) for _ in self.targeted]
        self.outputs(features, second)

    def run(self, inputs: NetworkInputs, training: bool) -> tuple[Tensor, Tensor]:
        """Return the head's outputs `[R, N, P]`, and the features `[R, N, H]` that it read."""
        output = self.network(inputs, training=training)
        features, second = output if isinstance(output, tuple) else (output, {})
        features.set_shape([*inputs.alive.shape, self.hidden_size])
        return self.outputs(features, second), features

    def outputs(self, features: Tensor, second: Tensors | Tensor) -> Tensor:
        """Apply the head. `second` holds the features of targeted entities, or is the scores themselves."""
        if tf.is_tensor(second):
            return second
        untargeted = None if self.head is None else self.head(features)
        pieces = []
        start = skipped = 0
        for part, head in zip(self.targeted, self.target_heads, strict=True):
            stop = (part.first_action or 0) - skipped
            if untargeted is not None and stop > start:
                pieces.append(untargeted[..., start:stop])
            pieces.append(head(second[part.name])[..., 0])
            start = stop
            skipped += part.shape[0]
        if untargeted is not None and start < self._untargeted:
            pieces.append(untargeted[..., start:] if start else untargeted)
        return tf.concat(pieces, axis=-1)


def first_call(what: str, layer: Callable[[Any], Any], inputs: Any) -> Any:
    """Call a network or a critic. If it fails, raise an InputError that names its line."""
    try:
        with warnings.catch_warnings():  # Keras warns of the same failure, with advice that does not apply
            warnings.filterwarnings("ignore", "Layer .* looks like it has unbuilt state")
            return layer(inputs)
    except Exception as error:
        hint = ""
        if isinstance(error, KeyError):
            parts = ", ".join(inputs.parts) or "nothing"
            hint = f". inputs.parts has: {parts}. inputs.extras has: {', '.join(inputs.extras) or 'nothing'}."
        raise InputError(f"The {what} fails when it is called: {cause(error)}{hint}") from error


def shape_fault(x: Any, *wanted: tuple[int, ...]) -> str | None:
    """Say what is wrong with features that should have one of the `wanted` shapes, and an axis more."""
    if not tf.is_tensor(x):
        return f"gives {type(x).__name__}, and no tensor"
    if tuple(x.shape[:-1]) not in wanted or not x.shape[-1]:
        return f"gives shape {list(x.shape)}, where {[*wanted[0], 'F']} is needed".replace("'", "")
    return None if x.dtype == tf.float32 else f"gives {x.dtype.name} values, where float32 is needed"


def _checked(output: Any, inputs: NetworkInputs, network: Network, head: Head) -> tuple[Tensor, Any]:
    name = network.spec.config.network
    features, second = output if isinstance(output, tuple) and len(output) == 2 else (output, {})
    if fault := shape_fault(features, tuple(inputs.alive.shape)):
        raise InputError(f"The network {name} {fault}. Return features [..., N, F] for each of the N agents.")
    if not isinstance(second, dict):
        if shape_fault(second, tuple(inputs.alive.shape)) or second.shape[-1] != head.outputs:
            raise InputError(
                f"The network {name} gives a second result that is neither a dict of the entities' features "
                f"nor scores [..., N, {head.outputs}]. Return the features alone."
            )
        return features, second
    for part, x in second.items():
        if part not in network.spec.targets:
            raise InputError(
                f"The network {name} gives features for '{part}', which no action targets. "
                f"`spec.targets` lists those that one does: {', '.join(network.spec.targets) or 'none'}."
            )
        if fault := shape_fault(x, tuple(inputs.parts[part].shape[:3])):
            raise InputError(f"For '{part}' the network {name} {fault}. Return [..., N, K, F].")
    return features, second
