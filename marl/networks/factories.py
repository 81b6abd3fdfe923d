"""From a config to the agents' network and the critic that it names."""

from __future__ import annotations

from typing import Any

from marl.config.common import Config
from marl.config.policy import PolicyConfig
from marl.networks.critic import BuiltInCritic, ValueNetwork
from marl.networks.custom.critic import CustomCritic
from marl.networks.custom.host import CustomNetwork
from marl.networks.groups import Groups
from marl.networks.heads import Head, PolicyHead, QHead, SquashedHead
from marl.networks.team import TeamNetwork
from marl_envs import TeamSpec


def q_network(config: Config, spec: TeamSpec) -> TeamNetwork:
    """The agents' network of a Q-learning algorithm."""
    return _with_head(config, spec, QHead(spec, config.dueling))


def policy_network(config: PolicyConfig, spec: TeamSpec) -> TeamNetwork:
    """The agents' network of a policy-gradient algorithm."""
    head = PolicyHead(spec, Groups(spec, config.sharing).of_agent, config.initial_std, config.squash)
    return _with_head(config, spec, head)


def squashed_network(config: Any, spec: TeamSpec) -> TeamNetwork:
    """The agents' network of an off-policy actor-critic."""
    return _with_head(config, spec, SquashedHead(spec, config.squash))


def value_network(config: PolicyConfig, spec: TeamSpec) -> ValueNetwork:
    """The critic of a policy-gradient algorithm."""
    return (CustomCritic if ":" in (config.critic or "") else BuiltInCritic)(spec, config)


def _with_head(config: Config, spec: TeamSpec, head: Head) -> TeamNetwork:
    return (TeamNetwork if config.network == "default" else CustomNetwork)(spec, config, head)
