"""The numbers that an update reports, and the error for those that are not finite."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.errors import InputError, NotFinite
from marl_envs.spec import Arrays

FIRST_FAULT = "first_fault"  # the output that says which of a call's updates was the first to go wrong

_VITAL = ("loss", "grad_norm")
_TAKEN = (
    *("step", "updates", "seconds", "episodes", "epsilon", "lr", "return_mean", "length_mean"),
    *("steps_per_second", "cpu_seconds", "errors", "due", FIRST_FAULT, *_VITAL),
)


def with_logged(metrics: Tensors, logged: Tensors) -> Tensors:
    """Join `metrics` and what a user's code has logged."""
    for name in logged:
        if name in metrics or name in _TAKEN or name.startswith(("eval_", "info_", "grad_norm_")):
            raise InputError(
                f"self.log cannot use the name '{name}', which is the run's own. Choose another."
            )
    return metrics | logged


def gradient_norms(names: Iterable[str], squares: Tensor) -> Tensors:
    """Give `grad_norm` from the `squares` of the weights `names`, and each network's if there are several."""
    owners = np.array([name.partition("/")[0] for name in names])
    members = {"grad_norm": np.ones(len(owners), bool)}
    if len(set(owners)) > 1:
        members |= {f"grad_norm_{owner}": owners == owner for owner in owners.tolist()}
    norms = tf.sqrt(tf.reduce_sum(tf.where(np.array(list(members.values())), squares, 0.0), axis=1))
    return dict(zip(members, tf.unstack(norms), strict=True))


def of_later_stage(stage: str, metrics: Tensors) -> Tensors:
    """Put a later stage's metrics under names that `finite_metrics` takes apart again."""
    return {f"{stage}:{name}": value for name, value in metrics.items()}


def summary(names: list[str], history: Tensor) -> Tensors:
    """Average `history [updates, names]`. If an update went wrong, give the first such one's numbers.

    Those still tell the term at fault from the ones that it spoilt afterwards.
    """
    vital = [i for i, name in enumerate(names) if name.rpartition(":")[2] in _VITAL]
    faulty = ~tf.math.is_finite(tf.reduce_sum(tf.gather(history, vital, axis=1), axis=1))
    first = tf.argmax(tf.cast(faulty, tf.int32))
    means = tf.where(tf.reduce_any(faulty), history[first], tf.reduce_mean(history, axis=0))
    return dict(zip(names, tf.unstack(means, len(names)), strict=True)) | {FIRST_FAULT: first}


def finite_metrics(outputs: Arrays, own_code: Sequence[str] = ()) -> dict[str, float]:
    """Turn an update's metrics into numbers. A later stage's are means over the updates that it ran in."""
    metrics = {}
    later = {}
    vital = []
    for key, value in outputs.items():
        stage, _, name = key.partition(":")
        if f"{stage}:due" not in outputs:
            metrics[key] = float(value)
            name = key
        elif name != "due" and outputs[f"{stage}:due"]:
            later[f"{stage}_{name}" if name in _VITAL else name] = float(value / outputs[f"{stage}:due"])
        vital += [float(value)] if name in _VITAL else []
    if not np.isfinite(vital).all():
        raise _not_finite(later | metrics, own_code)
    return later | metrics


def _not_finite(metrics: dict[str, float], own_code: Sequence[str]) -> NotFinite:
    faulty = {name: value for name, value in metrics.items() if not np.isfinite(value)}
    terms = [name for name in faulty if name != "loss" and "grad_norm" not in name]
    named = terms or (["loss"] if "loss" in faulty else list(faulty))
    found = ", ".join(f"{name} is {faulty[name]}" for name in named)
    if len(terms) > 1 or np.isinf(metrics.get("loss", 0)):
        remedy = "Lower `lr`, or scale observations and rewards with `obs.*` and `reward.*`."
    else:
        remedy = "Look there for a logarithm, a root or a division at 0; `eager: true` lets a debugger in."
    if own_code:
        remedy = f"First look in {' and '.join(own_code)} for what can give NaN. Otherwise: {remedy}"
    return NotFinite(f"The loss or its gradient is no longer finite: {found}. {remedy}")
