"""A learner states an objective: its networks, targets and losses. An `Updater` then trains it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, blank, step_layout
from marl.config.common import Config
from marl.errors import InputError
from marl.kernels.backend import active_backend
from marl.kernels.packing import Packing
from marl.learners.loss import per_step
from marl.learners.rewards import Rewards
from marl.learners.stages import LossFunction, Stage
from marl.networks import scope
from marl.networks.team import Unrolled
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate

Networks = dict[str, Any]  # Keras layers by name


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


class Objective:
    """What the updater and the built-in learners need of a learner, beside the hooks of `Learner`.

    Attributes:
        settings_kind: The configs that have the keys which it reads.
        staged: The algorithm's own networks that only later stages train.
    """

    settings_kind: ClassVar[type[Config]] = Config
    staged: ClassVar[tuple[str, ...]] = ()
    networks: Networks
    target_networks: Networks

    def __init__(self, spec: LearnerSpec) -> None:
        self.spec, self.config = spec, spec.config
        self.rewards = Rewards(spec.config.reward, spec.config.gamma, spec.config.own_reward)

    def build_networks(self) -> Networks:
        """One new copy of the algorithm's own networks."""
        return {"agent": self.spec.agent_network()}

    def samples(self, batch: Tensors, loss: LossFunction) -> list[tuple[Tensors, LossFunction]]:
        """The batches, each with its loss, whose gradients add up to that of a stage with this `loss`."""
        return [(batch, loss)]

    def observe_targets(self, batch: Tensors) -> None:
        """Update any statistics of what `prepare` added."""

    def example(self) -> Arrays:
        """A small batch with the arrays that this learner is given."""
        team = self.spec.team
        batch = blank(allocate(step_layout(team, bool(self.config.own_reward)), 1, 1), size=2, steps=2)
        for key in batch.keys() & {"mask", "legal", "alive", "acting"}:
            batch[key][:] = True
        if self.networks["agent"].memory_size:
            batch["memory"] = np.zeros((2, team.n_agents, self.networks["agent"].memory_size), np.float32)
        if self.config.learner and not self.config.dataset:
            batch["log_prob"] = np.zeros((2, 2, team.n_agents), np.float32)
        batch["weight"] = np.ones((2, 2), np.float32)
        return batch if self.config.passes else batch | {"importance": np.ones(2, np.float32)}

    def packing(self, batch: Tensors, final: bool = True) -> Packing:
        """The batch's real steps and, with `final`, the observation that follows each sequence's last."""
        return scope.once(("packing", final), batch, lambda: active_backend().packing(batch["mask"], final))


class Learner(Objective):
    """A new kind of objective: a subclass writes `loss`. Further arguments come from `learner_args`.

    A batch holds B sequences of T steps, and docs/learners.md lists its arrays.

    Attributes:
        networks: The trained copy of the networks, by name. "agent" is the agents' own.
        target_networks: The copy that targets bootstrap from. It is empty if the algorithm has none.
    """

    networks: Networks
    target_networks: Networks

    def __init__(self, spec: LearnerSpec) -> None:
        super().__init__(spec)

    @property
    def progress(self) -> Tensor:
        """A number that runs from 0 to 1 over the run."""
        return scope.progress()

    def log(self, name: str, x: Tensor) -> None:
        """Add the mean of `x` to `metrics.jsonl` under `name`. For `x [B, T, ...]` padding is left out."""
        scope.log(name, x, by_step=True)

    def outputs(self, batch: Tensors, target: bool = False) -> Unrolled:
        """The `scores` and `hidden` features, `[B, T + 1, N, ...]`, of the agents' network or its target."""
        agent = (self.target_networks if target else self.networks)["agent"]
        return scope.once(
            ("outputs", target), batch, lambda: agent.unroll(batch, self.packing(batch), not target)
        )

    def reward(self, batch: Tensors) -> Tensor:
        """The rewards `[B, T, 1]` to learn from, after `reward.*`. Without a mixer, `[B, T, N]` serves."""
        return self.rewards(batch)[0]

    def discount(self, batch: Tensors) -> Tensor:
        """`[B, T, 1]`: γ, or 0 where the episode terminated."""
        return self.rewards(batch)[1]

    def prepare(self, batch: Tensors) -> Tensors:
        """The batch, with any arrays `[B, T, ...]` that are computed once for all its gradient steps."""
        return batch

    def loss(self, batch: Tensors) -> Any:
        """The loss of each step, `[B, T]` or `[B, T, ...]`, or a dict of such terms by name.

        The toolkit leaves out the padding, and takes the mean. To add a term: `super().loss(batch) + term`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(self, batch).")

    def extra_networks(self) -> Networks:
        """New Keras layers by name. They join `networks` and `target_networks`, and are trained and saved."""
        return {}

    def extra_stages(self) -> list[Stage]:
        """Gradient steps that follow the one on `loss`. An extra network that one trains is left to it."""
        return []


def make_copies(learner: Learner) -> None:
    """Give a learner its trained networks and, if the algorithm has one, their target copy."""

    def copy() -> Networks:
        own, extra = learner.build_networks(), learner.extra_networks()
        for name in extra:
            if name in own or not str(name).isidentifier():
                raise InputError(
                    f"extra_networks cannot use the name '{name}'. Choose a word other than {', '.join(own)}."
                )
        return own | extra

    learner.networks = copy()
    learner.target_networks = copy() if learner.config.target else {}


def stages_of(learner: Learner) -> list[Stage]:
    """The gradient steps of one update, in their order. The first has no name."""
    extra, names = list(learner.extra_stages()), list(learner.networks)
    for stage in extra:
        if not stage.name.isidentifier() or [other.name for other in extra].count(stage.name) > 1:
            raise InputError(f"extra_stages cannot use the name '{stage.name}'. Give each a word of its own.")
        if isinstance(stage.networks, str) or not stage.networks or set(stage.networks) - set(names):
            raise InputError(f"The stage '{stage.name}' must train a list of some of: {', '.join(names)}.")
    left = {name for stage in extra for name in stage.networks} & set(
        learner.extra_networks() if extra else ()
    )
    return [Stage("", learner.loss, [name for name in names if name not in {*left, *learner.staged}]), *extra]


def actor_weight(learner: Learner) -> Tensor:
    """A factor on the actor's loss: 0 during the critic's head start, and then 1."""
    config = learner.config
    if not config.critic_head_start:
        return 1.0
    return tf.cast(learner.progress > config.critic_head_start / config.steps, tf.float32)


def rewards_and_discounts(learner: Learner, batch: Tensors) -> tuple[Tensor, Tensor]:
    """What the hooks `reward` and `discount` give, as `[B, T, n]` without a gradient."""
    rewards = per_step(learner.reward(batch), batch, "reward")
    discounts = per_step(learner.discount(batch), batch, "discount")
    return tf.stop_gradient(rewards), tf.stop_gradient(discounts)


def fitted(x: Tensor, values: Tensor, batch: Tensors, hook: str) -> Tensor:
    """What a hook gave, as a constant that broadcasts against `values [B, T, n]` without widening them."""
    x = per_step(x, batch, hook)
    if x.shape[2] not in (1, None, values.shape[2]):
        raise InputError(
            f"The learner's {hook} has {x.shape[2]} numbers a step, for {values.shape[2]} of the values. "
            "A mixer gives one value for the team, so sum over the agents, or use `iql` for a value each."
        )
    return tf.stop_gradient(x if x.shape[2] == values.shape[2] else x + tf.zeros_like(values[:, :1]))


def real_steps(batch: Tensors) -> Tensor:
    """`[B, T, 1]`: 1 for a real step, and 0 for padding."""
    return tf.cast(batch["mask"], tf.float32)[..., None]
