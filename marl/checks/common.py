"""The checks of weights and gradients that learners, networks and mixers share, and their trial batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import EXTRA, PER_SEQUENCE, Tensor, blank, is_observed, select
from marl.errors import InputError
from marl.networks import weights
from marl.networks.probes import random_inputs
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

KEEP_STATE = (
    "Keep a random constant in a variable, as with add_weight(trainable=False). Create each variable in "
    "__init__ or build, and assign it to self."
)
_RANDOM = ("obs", "state", "actions", "controls", "reward", "own_reward", "last_controls", "last_reward")
_ONES = ("mask", "weight", "legal", "alive", "acting", "importance", "neighbours")


def trial_batch(team: TeamSpec, like: Arrays, lengths: Iterable[int], seed: int = 0) -> Arrays:
    """Make random sequences of these `lengths` with the arrays of `like`. All agents are alive."""
    ends = np.array(lengths)[:, None]
    batch = blank(like, len(ends), int(ends.max()))
    layout = {key: (x.shape[1:], x.dtype) for key, x in select(batch, *_RANDOM, EXTRA).items()}
    batch |= random_inputs(team, layout, len(ends), np.random.default_rng(seed))
    for array in select(batch, *_ONES).values():
        array[:] = 1
    for key in batch.keys() - PER_SEQUENCE:
        batch[key][np.arange(batch[key].shape[1]) >= ends + is_observed(key)] = 0
    return batch


@contextmanager
def undone(layers: Any) -> Iterator[None]:
    """Restore the layers' variables when the block ends."""
    variables = weights.named_variables(layers)
    before = weights.read(variables)
    try:
        yield
    finally:
        weights.load(variables, before, "memory")


def trainable(layer: Any) -> weights.Variables:
    """Return a layer's trainable variables by name."""
    return {name: variable for name, variable in weights.named_variables(layer).items() if variable.trainable}


def shake(layer: Any, rng: np.random.Generator, size: float = 0.2, sign: float = 1.0) -> None:
    """Perturb the weights as training might: many faults hide behind initial zeros and ones."""
    for variable in trainable(layer).values():
        fan_in = np.prod(variable.shape.as_list()[:-1])
        noise = rng.normal(size=variable.shape.as_list()) * size / np.sqrt(fan_in)
        variable.assign(sign * variable + tf.constant(noise, variable.dtype))
    constrain(layer)


def constrain(layer: Any) -> None:
    """Apply a layer's Keras constraints, as training does after each step."""
    variables = trainable(layer)
    for name, constraint in weights.constraints({"": layer}, variables).items():
        variables[name].assign(constraint(variables[name]))


def differ(first: Any, second: Any) -> bool:
    """Say whether two results are further apart than rounding explains."""
    return not np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)


def are_finite(*tensors: Tensor) -> bool:
    """Say whether these values and gradients are finite. A missing gradient is."""
    return all(np.isfinite(tf.convert_to_tensor(x)).all() for x in tensors if x is not None)


def unreached_weight(gradients: Mapping[str, Tensor]) -> str | None:
    """Check that each trainable weight has a gradient."""
    missed = [name for name, gradient in gradients.items() if gradient is None]
    if missed:
        return (
            f"No gradient reaches the weight {', '.join(missed)}. Use it, remove it or make it not trainable."
        )
    return None


def stray_variable(tape: tf.GradientTape, owner: Any) -> str | None:
    """Check that each variable which `tape` watched can be reached from `owner`'s attributes."""
    known = {id(variable) for variable in weights.named_variables(owner).values()}
    for variable in tape.watched_variables():
        if id(variable) not in known:
            return (
                f"It uses the variable {variable.name}, which is no attribute of it, and so would be neither "
                "trained nor saved. Create it in __init__ or build, and assign it to self."
            )
    return None


def copy_fault(layer: Any, other: Any, outputs: Callable[[Any], Any], what: str) -> str | None:
    """Check that `other`, given `layer`'s weights, has the same `outputs`. Messages call it `what`."""
    own = weights.named_variables(layer)
    theirs = weights.named_variables(other)
    try:
        weights.load(theirs, weights.read(own), "it")
    except InputError:
        return f"{what} has weights of other names or shapes. Make them the same in every instance."
    if differ(outputs(layer), outputs(other)):
        return f"{what} gives other values with the same weights. {KEEP_STATE}"
    return None
