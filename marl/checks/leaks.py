"""Find out, by trying, whether a network's outputs depend on inputs that they must not see.

Each function gives the fault in words, or None.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from marl.networks import weights
from marl.networks.probes import random_inputs
from marl.networks.team import TeamNetwork
from marl_envs.spec import Arrays

_ENVS = 5


def shake(network: TeamNetwork) -> None:
    """Add noise to the weights, since those that start at zero would hide what flows through them."""
    rng = np.random.default_rng(0)
    for variable in weights.named_variables(network).values():
        if variable.trainable:
            variable.assign_add(rng.normal(0, 0.05, variable.shape).astype(variable.dtype.as_numpy_dtype))


def across_envs(network: TeamNetwork) -> str | None:
    """An env's scores must not change with the other envs in the call."""
    if _moves(network, changed=np.s_[1:], watched=np.s_[0]):
        return (
            "One env's outputs depend on the other envs in the batch. Reduce over the agents' axis, which "
            "is -2 in [..., N, F], and never over a leading one."
        )
    return None


def between_agents(network: TeamNetwork) -> str | None:
    """Unless the network communicates, an agent's scores must not change with its teammates' inputs."""
    for agent in () if network.communicates else {0, network.n_agents - 1}:
        if _moves(network, changed=np.s_[:, np.arange(network.n_agents) != agent], watched=np.s_[:, agent]):
            return (
                "An agent's outputs depend on its teammates' inputs. If that is meant, set "
                "`communicates = True` in the class. If a Keras RNN is the cause: it takes the agents for "
                "time, so use marl.networks.GRU."
            )
    return None


def from_the_dead(network: TeamNetwork) -> str | None:
    """The scores of the living must not change with the inputs of an agent that has left."""
    if network.n_agents > 1 and _moves(network, changed=np.s_[:, 0], watched=np.s_[:, 1:], dead=np.s_[:, 0]):
        return "A dead agent still affects the living. Multiply what it sends by inputs.alive[..., None]."
    return None


def team_inputs(network: TeamNetwork, seed: int) -> Arrays:
    """Random inputs of `step`, with every agent alive and in its own place."""
    inputs = random_inputs(network.spec, network.input_layout, _ENVS, np.random.default_rng(seed))
    inputs["alive"][:], inputs["agent"][:] = True, np.arange(network.n_agents)
    return inputs


def scores(network: TeamNetwork, inputs: Arrays) -> np.ndarray:
    """The scores `[E, N, P]` of one step."""
    return np.asarray(network.step(tf.nest.map_structure(tf.constant, inputs))["scores"])


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two results are further apart than rounding explains."""
    return not np.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True)


def _moves(network: TeamNetwork, changed: Any, watched: Any, dead: Any = np.s_[:0]) -> bool:
    """Whether the `watched` scores change with the `changed` inputs. A random network's never count."""
    inputs, other = team_inputs(network, 0), team_inputs(network, 1)
    inputs["alive"][dead] = other["alive"][dead] = False
    before = scores(network, inputs)
    if differ(before, scores(network, inputs)):
        return False
    for key, array in inputs.items():
        array[changed] = other[key][changed]
    return differ(before[watched], scores(network, inputs)[watched])
