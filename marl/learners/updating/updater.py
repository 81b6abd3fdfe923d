"""Train a learner: its optimizers, its target copy, and the compiled update."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors
from marl.config.common import Config
from marl.errors import NotFinite
from marl.kernels import splitting
from marl.kernels.backend import XLA, Native, choose_backend
from marl.kernels.compiled import Compiled
from marl.learners.base import Learner, LossFunction, Stage, stages_of
from marl.learners.loss import as_loss
from marl.learners.stages import Turn, trained_by
from marl.learners.updating import checks, hooks, minibatches
from marl.learners.updating.metrics import (
    FIRST_FAULT,
    finite_metrics,
    norms_by_network,
    of_later_stage,
    with_logged,
)
from marl.learners.updating.optimizer import Optimizer
from marl.learners.updating.repeats import in_random_order, repeated, when_due
from marl.networks import scope, weights
from marl.networks.base import AgentNetwork
from marl_envs.spec import Arrays

STATISTICS_READ = ("obs", "state", "alive", "acting", "reward", "own_reward", "terminated", "mask")

Work = Callable[[Tensors, Tensor], tuple[Tensors, Tensor]]  # a minibatch and a rate to metrics and errors


class Updater:
    """Its functions are traced on their first call, once for all sizes of batch, unless it is `eager`.

    Attributes:
        weights: The variables of the trained copy, by name.
        written: Those of them that a forward pass writes to, as batch norm does.
        progress: The share of the run that is done.
        optimizers: One for each stage, by its name.
    """

    def __init__(self, learner: Learner, config: Config) -> None:
        self.learner, self._config, self.stages = learner, config, stages_of(learner)
        self.eager, self.progress = config.eager, tf.Variable(0.0, trainable=False)
        longest = config.longest_sequence(learner.spec.team)
        self.backend = choose_backend(config.kernels, config.batch_splits or 1, longest)
        if self.eager and isinstance(self.backend, XLA):
            self.backend = checks.unsplit(self.backend)
        elif self.eager:
            self.backend = replace(self.backend, splits=1)  # a part would be traced
        example = {key: tf.constant(value) for key, value in learner.example().items()}
        with self.backend.active():
            if config.learner:
                hooks.check_hooks(self, config)
            self.total_loss(example)  # which creates the weights
        for network in (*learner.networks.values(), *learner.target_networks.values()):
            self.backend.adopt(network)
            if config.revision > 1:
                weights.honour_freezing(network)
        self.weights = weights.named_variables(learner.networks)
        self._target_weights = weights.named_variables(learner.target_networks)
        self.optimizers = {
            stage.name: Optimizer(trained_by(stage, self.weights), config) for stage in self.stages
        }
        self._iterations = self.optimizers[""].iterations
        self.sync_target()
        self.written: weights.Variables = {}
        if config.own_code:
            checks.adapt_to_own_code(self, example, config)
        self._observe, self._update = self.compiled(self._observe_graph), self.compiled(self.update_graph)
        self._step_losses = self.compiled(self._step_losses_graph)

    @property
    def variables(self) -> weights.Variables:
        """All of the learner's state, by the names that it has in a checkpoint."""
        state = {"eval": self.weights, "target": self._target_weights}
        for name, optimizer in self.optimizers.items():
            state[f"optimizer_{name}".rstrip("_")] = {"iterations": optimizer.iterations, **optimizer.slots}
        return weights.named_variables(state | {"rewards": self.learner.rewards})

    def update(self, batch: Arrays, rates: list[float]) -> tuple[dict[str, float], np.ndarray]:
        """Make one update for each learning rate. Gives the mean metrics, and each sequence's error."""
        outputs = self._update(batch | {"rates": np.array(rates, np.float32)})
        errors, first_fault = outputs.pop("errors"), int(outputs.pop(FIRST_FAULT))
        try:
            return finite_metrics(outputs), errors
        except NotFinite as error:
            size = len(batch["mask"]) // len(rates)
            own = slice(None) if self._config.passes else slice(first_fault * size, (first_fault + 1) * size)
            error.batch = {key: array[own] for key, array in batch.items()}
            raise

    def set_progress(self, progress: float) -> None:
        """Tell the learner, and a user's parts, the share of the run that is done."""
        self.progress.assign(progress)
        if self._config.own_code:
            for network in self.learner.networks.values():
                if isinstance(network, AgentNetwork):
                    network.set_progress(progress)

    def observe(self, experience: Arrays) -> None:
        """Add experience on its way into replay to the running statistics."""
        self._observe({key: experience[key] for key in STATISTICS_READ if key in experience})

    def step_losses(self, batch: Arrays) -> np.ndarray:
        """The loss at each step that `update` would learn from, sequence by sequence. It changes nothing."""
        return self._step_losses(batch)["losses"][batch["weight"] > 0]

    def sync_target(self, tau: float = 1.0) -> None:
        """Move the target copy a share `tau` of the way to the trained one."""
        weights.copy(self.weights, self._target_weights, tau)

    def compiled(self, function: Callable[[Tensors], Tensors | None]) -> Compiled:
        """A function of a batch that runs on this updater's backend."""

        def on_backend(batch: Tensors) -> Tensors:
            with self.backend.active():
                return function(batch) or {}

        single = self.backend.splits == 1 or function == self._observe_graph
        return Compiled(on_backend, _free_axes, single, self.eager)

    def update_graph(self, inputs: Tensors) -> Tensors:
        """`update` on tensors."""
        batch, passes = dict(inputs), self._config.passes
        rates = batch.pop("rates")
        if passes:
            seed = tf.stack([tf.constant(self._config.seed, tf.int64), self._iterations])
            prepared, logged = self.prepare_fresh(batch)
            count, pick = minibatches.shuffled(prepared, passes, seed)
        else:
            prepared, logged = self.prepare(batch, self._iterations)
            count, pick = minibatches.in_order(prepared, tf.size(rates))

        def over_minibatches(work: Work) -> tuple[Tensors, Tensor]:
            return repeated(lambda i: work(pick(i), rates[i * tf.size(rates) // count]), count)

        metrics, errors = over_minibatches(self._one_update)
        if passes:
            metrics |= self._take_turns(lambda turn: _numbers(over_minibatches(partial(self._run, turn))[0]))
            self.observe_inputs(batch)  # last, so that the steps saw inputs scaled as they were while acting
        return logged | metrics | {"errors": errors}

    def prepare(self, batch: Tensors, iteration: Tensor = 0) -> tuple[Tensors, Tensors]:
        """The batch as the learner has prepared it, and what it logged meanwhile."""
        given = {}
        if self._config.learner:
            given["seed"] = tf.stack(
                [tf.constant(~self._config.seed, tf.int64), tf.cast(iteration, tf.int64)]
            )
            if "log_prob" in batch:  # 1 on padding, so that it can divide
                batch = batch | {"behaviour_probs": tf.exp(batch["log_prob"])}
        with scope.opened(self.progress) as opened, scope.counting(lambda: batch["mask"]):
            prepared = self.learner.prepare(batch | given)
        return {key: x for key, x in prepared.items() if key not in given}, with_logged({}, opened.means())

    def prepare_fresh(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """Prepare fresh experience, and add its rewards and targets to the running statistics."""
        self.learner.rewards.observe(batch)
        batch, logged = self.prepare(batch, self._iterations)
        self.learner.observe_targets(batch)
        return batch, logged

    def gradients(self, stage: Stage, batch: Tensors) -> splitting.Result:
        """A stage's gradients on one minibatch, its metrics, and each sequence's error."""
        results = []
        for sample, loss in self.learner.samples(batch, stage.loss):
            weight = tf.math.divide_no_nan(sample["weight"], tf.reduce_sum(sample["weight"]))
            sample = sample | {"weight": weight, "index": tf.range(tf.shape(weight)[0], dtype=tf.int64)}
            results.append(self.backend.gradients(partial(self._part_gradients, stage, loss), sample))
        gradients, (metrics, *others), errors = zip(*results, strict=True)
        for more in others:
            metrics |= {key: metrics.get(key, 0.0) + value for key, value in more.items()}
        return [tf.add_n(parts) for parts in zip(*gradients, strict=True)], metrics, errors[0]

    def descend(self, stage: Stage, gradients: list[Tensor], rate: Tensor) -> None:
        """Take a step along clipped gradients. `rate` is the run's learning rate at this point."""
        self.optimizers[stage.name].apply(gradients, self._own_rate(stage, rate))
        target = self._config.target
        if target and stage is self.stages[0]:
            when_due(self._iterations, target.every, lambda: self.sync_target(target.tau))

    def observe_inputs(self, batch: Tensors) -> None:
        """Update the statistics by which the networks scale their inputs."""
        for layer in self.learner.networks.values():
            if hasattr(layer, "observe"):
                layer.observe(batch)

    def total_loss(self, batch: Tensors, draw: int = 0) -> Tensor:
        """The sum of all the losses of a batch that has not been prepared. `draw` picks the seed."""
        batch = {key: tf.stop_gradient(value) for key, value in self.prepare(batch, draw)[0].items()}
        samples = [pair for stage in self.stages for pair in self.learner.samples(batch, stage.loss)]
        seed = {"seed": tf.constant([0, draw], tf.int64)}
        return tf.add_n([self._means(loss, sample | seed)[0]["loss"] for sample, loss in samples])

    def _one_update(self, batch: Tensors, rate: Tensor) -> tuple[Tensors, Tensor]:
        def run(stage: Stage) -> Tensors:
            return self._run(stage, batch, rate)[0]

        first, *others = (stage for stage in self.stages if not isinstance(stage, Turn))
        metrics, errors = self._run(first, batch, rate)
        for stage in others:
            metrics |= self._later(stage.name, stage.every, partial(run, stage))
        return metrics | ({} if self._config.passes else self._take_turns(run)), errors

    def _take_turns(self, run: Callable[[Stage], Tensors]) -> Tensors:
        turns = [stage for stage in self.stages if isinstance(stage, Turn)]
        if not turns:
            return {}
        seed = tf.stack([tf.constant(self._config.seed + (1 << 39), tf.int64), self._iterations])
        jobs = [partial(run, turn) for turn in turns]
        return self._later("actor", turns[0].every, partial(in_random_order, jobs, seed))

    def _later(self, name: str, every: int, work: Callable[[], Tensors]) -> Tensors:
        return of_later_stage(name, when_due(self._iterations, every, lambda: work() | {"due": tf.ones([])}))

    def _run(self, stage: Stage, batch: Tensors, rate: Tensor) -> tuple[Tensors, Tensor]:
        gradients, metrics, errors = self.gradients(stage, batch)
        apply = splitting.on_one_thread(partial(self._step, stage), self.backend.splits > 1)
        return metrics | apply(gradients, rate), errors

    def _step(self, stage: Stage, gradients: list[Tensor], rate: Tensor) -> Tensors:
        """Descend, and give the gradients' norm and, where several networks are trained, each one's."""
        norms = norms_by_network(self.optimizers[stage.name].trained, gradients)
        return norms | {"grad_norm": self._clip_and_descend(stage, gradients, rate)}

    def _clip_and_descend(self, stage: Stage, gradients: list[Tensor], rate: Tensor) -> Tensor:
        """Gives the gradients' norm. The native kernel does it all, with the target's move, in one pass."""
        optimizer = self.optimizers[stage.name]
        if not (isinstance(self.backend, Native) and optimizer.has_native_form):
            gradients, norm = optimizer.clipped(gradients)
            self.descend(stage, gradients, rate)
            return norm
        rate, target = self._own_rate(stage, rate), self._config.target
        if not (target and stage is self.stages[0]):
            return optimizer.step_natively(gradients, rate)
        rest = dict(self._target_weights)
        moved = (
            [rest.pop(name) for name in optimizer.trained] if optimizer.trained.keys() <= rest.keys() else []
        )
        tau = tf.where((self._iterations + 1) % target.every == 0, target.tau, 0.0)
        norm = optimizer.step_natively(gradients, rate, moved, tau)
        if rest:
            when_due(self._iterations, target.every, lambda: weights.copy(self.weights, rest, target.tau))
        return norm

    def _own_rate(self, stage: Stage, rate: Tensor) -> Tensor:
        return rate if stage.lr is None else tf.math.divide_no_nan(rate * stage.lr, self._config.lr)

    def _part_gradients(self, stage: Stage, loss: LossFunction, batch: Tensors) -> splitting.Result:
        stream = self._config.seed + (self.stages.index(stage) << 32) + batch["index"][0] * (1 << 40)
        batch = batch | {"seed": tf.stack([stream, self.optimizers[stage.name].iterations])}
        with tf.GradientTape() as tape:
            means, errors = self._means(loss, batch, logs=loss == stage.loss)
        trained = list(self.optimizers[stage.name].trained.values())
        gradients = tape.gradient(means["loss"], trained, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], means, errors

    def _means(self, loss_of: LossFunction, batch: Tensors, logs: bool = True) -> tuple[Tensors, Tensor]:
        """The reduced loss, with what the trained layers added by `add_loss`, and each sequence's error."""
        with scope.opened(self.progress) as opened, scope.counting(lambda: batch["weight"] > 0):
            loss = as_loss(loss_of(batch))
        logged = opened.means() if logs else {}
        shares = {name: mean * tf.reduce_sum(batch["weight"]) for name, mean in logged.items()}
        means = with_logged(loss.means(batch), shares)
        added = [tf.reduce_sum(x) for layer in self.learner.networks.values() for x in layer.losses]
        if added:
            means["added_loss"] = tf.add_n(added) * tf.reduce_sum(batch["weight"])
            means["loss"] += means["added_loss"]
        return means, loss.sequence_errors(batch)

    def _observe_graph(self, batch: Tensors) -> None:
        self.learner.rewards.observe(batch)
        self.observe_inputs(batch)

    def _step_losses_graph(self, batch: Tensors) -> Tensors:
        """Every loss is linear in the steps' weights, so its gradient there is its value for each step."""
        before = {name: tf.identity(variable) for name, variable in self.written.items()}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(batch["weight"])
            prepared = self.prepare(batch)[0] | {"seed": tf.zeros(2, tf.int64)}
            with scope.opened(self.progress):
                total = as_loss(self.stages[0].loss(prepared)).means(prepared)["loss"]
        weights.copy(before, self.written)
        return {"losses": tape.gradient(total, batch["weight"])}


def _numbers(metrics: Tensors) -> Tensors:
    return {name: value for name, value in metrics.items() if name != FIRST_FAULT}


def _free_axes(key: str) -> int:
    return 1 if key.rpartition("/")[2] in PER_SEQUENCE else 2
