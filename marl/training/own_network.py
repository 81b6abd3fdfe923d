"""Find out what a user's network and actor mean for a run's settings, before it is sized."""

from __future__ import annotations

from marl.agents.actor import Actor, is_users
from marl.agents.building import actor_class
from marl.algorithms import method_of
from marl.checks.actor import replaces_exploration
from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.sections import ActionNoise, Epsilon
from marl.data.dataset import DatasetFiles
from marl.data.sources import own_actor_fields
from marl.errors import InputError
from marl.parts import NETWORKS
from marl.runners.system import build_network
from marl.runtime import start_tensorflow
from marl.runtime.settings import own_settings
from marl_envs import TeamSpec


def with_own_core(config: Config, spec: TeamSpec) -> Config:
    """Give the config with a `core` that says whether the user's network is recurrent.

    That decides whether single steps or sequences are learnt from.
    """
    if ":" not in config.network:
        return config
    start_tensorflow(config.threads, device=config.device)
    config = config.with_defaults(agent_id=NETWORKS.load(config.network).needs_agent_id)
    resolved = config.resolved(spec)
    with own_settings(config.seed):
        network = build_network(resolved, spec)
    if bool(network.memory_size) == (resolved.core != "none"):
        return config
    if network.memory_size and "core" in config.model_fields_set:
        raise InputError(
            f"The network {config.network} is recurrent, which `core: none` denies. Remove that key."
        )
    return config.replaced(core="gru" if network.memory_size else "none")


def with_own_exploration(config: Config) -> Config:
    """Turn ε and action noise off if the user's `explore` replaces them. Refuse them if they were given."""
    kind = own_actor(config)
    if not kind or not replaces_exploration(kind):
        return config
    own = config.exploration
    usual = fields_of(type(config))["exploration"].default
    given = {
        "epsilon": "epsilon" in config.model_fields_set and config.epsilon.peak,
        "exploration.noise": own.noise != usual.noise and own.noise.peak,
        "exploration.parts": own.parts,
    }
    for key in filter(given.get, given):
        raise InputError(
            f"{key} would be ignored, since {kind.__name__}.explore replaces it. Remove the key, or call "
            "super().explore there."
        )
    return config.replaced(epsilon=Epsilon(start=0.0, end=0.0), exploration=own.replaced(noise=ActionNoise()))


def check_dataset_for_actor(config: Config, source: DatasetFiles) -> None:
    """Refuse stored episodes that lack the arrays of the user's actor."""
    if own_actor(config):
        source.check_actor_fields(own_actor_fields(config, source.spec, method_of(config).actor))


def own_actor(config: Config) -> type[Actor] | None:
    """Import the class of the user's actor, if the run has one."""
    if not config.actor and ":" not in config.algo:
        return None
    start_tensorflow(config.threads, device=config.device)
    kind = actor_class(config, method_of(config).actor)
    return kind if is_users(kind) else None
