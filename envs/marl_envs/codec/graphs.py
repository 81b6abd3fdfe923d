"""Lays a Gymnasium Graph out as three lists of entities: its nodes, its edges and their links.

For a graph called `map`, these are the observation fields:

    map         [max_nodes, F + 1]    each node's features, and then a 1
    map.edges   [max_edges, G + 1]    each edge's features, and then a 1
    map.links   [max_edges, 2]        the index of each edge's sender, and of its receiver

Rows of zeros fill each list up.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from marl_envs.codec.spaces import Description
from marl_envs.spec import Part

EDGES = ".edges"
LINKS = ".links"

_FIELDS = ("nodes", "edges", "edge_links")


def graph_parts(name: str, graph: Description, start: int = 0) -> list[Part]:
    """List the fields of a graph whose columns begin at `start`, as if it were agent 0's."""
    shapes = {
        name: (graph["length"], _width(graph["item"]) + 1),
        name + EDGES: (graph["max_edges"], _width(graph["edge"]) + 1),
        name + LINKS: (graph["max_edges"], 2),
    }
    parts = []
    for field, shape in shapes.items():
        first_action = graph.get("first_action") if field == name else None
        parts.append(Part(field, 0, "obs", start, start + math.prod(shape), shape, first_action))
        start = parts[-1].stop
    return parts


def without_absent_nodes(legal: np.ndarray, obs: np.ndarray, graphs: Iterable[Part]) -> np.ndarray:
    """Forbid the choices in `legal [..., A]` that target a node which `obs [..., D]` does not have.

    `graphs` holds each graph's list of nodes.
    """
    for nodes in graphs:
        if nodes.first_action is not None:
            is_there = obs[..., nodes.start : nodes.stop].reshape(*obs.shape[:-1], *nodes.shape).any(axis=-1)
            legal = legal.copy()
            legal[..., nodes.first_action : nodes.first_action + nodes.shape[0]] &= is_there
    return legal


def graph_sizes(value: Any) -> tuple[int, int]:
    """Count the nodes and the edges of a graph as the env gives it."""
    nodes, _, links = _fields(value)
    return len(nodes), len(links)


def graph_columns(value: Any, graph: Description) -> np.ndarray:
    """Encode a `GraphInstance`, or a dict with its three fields. Raise a ValueError if it does not fit."""
    nodes, edges, links = _fields(value)
    if len(nodes) > graph["length"]:
        raise ValueError(f"it has {len(nodes)} nodes, but its max_nodes is {graph['length']}")
    if len(links) > graph["max_edges"]:
        raise ValueError(f"it has {len(links)} edges, but its max_edges is {graph['max_edges']}")
    if len(links) and links.shape[1:] != (2,):
        raise ValueError(f"its edge_links have the shape {links.shape}, where (edges, 2) is needed")
    if graph["edge"] and len(edges) != len(links):
        raise ValueError(f"it has {len(edges)} edges, but {len(links)} edge_links")
    if not graph["edge"] and edges.size:
        raise ValueError("its edges have features, but its edge_space is None")
    if (wrong := ~np.isin(links, np.arange(len(nodes)))).any():
        raise ValueError(f"its edge_links name the node {links[wrong][0]:g}, but it has {len(nodes)} nodes")

    padded_links = np.zeros((graph["max_edges"], 2))
    padded_links[: len(links)] = links.reshape(-1, 2)
    node_rows = _rows(nodes, graph["item"], graph["length"], "node")
    edge_rows = _rows(edges if graph["edge"] else links[:, :0], graph["edge"], graph["max_edges"], "edge")
    return np.concatenate([node_rows.ravel(), edge_rows.ravel(), padded_links.ravel()])


def _fields(value: Any) -> list[np.ndarray]:
    """Read a graph's nodes, edges and links as arrays with a row for each. None stands for no rows."""
    if isinstance(value, Mapping) and "nodes" in value and value.keys() <= set(_FIELDS):
        value = tuple(map(value.get, _FIELDS))
    if not isinstance(value, tuple) or len(value) != len(_FIELDS):
        raise ValueError("it must be a GraphInstance, or a dict of nodes, edges and edge_links")
    arrays = [np.atleast_1d(np.asarray([] if field is None else field, float)) for field in value]
    return [array if len(array) else np.zeros((0, 0)) for array in arrays]


def _width(item: Description | None) -> int:
    if item is None:
        return 0
    return int(item["sizes"][0] if item["kind"] == "Discrete" else math.prod(item["shape"]))


def _rows(values: np.ndarray, item: Description | None, length: int, what: str) -> np.ndarray:
    """Encode nodes or edges as `length` rows. A Discrete becomes one-hot."""
    rows = np.zeros((length, _width(item) + 1))
    rows[: len(values), -1] = 1
    if item is None or not len(values):
        return rows
    shape = tuple(item["shape"])
    if values.shape[1:] != shape and {values.shape[1:], shape} != {(), (1,)}:
        raise ValueError(f"each {what} has the shape {values.shape[1:]}, but its {what}_space says {shape}")
    features = values.reshape(len(values), -1)
    if item["kind"] == "Discrete":
        choices = item["starts"][0] + np.arange(item["sizes"][0])
        if (wrong := ~np.isin(features, choices)).any():
            raise ValueError(
                f"the {what} {features[wrong][0]:g} is not a whole number from {choices[0]} to {choices[-1]}"
            )
        features = features == choices
    rows[: len(values), :-1] = features
    return rows
