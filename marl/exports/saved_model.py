"""A TensorFlow SavedModel with a signature for each function, and its description as `policy.json`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.errors import RunError
from marl.exports.description import (
    STEP,
    Damaged,
    Description,
    ExportedModel,
    parse,
)
from marl.files import write_json
from marl.runtime import start_tensorflow
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork

DESCRIPTION = "policy.json"


def write(network: AgentNetwork, description: Description, path: Path) -> None:
    import tensorflow as tf

    from marl.networks.weights import named_variables

    signatures = {
        _signature_name(name): tf.function(_by_keywords(f.call), autograph=False).get_concrete_function(
            **{
                key: tf.TensorSpec(f.shape(key, shape), dtype, key)
                for key, (shape, dtype) in f.inputs.items()
            }
        )
        for name, f in network.functions().items()
    }
    if any("PyFunc" in op.type for function in signatures.values() for op in function.graph.get_operations()):
        raise RunError(
            "The network calls Python, as tf.numpy_function does, and an export cannot hold that. "
            "Build your layers from TensorFlow ops alone."
        )
    holder = tf.Module()
    holder.weights = list(named_variables(network).values())
    try:
        with _quiet():
            tf.saved_model.save(holder, str(path), signatures)
    except tf.errors.OpError as error:
        raise RunError(f"Cannot write the SavedModel: {error.message}. Free some disk space.") from None
    write_json(path / DESCRIPTION, description)


def load(path: Path) -> ExportedModel:
    if not (path / DESCRIPTION).is_file():
        raise Damaged(path, f"it has no {DESCRIPTION}")
    description = parse((path / DESCRIPTION).read_bytes(), path)
    start_tensorflow()
    import tensorflow as tf

    try:
        with _quiet():
            loaded = tf.saved_model.load(str(path))
    except Exception as error:  # protobuf, the variables' checksums and missing files all differ
        raise Damaged(path, error) from None

    def run(name: str, inputs: Arrays) -> Arrays:
        outputs = loaded.signatures[_signature_name(name)](
            **{key: tf.constant(x) for key, x in inputs.items()}
        )
        return {key: value.numpy() for key, value in outputs.items()}

    return ExportedModel(description, run)


def _by_keywords(call: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda **inputs: call(inputs)


def _signature_name(function: str) -> str:
    return "serving_default" if function == STEP else function


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop TensorFlow's remarks on gradients and names, which have no bearing on acting."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
