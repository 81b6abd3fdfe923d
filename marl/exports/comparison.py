"""Hold a loaded export to the network that it was made from."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from marl.algorithms.muzero.config import joint_action_count
from marl.exports.description import STEP, ExportedModel, functions
from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts
from marl_envs.feeds import feed_of
from marl_envs.spec import Arrays, Layout, allocate

if TYPE_CHECKING:
    from marl.networks.team import TeamNetwork

_TOLERANCE = 1e-3  # as a share of an output's largest value, or of 1


def compare(network: TeamNetwork, model: ExportedModel) -> float:
    """The largest difference in scores over random inputs and several batch sizes. A ValueError if they part.

    Actions are compared given the export's own scores, since a near tie may fall either way. The scores of a
    model that is searched are its logits.
    """
    import tensorflow as tf

    rng, largest = np.random.default_rng(0), 0.0
    counts = (1, 2, 4 * network.spec.n_agents + 13)
    for (name, layout), count in itertools.product(functions(network).items(), counts):
        rows = _random_rows(network.spec, layout, count, rng)
        tensors = {key: tf.constant(array) for key, array in rows.items()}
        got, wanted = model.call(name, rows), getattr(network, name)(tensors)
        scores = "scores" if name == STEP else "logits"
        if not np.isfinite(got[scores]).all():
            raise ValueError("its scores are not finite")
        if name == STEP:
            wanted |= network.greedy(tf.constant(got["scores"]), tensors)
        for key, tensor in wanted.items():
            expected = tensor.numpy()
            bound = 0 if key == "actions" else _TOLERANCE * max(1, np.abs(expected).max())
            if got[key].shape != expected.shape or not (np.abs(got[key] - expected) <= bound).all():
                raise ValueError(f"its output '{key}' differs from the trainer's")
        largest = max(largest, float(np.abs(got[scores] - wanted[scores].numpy()).max()))
    return largest


def _random_rows(spec: TeamSpec, layout: Layout, count: int, rng: np.random.Generator) -> Arrays:
    rows = allocate(layout, count)
    for key, array in rows.items():
        if key == "agent":
            array[:] = rng.permutation(count + spec.n_agents)[:count] % spec.n_agents
        elif key == "obs" and (feed := feed_of(spec)):
            array[:] = rng.integers(feed.largest_id + 1, size=array.shape) * (rng.random(array.shape) < 0.6)
        elif key == "action":
            array[:] = rng.integers(joint_action_count(spec), size=count)
        elif key == "last_actions":
            array[:] = rng.integers(-1, spec.action_sizes, array.shape)
            array[0] = -1
        elif key.startswith("obs_image"):
            array[:] = rng.integers(
                spec.obs_images[int(key.removeprefix("obs_image"))].high + 1, size=array.shape
            )
        else:
            values = rng.uniform(-1, 1, array.shape)
            array[:] = values > 0 if array.dtype == bool else values
    if "legal" in rows:
        starts = branch_starts(spec.action_sizes)
        rows["legal"][:, starts] |= ~np.logical_or.reduceat(rows["legal"], starts, axis=1)
    return rows
