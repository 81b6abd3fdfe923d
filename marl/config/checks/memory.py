"""Refuse a run that cannot fit in memory, before anything is allocated.

The estimates for networks and envs are lower bounds, so that they never stop a run that would have trained.
"""

from __future__ import annotations

import math
import sys
import tracemalloc
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from marl.config.common import Config
from marl.config.sources import flattened
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.codec.resize import entity_counts
from marl_envs.config import EnvConfig
from marl_envs.feeds import feed_of
from marl_envs.parts import graphs_of
from marl_envs.team import open_env

_MIXER_SIZES = {"hypernet": 64, "embed": 1, "heads": 1}  # and the least that each is by default
_SHORT_EPISODE = 10  # steps; episodes may end long before their time limit
_FEW_ENVS = 1000
_BYTES_A_WEIGHT = 16  # float32, in the trained and the acting copy and in the optimizer's two slots
# In TensorFlow's graphs: each further group's network, and the same with a turn of its own.
_BYTES_A_NETWORK = 5_000_000
_BYTES_A_TURN = 33_000_000
_WHOLE_TEAM = ("attention", "graph", "comm")  # each group's instance runs over all the agents
_VALUES_EACH_AGENT = ("coma", "ddpg", "maddpg", "td3", "matd3")  # beside the other agents' actions


def env_bytes(env: EnvConfig, copies: int) -> int:
    """Estimate the least memory for `copies` of an env, by building some. A few copies count as 0."""
    if copies <= _FEW_ENVS or tracemalloc.is_tracing():
        return 0
    sizes = []
    for count in (1, 2, 10):  # the first pays for imports and caches
        tracemalloc.start()
        try:
            with open_env(env, count):
                sizes.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
    return copies * max(0, sizes[2] - sizes[1]) // 8


def network_bytes(config: Config, spec: TeamSpec) -> dict[str, int]:
    """Estimate the least memory for each part of a resolved config's networks, by the keys that size it."""
    settings = flattened(config.model_dump())
    hidden = config.hidden_size
    layers = config.layers
    widths = layers if isinstance(layers, list) else [hidden] * layers
    gates = {"gru": 3, "lstm": 4}.get(settings.get("core", "none"), 0)
    cores = [hidden] * (settings["core_layers"] if gates else 0)
    sizes = [spec.obs_size, *widths, *cores]
    dense = sum(a * b for a, b in pairwise(sizes)) + sizes[-1] + gates * hidden * sum(cores)
    networks = {"none": spec.n_agents, "groups": len(set(spec.groups))}.get(settings.get("sharing", ""), 1)
    stack = settings["cnn"] if isinstance(settings.get("cnn"), list) else []
    channels = [1, *(filters for filters, _, _ in stack)]
    feed = feed_of(spec)
    table_rows = feed.largest_id if feed else 0
    weights = {
        "hidden_size or layers": networks * dense,
        "cnn": sum(a * b for a, b in pairwise(channels)) + sum(f * kernel**2 for f, kernel, _ in stack),
        "mixer_args": _mixer_weights(settings, spec),
        "critic_size": _critic_weights(settings, spec),
        "history_size": 6 * settings.get("history_size", 0) ** 2,
        "embedding_size": (settings.get("embedding_size") or 0) * (table_rows // 2 + 2 * sizes[-1]),
        "support": 4 * settings.get("support", 0) * hidden,
    }
    per_agent = sum(widths) + gates * sum(cores)
    if settings.get("network") == "attention":  # each entity's embedding, and its gradient
        per_agent += 2 * hidden * sum(entity_counts(spec).values())
    if settings.get("network") == "graph":  # a round's inputs and outputs, for each edge and node
        rows = sum(graph.nodes.shape[0] + graph.edges.shape[0] for graph in graphs_of(spec).values())
        per_agent += 3 * hidden * rows
    if settings.get("network") in _WHOLE_TEAM:
        per_agent *= networks
    per_agent += _floats_about_teammates(settings, spec)
    activations = 4 * _batch_steps(config, settings, spec) * spec.n_agents * per_agent
    traced = _BYTES_A_TURN if config.algo in ("happo", "hasac") else _BYTES_A_NETWORK
    tree = 4 * (settings.get("search.simulations") or 0) * (settings["num_envs"] or 0) * hidden
    return {keys: _BYTES_A_WEIGHT * count for keys, count in weights.items()} | {
        "hidden_size, layers or the batch": activations,
        "search.simulations or num_envs": tree,
        "lag": 4 * settings.get("lag", 0) * networks * dense,
        "epochs": _order_bytes(config),
        "the number of separate actors, with `sharing`": traced * (networks - 1),
    }


def check_memory(needs: Mapping[str, int]) -> None:
    """Refuse a run whose `needs`, in bytes by the keys that would lower them, exceed this machine."""
    total = sum(needs.values())
    available = psutil.virtual_memory().total
    whose = "this machine has"
    if sys.platform == "linux":
        for allowed in (psutil.Process().rlimit(psutil.RLIMIT_AS)[0], *cgroup_limits()):
            if 0 < allowed < available:
                available = allowed
                whose = "this process is limited to"
    if total > available:
        raise InputError(
            f"The run needs about {total / 1e9:,.1f} GB of memory, and {whose} {available / 1e9:,.1f} GB. "
            f"Lower {max(needs, key=needs.__getitem__)}."
        )


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and its parents, as Slurm and Docker set them."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = (controllers, "memory.limit_in_bytes") if controllers else ("", "memory.max")  # v1, v2
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # a group with no limit has no such file, or says "max"
                yield int((root / "sys/fs/cgroup" / mount / folder / file).read_text())


def _batch_steps(config: Config, settings: Mapping[str, Any], spec: TeamSpec) -> int:
    """Estimate the least number of env steps in one gradient step."""
    if config.epoch_plan:
        return min(config.round_steps, config.steps) // config.epoch_plan.minibatches
    steps = min(config.longest_sequence(spec), _SHORT_EPISODE)
    return int(steps * (settings.get("batch_size") or 1))


def _critic_weights(settings: Mapping[str, Any], spec: TeamSpec) -> int:
    """Count the weights in the hidden layers of the critics of actions."""
    size = settings.get("critic_size", 0)
    inputs = 0 if settings["algo"] == "facmac" else _state_size(spec) + _joint_action_size(spec)
    return int(settings.get("critics", 1) * size * (inputs + size))


def _floats_about_teammates(settings: Mapping[str, Any], spec: TeamSpec) -> int:
    """Count the numbers that a gradient step holds for each agent and step, to weigh its teammates."""
    attentions = 2 * settings.get("blocks", 0)  # MAT's, in the encoder and the decoder
    if settings.get("network") == "comm":
        attentions = 1
    floats = 3 * attentions * spec.n_agents  # the logits, their softmax and its masked form
    if settings["algo"] in _VALUES_EACH_AGENT:
        floats += 2 * settings["critic_size"]
        if ":" in (settings["critic"] or ""):  # a user's critic is given the joint action for each agent
            floats += _joint_action_size(spec)
    return int(floats)


def _state_size(spec: TeamSpec) -> int:
    return spec.state_size if spec.state_source == "env" else spec.n_agents * spec.obs_size


def _joint_action_size(spec: TeamSpec) -> int:
    return spec.n_agents * (sum(spec.action_sizes) + spec.n_controls)


def _order_bytes(config: Config) -> int:
    """Estimate the memory for shuffling.

    The orders of all epochs are drawn at once: a random number and an index for each step or sequence.
    """
    passes = config.epoch_plan
    if not passes or passes.minibatches == 1:
        return 0
    return 8 * passes.epochs * (min(config.round_steps, config.steps) if passes.by_step else 1)


def _mixer_weights(settings: Mapping[str, Any], spec: TeamSpec) -> int:
    """Count the weights in a built-in mixer's largest layer: hypernetwork × heads × embedding units."""
    if ":" in (settings.get("mixer") or ":"):
        return 0
    sizes = (settings.get(f"mixer_args.{name}", usual) for name, usual in _MIXER_SIZES.items())
    return math.prod(size for size in sizes if isinstance(size, int))
