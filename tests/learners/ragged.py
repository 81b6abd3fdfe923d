"""A ragged batch, and NumPy loops over its steps, for the tests of the Q-learners."""

import numpy as np
import tensorflow as tf

from marl.batch import blank, is_observed, step_layout
from marl.learners import TeamValues
from marl_envs import TeamSpec
from marl_envs.spec import allocate
from tests.support import loss_inputs, make_updater, means, randomise, tensors

SPEC = TeamSpec(agents=("a", "b"), obs_size=3, state_size=2, action_sizes=(3,), max_episode_steps=6)
GAMMA, LAMBDA, LENGTHS = 0.8, 0.6, [2, 6, 4, 1, 5, 6] * 2
STEPS = [(b, t) for b, length in enumerate(LENGTHS) for t in range(length)]


def build(algo, **settings):
    """An updater whose copies differ from each other, and that learns from raw rewards."""
    fixed = {"gamma": GAMMA, "td_lambda": LAMBDA, "core": "none", "reward": {"standardise": False}}
    fixed["obs"] = {"standardise": False}
    updater = make_updater(SPEC, algo=algo, **fixed | settings)
    randomise([updater.learner.networks, updater.learner.target_networks])
    return updater


def ragged(learner, padding=0):
    """Even rows terminate and odd ones are cut. Some actions are illegal, and in row 1 an agent dies."""
    rng = np.random.default_rng(0)
    batch = blank(allocate(step_layout(SPEC), 1, 1), len(LENGTHS), max(LENGTHS) + padding)
    for b, length in enumerate(LENGTHS):
        own = {key: array[b, : length + is_observed(key)] for key, array in batch.items()}
        for key in ("obs", "state", "reward"):
            own[key][:] = rng.normal(size=own[key].shape)
        own["mask"][:] = own["alive"][:] = own["acting"][:] = True
        own["terminated"][-1] = b % 2 == 0
        own["legal"][:] = np.arange(3) != rng.integers(3, size=(length + 1, 2, 1))
        if b == 1:
            own["alive"][3:, 1], own["legal"][3:, 1] = False, [True, False, False]
        own["actions"][..., 0] = (rng.random((length, 2, 3)) * own["legal"][:-1]).argmax(-1)
    if size := learner.networks["agent"].memory_size:
        batch["memory"] = rng.normal(size=(len(LENGTHS), 2, size)).astype(np.float32)
    importance = np.linspace(0.5, 1, len(LENGTHS), dtype=np.float32)
    return batch | {"weight": np.float32(batch["mask"] / len(STEPS)), "importance": importance}


def view(copy, batch, mixer="mixer", agent="agent"):
    return TeamValues(copy, loss_inputs(batch), False, agent, mixer)


def greedy(team, batch):
    return np.where(batch["legal"], team.q, -np.inf).argmax(-1).astype(np.int32)


def value(team, actions):
    return team.value(tf.constant(actions)).numpy()[..., 0]


def lambda_returns(batch, values):
    returns = np.zeros_like(batch["reward"])
    for b, t in reversed(STEPS):
        onward = returns[b, t + 1] if t + 1 < LENGTHS[b] else values[b, t + 1]
        future = 0 if batch["terminated"][b, t] else (1 - LAMBDA) * values[b, t + 1] + LAMBDA * onward
        returns[b, t] = batch["reward"][b, t] + GAMMA * future
    return returns


def corrected_mean(batch, terms):
    return np.mean([batch["importance"][b] * terms[b, t] for b, t in STEPS])


def reached(updater, batch, metric):
    """The networks that a term of the loss trains."""
    with tf.GradientTape() as tape:
        term = means(updater.learner, tensors(batch))[metric]
    variables = {
        k: v for k, v in updater.state.variables.items() if k.startswith(("eval/", "target/")) and v.trainable
    }
    gradients = tape.gradient(term, variables, unconnected_gradients="zero")
    return {"/".join(name.split("/")[:2]) for name, gradient in gradients.items() if np.any(gradient)}
