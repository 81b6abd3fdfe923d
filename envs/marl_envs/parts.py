"""The named observation fields that a network reads from `inputs.parts` and `inputs.graphs`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marl_envs.codec.graphs import EDGES, LINKS
from marl_envs.codec.resize import common_parts
from marl_envs.errors import EnvError
from marl_envs.spec import Part, TeamSpec

OTHER = "other"  # the part that joins the columns which no name covers for all agents


class GraphParts(NamedTuple):
    """The three lists of entities that hold a graph, as `codec/graphs.py` lays them out."""

    nodes: Part
    edges: Part
    links: Part

    def check_links(self, obs: np.ndarray) -> None:
        """Refuse `obs [..., D]` with a link to no node, as a batched env or a wrapper may give."""
        links = obs[..., self.links.start : self.links.stop]
        most = self.nodes.shape[0]
        wrong = links != np.floor(links.clip(0, most - 1))
        if wrong.any():
            raise EnvError(
                f"The env's '{self.links.name}' holds {links[wrong][0]:g}, but its max_nodes is {most}. "
                f"A link is a whole number from 0 to {most - 1}, and a wrapper must leave it so."
            )


def graphs_of(spec: TeamSpec) -> dict[str, GraphParts]:
    """Find the graphs that all agents observe, by name."""
    lists = {part.name: part for part in common_parts(spec) if len(part.shape) == 2}
    return {
        name: GraphParts(nodes, lists[name + EDGES], lists[name + LINKS])
        for name, nodes in lists.items()
        if name + EDGES in lists and name + LINKS in lists
    }


def segments(spec: TeamSpec) -> Iterator[Part]:
    """Yield the observation fields that all agents share, and the columns between them as `OTHER`."""
    start = 0
    for part in common_parts(spec):
        if part.start > start:
            yield Part(OTHER, 0, "obs", start, part.start)
        if part.stop > part.start >= start:
            yield part
        start = max(start, part.stop)
    if spec.obs_size > start:
        yield Part(OTHER, 0, "obs", start, spec.obs_size)


def part_shapes(spec: TeamSpec) -> dict[str, tuple[int, ...]]:
    """Map each name in `inputs.parts` to its shape for one agent."""
    shapes: dict[str, tuple[int, ...]] = {}
    for part in segments(spec):
        columns = part.stop - part.start + sum(shapes.get(part.name, ()))
        shapes[part.name] = part.shape if len(part.shape) > 1 else (columns,)
    for graph in graphs_of(spec).values():
        del shapes[graph.edges.name], shapes[graph.links.name]
    return shapes | {image.name: image.shape for image in spec.obs_images}
