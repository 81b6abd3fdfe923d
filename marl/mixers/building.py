"""Build the mixer that a config names, and refuse one that would train wrongly."""

from __future__ import annotations

import shlex
from typing import Any

import tensorflow as tf

from marl.errors import InputError
from marl.mixers.base import Mixer, MixerInputs, MixerSpec
from marl.parts import MIXERS, cause


def build_mixer(name: str, spec: MixerSpec, args: dict[str, Any]) -> Mixer:
    """Make a built-in mixer or a user's, and call it once to create its weights."""
    mixer: Mixer = MIXERS.build(name, spec, args)
    try:
        total = mixer(blank_inputs(mixer.spec, 2, 3))
    except Exception as error:
        raise InputError(
            f"The mixer {name} fails when it is called: {cause(error)}\n"
            f"`marl-run check-mixer {shlex.quote(name)}` tries it alone."
        ) from error
    if fault := output_fault(total, (2, 3)):
        raise InputError(f"The mixer {name} cannot be trained. {fault}")
    return mixer


def blank_inputs(spec: MixerSpec, *leading: int) -> MixerInputs:
    """Make inputs of zeros, with every agent alive and every action legal."""
    agents = (*leading, spec.n_agents)
    return MixerInputs(
        chosen_q=tf.zeros(agents),
        q=tf.zeros((*agents, spec.n_actions)),
        actions=tf.zeros(agents, tf.int32),
        legal=tf.ones((*agents, spec.n_actions), tf.bool),
        alive=tf.ones(agents),
        hidden=tf.zeros((*agents, spec.hidden_size)),
        state=tf.zeros((*leading, spec.state_size)),
        mask=tf.ones(leading),
    )


def output_fault(total: Any, leading: tuple[int, int]) -> str | None:
    """Say what is wrong with a mixer's result. Anything but `[B, T]` would broadcast against the targets."""
    if not hasattr(total, "shape"):
        return f"Its call gives {type(total).__name__}. Return one tensor, the team's value."
    if tuple(total.shape) != leading:
        return (
            f"It gives shape {tuple(total.shape)} for a batch of {leading[0]} rows and {leading[1]} steps. "
            f"It must give {leading}: one value a step, with no axis after it."
        )
    if total.dtype != "float32":
        return f"It gives {total.dtype.name} values. Cast them to float32."
    return None
