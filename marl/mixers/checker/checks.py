"""The properties that every mixer needs. Each check gives what is wrong and its remedy, or None."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf

from marl.errors import InputError
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.mixers.building import output_fault
from marl.mixers.checker import probes
from marl.networks import weights
from marl.parts import cause

_SPEC = probes.sizes()
_TEAMS = (probes.sizes(2, 3, 1, 64), _SPEC, probes.sizes(8, 6, 40, 32))
_KEEP_STATE = (
    "Hold all that differs between instances in variables, created in __init__ or build and assigned to self."
)


@dataclass
class Subject:
    """The mixer under test. `from_file` says that it was named as `file.py:Class`."""

    kind: type[Mixer]
    args: dict[str, Any]
    from_file: bool
    rng: np.random.Generator

    def inputs(self, rows: int = 6, steps: int = 5, spec: MixerSpec = _SPEC) -> MixerInputs:
        return probes.random_inputs(spec, self.rng, rows, steps)

    def build(self, spec: MixerSpec = _SPEC, kind: type[Mixer] | None = None) -> Mixer:
        mixer = (kind or self.kind)(spec, **self.args)
        mixer(self.inputs(spec=spec))
        return mixer

    def shaken(self) -> Mixer:
        mixer = self.build()
        probes.shake(mixer, self.rng, 0.1)
        return mixer


def shapes(subject: Subject) -> str | None:
    for spec in _TEAMS:
        try:
            mixer = subject.kind(spec, **subject.args)
            for leading in ((6, 5), (1, 7), (9, 1)):
                if fault := output_fault(mixer(subject.inputs(*leading, spec)), leading):
                    return f"With {spec.n_agents} agents: {fault}"
        except Exception as error:
            return (
                f"With {spec.n_agents} agents it fails: {cause(error, subject.kind)}. "
                "Take sizes from spec, and those of the leading axes from tf.shape."
            )
    return None


def gradients(subject: Subject) -> str | None:
    mixer = subject.build()
    trained = probes.trainable(mixer)
    reached, agents = set(), np.zeros(_SPEC.n_agents, bool)
    real = subject.inputs(32, 8)
    for inputs, where in (
        (real, "random inputs"),
        (probes.with_padding(real), "padding, which is all zeros"),
    ):
        with tf.GradientTape() as tape:
            tape.watch(inputs.q)
            total = mixer(probes.with_values(inputs, inputs.q), training=True)
            loss = tf.reduce_sum(total * inputs.mask * subject.rng.normal(size=total.shape))
            loss += sum(tf.reduce_sum(added) for added in mixer.losses)
        found = tape.gradient(loss, [inputs.q, *trained.values()], unconnected_gradients="zero")
        of_q, *of_weights = arrays = [tf.convert_to_tensor(gradient).numpy() for gradient in found]
        if not all(np.isfinite(array).all() for array in (loss.numpy(), *arrays)):
            return (
                f"A value or a gradient is NaN or infinite on {where}. Guard each division, log and square "
                "root: values can be zero or negative, and no agent need be alive."
            )
        reached |= {name for name, gradient in zip(trained, of_weights, strict=True) if gradient.any()}
        agents |= of_q.any(axis=(0, 1, 3))
        probes.shake(mixer, subject.rng, 0.1)
    if missed := [name for name in trained if name not in reached]:
        return f"No gradient reaches the weight {', '.join(missed)}. Use it, or make it not trainable."
    if not agents.all():
        return (
            f"No gradient reaches agent {', '.join(map(str, np.flatnonzero(~agents)))} of {len(agents)}, "
            "counted from 0. Use every agent's value, through TensorFlow ops that have a gradient."
        )
    return None


def igm(subject: Subject) -> str | None:
    """Individual-global-max: no legal joint action is worth more than that of the agents' greedy choices."""
    for when, inputs, table, slack in _tables(subject):
        q = np.where(inputs.legal[:, 0], inputs.q[:, 0], -np.inf)
        rows = np.arange(len(q))
        greedy = table[(rows, *q.argmax(axis=-1).T)]
        legal = np.nan_to_num(table, nan=-np.inf).reshape(len(q), -1)
        if (wrong := legal.max(axis=1) > greedy + slack).any():
            row = wrong.argmax()
            better = [int(i) for i in np.unravel_index(legal[row].argmax(), table.shape[1:])]
            return (
                f"In {wrong.sum()} of {len(q)} random states, {when}, the greedy actions are not the best "
                f"joint action: {q[row].argmax(axis=-1).tolist()} is worth {greedy[row]:.4g} and {better} "
                f"{legal[row].max():.4g}. Keep the weights on the agents' values non-negative, and take any "
                "maximum over legal actions only."
            )
    return None


def leaks(subject: Subject) -> str | None:
    mixer, inputs, other = subject.shaken(), subject.inputs(), subject.inputs()
    for axis, name in enumerate(("batch", "time")):
        changed = np.arange(inputs.mask.shape[axis]) == 2
        order = np.arange(len(changed)) + len(changed) * changed
        spliced = MixerInputs(
            *(tf.gather(tf.concat(pair, axis), order, axis=axis) for pair in zip(inputs, other, strict=True))
        )
        for training in (False, True):
            before, after = (
                probes.outputs(mixer, x, training).compress(~changed, axis) for x in (inputs, spliced)
            )
            if not _same(before, after):
                return (
                    f"It leaks across {name}{' while training' * training}: changing one "
                    f"{('row', 'step')[axis]} changed the others' values. Reduce, normalise and reshape over "
                    "the trailing axes only, and use no batch normalisation."
                )
    return None


def target_sync(subject: Subject) -> str | None:
    mixer, target, inputs = subject.shaken(), subject.build(), subject.inputs()
    own, theirs = weights.named_variables(mixer), weights.named_variables(target)
    with tf.GradientTape() as tape:
        mixer(inputs)
    if {id(variable) for variable in tape.watched_variables()} - set(map(id, own.values())):
        return (
            f"It uses a variable that is no attribute of it, which is never trained or copied. {_KEEP_STATE}"
        )
    if shared := [name for name, variable in own.items() if variable is theirs.get(name)]:
        return f"The target copy shares the weight {shared[0]} with the trained one. {_KEEP_STATE}"
    if own.keys() != theirs.keys():
        return f"Only one of two instances has the weight {min(own.keys() ^ theirs.keys())}. Use fixed names."
    weights.copy(own, theirs)
    if not _same(probes.outputs(mixer, inputs), probes.outputs(target, inputs)):
        return f"After a sync, the target copy gives other values than the trained one. {_KEEP_STATE}"
    return None


def reload(subject: Subject) -> str | None:
    """A mixer's file is run anew, as it is when a run resumes."""
    mixer, inputs, kind = subject.shaken(), subject.inputs(), subject.kind
    if subject.from_file and "<locals>" not in kind.__qualname__ and not kind.__module__.startswith("marl."):
        outer, *inner = kind.__qualname__.split(".")
        names = runpy.run_path(str(sys.modules[kind.__module__].__file__), run_name=kind.__module__)
        kind = reduce(getattr, inner, names[outer])
    loaded = subject.build(kind=kind)
    try:
        weights.load(
            weights.named_variables(loaded), weights.read(weights.named_variables(mixer)), "a checkpoint"
        )
    except InputError:
        return (
            "A new instance has weights of other names or shapes, so a checkpoint does not fit it. Fix both."
        )
    if not _same(probes.outputs(mixer, inputs), probes.outputs(loaded, inputs)):
        return f"A new instance gives other values once the saved weights are loaded. {_KEEP_STATE}"
    return None


CHECKS: dict[str, tuple[Callable[[Subject], str | None], str]] = {
    "shapes": (shapes, "one value a step, for teams of 2, 3 and 8"),
    "gradients": (gradients, "finite, and reaching every weight and every agent"),
    "igm": (igm, "the agents' greedy actions are the best joint action"),
    "leaks": (leaks, "none across batch or time"),
    "target_sync": (target_sync, "a synced target copy gives the same values"),
    "reload": (reload, "saved weights give the same values in a new instance"),
}


def monotonic(subject: Subject) -> bool:
    """Whether an agent's switch to an action that it values more never lowered the team's value."""
    for _, inputs, table, slack in _tables(subject):
        for agent in range(_SPEC.n_agents):
            order = np.argsort(inputs.q[:, 0, agent].numpy(), axis=-1)
            own = np.moveaxis(table, agent + 1, 1).reshape(*order.shape, -1)
            rising = np.take_along_axis(own, order[..., None], axis=1)
            if (rising < np.fmax.accumulate(rising, axis=1) - slack[:, None, None]).any():
                return False
    return True


def _tables(subject: Subject) -> Iterator[tuple[str, MixerInputs, np.ndarray, np.ndarray]]:
    """For several sets of weights: inputs, Q_tot `[B, A, ..., A]` (NaN if illegal) and its rounding error."""
    mixer = subject.build()
    for trial in range(5):
        inputs = probes.every_joint_action(subject.inputs(200, 1))
        legal = np.take_along_axis(inputs.legal.numpy(), inputs.actions.numpy()[..., None], -1).all(
            axis=(2, 3)
        )
        values = probes.outputs(mixer, inputs)
        slack = 1e-4 * (1 + np.abs(np.where(legal, values, 0)).max(axis=1))
        table = np.where(legal, values, np.nan).reshape(-1, *[_SPEC.n_actions] * _SPEC.n_agents)
        yield "once the weights have moved" if trial else "with the initial weights", inputs, table, slack
        probes.shake(mixer, subject.rng, 0.5, sign=-1.0)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True)
