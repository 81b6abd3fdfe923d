"""What it takes to define an algorithm."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from marl.agents.scored import EpsilonGreedy, Sampling
from marl.agents.selector import ActionSelector
from marl.buffers.base import Buffer
from marl.buffers.dataset import Dataset
from marl.buffers.queue import Queue
from marl.buffers.replay import Replay
from marl.config.common import Config
from marl.config.replay import ReplayConfig
from marl.errors import InputError
from marl.parts import LEARNERS
from marl.runners.system import System, stream
from marl_envs import TeamSpec
from marl_envs.codec.spaces import leaves

if TYPE_CHECKING:
    from marl.learners.base import Learner

_MOST_ACTIONS = 4096


def usual_buffer(config: Config, spec: TeamSpec, folder: Path) -> Buffer:
    """A queue for fresh experience, or else replay in `folder`, or the dataset that was copied there."""
    if not isinstance(config, ReplayConfig):
        return Queue()
    return (Dataset if config.dataset else Replay)(
        config.replay(spec), spec, stream(config.seed, "sampling"), folder
    )


def discrete_only(spec: TeamSpec) -> str | None:
    """Why an algorithm that scores each action cannot serve a team, if it cannot."""
    count = math.prod(spec.action_sizes)
    if spec.n_controls:
        return "it scores each action, and these are continuous (Box)"
    if count > _MOST_ACTIONS:
        return f"it scores each of an agent's {count:,} actions, and takes at most {_MOST_ACTIONS:,}"
    return None


def bounded_only(spec: TeamSpec) -> str | None:
    """Why an algorithm whose controls stay within their bounds cannot serve a team, if it cannot."""
    for agent in spec.native.get("agents", ()):
        for _, space in leaves(agent["action"]):
            if space["kind"] == "Box" and None in (*space["low"], *space["high"]):
                return "it maps its controls onto their bounds, and an action's Box lacks one"
    return None


@dataclass(frozen=True)
class Recipe:
    """An algorithm. Its TensorFlow parts are named as `module:name`, so that it can be read without them.

    Attributes:
        config: The settings, with this algorithm's defaults.
        learner: Is called with a `LearnerSpec`.
        network: Is called with the config and the team's spec, and gives the agents' network.
        selector: Chooses actions with that network. Acting needs no more than these two.
        buffer: Builds the buffer, given also a folder for its files.
        why_unfit: Says why the algorithm cannot serve a team's spaces, if it cannot.
        acting_copy_first: Whether the copy that acts is built before the trained one. The order decides
            which initial weights a seed gives.
    """

    summary: str
    config: type[Config]
    learner: str
    network: str
    selector: type[ActionSelector]
    buffer: Callable[[Any, TeamSpec, Path], Buffer] = usual_buffer
    why_unfit: Callable[[TeamSpec], str | None] = lambda spec: None
    acting_copy_first: bool = False

    def build_network(self, config: Config, spec: TeamSpec) -> Any:
        """A new copy of the agents' network."""
        return resolve_name(self.network)(config, spec)

    def build_learner(self, config: Config, spec: TeamSpec) -> Learner:
        """The learner, with its copies of the networks."""
        from marl.learners.base import LearnerSpec, make_copies

        learner_spec = LearnerSpec(spec, config, partial(self.build_network, config, spec))
        if config.learner:
            _check_learner(config)
            learner = LEARNERS.build(config.learner, learner_spec, config.learner_args)
        else:
            learner = resolve_name(self.learner)(learner_spec)
        make_copies(learner)
        return learner

    def build(self, config: Config, spec: TeamSpec, folder: Path) -> System:
        """All that a runner needs. `folder` is for replay."""
        from marl.learners.updating.updater import Updater

        explore = self.build_network(config, spec) if self.acting_copy_first else None
        updater = Updater(self.build_learner(config, spec), config)
        explore = explore or self.build_network(config, spec)
        return System(updater, explore, self.selector, self.buffer(config, spec, folder))


def _check_learner(config: Config) -> None:
    """Refuse a user's learner that does not go with the algorithm."""
    from marl.learners import QLearner

    kind = LEARNERS.load(config.learner or "")
    if not isinstance(config, kind.settings_kind):
        suited = "qmix, vdn, iql or dqn" if issubclass(kind, QLearner) else "mappo, ippo or ppo"
        raise InputError(f"The learner {config.learner} does not go with {config.algo}. Use {suited}.")
    if config.mixer and not issubclass(kind, QLearner):
        raise InputError(
            f"The learner {config.learner} would ignore the mixer. Use iql, or subclass QLearner."
        )


q_recipe = partial(
    Recipe,
    learner="marl.learners.transitions:q_learner",
    network="marl.networks.factories:q_network",
    selector=EpsilonGreedy,
    why_unfit=discrete_only,
    acting_copy_first=True,
)
policy_recipe = partial(Recipe, network="marl.networks.factories:policy_network", selector=Sampling)
