"""What a network is given of a graph, what `graph` makes of it, and its way through a whole run."""

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance

import marl
from marl.checks.network import acted, sequences
from marl.networks.graph_inputs import graph_inputs
from marl_envs.codec.resize import with_entities
from marl_envs.codec.translator import Codec
from tests.envs.codec.test_graphs import graph, spec_of
from tests.networks.test_custom import built
from tests.support import PAIR, make_config

SPACE = Dict(
    own=Box(-1, 1, (2,)), roads=graph(edges=Box(-1, 1, (1,)), max_nodes=4, max_edges=5, first_action=1)
)
SPEC = spec_of(SPACE, actions=5)
NODES = np.random.default_rng(0).normal(size=(4, 2))
CHAIN = GraphInstance(NODES, np.float32([[0.1], [0.2], [0.3]]), np.array([[0, 1], [1, 2], [2, 3]]))


def scores(network, roads, spec=SPEC):
    seen = Codec(spec).encode({"a": {"own": [0.3, 0.4], "roads": roads}})
    batch = sequences(network, lengths=(1,)) | {key: x[None, None] for key, x in seen.items()}
    return acted(network, batch)[0, 0, 0]


def test_sums_and_means_match_a_loop():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(2, 3, 4, 2)))
    links = rng.integers(4, size=(2, 3, 6, 2))
    is_there = np.float32(rng.random((2, 3, 6, 1)) < 0.7)
    given = graph_inputs(x, is_there, [tf.constant(y, tf.float32) for y in (x, is_there, links)])
    sums, degrees = np.zeros_like(x), np.zeros((2, 3, 4, 1))
    for row, agent, edge in np.argwhere(is_there[..., 0]):
        sender, receiver = links[row, agent, edge]
        sums[row, agent, receiver] += x[row, agent, sender] * x[row, agent, receiver] ** 2
        degrees[row, agent, receiver] += 1
    messages = given.at_senders(x) * given.at_receivers(x) ** 2
    np.testing.assert_allclose(given.sum_at_nodes(messages), sums, atol=1e-5)
    np.testing.assert_allclose(given.mean_at_nodes(messages), sums / np.maximum(degrees, 1), atol=1e-5)


def test_scores_follow_the_nodes_whatever_their_order_and_padding_and_depend_on_the_links():
    network = built(SPEC, activation="tanh")
    network.observe(tf.nest.map_structure(tf.constant, sequences(network)))  # so that inputs are scaled
    before = scores(network, CHAIN)

    order = np.array([2, 0, 3, 1])
    shuffled = GraphInstance(NODES[order], CHAIN.edges[::-1], np.argsort(order)[CHAIN.edge_links][::-1])
    np.testing.assert_allclose(scores(network, shuffled), before[[0, *order + 1]], atol=1e-6)

    counts = {"roads": 6, "roads.edges": 9, "roads.links": 9}
    padded = built(with_entities(SPEC, counts))
    larger = network.resized(1, counts)
    larger.spec = padded.spec
    np.testing.assert_allclose(scores(larger, CHAIN, padded.spec)[:5], before, atol=1e-6)

    backwards = CHAIN._replace(edge_links=CHAIN.edge_links[:, ::-1])
    assert np.abs(scores(network, backwards) - before).max() > 1e-3


def test_graph_is_the_default_for_a_graph_and_needs_one():
    config = make_config(algo="iql").resolved(SPEC)
    assert (config.network, config.agent_id) == ("graph", False)
    assert make_config(algo="iql", network="default").resolved(SPEC).agent_id
    with pytest.raises(marl.InputError, match="needs a Graph"):
        built(PAIR, network="graph")


class Hub(gymnasium.Env):
    """One edge joins two of a few nodes that look alike. Picking the node at which it ends pays 1."""

    def __init__(self, nodes=4, max_nodes=None):
        self.observation_space = Graph(Discrete(1), None)
        vars(self.observation_space).update(max_nodes=max_nodes or nodes, max_edges=2, first_action=0)
        self.action_space = Discrete(max_nodes or nodes)
        self._most = nodes

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(3, self._most + 1)
        self._seen = GraphInstance(np.zeros(count, int), None, self.np_random.permutation(count)[None, :2])
        return self._seen, {}

    def step(self, action):
        assert action < len(self._seen.nodes)
        return self._seen, float(action == self._seen.edge_links[0, 1]), True, False, {}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"hidden_size": 8, "core": "none", "lr": 0.01, "steps_per_update": 4, "eval_every": 0}
    return marl.train(algo="dqn", env=Hub, steps=1000, out=tmp_path_factory.mktemp("hub"), **settings)


def test_it_learns_from_replay_what_only_the_links_tell_and_plays_on_larger_graphs(run):
    assert run.evaluate(30).return_mean == 1
    assert run.evaluate(30, env=lambda: Hub(nodes=9)).return_mean == 1


def test_its_onnx_export_takes_a_graph_of_any_size(run, tmp_path):
    policy = marl.load_policy(run.export(tmp_path / "policy.onnx"), fallback=lambda graph: 0)
    assert policy.act(GraphInstance(np.zeros(3, int), None, np.array([[0, 2]]))) == 2
    assert policy.act({"nodes": [0] * 30, "edge_links": [[1, 25], [2, 25], [3, 25]]}) == 25
    assert not policy.fallbacks


@pytest.mark.slow
def test_a_dataset_keeps_its_graphs(run, tmp_path):
    dataset = tmp_path / "episodes.h5"
    run.collect(dataset, 100)
    settings = {"hidden_size": 8, "core": "none", "lr": 0.01, "eval_every": 0}
    clone = marl.train(algo="bc", dataset=dataset, env=Hub, steps=1000, out=tmp_path / "clone", **settings)
    assert clone.evaluate(30).return_mean == 1


def test_a_graph_past_its_maximum_stops_a_run_with_the_cause(tmp_path):
    with pytest.raises((marl.EnvError, marl.InputError), match=r"nodes, but its max_nodes is 2"):
        marl.train(algo="dqn", env=Hub, env_args={"max_nodes": 2}, steps=100, out=tmp_path)
