"""From a learner's hooks to numbers: a prepared batch, the means of a loss, and its gradients."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from marl.batch import Batch, Tensor, Tensors, once
from marl.errors import InputError
from marl.kernels import splitting
from marl.learners.base import Learner, LossFunction, Stage
from marl.learners.loss import as_loss
from marl.networks import scope
from marl.networks.groups import sizes
from marl.ops.batches import acting
from marl.runtime.private import clear_losses
from marl.update.metrics import with_logged
from marl.update.state import LearnerState


class Moment(NamedTuple):
    """The inputs of an update beside its batch."""

    seed: Tensor  # the run's, int64
    progress: Tensor  # the share of the run that is done


def prepare(learner: Learner, batch: Tensors, moment: Moment, iteration: Tensor) -> tuple[Tensors, Tensors]:
    """Give the batch as the learner has prepared it, and what it logged meanwhile."""
    given = {"seed": tf.stack([~moment.seed, tf.cast(iteration, tf.int64)])}
    if "log_prob" in batch:
        batch = batch | {"behaviour_probs": tf.exp(batch["log_prob"])}
    with scope.opened(moment.progress) as opened, scope.counting(lambda: batch["mask"]):
        prepared = learner.prepare(Batch(batch | given))
    return {key: x for key, x in prepared.items() if key != "seed"}, with_logged({}, opened.means())


def weighted(batch: Tensors) -> Tensors:
    """Make a minibatch's `weight` sum to 1, and add its `acting_share` and each sequence's `index`."""
    weight = tf.math.divide_no_nan(batch["weight"], tf.reduce_sum(batch["weight"]))
    acted = acting(batch)
    acting_share = tf.math.divide_no_nan(acted, tf.reduce_sum(weight * tf.reduce_mean(acted, axis=-1)))
    index = tf.range(sizes(weight)[0], dtype=tf.int64)
    return {**batch, "weight": weight, "acting_share": acting_share, "index": index}


def loss_means(
    learner: Learner,
    loss_of: LossFunction,
    batch: Tensors,
    progress: Tensor,
    logs: bool = True,
    prioritises: bool = False,
) -> tuple[Tensors, Tensor]:
    """Give the means of a loss and its metrics. What layers `add_loss` counts.

    With `prioritises`, also give each sequence's priority in replay, and otherwise zeros.
    """
    for network in learner.networks.values():
        clear_losses(network)
    with scope.opened(progress) as opened, scope.counting(lambda: batch["weight"] > 0):
        batch = Batch(batch)
        loss = once(batch, "loss", lambda: as_loss(loss_of(batch)))
        priorities = _priorities(learner, batch) if prioritises else tf.zeros(sizes(batch["mask"])[:1])
    share = tf.reduce_sum(batch["weight"])  # of the minibatch that this shard is
    logged = {name: mean * share for name, mean in opened.means().items() if logs}
    means = with_logged(loss.means(batch), logged)
    added = [tf.reduce_sum(x) for network in learner.networks.values() for x in network.losses]
    if added:
        means["added_loss"] = tf.add_n(added) * share
        means["loss"] += means["added_loss"]
    return means, priorities


def _priorities(learner: Learner, batch: Tensors) -> Tensor:
    priorities = tf.cast(learner.priority(batch), tf.float32)
    if not priorities.shape.is_compatible_with(batch["mask"].shape[:1]):
        raise InputError(
            f"The learner's priority has shape {list(priorities.shape)}. It needs one number for each "
            "sequence, [B]. Sum over the steps where batch['mask'] is true."
        )
    return priorities


def _prioritises(state: LearnerState, stage: Stage, loss: LossFunction) -> bool:
    """Tell whether replay needs priorities from this loss of this stage."""
    priorities = getattr(state.config, "priorities", None)
    return bool(priorities and priorities.alpha) and stage is state.stages[0] and loss == stage.loss


def stage_gradients(state: LearnerState, stage: Stage, batch: Tensors, moment: Moment) -> splitting.Result:
    """Give a stage's gradients on one minibatch, its metrics, and each sequence's priority."""
    optimizer = state.optimizers[stage.name]
    trained = list(optimizer.trained.values())

    def of_sample(sample: Tensors, loss: LossFunction) -> splitting.Result:
        def of_shard(shard: Tensors) -> splitting.Result:
            stream = moment.seed + (state.stages.index(stage) << 32) + shard["index"][0] * (1 << 40)
            shard = shard | {"seed": tf.stack([stream, optimizer.iterations])}
            options = {"logs": loss == stage.loss, "prioritises": _prioritises(state, stage, loss)}
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(trained)  # so that no work goes into the gradients of other stages' weights
                means, errors = loss_means(state.learner, loss, shard, moment.progress, **options)
            gradients = tape.gradient(means["loss"], trained, unconnected_gradients="zero")
            return [tf.convert_to_tensor(gradient) for gradient in gradients], means, errors

        return state.backend.gradients(of_shard, weighted(sample))

    (gradients, metrics, errors), *others = (
        of_sample(*pair) for pair in state.learner.samples(batch, stage.loss)
    )
    for more_gradients, more_metrics, _ in others:
        gradients = [x + y for x, y in zip(gradients, more_gradients, strict=True)]
        metrics |= {name: metrics.get(name, 0.0) + value for name, value in more_metrics.items()}
    return gradients, metrics, errors


def total_loss(state: LearnerState, batch: Tensors, draw: int = 0) -> Tensor:
    """Add up all the stages' losses on a batch that has not been prepared. `draw` picks the seed."""
    learner = state.learner
    moment = Moment(tf.zeros([], tf.int64), tf.zeros([]))
    prepared, _ = prepare(learner, batch, moment, draw)
    prepared = {key: tf.stop_gradient(x) for key, x in prepared.items()}
    seed = {"seed": tf.constant([0, draw], tf.int64)}
    if any(stage.group is not None for stage in state.stages):
        prepared |= {key: tf.stop_gradient(x) for key, x in learner.before_turns(Batch(prepared)).items()}
    losses = []
    for stage in state.stages:
        own = prepared if stage.group is None else learner.turn_batch(Batch(prepared), stage.group)
        for sample, loss in learner.samples(own, stage.loss):
            prioritises = _prioritises(state, stage, loss)
            means, _ = loss_means(learner, loss, weighted(sample) | seed, moment.progress, True, prioritises)
            losses.append(means["loss"])
    return tf.add_n(losses)
