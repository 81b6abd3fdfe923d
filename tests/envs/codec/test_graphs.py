"""A Graph space becomes three lists of entities, and what does not fit it is refused."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance

import marl_envs
from marl_envs import EnvError, InputError
from marl_envs.codec.native import spec_from_spaces
from marl_envs.codec.resize import counts_in, entity_counts, with_entities
from marl_envs.codec.translator import Codec
from marl_envs.compare import differences
from marl_envs.config import EnvConfig
from marl_envs.games.graph_spread import GraphSpread, nearest
from marl_envs.parts import graphs_of, part_shapes
from marl_envs.team import open_env

PAIR = GraphInstance(np.float32([[1, 2], [0, 0]]), np.array([6]), np.array([[1, 0]]))


def graph(nodes=Box(-9, 9, (2,)), edges=Discrete(2, start=5), **attributes):  # noqa: B008
    space = Graph(nodes, edges)
    vars(space).update({"max_nodes": 3, "max_edges": 2} | attributes)
    return space


def spec_of(space, actions=4):
    return spec_from_spaces({"a": space}, {"a": Discrete(actions)})


def encoded(space, value):
    return Codec(spec_of(space)).encode({"a": value})


def test_the_columns_by_hand():
    space = Dict(own=Box(-1, 1, (1,)), roads=graph())
    nodes, edges, links = [1, 2, 1, 0, 0, 1, 0, 0, 0], [0, 1, 1, 0, 0, 0], [1, 0, 0, 0]
    for roads in (PAIR, {"nodes": [[1, 2], [0, 0]], "edges": [6], "edge_links": [[1, 0]]}):
        obs = encoded(space, {"own": [0.5], "roads": roads})["obs"]
        assert obs.tolist() == [[0.5, *nodes, *edges, *links]]
    assert part_shapes(spec_of(space)) == {"own": (1,), "roads": (3, 3)}
    assert [part.shape for part in graphs_of(spec_of(space))["roads"]] == [(3, 3), (2, 3), (2, 2)]


def test_a_graph_may_have_no_edges_and_its_edges_no_features():
    assert not encoded(graph(), GraphInstance(PAIR.nodes, None, None))["obs"][0, 9:].any()
    obs = encoded(graph(Discrete(2), None), GraphInstance(np.array([1, 0]), None, PAIR.edge_links))["obs"]
    assert obs.tolist() == [[0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0]]


def test_a_choice_that_targets_an_absent_node_is_illegal():
    assert encoded(graph(first_action=1), PAIR)["legal"].tolist() == [[True, True, True, False]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes": np.zeros((4, 2))}, "it has 4 nodes, but its max_nodes is 3"),
        ({"edges": [5] * 3, "edge_links": [[0, 1]] * 3}, "it has 3 edges, but its max_edges is 2"),
        ({"edge_links": [[0, 2]]}, "name the node 2, but it has 2 nodes"),
        ({"edge_links": [[0, -1]]}, "name the node -1"),
        ({"edge_links": [[0], [1]]}, r"shape \(2, 1\), where \(edges, 2\) is needed"),
        ({"edges": [5, 6]}, "2 edges, but 1 edge_links"),
        ({"edges": [7]}, "the edge 7 is not a whole number from 5 to 6"),
        ({"nodes": np.zeros((2, 3))}, r"each node has the shape \(3,\), but its node_space says \(2,\)"),
        ({"nodes": [[np.nan, 0], [0, 0]]}, "NaN"),
    ],
)
def test_what_does_not_fit_is_refused(change, message):
    with pytest.raises(EnvError, match=f"agent 'a'.*{message}"):
        encoded(graph(), PAIR._replace(**change))


def test_a_space_must_state_its_maxima_and_have_an_action_for_each_targeted_node():
    with pytest.raises(InputError, match=r"no stated maximum\.\n.*max_nodes.*max_edges"):
        spec_of(graph(max_edges=None))
    with pytest.raises(InputError, match="its 3 entities are not all among the agent's 4 actions"):
        spec_of(graph(first_action=2))


def test_a_spec_grows_into_that_of_a_larger_graph():
    spec = spec_of(graph(first_action=1))
    larger = GraphInstance(np.zeros((5, 2)), np.full(3, 5), np.zeros((3, 2), int))
    grown = with_entities(spec, counts_in(spec, 0, larger, entity_counts(spec)))
    assert grown == spec_of(graph(first_action=1, max_nodes=5, max_edges=4), actions=6)
    (difference,) = differences(spec, spec_of(graph(edges=Discrete(2), first_action=1)))
    assert "edge_space" in difference.what


def test_a_wrapper_may_not_spoil_the_links():
    class Shifted(marl_envs.Wrapper):
        def observation(self, rows, observation):
            return observation | {"obs": observation["obs"] + np.float32(0.25)}

    with pytest.raises(EnvError, match=r"'obs\.links' holds 4\.25, but its max_nodes is 7"):
        open_env(EnvConfig("games/graph_spread", wrappers=((Shifted, {}),)), 1).reset([0], [0])


def test_tasks_with_graphs_of_two_sizes_are_padded_to_the_larger():
    tasks = ({"agents": 2}, {"agents": 5})
    with open_env(EnvConfig("games/graph_spread", tasks=tasks), 8) as env:
        seen = env.reset(np.arange(8), np.arange(8))
    assert not list(differences(env.spec, GraphSpread(agents=5)._batch.spec))
    nodes = {
        (int(alive.sum()), int(legal[0].sum()))
        for alive, legal in zip(seen["alive"], seen["legal"], strict=True)
    }
    assert nodes == {(2, 3), (5, 7)}


def test_graph_spread_by_hand():
    env = GraphSpread(agents=3, landmarks_seen=2, teammates_seen=1)
    env.reset(seed=0)
    world = env._batch.world
    world["landmarks"][..., 0] = [[0, 0], [1, 0], [5, 5]]
    world["position"][..., 0] = [[0.1, 0], [-0.2, 0], [1, 1]]
    env._batch._look(world)
    observations, rewards, *_ = env.step(dict.fromkeys(env.agents, 0))

    np.testing.assert_allclose(env.state()[:6], [0.05, 0, -0.1, 0, 1, 0.8], atol=1e-6)
    assert list(rewards.values()) == pytest.approx([1 / 6, 1 / 6, 0])  # two share one of three landmarks
    nodes, edges, links = observations["agent_0"]
    np.testing.assert_allclose(
        nodes, [[-0.05, 0, 0.05, 1], [0.95, 0, 0.95, 1], [-0.15, 0, 0.15, 0]], atol=1e-6
    )
    np.testing.assert_allclose(edges[:, 0], [0.1, 1.1, 0.1, 1.1], atol=1e-6)
    assert links.tolist() == [[2, 0], [2, 1], [0, 2], [1, 2]]
    assert nearest(observations["agent_0"]) == 0
