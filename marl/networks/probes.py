"""Made-up inputs on which to try a network."""

from __future__ import annotations

import numpy as np

from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts
from marl_envs.parts import graphs_of
from marl_envs.spec import Arrays, Layout, allocate


def random_inputs(spec: TeamSpec, layout: Layout, count: int, rng: np.random.Generator) -> Arrays:
    """Draw arrays `[count, ...]` for `layout`, each within the range that the team's `spec` allows it."""
    inputs = allocate(layout, count)
    for key, array in inputs.items():
        if key == "agent":
            array.flat[:] = rng.permutation(array.size + spec.n_agents)[: array.size] % spec.n_agents
        elif key in ("actions", "last_actions"):
            array[:] = rng.integers(-(key == "last_actions"), spec.action_sizes, array.shape)
            array[0] = -(key == "last_actions")
        elif "_image" in key:
            kind, _, number = key.partition("_image")
            image = (spec.obs_images if kind == "obs" else spec.state_images)[int(number)]
            array[:] = rng.integers(image.high + 1, size=array.shape)
        else:
            values = rng.uniform(-1, 1, array.shape)
            array[:] = values > 0 if array.dtype == bool else values
    if "obs" in inputs:
        _draw_links(spec, inputs["obs"], rng)
    if "legal" in inputs:
        starts = branch_starts(spec.action_sizes)
        inputs["legal"][..., starts] |= ~np.logical_or.reduceat(inputs["legal"], starts, axis=-1)
    return inputs


def _draw_links(spec: TeamSpec, obs: np.ndarray, rng: np.random.Generator) -> None:
    """Link random nodes in each graph of `obs [..., D]`. In resized lists, numbers within ±1 link node 0."""
    for nodes, _, links in graphs_of(spec).values() if obs.shape[-1] == spec.obs_size else ():
        columns = obs[..., links.start : links.stop]
        columns[:] = rng.integers(nodes.shape[0], size=columns.shape)
