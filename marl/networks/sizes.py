"""Find out, from settings and by trying, whether a network serves other numbers of agents and entities."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from marl.config.common import Config
from marl.errors import TiedToSize
from marl.networks.base import Network
from marl.networks.groups import Groups
from marl.networks.inputs import targeted_lists
from marl.networks.probes import random_inputs
from marl_envs import TeamSpec
from marl_envs.spec import Layout

TeamNetwork = Any  # which imports this module

_OUTPUTS = ("scores", "actions", "controls", "next_memory")


def free_axes(layout: Layout, free: Collection[str], has_targets: bool) -> dict[str, tuple[str | None, ...]]:
    """Name the axes after the first that may have any size, for each input and output of `step`."""
    if not free:
        return {}
    agents = "agents" if "agents" in free else None
    axes: dict[str, tuple[str | None, ...]] = {key: (agents,) for key in (*layout, *_OUTPUTS)}
    if "neighbours" in layout:
        axes["neighbours"] = (agents, agents)
    if "entities" in free:
        axes |= {"entities": (), "obs": (agents, "columns")}
        axes |= {"legal": (agents, "actions"), "scores": (agents, "scores")} if has_targets else {}
    return axes


def reads_ids(network: TeamNetwork) -> bool:
    """Say whether the scores change when each agent takes the id of the first agent in its group."""
    inputs = random_inputs(network.spec, network.input_layout, 4, np.random.default_rng(0))
    kinds = np.array(network.spec.groups)
    firsts = (kinds[:, None] == kinds).argmax(axis=1).astype(np.int32)
    own, alike = (
        network.step(tf.nest.map_structure(tf.constant, inputs | {"agent": agents}))["scores"]
        for agents in (inputs["agent"], firsts[inputs["agent"]])
    )
    return not np.array_equal(own, alike)


def ties_of_settings(config: Config, spec: TeamSpec, kind: type[Network]) -> dict[str, str | None]:
    """Name the settings that are known to fix the number of "agents", and of "entities"."""
    ties: dict[str, str | None] = {"agents": None, "entities": None}
    is_shared = any(len(members) > 1 for members in Groups(spec, config.sharing).members)
    if config.sharing == "none":
        ties["agents"] = "sharing: none"
    elif kind.agentwise and config.agent_id and is_shared:
        ties["agents"] = "agent_id: true"
    if kind.agentwise or not kind.pools_entities:
        ties["entities"] = "network: default"
    elif spec.advised and targeted_lists(spec):
        ties["entities"] = "from_baseline: correction"
    elif config.last_action and targeted_lists(spec):
        ties["entities"] = "last_action: true"
    return ties


def ties_of_graph(network: TeamNetwork, name: str) -> dict[str, str | None]:
    """Name what keeps one traced `step` from serving other numbers of "agents", and of "entities"."""
    ties = dict(network.tied_by)
    ties["entities"] = ties["entities"] or (None if network.counts else f"network: {name}")
    for what in [what for what, tie in ties.items() if not tie]:
        free = (*network.free, what)
        n_agents = network.n_agents + ("agents" in free)
        counts = {part: count + ("entities" in free) for part, count in network.counts.items()}
        try:
            rebuilt = network.resized(n_agents, counts)
        except TiedToSize as tied:
            ties[what] = tied.setting
            continue
        before = network.free
        network.free = free
        if not _agrees(network, rebuilt):
            ties[what] = f"network: {name}"
            network.free = before
    return ties


def _agrees(network: TeamNetwork, rebuilt: TeamNetwork) -> bool:
    """Say whether the graph with free axes gives what a network built for the larger team gives."""
    step = network.functions()["step"]
    rng = np.random.default_rng(0)
    signature = {
        key: tf.TensorSpec(step.shape(key, shape), dtype) for key, (shape, dtype) in step.inputs.items()
    }
    inputs = tf.nest.map_structure(tf.constant, random_inputs(network.spec, rebuilt.input_layout, 3, rng))
    counts = {"entities": tf.constant([list(rebuilt.counts.values())] * 3)} if "entities" in signature else {}
    try:
        got = tf.function(step.call, autograph=False).get_concrete_function(signature)(inputs | counts)
        return bool(np.allclose(got["scores"], rebuilt.step(inputs)["scores"], rtol=1e-4, atol=1e-6))
    except Exception:  # whatever the user's code raises
        return False
