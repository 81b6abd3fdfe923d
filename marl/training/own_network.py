"""Find out whether a user's network is recurrent, before a run is sized for it."""

from __future__ import annotations

from marl.config.common import Config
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
