"""What a network must do. Each check gives the fault in words, or None."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from marl.api.export import write_policy
from marl.batch import Tensor, step_layout
from marl.checks import leaks
from marl.config.common import Config
from marl.errors import RunError
from marl.kernels.backend import choose_backend
from marl.networks import weights
from marl.networks.probes import random_inputs
from marl.networks.team import TeamNetwork
from marl.ops import without_final
from marl.runners.system import build_network
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

_LENGTHS = np.array([6, 3, 5, 1])
_STEPS = int(_LENGTHS.max())


@dataclass
class Subject:
    """The network under test, whose weights have been shaken."""

    config: Config
    spec: TeamSpec
    network: TeamNetwork = None  # type: ignore[assignment]

    def build(self) -> TeamNetwork:
        """A new instance."""
        network: TeamNetwork = build_network(self.config, self.spec)
        return network

    def batch(self, seed: int = 0) -> Arrays:
        """Random sequences of several lengths, in which every agent is alive."""
        layout = {key: ((_STEPS, *shape), dtype) for key, (shape, dtype) in step_layout(self.spec).items()}
        batch = random_inputs(self.spec, layout, len(_LENGTHS), np.random.default_rng(seed))
        batch["alive"][:], batch["mask"] = True, np.arange(_STEPS) < _LENGTHS[:, None]
        return batch

    def unroll(self, batch: Arrays, training: bool = False) -> Tensor:
        """The scores `[B, T, N, P]` as an update computes them, with zeros on the padding."""
        tensors, backend = tf.nest.map_structure(tf.constant, batch), choose_backend(self.config.kernels)
        with backend.active():
            scores = self.network.unroll(without_final(tensors), training).scores
        return tf.where(batch["mask"][..., None, None], scores, 0.0)

    def gradients(self, batch: Arrays) -> tuple[Tensor, dict[str, Any], list[tf.Variable]]:
        """Scores in training, their gradient for each trained weight, and the variables that they read."""
        trained = {name: v for name, v in weights.named_variables(self.network).items() if v.trainable}
        with tf.GradientTape() as tape:
            scores = self.unroll(batch, training=True)
            total = tf.reduce_sum(tf.square(scores)) + sum(map(tf.reduce_sum, self.network.losses))
        return scores, tape.gradient(total, trained), tape.watched_variables()


def shapes(subject: Subject) -> str | None:
    """Building the network checks its output, and here it gets batches of other sizes."""
    network = subject.network = subject.build()
    weights.honour_freezing(network)
    leaks.shake(network)
    inputs = leaks.team_inputs(network, 0)
    for count in (1, 2, 5):
        got = leaks.scores(network, {key: array[:count] for key, array in inputs.items()}).shape[:2]
        if got != (count, network.n_agents):
            return f"For {count} teams of {network.n_agents} it gives features for {got}."
    return None


def gradients(subject: Subject) -> str | None:
    scores, found, read = subject.gradients(subject.batch())
    own = {id(variable) for variable in weights.named_variables(subject.network).values()}
    for variable in (variable for variable in read if id(variable) not in own):
        return f"It uses the variable {variable.name}, which is no attribute of it. Assign it to self."
    for name, gradient in found.items():
        if gradient is None and not name.startswith("inputs/"):
            short = name.partition("network/")[2] or name
            return f"No gradient reaches the weight {short}. Use it, or remove it."
    if not _finite(scores, found):
        return "Its outputs or gradients are not finite. Keep logarithms, roots and divisions away from 0."
    return None


def acting(subject: Subject) -> str | None:
    network, batch = subject.network, subject.batch()
    learnt, memory = subject.unroll(batch).numpy(), subject.network.memory_size
    shape = (len(_LENGTHS), network.n_agents)
    inputs = {"memory": np.zeros((*shape, memory), np.float32), "agent": np.indices(shape, np.int32)[1]}
    for t in range(_STEPS):
        inputs |= {key: array[:, t] for key, array in batch.items()}
        inputs["last_reward"] = np.broadcast_to(inputs["last_reward"][:, None], shape)
        outputs = network.step({key: tf.constant(inputs[key]) for key in network.input_layout})
        real = batch["mask"][:, t]
        if not np.allclose(outputs["scores"].numpy()[real], learnt[real, t], rtol=1e-3, atol=1e-5):
            return (
                "Step by step it gives other outputs than over whole sequences. Keep state only in GRU or "
                "LSTM, draw random numbers only in training, and do not mix the leading axis."
            )
        inputs["memory"] = outputs.get("next_memory")
    return None


def future(subject: Subject) -> str | None:
    batch, other = subject.batch(0), subject.batch(1)
    before = subject.unroll(batch)
    if leaks.differ(before, subject.unroll(batch)):  # it is random, which `acting` reports
        return None
    for key in batch:
        batch[key][:, 2:] = other[key][:, 2:]
    if leaks.differ(before[:, :2], subject.unroll(batch)[:, :2]):
        return "While learning, a step's outputs depend on later steps. Use GRU or LSTM to look back in time."
    return None


def dead_agents(subject: Subject) -> str | None:
    batch = subject.batch()
    batch["alive"][0], batch["alive"][1, :, 1:] = False, False
    for key in batch.keys() & {"obs"}:
        batch[key] *= batch["alive"][..., None]
    if not _finite(*subject.gradients(batch)[:2]) and _finite(*subject.gradients(subject.batch())[:2]):
        return (
            "Its outputs or gradients are not finite when one agent is left, or none, as at an episode's "
            "end. Divide by tf.maximum(count, 1), and mask with a large number instead of infinity."
        )
    return leaks.from_the_dead(subject.network)


def reload(subject: Subject) -> str | None:
    other, inputs = subject.build(), leaks.team_inputs(subject.network, 0)
    weights.load(weights.named_variables(other), weights.read(weights.named_variables(subject.network)), "it")
    if leaks.differ(leaks.scores(subject.network, inputs), leaks.scores(other, inputs)):
        return (
            "A new instance gives other outputs with the same weights. Keep a random constant in a variable, "
            "as with add_weight(trainable=False)."
        )
    return None


def export(subject: Subject, kind: str = "savedmodel") -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            write_policy(subject.config, subject.network, kind, Path(folder))
        except RunError as error:
            return str(error)
    return None


def _finite(scores: Tensor, gradients: dict[str, Any]) -> bool:
    arrays = (tf.convert_to_tensor(x) for x in (scores, *gradients.values()) if x is not None)
    return all(np.isfinite(array).all() for array in arrays)


# Each check, and what its passing shows.
CHECKS: dict[str, tuple[Callable[[Subject], str | None], str]] = {
    "shapes": (shapes, "features for each agent, in batches of any size"),
    "gradients": (gradients, "finite, and reaching every weight"),
    "acting": (acting, "step by step it computes what it learns from"),
    "envs": (lambda subject: leaks.across_envs(subject.network), "no leak across envs"),
    "future": (future, "no leak from later steps"),
    "agents": (
        lambda subject: leaks.between_agents(subject.network),
        "no leak between agents, unless it communicates",
    ),
    "dead_agents": (dead_agents, "they affect no one, and leave everything finite"),
    "reload": (reload, "saved weights give the same outputs in a new instance"),
    "export": (export, "a SavedModel gives the same outputs without your file"),
}
