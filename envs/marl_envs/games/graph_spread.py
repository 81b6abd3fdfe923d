"""A form of spread in which each agent sees a graph of what is nearest, so it suits a team of any size."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance

from marl_envs import draws
from marl_envs.fast import checks, pictures
from marl_envs.fast.base import ArrayEnv, World, envs_first
from marl_envs.fast.particles import length
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_AREA = 0.8  # for each agent, so that five have the square of simple_spread
_RADIUS = 0.15  # within which an agent covers a landmark
_SPEED = 0.2
_LINKED = 2  # the landmarks that a teammate has edges with


class BatchedGraphSpread(ArrayEnv):
    """The rules of `GraphSpread`.

    The world holds `position` and `landmarks [N, 2, R]`, and in `seen [N, K, 2, R]` the offsets from each
    agent to its graph's nodes: the nearest landmarks, and then the nearest teammates.
    """

    def __init__(
        self,
        num_envs: int,
        agents: int = 5,
        landmarks_seen: int = 4,
        teammates_seen: int = 3,
        max_cycles: int = 20,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        n = checks.whole("agents", agents, least=2)
        self._n = n
        self._landmarks = min(checks.whole("landmarks_seen", landmarks_seen), n)
        self._teammates = min(checks.whole("teammates_seen", teammates_seen), n - 1)
        self._linked = min(_LINKED, self._landmarks)
        graph: Any = Graph(Box(-np.inf, np.inf, (4,)), Box(0, np.inf, (1,)))
        graph.max_nodes = self._landmarks + self._teammates
        graph.max_edges = 2 * self._linked * self._teammates
        graph.first_action = 0
        names = [f"agent_{i}" for i in range(n)]
        actions = {name: Discrete(graph.max_nodes) for name in names}
        state = Box(-np.inf, np.inf, (4 * n,))
        self._declare(dict.fromkeys(names, graph), actions, state, checks.whole("max_cycles", max_cycles))

    def _start(self, seeds: np.ndarray) -> World:
        n = self._n
        points = (draws.uniform(seeds, 4 * n).reshape(2, n, 2, len(seeds)) - 0.5) * np.sqrt(_AREA * n)
        world = {"position": points[0], "landmarks": points[1]}
        self._look(world)
        return world

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        chosen = actions["actions"][..., 0].T[:, None, None]
        offset = np.take_along_axis(world["seen"], chosen, axis=1)[:, 0]
        # An agent goes half the way, or as far as its speed allows.
        world["position"] += offset * (_SPEED / np.maximum(length(offset), 2 * _SPEED))[:, None]
        self._look(world)

        covers = length(world["landmarks"] - world["position"][:, None]) < _RADIUS  # [agent, landmark, R]
        shares = covers / np.maximum(covers.sum(axis=0), 1)
        return np.asarray(sum(shares.swapaxes(0, 1))) / self._n, np.zeros(covers.shape[-1], bool)

    def _look(self, world: World) -> None:
        """Find the nearest landmarks and teammates of each agent."""
        seen = []
        for others, count in (("landmarks", self._landmarks), ("position", self._teammates)):
            offsets = world[others] - world["position"][:, None]  # [agent, other, 2, R]
            distances = length(offsets)
            if others == "position":
                distances[np.diag_indices(self._n)] = np.inf
            nearest = distances.argsort(axis=1, kind="stable")[:, :count]
            seen.append(np.take_along_axis(offsets, nearest[:, :, None], axis=1))
        world["seen"] = np.concatenate(seen, axis=1)

    def _observe(self, world: World) -> Arrays:
        seen = np.moveaxis(world["seen"], -1, 0)  # [R, N, K, 2]
        team = seen.shape[:2]
        nodes = np.ones((*seen.shape[:3], 5))  # the offset, its length, 1 for a landmark, and 1 for any node
        nodes[..., :2] = seen
        nodes[..., 2] = np.hypot(seen[..., 0], seen[..., 1])
        nodes[:, :, self._landmarks :, 3] = 0

        gaps = seen[:, :, self._landmarks :, None] - seen[:, :, None, : self._landmarks]
        lengths = np.hypot(gaps[..., 0], gaps[..., 1])  # [R, N, teammate, landmark]
        landmarks = lengths.argsort(axis=-1, kind="stable")[..., : self._linked]
        teammates = np.broadcast_to(self._landmarks + np.arange(self._teammates)[:, None], landmarks.shape)
        lengths = np.take_along_axis(lengths, landmarks, axis=-1)
        edges = np.stack([lengths, np.ones_like(lengths)], axis=-1)
        links = np.stack([teammates, landmarks], axis=-1)

        lists = [nodes, edges, edges, links, links[..., ::-1]]  # each edge goes both ways
        obs = np.concatenate([x.reshape(*team, np.prod(x.shape[2:])) for x in lists], -1, dtype=np.float32)
        state = np.concatenate([world["position"], world["landmarks"]]).reshape(4 * self._n, team[0])
        return {"obs": obs, "state": envs_first(state)}

    def graph(self, columns: np.ndarray) -> GraphInstance:
        """Turn one agent's `obs` into the graph that its space describes."""
        nodes, edges, links = (columns[p.start : p.stop].reshape(p.shape) for p in self.spec.parts[:3])
        return GraphInstance(nodes[:, :-1], edges[:, :-1], links.astype(np.int32))

    def own_observations(self, row: int) -> dict[str, GraphInstance]:
        """Return each agent's graph in env `row`, for a rule to read."""
        obs = self._observe({key: array[..., row : row + 1] for key, array in self.world.items()})["obs"][0]
        return {agent: self.graph(columns) for agent, columns in zip(self.spec.agents, obs, strict=True)}

    def render(self, row: int) -> np.ndarray:
        """Render env `row` as `[H, W, 3]`, with blue agents and grey landmarks."""
        agents = [pictures.Disc(x, y, _RADIUS, pictures.BLUE) for x, y in self.world["position"][..., row]]
        landmarks = [pictures.Disc(x, y, 0.05, pictures.GREY) for x, y in self.world["landmarks"][..., row]]
        return pictures.plane(agents + landmarks)


class GraphSpread(Game):
    """N agents cover N landmarks. Each sees a graph of what is nearest, and heads for one of its nodes."""

    batched = BatchedGraphSpread

    def _own(self, arrays: Arrays, i: int) -> Any:
        batch: Any = self._batch
        return batch.graph(arrays["obs"][0, i])


def nearest(graph: GraphInstance) -> int:
    """Go to the nearest landmark. This is the rule to beat."""
    _, _, distance, is_landmark = np.asarray(graph.nodes).T
    return int(np.where(is_landmark, distance, np.inf).argmin())
