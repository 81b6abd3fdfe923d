"""Build an algorithm's pieces from a config: the agents' network, the learner, and what a runner needs."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from marl import own_methods
from marl.agents.actor import Actor, is_users
from marl.agents.building import actor_class, with_actor
from marl.algorithms import method_of
from marl.checks.debugger import unwatched
from marl.config.common import Config
from marl.config.keys import TaskSettings
from marl.data.base import Source
from marl.parts import LEARNERS
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.learners.base import Learner
    from marl.networks.agent import AgentNetwork
    from marl.runners.past import Past
    from marl.update.updater import Updater

# Keys that reach no graph. Whatever of the env's does, does so through the team's spec.
_OUTSIDE_THE_GRAPHS = {
    *TaskSettings.model_fields,
    *(
        "seed",
        "steps",
        "planned_steps",
        "label",
        "metric",
        "workers",
        "env_retries",
        "env_schedule",
        "init_from",
        "init_only",
    ),
    *("log_every", "eval_every", "eval_episodes", "histograms", "wandb_project", "lr_schedule"),
    *("checkpoint_every", "checkpoint_seconds", "keep_checkpoints", "dataset", "held_out"),
}


@dataclass(frozen=True)
class System:
    """The pieces of an algorithm. `explore` is the copy of the agents' network that collects.

    `past` holds earlier copies, if a pool names them.
    """

    updater: Updater
    explore: AgentNetwork
    actor: type[Actor]
    buffer: Source
    past: Past | None = None


def build_network(config: Config, team: TeamSpec) -> AgentNetwork:
    """Make a new copy of the agents' network."""
    method = method_of(config)
    config = with_actor(config, team, method.actor)
    network: AgentNetwork = unwatched(partial(method.agent_network, config, team), config.eager)
    network.eager = config.eager
    acts = (config.algo, config.network, config.encoder)
    network.own_code = tuple(name for name in config.own_code if name in acts)
    return network


def graph_key(config: Config, team: TeamSpec) -> str | None:
    """Return a key that runs with the same graphs share. A user's code has none: it may have changed."""
    if config.own_code or config.eager:
        return None
    settings = config.model_dump(mode="json", exclude=_OUTSIDE_THE_GRAPHS)
    settings["past"] = config.plays_its_past
    follows_steps = (config.longest_sequence(team), config.critic_head_start and config.horizon)
    return json.dumps(
        [settings, team.to_json(), bool(config.dataset), follows_steps, config.penalised, config.clock],
        default=str,
    )


def build_past(config: Config, team: TeamSpec) -> Past | None:
    """Make room for earlier copies of the agents' network, if a pool names `past`."""
    from marl.runners.past import Past

    if not config.plays_its_past:
        return None
    return Past(config, partial(build_network, config, team), graph_key(config, team))


def build_learner(config: Config, team: TeamSpec) -> Learner:
    """Make the algorithm's learner, as the key `learner` changes it. It has no networks yet."""
    from marl.learners.base import LearnerSpec

    kind = method_of(config)
    if config.learner:
        kind = own_methods.learner_class(config.learner, kind, config)
    spec = LearnerSpec(team, config, partial(build_network, config, team))
    learner: Learner = LEARNERS.instance(kind, config.learner or config.algo, spec, config.learner_args)
    return learner


def build_updater(config: Config, team: TeamSpec) -> Updater:
    """Make the learner with its networks and optimizers. A user's code is tried first."""
    return unwatched(partial(_checked_updater, config, team), config.eager)


def _checked_updater(config: Config, team: TeamSpec) -> Updater:
    from marl.checks.learner import adapt_to_own_code, check_hooks
    from marl.update.updater import Updater

    has_own_learner = bool(config.learner) or ":" in config.algo
    updater = Updater(build_learner(config, team), check_hooks if has_own_learner else None)
    if config.own_code:
        adapt_to_own_code(updater)
        updater.compile()
    return updater


def build_system(config: Config, team: TeamSpec, folder: Path) -> System:
    """Make all that a runner needs. `folder` is for replay."""
    updater = build_updater(config, team)
    explore = build_network(config, team)
    actor = method_of(config).actor
    if is_users(actor_class(config, actor)):
        from marl.agents.model import NetworkModel
        from marl.checks.actor import check_actor

        model = NetworkModel(explore, config.kernels)
        unwatched(partial(check_actor, config, team, actor, model), config.eager)
    return System(updater, explore, actor, updater.learner.source(folder), build_past(config, team))
