"""FACMAC (Peng et al. 2021): each agent values its own action, and a mixer joins those values."""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import DDPGLearner, Loss, Networks
from marl.learners.settings.ddpg import FACMACSettings
from marl.mixers import MixerInputs, MixerSpec, build_mixer
from marl.networks import DenseCritic, TeamCritic
from marl.ops import Tensor, Tensors


class FACMACLearner(DDPGLearner):
    """Fits the mixed value as DDPG does its critic. All the actors then ascend it together."""

    settings = FACMACSettings
    config: FACMACSettings

    def build_networks(self) -> Networks:
        config = self.config
        agent = self.spec.agent_network()
        critic = TeamCritic(config, self.spec.team, DenseCritic, count=config.critics)
        assert critic.state
        # To the mixer an agent has one action: the one that was valued.
        spec = MixerSpec(
            n_agents=self.spec.n_agents,
            n_actions=1,
            state_size=critic.state.size,
            hidden_size=agent.hidden_size,
        )
        mixer = build_mixer(config.mixer, spec, config.mixer_args)
        return {"agent": agent, "critic": critic, "mixer": mixer}

    def q(self, batch: Tensors, actions: Tensor, target: bool = False) -> Tensor:
        networks = self.target_networks if target else self.networks
        alive = tf.cast(batch["alive"], tf.float32)
        totals = []
        for values in tf.unstack(self.agent_values(batch, actions, target), axis=-1):
            chosen_q = values * alive
            inputs = MixerInputs(
                chosen_q=chosen_q,
                q=chosen_q[..., None],
                actions=tf.zeros_like(alive, tf.int32),
                legal=tf.ones_like(alive[..., None], tf.bool),
                alive=alive,
                hidden=tf.stop_gradient(self.outputs(batch).hidden),
                state=networks["critic"].state.encode(batch),
                mask=ops.real_observations(batch),
            )
            totals.append(networks["mixer"](inputs, training=not target))
        return tf.stack(totals, axis=-1)

    def actor_loss(self, batch: Tensors) -> Loss:
        """Give minus the first critic's mixed value of all the agents' new actions."""
        batch = self.learnt_steps(batch)
        actions, _ = self.policy(batch).draw(batch["seed"], with_noise=False)
        return self.with_penalties(-self.q(batch, actions)[..., :1], actions, batch)
