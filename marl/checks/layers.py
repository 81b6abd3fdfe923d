"""Make sure, before training, that the update can handle a user's layers."""

from __future__ import annotations

import logging
import re

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.errors import InputError, one_line
from marl.kernels.backend import XLA, Backend
from marl.networks import weights
from marl.update.gradients import total_loss
from marl.update.updater import Updater, example_batch, tensors, unsplit

log = logging.getLogger("marl")


_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")
# Our encoders of what a user's part is offered, and deviations that an objective may leave as they are.
_NEED_NOT_BE_READ = "state/|critic/(state|encoder)/|agent/towers/\\d+/encoder/|agent/log_std/"


def adapt_to_own_code(updater: Updater) -> None:
    """Refuse layers that would train wrongly, and fall back to a form of the update that the others allow."""
    config = updater.state.config
    example = tensors(example_batch(updater.learner))
    own = " or ".join(config.own_code)
    with updater.state.backend.active():
        _check_variables(updater, example)
    if updater.eager:
        return
    try:
        updater.state.written = _written_variables(updater, example)
        if updater.state.written:  # two passes at once would race, and padding would enter the statistics
            if not updater.state.backend.skips_padding and config.kernels != "auto":
                log.warning(
                    f"`kernels: {config.kernels}` gives way to `fused`: a layer keeps state, as batch norm "
                    "does, and must not see padding."
                )
            updater.state.backend = unsplit(updater.state.backend)
        if isinstance(updater.state.backend, XLA):
            _try_xla(updater, example, own)
        graph = updater.compiled(updater.update_graph).trace(
            example | updater.moment(0) | {"rates": np.zeros(1, np.float32)}
        )
    except Exception as error:
        log.warning(
            f"{own} cannot be compiled, so updates run eagerly and several times slower. Use "
            f"TensorFlow ops in its call, and tf.shape for its leading axes. {one_line(error)}"
        )
        updater.state.backend, updater.eager = unsplit(updater.state.backend), True
        return
    if _draws_unsaved_numbers(graph):
        log.warning(
            f"{own} draws random numbers from a stream that no checkpoint can hold, so this run "
            "may not repeat or resume exactly. Use keras.layers.Dropout, or keras.random with a "
            "SeedGenerator that is an attribute of the layer."
        )


def _check_variables(updater: Updater, example: Tensors) -> None:
    """Refuse a loss that uses a variable which no layer owns, or that never reaches one that is trained."""
    with tf.GradientTape() as tape:
        total = total_loss(updater.state, example)
    known = {id(variable) for variable in updater.state.variables.values()}
    for name, variable in weights.named_variables(vars(updater.learner)).items():
        if id(variable) not in known:
            raise InputError(
                f"Your learner's attribute {name.partition('/')[0]} holds a variable, which would be neither "
                "trained nor saved. Return its layer from extra_networks, and read it from self.networks."
            )
    for variable in tape.watched_variables():
        if id(variable) not in known:
            raise InputError(
                f"Your layer uses the variable {variable.name}, which is no attribute of it, and so would "
                "be neither trained nor saved. Create it in __init__ or build, and assign it to self."
            )
    trained = {name: variable for name, variable in updater.state.weights.items() if variable.trainable}
    for name, gradient in tape.gradient(total, trained).items():
        if gradient is None and not re.match(_NEED_NOT_BE_READ, name):
            raise InputError(
                f"No gradient reaches the weight {name}. Use it, remove it or make it not trainable."
            )


def _written_variables(updater: Updater, example: Tensors) -> weights.Variables:
    """The weights that a forward pass does more to than read, as batch norm and dropout do."""
    with updater.state.backend.active():
        graph = (
            tf.function(lambda: total_loss(updater.state, example), autograph=False)
            .get_concrete_function()
            .graph
        )
    written = {
        id(handle)
        for handle, inner in graph.captures
        if any(op.type not in _READS for op in inner.consumers())
    }
    return {
        name: v for name, v in updater.state.weights.items() if not v.trainable and id(v.handle) in written
    }


def _try_xla(updater: Updater, example: Tensors, own: str) -> None:
    try:
        tf.function(
            lambda batch: total_loss(updater.state, batch), jit_compile=True, autograph=False
        ).experimental_get_compiler_ir(example)("hlo")
    except Exception as error:
        log.warning(f"XLA cannot compile {own}, so `kernels` is `plain`. {one_line(error)}")
        updater.state.backend = Backend(updater.state.backend.splits)


def _draws_unsaved_numbers(graph: tf.Graph) -> bool:
    """Whether a graph has a random op that keeps its own state, as those of `tf.random` do."""
    found = graph.as_graph_def()
    nodes = [*found.node, *(node for function in found.library.function for node in function.node_def)]
    return any(node.op.startswith(("Random", "TruncatedNormal", "Multinomial")) for node in nodes)
