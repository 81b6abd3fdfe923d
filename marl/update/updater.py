"""Build a learner's state, compile its update, and call that on NumPy batches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import tensorflow as tf

from marl.batch import PER_SEQUENCE, Batch, Tensors, blank
from marl.data.sources import source_fields
from marl.errors import NotFinite
from marl.kernels.backend import XLA, Backend, Fused, choose_backend
from marl.kernels.compiled import Compiled
from marl.learners.base import Learner
from marl.learners.loss import as_loss
from marl.networks import scope, weights
from marl.networks.groups import sizes
from marl.parts import naming
from marl.update import step
from marl.update.gradients import Moment, prepare, total_loss, weighted
from marl.update.metrics import FIRST_FAULT, finite_metrics
from marl.update.state import LearnerState
from marl_envs.spec import Arrays, allocate

# What the running statistics read of a batch.
STATISTICS_READ = (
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
        update = self._update(size if config.on_transitions else None)
        with naming(config.own_code, "while learning"):
            outputs = update(batch | self.moment(progress) | {"rates": np.array(rates, np.float32)})
        errors = outputs.pop("errors")
        first_fault = int(outputs.pop(FIRST_FAULT))
        try:
            metrics = finite_metrics(outputs, self._own_code)
        except NotFinite as error:
            own = slice(None) if is_fresh else slice(first_fault * size, (first_fault + 1) * size)
            error.batch = {key: array[own] for key, array in batch.items()}
            raise
        if is_fresh:
            self.observe(batch)  # last, so that the update saw inputs scaled as they were while acting
        return metrics, errors

    def observe(self, experience: Arrays) -> None:
        """Add experience to the statistics of the inputs and, on its way into replay, of the rewards."""
        self._observe({key: experience[key] for key in STATISTICS_READ if key in experience})

    def observe_first(self, batch: Arrays) -> None:
        """Give all the networks statistics before the first update, which would otherwise see raw units."""
        if self.learner.config.epoch_plan:
            self.observe(batch)
        weights.copy(self.state.weights, self.state.target_weights, tau=0.0)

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
        """Do `update` on tensors. Stating the `size` of replay's batches saves small updates many ops."""
        moment = self.take_moment(inputs)
        rates = inputs.pop("rates")
        if self.learner.config.epoch_plan:
            metrics, errors = step.learn_from_rollouts(self.state, inputs, rates, moment)
        else:
            shares = [tf.size(rates), size or -1]
            batches = {key: tf.reshape(x, [*shares, *sizes(x)[1:]]) for key, x in inputs.items()}
            metrics, errors = step.learn_from_replay(self.state, batches, rates, moment)
        return metrics | {"errors": errors}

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
