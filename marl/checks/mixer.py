"""What a mixer must do, tried on made-up inputs."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl.checks import common, matrix_games, mixer_inputs, tracing
from marl.checks.mixer_inputs import outputs, sizes
from marl.checks.report import Checks, Report, run_checks
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.mixers.building import output_fault
from marl.networks import weights
from marl.parts import MIXERS, cause
from marl.runtime.private import honour_freezing
from marl_envs.games import matrix

_SPEC = sizes()
_TEAMS = (sizes(2, 3, 1, 64), _SPEC, sizes(8, 6, 40, 32))
_GAMES = {"nonmonotonic": matrix.Nonmonotonic, "climbing": matrix.Climbing, "penalty": matrix.Penalty}


@dataclass
class Subject:
    """The mixer under test.

    Attributes:
        from_file: Whether it was named as `file.py:Class`.
        compile_error: Why it cannot be traced, if the check `target_sync` found that.
    """

    kind: type[Mixer]
    args: dict[str, Any]
    from_file: bool
    rng: np.random.Generator
    compile_error: str | None = None

    def inputs(self, rows: int = 6, steps: int = 5, spec: MixerSpec = _SPEC) -> MixerInputs:
        """Draw new inputs."""
        return mixer_inputs.random_inputs(spec, self.rng, rows, steps)

    def build(self, spec: MixerSpec = _SPEC, kind: type[Mixer] | None = None) -> Mixer:
        """Make a new instance, with its weights as training starts from them."""
        mixer = (kind or self.kind)(spec, **self.args)
        mixer(self.inputs(spec=spec))
        honour_freezing(mixer)
        common.constrain(mixer)
        return mixer

    def shaken(self) -> Mixer:
        """Make a new instance with perturbed weights."""
        mixer = self.build()
        common.shake(mixer, self.rng, 0.1)
        return mixer


def check_mixer(name: str, args: dict[str, Any], games: bool = True) -> Report:
    """Try a mixer alone, on made-up inputs from a fixed seed."""
    keras.utils.set_random_seed(0)
    subject = Subject(MIXERS.load(name), args, ".py:" in name, np.random.default_rng(0))
    MIXERS.build(name, matrix_games.SPEC, args)  # wrong arguments are bad input, and not a failed check
    report = run_checks(CHECKS, subject, "mixer")
    report.facts = {"mixer": name, "monotonic": None, "compiles": None, "compile_error": None, "games": {}}
    if report.failed:
        return report

    compiles = subject.compile_error is None
    report.facts.update(monotonic=monotonic(subject), compiles=compiles, compile_error=subject.compile_error)
    if games:
        fit = matrix_games.MatrixFit(subject.build(matrix_games.SPEC), subject.rng, compiles)
        report.facts["games"] = {title: fit(game().payoffs) for title, game in _GAMES.items()}
    return report


def shapes(subject: Subject) -> str | None:
    """Check that the mixer returns one value a step, for teams and batches of several sizes."""
    for spec in _TEAMS:
        try:
            mixer = subject.kind(spec, **subject.args)
            for leading in ((6, 5), (1, 7), (9, 1)):
                if fault := output_fault(mixer(subject.inputs(*leading, spec)), leading):
                    return f"With {spec.n_agents} agents: {fault}"
        except Exception as error:
            return (
                f"With {spec.n_agents} agents it fails: {cause(error)}. "
                "Take sizes from spec, and those of the leading axes from tf.shape."
            )
    return tracing.idle_hook(subject.kind)


def gradients(subject: Subject) -> str | None:
    """Check that the gradients are finite, and reach each weight and each agent."""
    mixer = subject.build()
    trained = common.trainable(mixer)
    reached = dict.fromkeys(trained)
    agents = np.zeros(_SPEC.n_agents, bool)
    real = subject.inputs(32, 8)
    trials = {"random inputs": real, "padding, which is all zeros": mixer_inputs.with_padding(real)}
    for where, inputs in trials.items():
        with tf.GradientTape() as tape:
            tape.watch(inputs.q)
            total = mixer(mixer_inputs.with_values(inputs, inputs.q), training=True)
            loss = tf.reduce_sum(total * inputs.mask * subject.rng.normal(size=total.shape))
            loss += sum(tf.reduce_sum(added) for added in mixer.losses)
        of_q, of_weights = tape.gradient(loss, [inputs.q, trained], unconnected_gradients="zero")
        if not common.are_finite(loss, of_q, *of_weights.values()):
            return (
                f"A value or a gradient is NaN or infinite on {where}. Guard each division, log and square "
                "root: values can be zero or negative, and no agent need be alive."
            )
        reached |= {name: x for name, x in of_weights.items() if np.any(tf.convert_to_tensor(x))}
        agents |= np.any(tf.convert_to_tensor(of_q), axis=(0, 1, 3))
        common.shake(mixer, subject.rng, 0.1)
    if not agents.all():
        return (
            f"No gradient reaches agent {', '.join(map(str, np.flatnonzero(~agents)))} of {len(agents)}, "
            "counted from 0. Use every agent's value, through TensorFlow ops that have a gradient."
        )
    return common.unreached_weight(reached)


def igm(subject: Subject) -> str | None:
    """Check individual-global-max: no legal joint action is worth more than the agents' greedy one."""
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
    """Check that a value does not change with another sequence or another step."""
    mixer = subject.shaken()
    inputs = subject.inputs()
    other = subject.inputs()
    for axis, name in enumerate(("batch", "time")):
        changed = np.arange(inputs.mask.shape[axis]) == 2
        order = np.arange(len(changed)) + len(changed) * changed
        spliced = MixerInputs(
            *(tf.gather(tf.concat(pair, axis), order, axis=axis) for pair in zip(inputs, other, strict=True))
        )
        for training in (False, True):
            before, after = (outputs(mixer, x, training).compress(~changed, axis) for x in (inputs, spliced))
            if common.differ(before, after):
                return (
                    f"It leaks across {name}{' while training' * training}: changing one "
                    f"{('row', 'step')[axis]} changed the others' values. Reduce, normalise and reshape over "
                    "the trailing axes only, and use no batch normalisation."
                )
    return None


def target_sync(subject: Subject) -> str | None:
    """Check that all the mixer's state is in its own variables, which a target network is synced from."""
    mixer = subject.shaken()
    target = subject.build()
    inputs = subject.inputs()
    with tf.GradientTape() as tape:
        mixer(inputs)
    theirs = weights.named_variables(target)
    for name, variable in weights.named_variables(mixer).items():
        if variable is theirs.get(name):
            return f"The target copy shares the weight {name} with the trained one. {common.KEEP_STATE}"
    return (
        common.stray_variable(tape, mixer)
        or _frozen_python(subject)
        or common.copy_fault(mixer, target, partial(outputs, inputs=inputs), "The target copy")
    )


def reload(subject: Subject) -> str | None:
    """Check that saved weights give the same values. The mixer's file is run anew, as on a resume."""
    kind = subject.kind
    if subject.from_file and "<locals>" not in kind.__qualname__ and not kind.__module__.startswith("marl."):
        outer, *inner = kind.__qualname__.split(".")
        names = runpy.run_path(str(sys.modules[kind.__module__].__file__), run_name=kind.__module__)
        kind = reduce(getattr, inner, names[outer])
    values = partial(outputs, inputs=subject.inputs())
    return common.copy_fault(subject.shaken(), subject.build(kind=kind), values, "A new instance")


CHECKS: Checks = {
    "shapes": (shapes, "one value a step, for teams of 2, 3 and 8"),
    "gradients": (gradients, "finite, and reaching every weight and every agent"),
    "igm": (igm, "the agents' greedy actions are the best joint action"),
    "leaks": (leaks, "none across batch or time"),
    "target_sync": (target_sync, "a synced target copy gives the same values"),
    "reload": (reload, "saved weights give the same values in a new instance"),
}


def monotonic(subject: Subject) -> bool:
    """Say whether an agent's switch to an action that it values more never lowered the team's value."""
    for _, inputs, table, slack in _tables(subject):
        for agent in range(_SPEC.n_agents):
            order = np.argsort(inputs.q[:, 0, agent].numpy(), axis=-1)
            own = np.moveaxis(table, agent + 1, 1).reshape(*order.shape, -1)
            rising = np.take_along_axis(own, order[..., None], axis=1)
            if (rising < np.fmax.accumulate(rising, axis=1) - slack[:, None, None]).any():
                return False
    return True


def _tables(subject: Subject) -> Iterator[tuple[str, MixerInputs, np.ndarray, np.ndarray]]:
    """Yield, for several sets of weights: a label, inputs, Q_tot and the tolerance for rounding.

    Q_tot is `[B, A, ..., A]`, with NaN for illegal joint actions.
    """
    mixer = subject.build()
    for trial in range(5):
        inputs = mixer_inputs.every_joint_action(subject.inputs(200, 1))
        legal = np.take_along_axis(inputs.legal.numpy(), inputs.actions.numpy()[..., None], -1).all(
            axis=(2, 3)
        )
        values = outputs(mixer, inputs)
        slack = 1e-4 * (1 + np.abs(np.where(legal, values, 0)).max(axis=1))
        table = np.where(legal, values, np.nan).reshape(-1, *[_SPEC.n_actions] * _SPEC.n_agents)
        yield "once the weights have moved" if trial else "with the initial weights", inputs, table, slack
        common.shake(mixer, subject.rng, 0.5, sign=-1.0)


def _frozen_python(subject: Subject) -> str | None:
    """Trace the mixer as training does. One that cannot be traced runs eagerly, so nothing is frozen."""
    mixer = subject.shaken()
    trials = [subject.inputs(), subject.inputs()]
    signature = MixerInputs(*(tf.TensorSpec([None, None, *x.shape[2:]], x.dtype) for x in trials[0]))
    function = tf.function(lambda inputs: mixer(inputs, training=True), autograph=False)
    try:
        _, fault = tracing.frozen_python(
            mixer,
            run=lambda seed: outputs(mixer, trials[seed], training=True),
            trace=lambda: function.get_concrete_function(signature).graph,
        )
    except Exception as error:
        subject.compile_error = cause(error)
        return None
    return fault
