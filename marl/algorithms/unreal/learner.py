"""UNREAL (Jaderberg et al. 2016): A3C's loss on fresh rollouts, and further tasks on replayed ones."""

from __future__ import annotations

from functools import partial

import tensorflow as tf

from marl.algorithms.unreal.heads import ChangeHead, RewardHead
from marl.algorithms.unreal.pixel_control import ChangeValues
from marl.batch import Tensor, Tensors, attach, detach
from marl.learners.a2c import A2CLearner
from marl.learners.actor_critic import PolicyOutputs, log_ratios, with_actor_share
from marl.learners.base import LearnerSpec, LossFunction, Networks, real_steps
from marl.learners.loss import Loss, Term, step_mean
from marl.ops import returns
from marl_envs.spec import Arrays


class UnrealLearner(A2CLearner):
    """A batch is the fresh experience, with the samples of `UnrealConfig.samples` attached.

    Only the fresh experience reaches the running statistics.
    """

    def __init__(self, spec: LearnerSpec) -> None:
        super().__init__(spec)
        self.change = ChangeValues(spec.team, spec.config.pixel_control)

    def build_networks(self) -> Networks:
        networks = super().build_networks()
        if self.config.pixel_control.enabled:
            networks["pixel_control"] = ChangeHead(self.spec.team, self.config, self.change.outputs)
        if self.config.reward_prediction.enabled:
            networks["reward_prediction"] = RewardHead(self.spec.team, self.config)
        return networks

    def example(self) -> Arrays:
        batch = super().example()
        return attach(batch, dict.fromkeys(self.config.samples, batch))

    def prepare(self, batch: Tensors) -> Tensors:
        fresh, samples = detach(batch)
        return attach(super().prepare(fresh), {name: with_shares(sample) for name, sample in samples.items()})

    def samples(self, batch: Tensors, loss: LossFunction) -> list[tuple[Tensors, LossFunction]]:
        fresh, samples = detach(batch)
        return [(fresh, loss), *((own, partial(self.replay_loss, name)) for name, own in samples.items())]

    def replay_loss(self, sample: str, batch: Tensors) -> Loss:
        """The loss of the tasks that learn from one of the samples."""
        if sample == "rewards":
            return self._reward_prediction(batch)
        outputs = self.evaluate(batch, final=True, training=True)  # one pass gives all estimates and targets
        losses = {
            "pixel_control": self._pixel_control,
            "value_replay": self._value_replay,
            "off_policy": self._off_policy,
        }
        tasks = self.config.samples[sample]
        return Loss(
            {f"{t}_loss": Term(losses[t](batch, outputs), getattr(self.config, t).weight) for t in tasks}
        )

    def _pixel_control(self, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
        packing = self.packing(batch)
        values = self.networks["pixel_control"](packing.pack(outputs.hidden))
        return self.change.errors(batch, self.networks["agent"], values, packing) * batch["live"]

    def _value_replay(self, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
        errors = outputs.values[:, :-1] - self.targets(batch, outputs)[0]
        return tf.square(errors / self.value_scale())

    def _off_policy(self, batch: Tensors, outputs: PolicyOutputs) -> Loss:
        ratios = tf.stop_gradient(log_ratios(batch, outputs, "log_prob"))
        targets, advantages = returns.vtrace(*self.rewards(batch), outputs.values, real_steps(batch), ratios)
        batch = batch | {"returns": targets, "advantages": advantages}
        return self.objective(batch, outputs._replace(values=outputs.values[:, :-1]))

    def _reward_prediction(self, batch: Tensors) -> Loss:
        packing = self.packing(batch, final=False)
        logits = self.networks["reward_prediction"](batch, actor=self.networks["agent"], packing=packing)
        wanted = tf.cast(tf.sign(batch["reward"]), tf.int32)[..., None] + 1
        cross_entropy = -tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(wanted, 3), axis=-1)
        right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == wanted, tf.float32)
        term = Term(cross_entropy * batch["live"], self.config.reward_prediction.weight)
        return Loss({"reward_prediction_loss": term}, {"reward_prediction_accuracy": right * batch["live"]})


def with_shares(batch: Tensors) -> Tensors:
    """Add `per_actor`, and `live [B, T, N]`, which turns a mean over agents into one over live ones."""
    alive = tf.cast(batch["alive"][:, :-1], tf.float32)
    live = alive * tf.math.divide_no_nan(tf.reduce_sum(batch["weight"]), step_mean(batch, alive))
    return with_actor_share(batch) | {"live": live}
