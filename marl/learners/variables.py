"""Make sure, before training, that the variables of a user's layers will be handled."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import Tensor
from marl.errors import InputError
from marl.networks.weights import Variables


def check_training(loss: Callable[[], Tensor], trained: Variables, owned: Variables) -> None:
    """Refuse a loss that uses a variable which no layer owns, or that never reaches one that is trained."""
    with tf.GradientTape() as tape:
        total = loss()
    known = {id(variable) for variable in owned.values()}
    for variable in tape.watched_variables():
        if id(variable) not in known:
            raise InputError(
                f"Your layer uses the variable {variable.name}, which is no attribute of it, and so would "
                "be neither trained nor saved. Create it in __init__ or build, and assign it to self."
            )
    for name, gradient in zip(trained, tape.gradient(total, list(trained.values())), strict=True):
        if gradient is None and not name.startswith("state/"):  # a mixer need not read the state
            raise InputError(
                f"No gradient reaches the weight {name}. Use it, remove it or make it not trainable."
            )


def written_variables(variables: Variables) -> Variables:
    """Those that a forward pass may write to, as batch norm and dropout do. Two passes at once would race."""
    untrained = {name: variable for name, variable in variables.items() if not variable.trainable}
    return {name: v for name, v in untrained.items() if "moments/" not in name and "id_table/" not in name}


def draws_unsaved_numbers(graph: tf.Graph) -> bool:
    """Whether a graph has a random op that keeps its own state, as those of `tf.random` do."""
    found = graph.as_graph_def()
    nodes = [*found.node, *(node for function in found.library.function for node in function.node_def)]
    return any(node.op.startswith(("Random", "TruncatedNormal", "Multinomial")) for node in nodes)
