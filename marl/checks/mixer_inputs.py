"""Made-up inputs for a mixer, and a way to call one that repeats exactly."""

from __future__ import annotations

import itertools

import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl.checks.common import undone
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.ops.choices import pick
from marl.runtime.settings import own_settings


def sizes(n_agents: int = 3, n_actions: int = 4, state_size: int = 11, hidden_size: int = 16) -> MixerSpec:
    """Make the spec of a small team."""
    return MixerSpec(n_agents=n_agents, n_actions=n_actions, state_size=state_size, hidden_size=hidden_size)


def random_inputs(spec: MixerSpec, rng: np.random.Generator, rows: int, steps: int) -> MixerInputs:
    """Make real steps with values of several magnitudes, some illegal actions and some dead agents."""
    team = (rows, steps, spec.n_agents)
    alive = (rng.random(team) < 0.85) | (
        np.arange(spec.n_agents) == rng.integers(spec.n_agents, size=(rows, steps, 1))
    )
    actions = rng.integers(spec.n_actions, size=team) * alive
    legal = (rng.random((*team, spec.n_actions)) < 0.8) & alive[..., None]
    legal |= np.arange(spec.n_actions) == actions[..., None]
    q = rng.normal(size=legal.shape) * 10 ** rng.uniform(-1, 0.7, (rows, steps, 1, 1)) * alive[..., None]
    inputs = MixerInputs(
        chosen_q=None,
        q=None,
        actions=tf.constant(actions, tf.int32),
        legal=tf.constant(legal),
        alive=_floats(alive),
        hidden=_floats(rng.uniform(-1, 1, (*team, spec.hidden_size))),
        state=_floats(rng.normal(size=(rows, steps, spec.state_size))),
        mask=tf.ones((rows, steps)),
    )
    return with_values(inputs, _floats(q))


def with_values(inputs: MixerInputs, q: Tensor) -> MixerInputs:
    """Replace the inputs' action values by `q`, and update `chosen_q` to match."""
    return inputs._replace(q=q, chosen_q=pick(q, inputs.actions))


def with_padding(inputs: MixerInputs) -> MixerInputs:
    """Make the last step padding, as a learner passes it: zeros, no live agent, and every action legal."""
    padded = MixerInputs(*(tf.concat([x[:, :-1], tf.zeros_like(x[:, -1:])], axis=1) for x in inputs))
    return padded._replace(legal=padded.legal | (padded.mask == 0)[..., None, None])


def every_joint_action(inputs: MixerInputs) -> MixerInputs:
    """Repeat each sequence's first step along time, for all `A ** N` joint actions in row-major order."""
    rows, _, n, a = inputs.q.shape
    joint = tf.constant(list(itertools.product(range(a), repeat=n)), tf.int32)
    repeated = MixerInputs(*(tf.repeat(x[:, :1], len(joint), axis=1) for x in inputs))
    return with_values(repeated._replace(actions=tf.tile(joint[None], [rows, 1, 1])), repeated.q)


def outputs(mixer: Mixer, inputs: MixerInputs, training: bool = False) -> np.ndarray:
    """Return the team's values. Random draws are the same in each call, and the mixer is left as it was."""
    with undone(mixer), own_settings(seed=0):
        return np.asarray(mixer(inputs, training=training))


def _floats(array: np.ndarray) -> Tensor:
    return tf.constant(array.astype(np.float32))
