"""pUCT search in a model, for a batch of trees at once (Schrittwieser et al. 2020, appendix B)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.config.sections import SearchSettings

Inference = Callable[[Arrays], Arrays]
_Path = list[tuple[np.ndarray, np.ndarray]]  # for each depth: the trees that got there, and their edges
_LEAST_RANGE = 1e-6


class Found(NamedTuple):
    """For each action at the roots, `[R, J]`: its visits and, where it has any, its mean return."""

    visits: np.ndarray
    values: np.ndarray


def softmax(logits: np.ndarray) -> np.ndarray:
    probs = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(probs / probs.sum(axis=1, keepdims=True))


def puct_search(
    recurrent_inference: Inference,
    hidden: np.ndarray,
    prior: np.ndarray,
    legal: np.ndarray,
    settings: SearchSettings,
    gamma: float,
) -> Found:
    """Grow a tree from each of `hidden [R, H]`. `prior` and `legal [R, J]` are those of the roots.

    `recurrent_inference` is called once a simulation. It maps `hidden` and `action [R]` to `next_hidden`,
    its `next_logits [R, J]` and `next_value [R]`, and the `reward [R]` on the way.
    """
    assert settings.simulations
    count, width = prior.shape
    trees = _Trees(np.where(legal, prior, -np.inf), settings, gamma)
    states = np.empty(((settings.simulations + 1) * count, *hidden.shape[1:]), hidden.dtype)
    states[:count] = hidden
    for first in range(count, len(states), count):
        path, leaves = trees.descend()
        parents, actions = np.divmod(leaves, width)
        outputs = recurrent_inference({"hidden": states[parents], "action": actions})
        states[first : first + count] = outputs["next_hidden"]
        trees.expand(leaves, first, softmax(outputs["next_logits"]), outputs["reward"])
        trees.back_up(path, outputs["next_value"])
    return Found(trees.visits[:count], trees.values[:count])


class _Trees:
    """R trees in shared arrays. Node i of tree r is row `i R + r`, and its edge a is number `row J + a`."""

    def __init__(self, prior: np.ndarray, settings: SearchSettings, gamma: float) -> None:
        count, self._width = prior.shape
        visits = np.arange(1, (settings.simulations or 0) + 2)  # a node's own evaluation is its first
        self._pulls = np.sqrt(visits) * (settings.c1 + np.log((visits + settings.c2 + 1) / settings.c2))
        self._gamma = gamma
        self._all = np.arange(count)
        shape = (len(visits) * count, self._width)
        self._prior = np.empty(shape)
        self.visits = np.zeros(shape)
        self.values = np.zeros(shape)
        self._prior[:count] = prior
        self._children = np.zeros(shape, np.intp).ravel()  # 0, a root, stands for none
        self._node_visits = np.zeros(shape[0], np.intp)
        self._rewards = np.zeros(shape[0])
        self._node_values = np.zeros((shape[0], 1))
        self._node_pulls = np.full((shape[0], 1), self._pulls[0])
        self._low = np.full(count, np.inf)
        self._high = np.full(count, -np.inf)

    def descend(self) -> tuple[_Path, np.ndarray]:
        """Follow the best pUCT scores to an unexpanded edge. Return the path, and those edges `[R]`.

        Returns are min-max normalised. Taking the minimum off would change no choice, so that is left out.
        An edge with no visit counts as the mean return of its siblings' visits.
        """
        ranges = np.maximum(self._high - self._low, _LEAST_RANGE)[:, None]
        path = []
        leaves = np.empty_like(self._all)
        trees = nodes = self._all
        while len(trees):
            visits = self.visits.take(nodes, 0)
            scores = np.where(visits, self.values.take(nodes, 0), self._node_values.take(nodes, 0))
            scores /= ranges.take(trees, 0)
            scores += self._prior.take(nodes, 0) * self._node_pulls.take(nodes, 0) / (visits + 1)
            edges = nodes * self._width + scores.argmax(1)
            leaves[trees] = edges
            path.append((trees, edges))
            nodes = self._children[edges]
            going = nodes.nonzero()
            trees = trees[going]
            nodes = nodes[going]
        return path, leaves

    def expand(self, leaves: np.ndarray, first: int, prior: np.ndarray, rewards: np.ndarray) -> None:
        """Attach a new node to each of the edges `leaves [R]`. The nodes take the rows from `first` on."""
        rows = slice(first, first + len(leaves))
        self._children[leaves] = first + self._all
        self._prior[rows] = prior
        self._rewards[rows] = rewards

    def back_up(self, path: _Path, values: np.ndarray) -> None:
        """Update each edge on the path with the return that bootstraps from the new node's value `[R]`."""
        running = values.astype(np.float64)
        steps = []
        for trees, edges in reversed(path):
            steps.append(self._rewards[self._children[edges]] + self._gamma * running[trees])
            running[trees] = steps[-1]
        trees, edges = (np.concatenate(parts) for parts in zip(*reversed(path), strict=True))
        returns = np.concatenate(steps)
        visits = self.visits.take(edges) + 1
        means = self.values.take(edges)
        means += (returns - means) / visits
        self.visits.put(edges, visits)
        self.values.put(edges, means)
        np.minimum.at(self._low, trees, means)
        np.maximum.at(self._high, trees, means)
        nodes = edges // self._width
        visits = self._node_visits[nodes] + 1
        self._node_visits[nodes] = visits
        means = self._node_values.take(nodes)
        self._node_values.put(nodes, means + (returns - means) / visits)
        self._node_pulls.put(nodes, self._pulls[visits])
