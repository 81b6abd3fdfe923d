"""The networks that the off-policy actor-critics share: a squashed actor, and critics of actions."""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import Learner, Loss, Networks, OffPolicySettings, Stage
from marl.networks import AgentNetwork, Joint, JointActionCritic, SquashedHead, TeamCritic, TeamNetwork
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec

SCORE_PENALTY = 1e-3  # keeps logits and means from running off to where no gradient comes back


class OffPolicyActorCritic(Learner):
    """Runs the actors and the critics. A subclass writes `state_values`, `loss` and `actor_loss`.

    An action is a vector of U numbers: one-hot choices, and then controls from −1 to 1. In shapes, t is the
    number of observations in the batch at hand.
    """

    settings = OffPolicySettings
    config: OffPolicySettings

    @classmethod
    def agent_network(cls, config: OffPolicySettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, SquashedHead(team, config.squash))

    def build_networks(self) -> Networks:
        critic = TeamCritic(self.config, self.spec.team, JointActionCritic, count=self.config.critics)
        return {"agent": self.spec.agent_network(), "critic": critic}

    def stages(self) -> list[Stage]:
        """Train the critics on `loss`, and then the actors on `actor_loss`."""
        critics = Stage("", self.loss, [name for name in self.networks if name != "agent"])
        actors = Stage("actor", self.actor_loss, ["agent"], self.config.actor_lr, self.config.actor_every)
        return [critics, actors]

    def actor_loss(self, batch: Tensors) -> Loss:
        """Give the actors' loss."""
        raise NotImplementedError

    def state_values(self, batch: Tensors) -> Tensor:
        """Give the values `[B, t, 1]` that targets bootstrap from, at each of the batch's observations."""
        raise NotImplementedError

    def target(self, batch: Tensors) -> Tensor:
        """Give the n-step returns `[B, T, 1]`, which bootstrap from `state_values`."""
        is_transition = self.config.on_transitions  # which bootstraps only from its last observation
        values = self.state_values(ops.last_observation(batch) if is_transition else batch)
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.as_constant_like(values, rewards, batch, "reward")
        discounts = self.as_constant_like(values, discounts, batch, "discount")
        mask = ops.real_steps(batch)
        if is_transition:
            return ops.sequence_return(rewards, discounts, values, mask)
        return ops.n_step_returns(rewards, discounts, values, mask, self.config.n_step)

    def critic_targets(self, batch: Tensors) -> Tensor:
        """Give `target` at the `learnt_steps`, as a constant for each critic: `[B, T, critics]`."""
        targets = self.as_constant_like(batch["reward"][..., None], self.target(batch), batch, "target")
        return ops.at_steps(targets, self.learnt_steps(batch)) + tf.zeros([self.config.critics])

    def learnt_steps(self, batch: Tensors) -> Tensors:
        """Give the view of a batch that losses are taken on: its steps, or a transition's first."""
        return ops.first_step(batch) if self.config.on_transitions else ops.without_final(batch)

    def policy(self, batch: Tensors, target: bool = False) -> ops.SquashedDistribution:
        """Give the distributions of the online actors, or of the target ones."""
        scores = self.outputs(batch, target).scores
        policy: ops.SquashedDistribution = self.networks["agent"].head.distribution(
            scores, batch.get("legal")
        )
        return policy

    def taken(self, batch: Tensors) -> Tensor:
        """Give the stored actions. A dataset may hold controls beyond the bounds that the env kept."""
        actions = ops.action_vector(ops.select(batch, "actions", "controls"), self.spec.team.action_sizes)
        return tf.clip_by_value(actions, -1, 1)

    def q(self, batch: Tensors, actions: Tensor | Joint, target: bool = False) -> Tensor:
        """Give `[B, t, critics]`: each critic's value of the joint action. An agent that waits gives zeros.

        With a `Joint`, give `[B, t, N, critics]`: the value of each agent's own action beside the team's.
        """
        return tf.reduce_mean(self.agent_values(batch, actions, target), axis=-2)

    def agent_values(self, batch: Tensors, actions: Tensor | Joint, target: bool) -> Tensor:
        """Give the critics' outputs `[B, t, n, critics]`, where n is N or 1. A `Joint` adds an axis N."""
        critic = (self.target_networks if target else self.networks)["critic"]
        acting = tf.cast(batch["acting"], tf.float32)[..., None]

        def values(actions: Tensor | Joint) -> Tensor:
            return critic.values(batch, self.networks["agent"], {"action": actions}, training=not target)

        if not isinstance(actions, Joint):
            return values(actions * acting)
        joint = Joint(actions.team * acting, actions.own * acting)
        return tf.expand_dims(values(joint), -2) if critic.takes_joint else values(joint.written_out())

    def traced(self, batch: Tensors) -> Tensors:
        """Give the critics' mean value of the actions taken: the team's, and each agent's if it has one."""
        taken = self.taken(batch)
        traced = {"team_value": tf.reduce_mean(self.q(batch, taken), axis=-1)}
        values = tf.reduce_mean(self.agent_values(batch, taken, target=False), axis=-1)
        return traced | ({"values": values} if values.shape[-1] == self.spec.n_agents else {})

    def with_penalties(self, policy_loss: Tensor, actions: Tensor, batch: Tensors) -> Loss:
        """Add two penalties to the `policy_loss [B, T, n]` of the actors' `actions`.

        One is on the squares of their logits and means. With `bc_weight`, the other draws the actions to the
        stored ones, and the policy loss is divided by its mean size, as in TD3+BC (Fujimoto and Gu 2021).
        """
        team = self.spec.team
        acted = ops.acting(batch)
        centres = self.outputs(batch).scores[..., : sum(team.action_sizes) + team.n_controls]
        score_penalty = acted * tf.reduce_mean(tf.square(centres), -1)
        metrics = {"policy_loss": policy_loss, "score_penalty": score_penalty}
        total = policy_loss
        if self.config.bc_weight:
            metrics["bc_loss"] = acted * tf.reduce_sum(tf.square(actions - self.taken(batch)), axis=-1)
            size = tf.stop_gradient(ops.step_mean(tf.abs(policy_loss), batch)) + 1e-6
            total = total / size + self.config.bc_weight * metrics["bc_loss"]
        return Loss(self.actor_is_training * (total + SCORE_PENALTY * score_penalty), metrics)
