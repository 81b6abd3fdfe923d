"""DDPG and TD3 (Lillicrap et al. 2016; Fujimoto et al. 2018), with a central critic (Lowe et al. 2017)."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import tensorflow as tf

from marl.batch import Tensor, Tensors, select, used_controls
from marl.kernels.packing import Packing
from marl.learners.base import Learner, Networks, actor_weight, real_steps
from marl.learners.loss import Loss, Term
from marl.learners.q import td_objective
from marl.learners.stages import Stage
from marl.learners.transitions import as_transitions, following
from marl.networks import Critic, CriticInputs, scope
from marl.networks.custom.action_critic import ActionCritic, DenseCritic
from marl.ops.distributions import SquashedDistribution, action_vector
from marl.ops.returns import n_step_returns

_SCORE_PENALTY = 1e-3  # keeps logits and means from running off to where no gradient comes back


class JointCritic(DenseCritic):
    """One value for the team, from the state and all the agents' actions."""

    def reads(self, inputs: CriticInputs, own: list[Tensor]) -> Tensor:
        own = [x for x in own if x is not inputs.extras.get("agent_id")]  # an agent's place says who it is
        joined = [tf.reshape(x, [-1, x.shape[1] * x.shape[2]]) for x in own]
        return tf.concat([inputs.state, *joined], axis=-1)[:, None]


class View(NamedTuple):
    """What the actors and the critic make of the R packed steps of a batch."""

    packing: Packing
    scores: Tensor  # [R, N, P]
    policy: SquashedDistribution
    acting: Tensor  # [R, N, 1]
    seen: CriticInputs


class DDPGLearner(Learner):
    """The critic fits n-step returns. Then each actor ascends it, with the others' actions from replay.

    An action is a vector `[..., U]`: one-hot choices, and then controls. It is 0 for an agent that waits.
    """

    staged = ("agent",)
    usual_critic: ClassVar[type[Critic]] = JointCritic

    def build_networks(self) -> Networks:
        critic = ActionCritic(self.spec.team, self.config, self.usual_critic, self.config.critics)
        return {"agent": self.spec.agent_network(), "critic": critic}

    def extra_stages(self) -> list[Stage]:
        return [Stage("actor", self.actor_loss, ["agent"], self.config.actor_lr, self.config.actor_every)]

    def prepare(self, batch: Tensors) -> Tensors:
        """Gives the batch a `reward` and a `discount`, `[B, T, 1]`. Single steps become transitions."""
        if self.config.core == "none" and self.config.window == 1:
            return as_transitions(batch, self.rewards)
        return batch | dict(zip(("reward", "discount"), self.rewards(batch), strict=True))

    def loss(self, batch: Tensors) -> Loss:
        """The critics' squared TD errors."""
        targets = self.target(batch)
        view = self.view(batch, self.networks, self.networks)
        q = self.q(self.networks, view.seen, self.taken(batch, view) * view.acting, view.packing.real_rows)
        values = view.packing.unpack(q)
        return td_objective(values, tf.broadcast_to(targets, tf.shape(values)), self.rewards)

    def target(self, batch: Tensors) -> Tensor:
        """The n-step returns `[B, T, 1]`."""
        if self.config.core == "none":  # with no memory to warm, the first observation is not needed
            values = tf.pad(self.state_values(following(batch), final=False), [[0, 0], [1, 0], [0, 0]])
        else:
            values = self.state_values(batch, final=True)
        n = 1 if batch["mask"].shape[1] == 1 else self.config.n_step
        return n_step_returns(batch["reward"], batch["discount"], values, real_steps(batch), n)

    def state_values(self, batch: Tensors, final: bool) -> Tensor:
        """`[B, t, 1]`: the lowest target critic's value of the target actors' actions."""
        view = self.view(batch, self.target_networks, self.target_networks, final)
        actions = action_vector(self.smoothed(view.policy.mode(), batch), self.spec.team.action_sizes)
        q = self.q(self.target_networks, view.seen, actions * view.acting)
        return view.packing.unpack(tf.reduce_min(q, axis=-1, keepdims=True))

    def smoothed(self, actions: Tensors, batch: Tensors) -> Tensors:
        """The target actors' actions, as the target critics get them."""
        return actions

    def actor_loss(self, batch: Tensors) -> Loss:
        """Minus the first critic's value of the actors' actions."""
        view = self.view(batch, self.networks, self.networks)
        actions, _ = view.policy.draw(batch["seed"], with_noise=False)
        return self.ascent(batch, view, actions, self.value_to_ascend(batch, view, actions))

    def value_to_ascend(self, batch: Tensors, view: View, actions: Tensor) -> Tensor:
        """`[R, N]`: for each agent, the value of its new action beside the stored ones of the others."""
        n, taken = self.spec.n_agents, self.taken(batch, view)
        joint = taken[:, None] + tf.eye(n)[..., None] * (actions - taken)[:, None]  # [R, N, N, U]
        joint = tf.reshape(joint * view.acting[:, None], [-1, n, actions.shape[-1]])
        seen = tf.nest.map_structure(lambda x: tf.repeat(x, n, 0) if x.shape.rank and n > 1 else x, view.seen)
        return tf.reshape(self.q(self.networks, seen, joint)[:, 0], [-1, n])

    def ascent(self, batch: Tensors, view: View, actions: Tensor, values: Tensor) -> Loss:
        """The actors' loss for `values [R, n]` that they are to raise."""
        team, weight, unpack = self.spec.team, actor_weight(self), view.packing.unpack
        centres = view.scores[..., : sum(team.action_sizes) + team.n_controls]
        terms = {
            "policy_loss": Term(unpack(-values), weight),
            "score_penalty": Term(unpack(tf.square(centres) * view.acting), weight * _SCORE_PENALTY),
        }
        if self.config.bc_weight:
            distances = tf.reduce_sum(tf.square(actions - self.taken(batch, view)) * view.acting, axis=-1)
            terms["bc_loss"] = Term(unpack(distances), weight * self.config.bc_weight)
        return Loss(terms)

    def q(
        self,
        networks: Networks,
        seen: CriticInputs,
        actions: Tensor,
        logged: Callable[[], Tensor] | None = None,
    ) -> Tensor:
        """`[R, critics]`: each critic's value for the team of `actions [R, N, U]`.

        What a user's critic or mixer logs is averaged over the rows that `logged` gives, or else dropped.
        """
        with scope.counting(logged):
            return self.team_values(networks, seen, actions)

    def team_values(self, networks: Networks, seen: CriticInputs, actions: Tensor) -> Tensor:
        values = networks["critic"].values(seen, {"action": actions}, training=networks is self.networks)
        return tf.concat([tf.reduce_mean(x, axis=1) for x in values], axis=-1)

    def view(self, batch: Tensors, actors: Networks, critics: Networks, final: bool = False) -> View:
        """Run one copy's actors over a batch, and prepare the inputs of one copy's critic."""
        key = ("view", actors is self.networks, critics is self.networks, final)
        return scope.once(key, batch, lambda: self._view(batch, actors, critics, final))

    def _view(self, batch: Tensors, actors: Networks, critics: Networks, final: bool) -> View:
        packing, training = self.packing(batch, final), critics is self.networks
        scores, hidden = actors["agent"].unroll(batch, packing, training)
        scores, legal = packing.pack(scores), packing.pack(batch["legal"]) if "legal" in batch else None
        acting = tf.cast(packing.pack(batch["acting"]), tf.float32)[..., None]
        seen = critics["critic"].seen(batch, hidden, packing, training)
        return View(packing, scores, actors["agent"].head.distribution(scores, legal), acting, seen)

    def taken(self, batch: Tensors, view: View) -> Tensor:
        """The stored actions `[R, N, U]`. A dataset may hold controls beyond the bounds that the env kept."""
        actions = {key: view.packing.pack(x) for key, x in select(batch, "actions", "controls").items()}
        return tf.clip_by_value(action_vector(actions, self.spec.team.action_sizes), -1, 1)


class TD3Learner(DDPGLearner):
    """Adds noise to the targets' controls. Twin critics and a slower actor are matters of its config."""

    def smoothed(self, actions: Tensors, batch: Tensors) -> Tensors:
        if "controls" not in actions:
            return actions
        controls, bound = actions["controls"], self.config.target_noise_clip
        noise = tf.random.stateless_normal(tf.shape(controls), batch["seed"], stddev=self.config.target_noise)
        noise *= used_controls(self.spec.team)
        return actions | {
            "controls": tf.clip_by_value(controls + tf.clip_by_value(noise, -bound, bound), -1, 1)
        }
