"""Compare a loaded export with the network that it was made from."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from marl.exports.description import ExportedModel
from marl.networks.probes import random_inputs

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork

_TOLERANCE = 1e-3  # as a share of an output's largest value, or of 1


def compare(network: AgentNetwork, model: ExportedModel) -> float:
    """Return the largest difference in outputs over random inputs of several sizes.

    Raise a ValueError if the export's outputs are not finite, or differ by more than the tolerance.
    Actions are compared given the export's own scores, since a near tie may fall either way.
    """
    import tensorflow as tf

    rng = np.random.default_rng(0)
    largest = 0.0
    counts = (1, 2, 4 * network.spec.n_agents + 13)
    for (name, function), count in itertools.product(network.functions().items(), counts):
        inputs = random_inputs(network.spec, function.inputs, count, rng)
        network.make_valid(inputs, rng)
        tensors = tf.nest.map_structure(tf.constant, inputs)
        got = model.call(name, inputs)
        if not all(np.isfinite(array).all() for array in got.values()):
            raise ValueError("its scores are not finite")
        wanted = function.call(tensors)
        wanted = wanted | network.decide(tensors, tf.nest.map_structure(tf.constant, got))
        for key, tensor in wanted.items():
            expected = tensor.numpy()
            bound = 0 if key == "actions" else _TOLERANCE * max(1, np.abs(expected).max())
            if got[key].shape != expected.shape or not (np.abs(got[key] - expected) <= bound).all():
                raise ValueError(f"its output '{key}' differs from the trainer's")
            largest = max(largest, float(np.abs(got[key] - expected).max()))
    return largest
