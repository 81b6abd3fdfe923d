"""Build a learner's state, compile its update, and call that on NumPy batches."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import tensorflow as tf

from marl.batch import PER_SEQUENCE, Batch, Tensors, blank
from marl.data.sources import source_fields
from marl.errors import InputError, NotFinite
from marl.kernels.backend import XLA, Backend, Fused, choose_backend
from marl.kernels.compiled import Compiled
from marl.learners.base import Learner
from marl.learners.loss import as_loss
from marl.networks import scope, weights
from marl.networks.groups import sizes
from marl.parts import naming
from marl.runtime.settings import own_settings
from marl.streams import stream
from marl.update import step
from marl.update.gradients import Moment, prepare, total_loss, weighted
from marl.update.metrics import FIRST_FAULT, finite_metrics
from marl.update.state import LearnerState
from marl_envs.fields import CHARGE, INFO
from marl_envs.spec import Arrays, allocate

_STATISTICS_READ = (
    "obs",
    "state",
    "alive",
    "acting",
    "reward",
    "own_reward",
    "own_truncated",
    "terminated",
    "mask",
    "start_step",
)


class Updater:
    """Applies gradient updates to a learner's networks.

    Args:
        check: Is called in place of the first pass of the loss, which creates the weights.

    Attributes:
        seed: Seeds the updates' random numbers. It is an input of the graph, so one trace serves any seed.
        eager: Whether updates run op by op. Otherwise each function is traced once, for all sizes of batch.
    """

    def __init__(self, learner: Learner, check: Callable[[LearnerState], None] | None = None) -> None:
        config = learner.config
        self.learner = learner
        self.seed = config.seed
        self.eager = config.eager
        self._own_code = config.own_code
        self.state = LearnerState(learner, _backend_for(learner))
        with self.state.backend.active():
            if check:
                check(self.state)
            else:
                total_loss(self.state, tensors(example_batch(learner)))
        self.state.adopt_weights()
        self._new_weights = lru_cache(1)(self._draw_weights)  # a reset often takes several networks
        learner.reinitialiser = self.reinitialise
        self.compile()

    def compile(self) -> None:
        """Set up the functions for the state's backend and for `eager`. They are traced when first called."""
        self._update = cache(lambda size: self.compiled(partial(self.update_graph, size=size)))
        self._observe = self.compiled(self._observe_graph, single=True)
        self._step_losses = self.compiled(self._step_losses_graph)

    def update(
        self, batch: Arrays, rates: list[float], progress: float
    ) -> tuple[dict[str, float], np.ndarray]:
        """Make one update for each learning rate. Give the mean metrics, and each sequence's error."""
        config = self.learner.config
        is_fresh = config.epoch_plan is not None
        size = len(batch["mask"]) // len(rates)
        if not self.state.iterations.numpy():
            self.observe_first(batch)
        inputs = batch | self.moment(progress) | {"rates": np.array(rates, np.float32)}
        with naming(config.own_code, "while learning"):
            try:
                outputs = self._update(self._fixed_size(batch, size))(inputs)
            except tf.errors.CancelledError:
                # One shard failed, and that cancelled another. On one thread, the cause comes first.
                self.compiled(self.update_graph, single=True)(inputs)
                raise
        errors = outputs.pop("errors")
        first_fault = int(outputs.pop(FIRST_FAULT))
        try:
            metrics = finite_metrics(outputs, self._own_code)
        except NotFinite as error:
            own = slice(None) if is_fresh else slice(first_fault * size, (first_fault + 1) * size)
            error.batch = {key: array[own] for key, array in batch.items()}
            raise
        if not (errors >= 0).all() or not np.isfinite(errors).all():
            raise NotFinite(
                f"The learner gives replay a priority of {errors.min()} to {errors.max()}. Priorities must "
                "be finite and at least 0: take tf.abs, or tf.exp of a standardised number."
            )
        if is_fresh:
            self.observe(batch)  # last, so that the update saw inputs scaled as they were while acting
        return metrics, errors

    def observe(self, experience: Arrays) -> None:
        """Add experience to the statistics of the inputs and, on its way into replay, of the rewards."""
        self._observe(for_statistics(experience))

    def observe_first(self, batch: Arrays) -> None:
        """Give the networks statistics before the first update, which would otherwise see raw units."""
        if self.learner.config.epoch_plan:
            self.observe(batch)

    def step_losses(self, batch: Arrays, progress: float) -> np.ndarray:
        """Give the loss at each step that `update` would learn from, sequence by sequence."""
        return self._step_losses(batch | self.moment(progress))["losses"][batch["weight"] > 0]

    def start_from(self, arrays: Arrays, source: str, whole: bool = True) -> None:
        """Put weights into the online and target networks. They must be all there are, if `whole`."""
        own = {name: v for name, v in self.state.weights.items() if whole or name in arrays}
        weights.load(own, arrays, source)
        weights.copy(self.state.weights, self.state.target_weights)

    def moment(self, progress: float) -> Arrays:
        """Give the inputs of the graph that `take_moment` reads."""
        return {"seed": np.array(self.seed, np.int64), "progress": np.array(progress, np.float32)}

    def take_moment(self, inputs: Tensors) -> Moment:
        """Take the seed and the progress out of a graph's inputs, and tell the networks the progress."""
        moment = Moment(inputs.pop("seed"), inputs.pop("progress"))
        for network in self.learner.networks.values():
            if hasattr(network, "set_progress"):
                network.set_progress(moment.progress)
        return moment

    def compiled(self, function: Callable[[Tensors], Tensors | None], single: bool = False) -> Compiled:
        """Wrap a function of a batch so that it runs on the state's backend; with `single`, on one thread."""
        backend = self.state.backend.outer

        def on_backend(inputs: Tensors) -> Tensors:
            with backend.active():
                return function(dict(inputs)) or {}

        return Compiled(on_backend, _free_axes, single or self.state.backend.splits == 1, self.eager)

    def update_graph(self, inputs: Tensors, size: int | None = None) -> Tensors:
        """Do `update` on tensors. Stating the minibatches' `size` saves small updates many ops."""
        moment = self.take_moment(inputs)
        rates = inputs.pop("rates")
        if self.learner.config.epoch_plan:
            metrics, errors = step.learn_from_rollouts(self.state, inputs, rates, moment, size)
        else:
            shares = [tf.size(rates), size or -1]
            batches = {key: tf.reshape(x, [*shares, *sizes(x)[1:]]) for key, x in inputs.items()}
            metrics, errors = step.learn_from_replay(self.state, batches, rates, moment)
        return metrics | {"errors": errors}

    def reinitialise(self, name: str, keep: float) -> None:
        """Do `Learner.reinitialise`. The new weights follow from the seed and the count of updates."""
        state = self.state
        if name not in self.learner.networks or not 0 <= keep <= 1:
            raise InputError(
                f"reinitialise({name!r}, keep={keep}) needs a `keep` from 0 to 1, and one of the networks: "
                f"{', '.join(self.learner.networks)}."
            )
        count = int(state.iterations.numpy())
        fresh = self._new_weights(int(stream(self.seed, "reinitialise", count).integers(2**31)))
        own = {key: v for key, v in state.weights.items() if key.partition("/")[0] == name and v.trainable}
        for key in own:
            for variable in (side[key] for side in (state.weights, state.target_weights) if key in side):
                variable.assign(keep * variable + (1 - keep) * fresh[key])
        for optimizer in state.optimizers.values():
            if own.keys() & optimizer.trained.keys():
                optimizer.clear(own)

    def _draw_weights(self, seed: int) -> Arrays:
        """Build the learner's networks anew, and give their initial weights."""
        with own_settings(seed, stateful_ops=False):
            other = LearnerState(copy.copy(self.learner), unsplit(self.state.backend))
            with other.backend.active():
                total_loss(other, tensors(example_batch(other.learner)))
        fresh = weights.named_variables(other.learner.networks)
        for name in (name for name, variable in fresh.items() if variable is self.state.weights.get(name)):
            raise InputError(
                f"reinitialise cannot draw {name} anew, since the learner makes that layer only once. "
                "Make it inside extra_networks, and not in __init__."
            )
        return weights.read(fresh)

    def _fixed_size(self, batch: Arrays, size: int) -> int | None:
        """Give the size of a minibatch of single steps or transitions, whose shapes are then all fixed."""
        config = self.learner.config
        plan = config.epoch_plan
        if not plan:
            return size if config.on_transitions else None
        fits = plan.by_step and batch["mask"].sum() <= config.round_steps
        return math.ceil(config.round_steps / plan.minibatches) if fits else None

    def _observe_graph(self, batch: Tensors) -> None:
        if not self.learner.config.epoch_plan:
            self.learner.reward_scaling.observe(batch)
        step.observe_inputs(self.state, batch)

    def _step_losses_graph(self, inputs: Tensors) -> Tensors:
        """Give each step's loss, as the gradient of the total, which is linear in the steps' weights."""
        moment = Moment(inputs.pop("seed"), inputs.pop("progress"))
        before = {name: tf.identity(variable) for name, variable in self.state.written.items()}
        prepared, _ = prepare(self.learner, inputs, moment, 0)
        batch = weighted(self.learner.samples(prepared, self.learner.loss)[0][0])
        with scope.opened(moment.progress):
            loss = as_loss(self.learner.loss(Batch(batch | {"seed": tf.zeros(2, tf.int64)})))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(batch["weight"])
            total = loss.means(batch)["loss"]
        weights.copy(before, self.state.written)
        return {"losses": tape.gradient(total, batch["weight"])}


def for_statistics(batch: Arrays) -> Arrays:
    """Select what the running statistics read of a batch."""
    return {key: x for key, x in batch.items() if key in _STATISTICS_READ or key.startswith((INFO, CHARGE))}


def example_batch(learner: Learner, size: int = 2, steps: int = 2) -> Arrays:
    """Make a small batch with the arrays that a learner is given."""
    config = learner.config
    team = learner.spec.team
    layout = source_fields(config, team, learner.actor)
    batch = blank(allocate(layout, 1, 1), size, steps)
    for key in batch.keys() & {"mask", "legal", "alive", "acting"}:
        batch[key][:] = True
    if memory_size := learner.networks["agent"].memory_size:
        batch["memory"] = np.zeros((size, team.n_agents, memory_size), np.float32)
    batch["weight"] = np.ones((size, steps), np.float32)
    if not config.epoch_plan:
        batch["importance"] = np.ones(size, np.float32)
    return learner.example(batch)


def tensors(batch: Arrays) -> Tensors:
    """Turn a batch's arrays into constants."""
    return {key: tf.constant(array) for key, array in batch.items()}


def unsplit(backend: Backend) -> Backend:
    """Give the nearest backend that skips padding, and takes a batch in one shard."""
    return type(backend)() if backend.skips_padding else Fused()


def _backend_for(learner: Learner) -> Backend:
    config = learner.config
    longest = config.longest_sequence(learner.spec.team)
    backend = choose_backend(config.kernels, config.batch_splits or 1, longest)
    if not config.eager:
        return backend
    return unsplit(backend) if isinstance(backend, XLA) else replace(backend, splits=1)  # a shard is traced


def _free_axes(key: str) -> int:
    return 1 if key.rpartition(":")[2] in PER_SEQUENCE else 2
