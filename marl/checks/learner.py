"""Try a run's update before training, if any of it is the user's code. The trials leave no trace."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, blank, detach, paste
from marl.checks import common, network, tracing
from marl.errors import InputError, one_line
from marl.kernels.backend import XLA, choose_backend
from marl.learners.base import Learner
from marl.networks import weights
from marl.networks.scope import Logging
from marl.networks.team import TeamNetwork
from marl.parts import cause, is_users
from marl.runtime.private import sublayers
from marl.update.after_update import AfterUpdate, call_hook
from marl.update.gradients import Moment, prepare, total_loss
from marl.update.state import LearnerState
from marl.update.updater import Updater, example_batch, tensors, unsplit
from marl_envs.spec import Arrays

log = logging.getLogger("marl")

# No two axes of the trial are alike, so that a tensor with a stray one does not broadcast.
_LENGTHS = (11, 4, 9, 11, 1, 6, 8)
_BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")
# Our encoders of what a user's layer is offered, and deviations that an objective may leave as they are.
_NEED_NOT_BE_READ = r"state/|critic/(state|encoder)/|agent/towers/\d+/encoder/|agent/log_std/"


def check_hooks(state: LearnerState) -> None:
    """Run a user's learner once, which creates its weights, and refuse a hook that fails."""
    learner = state.learner
    with tracing.watching_calls(learner) as called, tracing.watching_reads(learner) as read:
        _refuse(state, _first_pass)
    learner.read_in_graph = frozenset(read)
    losses = [getattr(stage.loss, "func", stage.loss) for stage in state.stages]  # without any `partial`
    functions = [getattr(loss, "__func__", loss) for loss in losses]
    called |= {name for name in dir(type(learner)) if getattr(type(learner), name) in functions}
    called |= {"example", "observe_returns"} if state.config.epoch_plan else {"example"}
    called.add("traced")
    called |= {"after_turn"} if any(stage.group is not None for stage in state.stages) else set()
    _refuse(state, lambda _: tracing.idle_hook(type(learner), called), _prepared_shapes, _padding)


def adapt_to_own_code(updater: Updater) -> None:
    """Refuse code that would train wrongly, and fall back to a form of the update that the rest allows."""
    state = updater.state
    with state.backend.active():
        _refuse(state, _idle_methods, _variables, _leaks)
    _refuse(state, _after_update)
    if not updater.eager:
        _adapt_to_graph(updater)


def _refuse(state: LearnerState, *checks: Callable[[LearnerState], str | None]) -> None:
    """Raise an InputError for the first fault that the checks find."""
    for check in checks:
        try:
            fault = check(state)
        except InputError:
            raise
        except Exception as error:
            hint = ""
            if error.args == ("behaviour_probs",):
                hint = " Datasets and off-policy actor-critics do not record the probabilities of actions."
            raise InputError(f"{_name(state)} fails: {cause(error)}.{hint}") from error
        if fault:
            raise InputError(f"{_name(state)} cannot be trained. {fault}")


def _name(state: LearnerState) -> str:
    return " with ".join(state.config.own_code)


# The checks


def _first_pass(state: LearnerState) -> None:
    """Compute the loss as for a built-in learner, so that a copy of one starts from the same weights."""
    total_loss(state, tensors(example_batch(state.learner)))


def _prepared_shapes(state: LearnerState) -> str | None:
    """Check that the fields which `prepare` adds begin with `[B, T]`, as minibatching needs."""
    batch = _trial_batch(state.learner)
    with common.undone(vars(state.learner)):
        prepared, _ = prepare(state.learner, tensors(batch), Moment(tf.zeros([], tf.int64), tf.zeros([])), 0)
    for key in prepared.keys() - batch.keys():
        shape = batch[key.rpartition(":")[0] + ":mask" if ":" in key else "mask"].shape
        if tuple(prepared[key].shape[:2]) != shape:
            return (
                f"It prepares '{key}' with shape {list(prepared[key].shape)}. "
                f"That must begin with {list(shape)}, the batch's sequences and steps."
            )
    return None


def _padding(state: LearnerState) -> str | None:
    """Check that the loss is finite on padding, and does not change with the amount of padding."""
    learner = state.learner
    batch = _trial_batch(learner)
    loss, is_finite = _loss_and_finiteness(state, batch)
    if state.config.epoch_plan and state.config.epoch_plan.by_step:  # its minibatches have no padding
        return None
    if not is_finite:
        whole = _trial_batch(learner, lengths=(max(_LENGTHS),) * len(_LENGTHS))
        if not _loss_and_finiteness(state, whole)[1]:
            return None
        return (
            "Its loss, or the gradient, is not finite on padding, where every array is 0. Keep logarithms, "
            "roots and divisions away from 0, as with tf.maximum(x, 1e-8)."
        )

    own, _ = detach(batch)
    longer = blank(own, len(_LENGTHS), max(_LENGTHS) + 6)
    paste(longer, 0, own)
    if common.differ(_loss(state, batch | longer), loss) and not _is_random(state, batch, loss):
        return (
            "Its loss changes with the batch's padding, as after a tf.reduce_mean over steps. Return the "
            "loss of each step, [B, T, ...], and the mean is taken for you. For a statistic of the batch, "
            'weight its steps by batch["mask"].'
        )
    return None


def _after_update(state: LearnerState) -> None:
    """Call `after_update` as if no update had been made, and undo what it did to the learner."""
    learner = state.learner
    if not learner.overrides("after_update"):
        return
    hook = AfterUpdate(learner)
    before = hook.state()
    names = set(vars(learner))
    with common.undone(state.variables):
        call_hook(learner, 0)
    for name in vars(learner).keys() - names:
        delattr(learner, name)
    hook.restore(before)


def _idle_methods(state: LearnerState) -> str | None:
    """Check that no network, critic or mixer has a misspelt hook."""
    layers = [layer for own in state.learner.networks.values() for layer in sublayers(own)]
    kinds = dict.fromkeys(type(layer) for layer in layers if isinstance(layer, Logging))
    return next(filter(None, map(tracing.idle_hook, kinds)), None)


def _variables(state: LearnerState) -> str | None:
    """Check that each variable belongs to a network, and that the loss reaches each trainable one."""
    known = {id(variable) for variable in state.variables.values()}
    for name, variable in weights.named_variables(vars(state.learner)).items():
        if id(variable) not in known:
            return (
                f"The learner's attribute {name.partition('/')[0]} holds a variable, which would be neither "
                "trained nor saved. Return its layer from extra_networks, and read it from self.networks."
            )
    needed = common.trainable(state.learner.networks)
    needed = {name: variable for name, variable in needed.items() if not re.match(_NEED_NOT_BE_READ, name)}
    with common.undone(vars(state.learner)):
        with tf.GradientTape() as tape:
            total = total_loss(state, tensors(example_batch(state.learner)))
        stray = common.stray_variable(tape, state.variables)
        return stray or common.unreached_weight(tape.gradient(total, needed))


def _leaks(state: LearnerState) -> str | None:
    """Check that a user's network reads no other env, and no teammate unless it `communicates`."""
    agent = state.learner.networks["agent"]
    if not (isinstance(agent, TeamNetwork) and is_users(type(agent.towers[0].network).__module__)):
        return None
    with common.undone(agent):
        common.shake(agent, np.random.default_rng(0))
        return network.across_envs(agent) or network.between_agents(agent)


# The form of the update


def _adapt_to_graph(updater: Updater) -> None:
    """Trace the losses, and see from the graph whether they can be compiled and cut into shards."""
    state = updater.state
    learner = state.learner
    example = example_batch(learner)
    try:
        graph, fault = tracing.frozen_python(
            learner,
            run=lambda seed: _loss(state, _trial_batch(learner, seed, lengths=(2, 2))),
            trace=partial(updater.compiled(lambda batch: {"loss": total_loss(state, batch)}).trace, example),
        )
    except Exception as error:
        log.warning(
            f"{_name(state)} cannot be compiled, so updates run eagerly and several times slower. Use "
            f"TensorFlow ops in its call, and tf.shape for its leading axes. {cause(error)}"
        )
        state.backend = unsplit(state.backend)
        updater.eager = True
        return
    _refuse(state, lambda _: fault)

    state.written = _written_variables(state, graph)
    if state.written:  # two passes at once would race, and padding would enter the statistics
        if state.config.kernels in ("plain", "xla"):
            log.warning(
                f"`kernels: {state.config.kernels}` gives way to `fused`: a layer keeps state, as batch norm "
                "does, and must not see padding."
            )
        state.backend = unsplit(state.backend)
    if isinstance(state.backend, XLA):
        _try_xla(state, tensors(example))
    ops = tracing.op_types(graph)
    if ops & _BRANCHES:  # a shard would wait for a free thread to run its branch, while shards hold them all
        state.backend = replace(state.backend, splits=1)
    if any(op.startswith(("Random", "TruncatedNormal", "Multinomial")) for op in ops):
        log.warning(
            f"{_name(state)} draws random numbers from a stream that no checkpoint can hold, so this run "
            "may not repeat or resume exactly. Use keras.layers.Dropout, or keras.random with a "
            "SeedGenerator that is an attribute of the layer."
        )


def _written_variables(state: LearnerState, graph: tf.Graph) -> weights.Variables:
    """Find the variables that a forward pass writes to, as those of batch norm and dropout."""
    written = set()
    for handle, inner in graph.captures:
        if any(op.type not in _READS for op in inner.consumers()):
            written.add(id(handle))
    return {name: v for name, v in state.weights.items() if not v.trainable and id(v.handle) in written}


def _try_xla(state: LearnerState, example: Tensors) -> None:
    try:
        function = tf.function(lambda batch: total_loss(state, batch), jit_compile=True, autograph=False)
        function.experimental_get_compiler_ir(example)("hlo")
    except Exception as error:
        log.warning(f"XLA cannot compile {_name(state)}, so `kernels` is `native`. {one_line(error)}")
        state.backend = choose_backend("auto", longest=state.backend.longest)


# Trials


def _trial_batch(learner: Learner, seed: int = 0, lengths: tuple[int, ...] = _LENGTHS) -> Arrays:
    like, _ = detach(example_batch(learner))
    return learner.example(common.trial_batch(learner.spec.team, like, lengths, seed))


def _loss(state: LearnerState, batch: Arrays) -> Tensor:
    with common.undone(vars(state.learner)), state.backend.active():
        return total_loss(state, tensors(batch))


def _loss_and_finiteness(state: LearnerState, batch: Arrays) -> tuple[Tensor, bool]:
    """Return the total loss, and whether it and its gradients are finite."""
    with common.undone(vars(state.learner)):
        with tf.GradientTape() as tape:
            total = total_loss(state, tensors(batch))
        return total, common.are_finite(total, *tape.gradient(total, tape.watched_variables()))


def _is_random(state: LearnerState, batch: Arrays, loss: Tensor) -> bool:
    """Say whether the loss changes with its seed, or from one call to the next as with dropout."""
    with common.undone(vars(state.learner)):
        return any(total_loss(state, tensors(batch), draw) != loss for draw in (1, 0))
