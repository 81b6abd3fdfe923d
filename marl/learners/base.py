"""A learner states a method: its settings, networks, way of acting, source of data, targets and losses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import tensorflow as tf

from marl.agents.actor import Actor
from marl.batch import Tensor, Tensors, once
from marl.config.common import Config
from marl.data.base import Source
from marl.data.sources import usual_source
from marl.errors import InputError
from marl.learners.loss import as_loss, fitted, per_step
from marl.learners.penalties import rewards_for
from marl.learners.values import TeamValues
from marl.networks import scope
from marl.networks.agent import AgentNetwork
from marl.networks.critic_host import ValueCritic
from marl.networks.heads import QHead
from marl.networks.team import Unrolled
from marl_envs import TeamSpec

Networks = dict[str, Any]  # Keras layers by name
LossFunction = Callable[[Tensors], Any]  # which gives what `Learner.loss` may


@dataclass(frozen=True)
class LearnerSpec:
    """What a learner is built from.

    Attributes:
        team: The env's `TeamSpec`.
        config: The run's settings, with every default filled in.
        agent_network: Makes a new copy of the agents' network.
    """

    team: TeamSpec
    config: Any
    agent_network: Callable[[], Any] = field(repr=False)

    @property
    def n_agents(self) -> int:
        """N."""
        return self.team.n_agents

    @property
    def n_actions(self) -> int:
        """A, the number of an agent's discrete actions; 0 if it has none."""
        return math.prod(self.team.action_sizes) if self.team.action_sizes else 0

    @property
    def obs_size(self) -> int:
        """D, the width of `batch["obs"]`."""
        return self.team.obs_size


@dataclass(frozen=True)
class Stage:
    """One gradient step of an update, with an optimizer of its own.

    Attributes:
        name: Names the stage's metrics and its optimizer's state. The first stage's is empty.
        loss: Maps a batch to a loss for each step. `batch["seed"]` seeds TensorFlow's stateless random ops.
        networks: The names of the networks that it trains.
        lr: Its learning rate, which follows `lr_schedule`. By default it is the run's.
        every: It runs in every so many updates.
        group: Train only this group's share of the agents' network. Such stages come last, and take their
            turns in a new order in each update. On fresh experience a turn lasts for all the epochs.
    """

    name: str
    loss: LossFunction
    networks: Sequence[str]
    lr: float | None = None
    every: int = 1
    group: int | None = None


class Learner:
    """A method. A subclass writes `loss`. Further arguments of `__init__` come from `learner_args`.

    A batch holds B sequences of T steps, and docs/learners.md lists its arrays. The methods that take one are
    traced once into a TensorFlow graph, so their Python does not run again in each update.

    Attributes:
        settings: The class that declares its config keys and their defaults.
        actor: How the agents choose their actions.
        networks: The online networks, which are trained, by name. "agent" is the agents' own.
        target_networks: Their copies, which targets bootstrap from. Empty without the key `target`.
    """

    settings: ClassVar[type[Config]] = Config
    actor: ClassVar[type[Actor]]
    networks: Networks
    target_networks: Networks
    # The toolkit sets these.
    reinitialiser: Callable[[str, float], None] | None = None
    read_in_graph: frozenset[str] = frozenset()  # the attributes that the traced hooks read

    def __init__(self, spec: LearnerSpec) -> None:
        self.spec = spec
        self.config = spec.config
        self.reward_scaling = rewards_for(spec.config)

    # What a method is made of

    @classmethod
    def agent_network(cls, config: Any, team: TeamSpec) -> AgentNetwork:
        """Make the agents' network. Acting and exports need only this and the `actor`."""
        raise NotImplementedError(f"{cls.__name__} needs a class method agent_network(cls, config, team).")

    def build_networks(self) -> Networks:
        """Make one copy of the method's networks."""
        return {"agent": self.spec.agent_network()}

    def extra_networks(self) -> Networks:
        """Make more Keras layers. They join `networks` and `target_networks`, to be trained and saved."""
        return {}

    def source(self, folder: Path) -> Source:
        """Make the source of data. By default the settings say which: fresh rollouts, replay or a dataset."""
        return usual_source(self.config, self.spec.team, self.actor, folder)

    def example(self, batch: Tensors) -> Tensors:
        """Add to a made-up batch whatever else the `source` gives. Weights are first created on that."""
        return batch

    def stages(self) -> list[Stage]:
        """List the method's gradient steps. By default there is one, on `loss`, for all the networks."""
        return [Stage("", self.loss, list(self.networks))]

    def extra_stages(self) -> list[Stage]:
        """List gradient steps that follow those. An extra network that one of them trains is left to it."""
        return []

    def optimizer(self, stage: Stage) -> Any:
        """Make a Keras optimizer for a stage, or give None for the one that the key `optimizer` describes."""
        return None

    # What it learns

    def reward(self, batch: Tensors) -> Tensor:
        """Give the rewards to learn from, after `reward.*`: `[B, T, 1]`, or `[B, T, N]` for a value each."""
        return self.reward_scaling.rewards(batch)

    def discount(self, batch: Tensors) -> Tensor:
        """Give γ, or 0 where the episode terminated: `[B, T, 1]`, or `[B, T, N]` with `own_reward: 1`."""
        return self.reward_scaling.discounts(batch)

    def prepare(self, batch: Tensors) -> Tensors:
        """Give the batch, with any arrays `[B, T, ...]` that are computed once for all its gradient steps."""
        return batch

    def observe_returns(self, batch: Tensors) -> None:
        """Update any running statistics of the `returns` that `prepare` added to fresh experience."""

    def loss(self, batch: Tensors) -> Any:
        """Give the loss of each step: a tensor `[B, T, ...]`, a dict of such terms by name, or a `Loss`.

        The toolkit leaves out the padding, and takes the mean. To add a term: `super().loss(batch) + term`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(self, batch).")

    def samples(self, batch: Tensors, loss: LossFunction) -> list[tuple[Tensors, LossFunction]]:
        """List the batches, each with its loss, whose gradients add up to a stage's with this `loss`."""
        return [(batch, loss)]

    def priority(self, batch: Tensors) -> Tensor:
        """Give `[B]`: how replay should weigh these sequences from now on. By default, by their errors."""
        return once(batch, "loss", lambda: as_loss(self.loss(batch))).sequence_errors(batch)

    # Between rounds

    def after_update(self, updates: int) -> None:
        """Run plain Python after each round that made updates, with their count so far.

        Checkpoints keep the attributes that it sets.
        """

    def reinitialise(self, name: str, keep: float = 0.0) -> None:
        """Move a network and its target towards new random weights, and clear its optimizer's state.

        Each weight becomes `keep * weight + (1 - keep) * new`. Call this from `after_update`.
        """
        if self.reinitialiser is None or tf.inside_function() or not self.overrides("after_update"):
            raise InputError("reinitialise works only between rounds. Call it from after_update.")
        self.reinitialiser(name, keep)

    @classmethod
    def overrides(cls, hook: str) -> bool:
        """Tell whether this class has its own version of one of `Learner`'s methods."""
        return getattr(cls, hook) is not getattr(Learner, hook)

    # Turns: the stages that each train one `group`

    def before_turns(self, batch: Tensors) -> Tensors:
        """Give arrays `[B, T, ...]` that join the batch of every turn, and that `after_turn` can change."""
        return {}

    def turn_batch(self, batch: Tensors, group: int) -> Tensors:
        """Give the batch that a group learns from in its turn, before it is cut into minibatches."""
        return batch

    def after_turn(self, batch: Tensors, group: int) -> Tensors:
        """Give new values for the arrays of `before_turns`, from the `turn_batch` of the group that moved."""
        return {}

    def traced(self, batch: Tensors) -> Tensors:
        """Give arrays `[B, T, ...]` for the trace of an episode, from a batch without its final observation.

        `values [B, T, N]`, `team_value [B, T]` and `credit [B, T, N]` are plotted as such. By default they
        come from the agents' Q-values and any mixer, or from a `ValueCritic`.
        """
        agent = self.networks["agent"]
        if isinstance(getattr(agent, "head", None), QHead):
            return TeamValues(self.networks, batch, training=False).traced()
        if isinstance(critic := self.networks.get("critic"), ValueCritic):
            return {"values": critic.state_values(batch, agent)}
        return {}

    # What those can use

    @property
    def progress(self) -> Tensor:
        """A number that runs from 0 to 1 over the run."""
        return scope.progress()

    @property
    def actor_is_training(self) -> Tensor:
        """A gate on an actor's loss: 0 during `critic_head_start`, and then 1."""
        if not self.config.critic_head_start:
            return 1.0
        return tf.cast(self.progress > self.config.critic_head_start / self.config.horizon, tf.float32)

    def log(self, name: str, x: Tensor) -> None:
        """Add the mean of `x` to `metrics.jsonl` under `name`. For `x [B, T, ...]` padding is left out."""
        scope.log(name, x, by_step=True)

    def outputs(self, batch: Tensors, target: bool = False) -> Unrolled:
        """Give the `scores` and `hidden` features `[B, T + 1, N, ...]` of the online or target agents."""
        agent = (self.target_networks if target else self.networks)["agent"]
        outputs: Unrolled = agent.unroll(batch, training=not target)
        return outputs

    def rewards_and_discounts(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Give what `reward` and `discount` do, as `[B, T, n]` without a gradient."""
        rewards = per_step(self.reward(batch), batch, "reward")
        discounts = per_step(self.discount(batch), batch, "discount")
        return tf.stop_gradient(rewards), tf.stop_gradient(discounts)

    def trace_decay(self, batch: Tensors, lam: float, values: Tensor | None = None) -> Tensor:
        """Give λ for each agent and step: 1 while an agent waits, so that it is credited until it acts.

        Where the `values` to bootstrap from are the team's, `[B, T + 1, 1]`, it is 1 while nobody acts.
        """
        if self.spec.team.turn_based:
            return lam
        alive, acting = batch["alive"][:, 1:], batch["acting"][:, 1:]
        if values is not None and values.shape[-1] == 1:
            alive, acting = (tf.reduce_any(x, axis=-1, keepdims=True) for x in (alive, acting))
        return tf.where(alive & ~acting, 1.0, float(lam))

    def in_reward_units(self, values: Tensor) -> Tensor:
        """Undo `reward.scale` and `reward.standardise` on learnt values, to log them."""
        return self.reward_scaling.raw_values(values)

    def td_metrics(self, values: Tensor, targets: Tensor) -> Tensors:
        """Give the usual metrics of fitting `values [B, T, n]` to `targets`."""
        return {
            "td_error": tf.abs(values - targets),
            "q_mean": self.in_reward_units(values),
            "target_mean": self.in_reward_units(targets),
        }

    def as_constant_like(self, values: Tensor, x: Tensor, batch: Tensors, hook: str) -> Tensor:
        """Give what a `hook` gave as a constant `[B, T, n]`, and refuse one that would widen `values`."""
        return fitted(x, values, batch, hook)
