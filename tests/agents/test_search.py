"""The batched search against a plain one-tree loop, and against trees whose optimum is known."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from marl.agents import ActorSpec, tree_search
from marl.agents.exploration import Explorer
from marl.agents.joint import JointActions
from marl.agents.search import Found, puct_search, softmax
from marl.agents.tree_search import TreeSearch
from marl.config.sections import Epsilon, SearchExploration, SearchSettings
from marl_envs import TeamSpec

PAIR = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(2,))


def tabular(following, rewards, logits, values):
    """A `recurrent_inference` whose hidden state is the number of a state."""

    def infer(rows):
        edge = rows["hidden"][:, 0], rows["action"]
        state = following[edge]
        return {
            "next_hidden": state[:, None],
            "reward": rewards[edge],
            "next_logits": logits[state],
            "next_value": values[state],
        }

    return infer


class Node:
    def __init__(self, prior, state=None):
        self.prior, self.state, self.reward, self.returns, self.children = prior, state, 0.0, [], {}


def plain_search(infer, state, prior, legal, settings, gamma):
    root, seen = Node(1, state), []
    root.children = {action: Node(prior[action]) for action in np.flatnonzero(legal)}

    def score(parent, child):
        returns = [x for sibling in parent.children.values() for x in sibling.returns]
        value = (np.mean(child.returns or returns) - min(seen)) / max(np.ptp(seen), 1e-6) if returns else 0
        visits = len(returns) + 1
        weight = settings.c1 + math.log((visits + settings.c2 + 1) / settings.c2)
        return value + child.prior * math.sqrt(visits) / (1 + len(child.returns)) * weight

    for _ in range(settings.simulations):
        path = [root]
        while node := path[-1].children:
            action = max(node, key=lambda a: score(path[-1], node[a]))
            path.append(node[action])
        out = infer({"hidden": np.array([[path[-2].state]]), "action": np.array([action])})
        path[-1].state, path[-1].reward, value = (
            out["next_hidden"][0, 0],
            out["reward"][0],
            out["next_value"][0],
        )
        path[-1].children = dict(enumerate(map(Node, softmax(out["next_logits"])[0])))
        for node in path[:0:-1]:
            value = node.reward + gamma * value
            node.returns.append(value)
            seen.append(np.mean(node.returns))
    return [root.children[a].returns if legal[a] else [] for a in range(len(legal))]


@pytest.mark.parametrize("settings", [{}, {"c1": 0.3, "c2": 5}])
def test_each_tree_of_a_batch_grows_as_it_would_alone(settings):
    rng, settings = np.random.default_rng(0), SearchSettings(simulations=30, **settings)
    infer = tabular(rng.integers(40, size=(40, 3)), *rng.normal(size=(2, 40, 3)), 3 * rng.normal(size=40) - 9)
    legal = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 1], [1, 1, 1], [0, 1, 1]], bool)
    prior = softmax(np.where(legal, rng.normal(size=legal.shape), -np.inf))
    found = puct_search(infer, np.arange(5)[:, None], prior, legal, settings, 0.9)
    for tree in range(5):
        returns = plain_search(infer, tree, prior[tree], legal[tree], settings, 0.9)
        assert found.visits[tree].tolist() == [len(own) for own in returns]
        np.testing.assert_allclose(found.values[tree], [np.mean(own or [0]) for own in returns])


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_with_a_perfect_model_it_finds_the_optimum_of_a_small_tree(scale):
    """Three binary choices, with no hint from prior or value. The best way starts with the worse reward."""
    following = np.minimum(2 * np.arange(16)[:, None] + [1, 2], 15)  # 7 to 14 are leaves, and 15 absorbs
    rewards = np.zeros((16, 2))
    rewards[:7] = [[2, 0], [1, 0], [1, 0], [0, 1], [2, 0], [1, 2], [0, 7]]

    def total(actions, state=0):
        return rewards[state, actions[0]] + total(actions[1:], following[state, actions[0]]) if actions else 0

    infer = tabular(following, scale * rewards, np.zeros((16, 2)), np.zeros(16))
    settings, state, taken = SearchSettings(simulations=400), 0, []
    for _ in range(3):
        found = puct_search(
            infer, np.array([[state]]), np.full((1, 2), 0.5), np.ones((1, 2), bool), settings, 1
        )
        taken.append(found.visits.argmax())
        state = following[state, taken[-1]]
    assert total(taken) == max(map(total, itertools.product(range(2), repeat=3))) == 7


def test_joint_actions_are_numbered_with_the_last_choice_fastest():
    joint = JointActions(TeamSpec(agents=("a", "b"), action_sizes=(3, 2)))
    assert joint.actions.reshape(36, 4).tolist() == list(map(list, np.ndindex(3, 2, 3, 2)))
    assert (joint.actions * joint.strides).sum(axis=(1, 2)).tolist() == list(range(36))
    legal = np.array([[[0, 1, 1, 0, 1], [1, 0, 0, 1, 0]]], bool)
    assert joint.actions[joint.legal(legal)[0]].tolist() == [[[1, 1], [0, 0]], [[2, 1], [0, 0]]]


def choose(earnings, legal, simulations=8, explore=True, epsilon=0.0, temperature=1.0, logits=0.0, **noise):
    """One move of two agents that earns `earnings`, after which nothing does."""
    infer = tabular(np.ones((2, 4), int), np.array([earnings, [0] * 4]), np.zeros((2, 4)), np.zeros(2))
    root = {"root_hidden": np.zeros((len(legal), 1), int), "root_logits": np.zeros((len(legal), 4)) + logits}
    model = SimpleNamespace(
        layouts={"initial_inference": {}},
        call=lambda name, x: root if name == "initial_inference" else infer(x),
    )
    exploration = SearchExploration(temperature={"shape": "constant", "start": temperature}, **noise)
    config = SimpleNamespace(
        search=SearchSettings(simulations=simulations), gamma=0.9, exploration=exploration
    )
    explorer = Explorer(
        PAIR, Epsilon(shape="constant", start=epsilon), exploration, 1, 1, np.random.default_rng(0)
    )
    seen = {"legal": legal, "acting": legal.any(axis=-1)}
    return TreeSearch(ActorSpec(PAIR, model, config, explorer if explore else None)).select(None, seen, 0)


def test_an_illegal_action_is_never_searched_or_played_whatever_it_would_earn():
    legal = np.tile([[True, True], [True, False]], (2000, 1, 1))
    chosen = choose([0, 100, 1, 100], legal, epsilon=0.5, temperature=50, root_noise=1, root_alpha=0.001)
    assert not chosen["policy"][:, [1, 3]].any()
    assert np.unique(chosen["actions"][..., 0], axis=0).tolist() == [[0, 0], [1, 0]]


def test_a_tie_in_visits_goes_to_the_better_return():
    chosen = choose([1, 2, 0, 0], np.ones((1, 2, 2), bool), simulations=2, explore=False)
    assert (chosen["policy"].tolist(), chosen["actions"].tolist()) == ([[0.5, 0.5, 0, 0]], [[[0], [1]]])


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.75), (0.5, 0.9), (0, 1)])
def test_moves_are_drawn_from_the_visits_at_a_temperature(temperature, share, monkeypatch):
    found = Found(np.tile([1, 0, 0, 3], (4000, 1)), np.zeros((4000, 4)))
    monkeypatch.setattr(tree_search, "puct_search", lambda *_: found)
    chosen = choose([0] * 4, np.ones((4000, 2, 2), bool), temperature=temperature)
    assert (chosen["actions"][:, 0] == chosen["actions"][:, 1]).all()
    assert chosen["actions"].mean() == pytest.approx(share, abs=0.02)
    assert chosen["policy"][0].tolist() == [0.25, 0, 0, 0.75]


def test_root_noise_is_a_share_of_a_dirichlet_over_the_legal_actions(monkeypatch):
    priors, legal = [], np.tile([[True, False], [True, True]], (8000, 1, 1))
    monkeypatch.setattr(
        tree_search, "puct_search", lambda *given: priors.append(given[2]) or puct_search(*given)
    )
    choose([0] * 4, legal, simulations=1, logits=np.array([99, 0, 0, 0]), root_noise=0.2, root_alpha=0.5)
    np.testing.assert_allclose(priors[0].mean(axis=0), [0.9, 0.1, 0, 0], atol=0.003)
    assert priors[0][:, 1].var() == pytest.approx(0.2**2 / 8, rel=0.05)  # Beta(½, ½) has a variance of ⅛
