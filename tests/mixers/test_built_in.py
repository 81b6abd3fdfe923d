"""The built-in mixers against their formulas, one step at a time in NumPy."""

import ast
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from marl import mixers
from marl.checks import common, mixer_inputs
from marl.parts import MIXERS

SPEC = mixer_inputs.sizes(n_agents=3, n_actions=4)


def prepared(kind, **args):
    """A mixer with weights that have moved, its output, and each step's inputs as arrays."""
    rng = np.random.default_rng(0)
    mixer, inputs = kind(SPEC, **args), mixer_inputs.random_inputs(SPEC, rng, 4, 5)
    mixer(inputs)
    common.shake(mixer, rng, 0.5)
    steps = [mixers.MixerInputs(*(x[index].numpy() for x in inputs)) for index in np.ndindex(4, 5)]
    assert not all(step.alive.all() for step in steps)
    return mixer, mixer(inputs).numpy().ravel(), steps


def linear(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_qmix():
    mixer, totals, steps = prepared(mixers.QMIX, embed=2, hypernet=5)
    for total, step in zip(totals, steps, strict=True):
        for_w1, for_w2, for_value, b1 = np.split(linear(mixer.first, step.state), [5, 10, 12])
        hidden = step.chosen_q @ abs(linear(mixer.w1, relu(for_w1))).reshape(3, 2) + b1
        hidden = np.where(hidden > 0, hidden, np.expm1(hidden))
        expected = hidden @ abs(linear(mixer.w2, relu(for_w2))) + linear(mixer.value, relu(for_value))[0]
        assert total == pytest.approx(expected, abs=1e-4)


def test_qplex_is_a_value_plus_weighted_advantages():
    mixer, totals, steps = prepared(mixers.QPLEX, heads=2, importance_penalty=0.5)
    penalties = []
    for total, step in zip(totals, steps, strict=True):
        from_state = linear(mixer.from_state, relu(linear(mixer.state_layer, step.state)))
        w, bias, keys, agent_gates = np.split(from_state, [3, 4, 6])
        joint = np.concatenate([step.state, np.eye(4)[step.actions].ravel()])
        gates = sigmoid(agent_gates) * sigmoid(
            linear(mixer.from_actions, relu(linear(mixer.action_layer, joint)))
        )
        importance = np.exp(10 * np.tanh(keys / 10)) @ gates.reshape(2, 3)
        best = np.array([q[legal].max() for q, legal in zip(step.q, step.legal, strict=True)])
        expected = bias[0] + np.log1p(np.exp(w)) @ (best + importance * (step.chosen_q - best))
        assert total == pytest.approx(expected, abs=1e-4)
        penalties += [np.log(x) + 1 / x - 1 for x in importance[step.alive * step.mask > 0] + 1e-6]
    assert [float(loss) for loss in mixer.losses] == pytest.approx([0.5 * np.mean(penalties)], rel=1e-3)


def test_qplex_stays_finite_on_a_huge_state():
    mixer, _, _ = prepared(mixers.QPLEX)
    inputs = mixer_inputs.random_inputs(SPEC, np.random.default_rng(1), 4, 5)
    assert np.isfinite(mixer(inputs._replace(state=inputs.state * 1e4))).all()
    assert np.isfinite(mixer.losses).all()


def test_qatten_attends_to_the_live_agents_and_penalises_their_logits():
    mixer, totals, steps = prepared(mixers.Qatten, heads=2, embed=4, logit_penalty=0.5)
    squares = []
    for total, step in zip(totals, steps, strict=True):
        for_heads, for_constant = np.split(relu(linear(mixer.first, step.state)), 2)
        live = step.alive > 0
        keys = linear(mixer.keys, step.hidden[live]).reshape(-1, 2, 4)
        expected = linear(mixer.constant, for_constant)[0]
        for head, query in enumerate(linear(mixer.queries, for_heads).reshape(2, 4)):
            logits = keys[:, head] @ query / 2
            attention = np.exp(logits) / np.exp(logits).sum()
            expected += abs(linear(mixer.head_weights, for_heads)[head]) * attention @ step.chosen_q[live]
            squares += list(logits**2)
        assert total == pytest.approx(expected, abs=1e-4)
    assert [float(loss) for loss in mixer.losses] == pytest.approx([0.5 * np.mean(squares)], rel=1e-4)


@pytest.mark.parametrize("name", MIXERS.built_in)
def test_built_in_mixers_use_only_the_public_api(name):
    tree = ast.parse(Path(mixers.__file__).with_name(f"{name}.py").read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    for node in (node for node in imports if node.module.startswith("marl.")):
        assert node.module in ("marl.mixers", "marl.networks", "marl.ops")
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)
