"""A policy is kept when it starts an algorithm whose last layer has another form."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from marl.exports import weights_file
from marl.networks import weights
from marl.networks.probes import random_inputs
from marl.runners.system import build_network
from marl.runtime.settings import own_settings
from marl.training.warm_start import agent_weights, starting_weights, with_source_network
from marl_envs import spec_from_spaces
from tests.support import make_config

SPEC = spec_from_spaces(dict.fromkeys("ab", Box(-1, 1, (3,))), dict.fromkeys("ab", Box(0, 10, (2,))))


def built(config):
    network = build_network(config, SPEC)
    return network, weights.named_variables({"agent": network})


@pytest.mark.parametrize(("first", "second"), [("bc", "masac"), ("mappo", "maddpg"), ("masac", "mappo")])
def test_the_controls_stay_what_they_were(first, second, tmp_path):
    rng, config = np.random.default_rng(0), make_config(algo=first, hidden_size=8, core="none")
    with own_settings(seed=0):
        source, variables = built(config)
    for name in (name for name in variables if "/head/" in name):
        variables[name].assign(rng.normal(0, 0.7, variables[name].shape))
    weights_file.write(tmp_path / "w.npz", weights.read(variables), config, SPEC)

    only = None if first == "bc" else "agent"
    config = with_source_network(make_config(algo=second, init_from=str(tmp_path / "w.npz"), init_only=only))
    warm, variables = built(config)
    start = starting_weights(config, SPEC)
    for name, array in agent_weights(start, variables, config).items():
        variables[name].assign(array)

    inputs = random_inputs(SPEC, source.input_layout, 50, rng)
    before, after = (np.clip(network.step(inputs)["controls"], -1, 1) for network in (source, warm))
    assert start.scope == "agent" and before.std() > 0.3
    np.testing.assert_allclose(after, before, atol=2e-4)
