"""One call's updates, as functions of the state, a batch and a seed. `Updater` compiles them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import tensorflow as tf

from marl.batch import Batch, Tensor, Tensors, detach
from marl.kernels import hoisting, splitting
from marl.kernels.backend import XLA, Native
from marl.learners.base import Stage
from marl.networks import weights
from marl.update.gradients import Moment, prepare, stage_gradients
from marl.update.metrics import FIRST_FAULT, gradient_norms, of_later_stage
from marl.update.minibatches import Minibatches, Sampled, shuffled
from marl.update.repeats import in_random_order, repeated, when_due
from marl.update.state import LearnerState
from marl.update.xla import Update, compiled_loop

Result = tuple[Tensors, Tensor]  # the metrics, and each sequence's error


def learn_from_replay(state: LearnerState, batches: Tensors, rates: Tensor, moment: Moment) -> Result:
    """Make an update for each of the K learning `rates`, on its own batch of `batches [K, B, ...]`."""

    def update(sampled: Tensors, rate: Tensor) -> Result:
        batch, logged = prepare(state.learner, sampled, moment, state.iterations)
        metrics, errors = run_stages(state, batch, rate, moment)
        turns = take_turns(
            state, batch, lambda turn, own: gradient_step(state, turn, own, rate, moment)[0], moment
        )
        return logged | metrics | turns, errors

    return for_each(state, Sampled(batches), rates, update)


def learn_from_rollouts(
    state: LearnerState, rollouts: Tensors, rates: Tensor, moment: Moment, size: int | None = None
) -> Result:
    """Prepare fresh experience once, and then take a gradient step on each minibatch of each epoch.

    With a `size`, every minibatch is filled up to that.
    """
    plan = state.config.epoch_plan
    assert plan
    batch, logged = prepare_rollouts(state, rollouts, moment)
    minibatches = shuffled(batch, plan, tf.stack([moment.seed, state.iterations]), size)
    rates = tf.fill([minibatches.count], rates[0])

    def whole_turn(turn: Stage, own: Tensors) -> Tensors:
        update = partial(gradient_step, state, turn, moment=moment)
        metrics, _ = for_each(state, replace(minibatches, data=own), rates, update)
        return {name: value for name, value in metrics.items() if name != FIRST_FAULT}

    metrics, errors = for_each(state, minibatches, rates, partial(run_stages, state, moment=moment))
    return logged | metrics | take_turns(state, minibatches.data, whole_turn, moment), errors


def for_each(state: LearnerState, minibatches: Minibatches, rates: Tensor, update: Update) -> Result:
    """Call `update` on each minibatch and its learning rate, in a loop of the graph or of XLA's program."""
    # Attached batches, such as UNREAL's from replay, have sizes of their own that XLA's loop cannot pad.
    with hoisting.loop():
        if isinstance(state.backend, XLA) and not detach(minibatches.take(0))[1]:
            return compiled_loop(update, minibatches, rates, state.config, state.backend)
        return repeated(lambda i: update(minibatches.take(i), tf.gather(rates, i)), minibatches.count)


def prepare_rollouts(state: LearnerState, rollouts: Tensors, moment: Moment) -> tuple[Tensors, Tensors]:
    """Prepare fresh experience, and add its rewards and returns to the running statistics."""
    state.learner.reward_scaling.observe(rollouts)
    batch, logged = prepare(state.learner, rollouts, moment, state.iterations)
    state.learner.observe_returns(batch)
    return batch, logged


def observe_inputs(state: LearnerState, batch: Tensors) -> None:
    """Update the statistics by which the networks scale their inputs. The target networks share them."""
    for network in state.learner.networks.values():
        if hasattr(network, "observe"):
            network.observe(batch)
    weights.copy(state.weights, state.target_statistics)


def run_stages(state: LearnerState, batch: Tensors, rate: Tensor, moment: Moment) -> Result:
    """Take the gradient step of each stage that is due, other than the groups' turns."""

    def run(stage: Stage) -> Tensors:
        return gradient_step(state, stage, batch, rate, moment)[0]

    first, *later = (stage for stage in state.stages if stage.group is None)
    metrics, errors = gradient_step(state, first, batch, rate, moment)
    for stage in later:
        metrics |= _when_due(state, stage.name, stage.every, partial(run, stage))
    return metrics, errors


def take_turns(
    state: LearnerState, batch: Tensors, run: Callable[[Stage, Tensors], Tensors], moment: Moment
) -> Tensors:
    """Run the stages that each train one group of agents, in a random order."""
    learner = state.learner
    turns = [stage for stage in state.stages if stage.group is not None]
    if not turns:
        return {}

    def take_turn(turn: Stage, handed: Tensors) -> tuple[Tensors, Tensors]:
        assert turn.group is not None
        own = dict(learner.turn_batch(Batch(batch | handed), turn.group))
        metrics = run(turn, own)
        return metrics, handed | learner.after_turn(Batch(own), turn.group)

    def take_all() -> Tensors:
        seed = tf.stack([moment.seed + (1 << 39), state.iterations])
        jobs = [partial(take_turn, turn) for turn in turns]
        return in_random_order(jobs, learner.before_turns(Batch(batch)), seed)

    return _when_due(state, "actor", turns[0].every, take_all)


def gradient_step(state: LearnerState, stage: Stage, batch: Tensors, rate: Tensor, moment: Moment) -> Result:
    """Compute a stage's gradients on one minibatch, and apply them."""
    gradients, metrics, errors = stage_gradients(state, stage, batch, moment)
    apply = splitting.on_one_thread(partial(apply_gradients, state, stage), state.backend.splits > 1)
    return metrics | apply(gradients, rate), errors


def apply_gradients(state: LearnerState, stage: Stage, gradients: list[Tensor], rate: Tensor) -> Tensors:
    """Step a stage's optimizer and the target networks, and give the gradients' norms."""
    optimizer = state.optimizers[stage.name]
    target = state.config.target
    if stage.lr is not None:
        rate = tf.math.divide_no_nan(rate * stage.lr, state.config.lr)

    tau = 0.0
    if target and target.every == 1:
        tau = 1 - (1 - target.tau) ** stage.every  # as far as it would have moved in all those updates
    elif target:
        tau = tf.where((state.iterations + 1) % target.every == 0, target.tau, 0.0)
    moved = state.targets_of_stage.get(stage.name, [])
    squares = optimizer.step(gradients, rate, isinstance(state.backend, Native), moved, tau)

    if target and stage is state.stages[0]:
        move_others = partial(weights.copy, state.weights, state.other_targets, target.tau)
        when_due(state.iterations, target.every, move_others)
    return gradient_norms(optimizer.trained, squares)


def _when_due(state: LearnerState, name: str, every: int, work: Callable[[], Tensors]) -> Tensors:
    metrics = when_due(state.iterations, every, lambda: work() | {"due": tf.ones([])})
    return of_later_stage(name, metrics)
