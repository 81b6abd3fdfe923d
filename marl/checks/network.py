"""What the agents' network must do, tried on made-up sequences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from marl.algorithms import method_of
from marl.batch import Tensor, extra_fields, presence_key, select, step_layout
from marl.checks import common, tracing
from marl.checks.report import Checks, Report, run_checks
from marl.config.common import Config
from marl.errors import InputError, RunError
from marl.kernels.backend import choose_backend
from marl.kernels.compiled import Compiled
from marl.networks.team import TeamNetwork
from marl.parts import NETWORKS
from marl.runtime.private import honour_freezing
from marl.runtime.settings import own_settings
from marl.update.updater import tensors
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate

_LENGTHS = (6, 3, 5, 1)
_OF_EACH_AGENT = ("obs", "last_controls")


@dataclass
class Subject:
    """What `check-network` tries. The check `shapes` builds its `network`, and shakes the weights.

    Attributes:
        export: Writes a network's SavedModel and reads it back. It raises a RunError if they differ.
    """

    config: Config
    team: TeamSpec
    export: Callable[[TeamNetwork], Any]
    network: Any = None

    def build(self) -> Any:
        """Make a new instance."""
        return method_of(self.config).agent_network(self.config, self.team)


def check_network(config: Config, team: TeamSpec, export: Callable[[TeamNetwork], Any]) -> Report:
    """Try the network of a resolved config for this team."""
    subject = Subject(config, team, export)
    with own_settings(0):
        # Wrong arguments are bad input, and not a failed check.
        NETWORKS.check_args(NETWORKS.load(config.network), config.network_args)
        if config.network == "default" and type(subject.build()) is not TeamNetwork:
            raise InputError(f"{config.algo} has a network of its own, which check-network cannot try.")
        report = run_checks(CHECKS, subject, "network")
        network = None if report.failed else subject.network.for_export()
    report.facts = {name: getattr(network, name, None) for name in ("communicates", "memory_size", "tied_by")}
    return report


def shapes(subject: Subject) -> str | None:
    """Build the network, which checks its output, and check that it acts in several numbers of envs."""
    network = subject.build()
    subject.network = network
    honour_freezing(network)
    common.shake(network, np.random.default_rng(0))
    for count in (1, 2, 5):
        got = acted(network, sequences(network, lengths=(1,) * count)).shape
        if (got[0], got[2]) != (count, network.n_agents):
            return f"For {count} teams of {network.n_agents} it gives features for {(got[0], got[2])}."
    return tracing.idle_hook(type(network.towers[0].network))


def gradients(subject: Subject) -> str | None:
    """Check that the gradients are finite, and reach each of the network's weights."""
    tape, found, is_finite = _gradients(subject, sequences(subject.network))
    own = {name.partition("network/")[2]: gradient for name, gradient in found.items() if "network/" in name}
    fault = common.stray_variable(tape, subject.network) or common.unreached_weight(own)
    if not fault and not is_finite:
        return "Its outputs or gradients are not finite. Keep logarithms, roots and divisions away from 0."
    return fault


def acting(subject: Subject) -> str | None:
    """Check that stepping matches unrolling whole sequences, and that no Python state changes either."""
    network = subject.network
    batch = sequences(network)

    def run(seed: int) -> Tensor:
        with common.undone(network):
            return unrolled(network, sequences(network, seed), training=True)

    def trace() -> tf.Graph:
        return Compiled(lambda x: {"scores": network.unroll(x, True).scores}, lambda key: 2).trace(batch)

    if fault := tracing.frozen_python(network, run, trace)[1]:
        return fault
    with choose_backend(subject.config.kernels).active():
        learnt = unrolled(network, batch).numpy()
    real = batch["mask"]
    if not np.allclose(acted(network, batch)[real], learnt[real], rtol=1e-3, atol=1e-5):
        return (
            "Step by step it gives other outputs than over whole sequences. Keep state only in GRU or "
            "LSTM, draw random numbers only in training, and do not mix the leading axis."
        )
    return None


def across_envs(network: TeamNetwork) -> str | None:
    """Check that an env's scores do not change with the other envs in the call."""
    if _moves(network, changed=np.s_[1:], watched=np.s_[0]):
        return (
            "One env's outputs depend on the other envs in the batch. Reduce over the agents' axis, which "
            "is -2 in [..., N, F], and never over a leading one."
        )
    return None


def future(network: TeamNetwork) -> str | None:
    """Check that a step's scores do not change with later steps."""
    if _moves(network, changed=np.s_[:, 2:], watched=np.s_[:, :2]):
        return "While learning, a step's outputs depend on later steps. Use GRU or LSTM to look back in time."
    return None


def between_agents(network: TeamNetwork) -> str | None:
    """Check that an agent's scores ignore its teammates' inputs, unless the network communicates."""
    if network.n_agents == 1 or (network.communicates and not network.agentwise):
        return None
    for agent in (0, network.n_agents - 1):
        teammates = np.arange(network.n_agents) != agent
        if _moves(network, changed=np.s_[:, :, teammates], watched=np.s_[:, :, agent]):
            also = " and `agentwise = False`" if network.agentwise else ""
            return (
                "An agent's outputs depend on its teammates' inputs. If that is meant, set "
                f"`communicates = True`{also} in the class. If a Keras RNN is the cause: it takes the agents "
                "for time, so use marl.networks.GRU."
            )
    return None


def from_the_dead(network: TeamNetwork) -> str | None:
    """Check that the live agents' scores do not change with the inputs of an agent that has left."""
    first = np.s_[:, :, 0]
    if network.n_agents > 1 and _moves(network, changed=first, watched=np.s_[:, :, 1:], dead=first):
        return "A dead agent still affects the living. Multiply what it sends by inputs.alive[..., None]."
    return None


def dead_agents(subject: Subject) -> str | None:
    """Check that all stays finite with one agent left and with none, and that the dead affect no one."""
    network = subject.network
    batch = sequences(network)
    alive = batch[presence_key(network.spec)]
    alive[0] = False
    alive[1, :, 1:] = False
    if "obs" in batch:
        batch["obs"] *= alive[..., None]
    if not _gradients(subject, batch)[2] and _gradients(subject, sequences(network))[2]:
        return (
            "Its outputs or gradients are not finite when one agent is left, or none, as at an episode's "
            "end. Divide by tf.maximum(count, 1), and mask with a large number instead of infinity."
        )
    return from_the_dead(network)


def reload(subject: Subject) -> str | None:
    """Check that a new instance with the same weights gives the same scores."""
    batch = sequences(subject.network)
    return common.copy_fault(subject.network, subject.build(), lambda x: unrolled(x, batch), "A new instance")


def export(subject: Subject) -> str | None:
    """Check that a SavedModel gives the same scores."""
    try:
        subject.export(subject.network)
    except RunError as error:
        return str(error)
    return None


CHECKS: Checks = {
    "shapes": (shapes, "features for each agent, in batches of any size"),
    "gradients": (gradients, "finite, and reaching every weight"),
    "acting": (acting, "step by step it computes what it learns from"),
    "envs": (lambda subject: across_envs(subject.network), "no leak across envs"),
    "future": (lambda subject: future(subject.network), "no leak from later steps"),
    "agents": (
        lambda subject: between_agents(subject.network),
        "no leak between agents, unless it communicates",
    ),
    "dead_agents": (dead_agents, "they affect no one, and leave everything finite"),
    "reload": (reload, "saved weights give the same outputs in a new instance"),
    "export": (export, "a SavedModel gives the same outputs without your file"),
}


def sequences(network: TeamNetwork, seed: int = 0, lengths: tuple[int, ...] = _LENGTHS) -> Arrays:
    """Make a batch of random sequences for a network's team."""
    layout = step_layout(network.spec) | extra_fields(network.spec, dict(network.extras))
    return common.trial_batch(network.spec, allocate(layout, 1, 1), lengths, seed)


def unrolled(network: TeamNetwork, batch: Arrays, training: bool = False) -> Tensor:
    """Return the scores `[B, T, N, P]` as an update computes them, with zeros on the padding."""
    scores = network.unroll(tensors(batch), training).scores[:, :-1]
    return tf.where(batch["mask"][..., None, None], scores, 0.0)


def acted(network: TeamNetwork, batch: Arrays) -> np.ndarray:
    """Return the scores `[B, T, N, P]` as acting computes them, one step after another."""
    size, steps = batch["mask"].shape
    team = (size, network.n_agents)
    known = {"memory": np.zeros((*team, network.memory_size), np.float32)}
    known["agent"] = np.indices(team, np.int32)[1]
    scores = []
    for t in range(steps):
        known |= {key: array[:, t] for key, array in batch.items()}
        known["last_reward"] = np.broadcast_to(known["last_reward"][:, None], team)
        inputs = {key: known[key].reshape(-1, *shape) for key, (shape, _) in network.input_layout.items()}
        outputs = {key: x.numpy() for key, x in network.step(tensors(inputs)).items()}
        scores.append(outputs["scores"].reshape(size, -1, outputs["scores"].shape[-1]))
        known["memory"] = outputs.get("next_memory", known["memory"])
    return np.stack(scores, axis=1)


def _moves(network: TeamNetwork, changed: Any, watched: Any, dead: Any = np.s_[:0]) -> bool:
    """Say whether the `watched` scores change with the `changed` inputs. False for a random network."""
    batch = sequences(network)
    batch[presence_key(network.spec)][dead] = False
    before = unrolled(network, batch).numpy()
    altered = {key: array.copy() for key, array in batch.items()}
    for key, array in select(sequences(network, seed=1), *_OF_EACH_AGENT).items():
        altered[key][changed] = array[changed]
    has_moved = common.differ(before[watched], unrolled(network, altered).numpy()[watched])
    return has_moved and not common.differ(before, unrolled(network, batch))


def _gradients(subject: Subject, batch: Arrays) -> tuple[tf.GradientTape, dict[str, Tensor], bool]:
    """Return the tape of a training pass, each weight's gradient, and whether all of it is finite."""
    network = subject.network
    with choose_backend(subject.config.kernels).active(), tf.GradientTape(persistent=True) as tape:
        scores = unrolled(network, batch, training=True)
        total = tf.reduce_sum(tf.square(scores)) + sum(map(tf.reduce_sum, network.losses))
    found = tape.gradient(total, common.trainable(network))
    return tape, found, common.are_finite(scores, *found.values())
