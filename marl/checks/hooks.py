"""Make sure, before training, that a user's learner fails nowhere, and that padding does not mislead it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import PER_SEQUENCE, blank, detach, is_observed, paste
from marl.errors import InputError
from marl.networks import weights
from marl.networks.probes import random_inputs
from marl.parts import cause
from marl.update.gradients import Moment, prepare, total_loss
from marl.update.state import LearnerState
from marl.update.updater import example_batch, tensors
from marl_envs.spec import Arrays

# No two axes of the trial are alike, so that a tensor with a stray one does not broadcast.
_LENGTHS = np.array([11, 4, 9, 11, 1, 6, 8])
_STEPS = int(_LENGTHS.max())


def check_hooks(state: LearnerState) -> None:
    """Try the learner on a made-up batch. That also creates the weights of its extra networks."""
    learner = state.learner
    config = state.config
    name = config.learner or config.algo
    batch = _trial_batch(learner)
    try:
        moment = Moment(tf.zeros([], tf.int64), tf.zeros([]))
        _check_prepared(prepare(learner, tensors(batch), moment, 0)[0], batch, name)
        _loss(state, batch)
    except InputError:
        raise
    except Exception as error:
        hint = ""
        if error.args == ("behaviour_probs",):
            hint = " A dataset does not hold the probabilities of its actions."
        raise InputError(f"The learner {name} fails: {cause(error, type(learner))}.{hint}") from error
    has_padding = not (config.epoch_plan and config.epoch_plan.by_step)
    if has_padding and not any(":" in key for key in batch):
        variables = weights.named_variables(learner.networks)
        before = weights.read(variables)
        _check_padding(state, batch, name)
        weights.load(variables, before, "")


def _check_prepared(prepared: Any, batch: Arrays, name: str) -> None:
    for key in prepared.keys() - batch.keys():
        if tuple(prepared[key].shape[:2]) != batch["mask"].shape:
            raise InputError(
                f"The learner {name} prepares '{key}' with shape {list(prepared[key].shape)}. "
                f"It must begin with {list(batch['mask'].shape)}, the batch's sequences and steps."
            )


def _check_padding(state: LearnerState, batch: Arrays, name: str) -> None:
    longer = blank(batch, len(_LENGTHS), _STEPS + 6)
    paste(longer, 0, batch)
    loss, is_finite = _loss(state, batch)
    if not is_finite and _loss(state, _trial_batch(state.learner, padded=False))[1]:
        raise InputError(
            f"The loss of {name}, or its gradient, is not finite on padding, where every array "
            "is 0. Keep logarithms, roots and divisions away from 0, as with tf.maximum(x, 1e-8)."
        )
    is_random = _loss(state, batch, draw=1)[0] != loss
    if is_finite and not is_random and not np.isclose(_loss(state, longer)[0], loss, rtol=1e-4, atol=1e-6):
        raise InputError(
            f"The loss of {name} changes with the batch's padding, as after a tf.reduce_mean over "
            "steps. Return the loss of each step, [B, T, ...], and the mean is taken for you. For a "
            'statistic of the batch, weight its steps by batch["mask"].'
        )


def _loss(state: LearnerState, batch: Arrays, draw: int = 0) -> tuple[float, bool]:
    """Give the total loss, and whether it and its gradients are finite."""
    with tf.GradientTape() as tape:
        total = total_loss(state, tensors(batch), draw)
    gradients = [g for g in tape.gradient(total, tape.watched_variables()) if g is not None]
    return float(total), all(np.isfinite(tf.convert_to_tensor(x)).all() for x in (total, *gradients))


def _trial_batch(learner: Any, padded: bool = True) -> Arrays:
    example, lengths = example_batch(learner), _LENGTHS if padded else np.full(len(_LENGTHS), _STEPS)
    batch = blank(detach(example)[0], len(lengths), _STEPS)
    seen = {key: (x.shape[1:], x.dtype) for key, x in batch.items() if key.startswith(("obs", "state"))}
    done = {
        key: (x.shape[1:], x.dtype)
        for key, x in batch.items()
        if key in ("actions", "controls", "reward", "own_reward")
    }
    batch |= random_inputs(learner.spec.team, seen | done, len(lengths), np.random.default_rng(0))
    for key in batch.keys() & {"mask", "weight", "legal", "alive", "acting", "importance"}:
        batch[key][:] = 1
    batch["weight"] /= lengths.sum()
    for key in batch.keys() - PER_SEQUENCE:
        batch[key][np.arange(batch[key].shape[1]) >= lengths[:, None] + is_observed(key)] = 0
    return learner.example(batch)
