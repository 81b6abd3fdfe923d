"""UNREAL (Jaderberg et al. 2016): A3C's loss on fresh rollouts, and further tasks on replayed ones."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from marl import ops
from marl.learners import A2CLearner, LearnerSpec, Loss, Networks, PolicyOutputs, RecentReplay
from marl.learners.settings.unreal import UnrealSettings
from marl.learners.unreal.heads import ChangeHead, RewardHead
from marl.learners.unreal.pixel_control import ChangeValues
from marl.learners.unreal.replay import draw_sample
from marl.ops import Tensor, Tensors


class UnrealLearner(A2CLearner):
    """A batch is the fresh experience, with the samples of `UnrealSettings.samples` attached.

    Only the fresh experience reaches the running statistics.
    """

    settings = UnrealSettings
    config: UnrealSettings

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

    def source(self, folder: Path) -> Any:
        if not self.config.buffer_steps:
            return super().source(folder)
        draws = {name: partial(draw_sample, self.config, name) for name in self.config.samples}
        return RecentReplay(self.config, self.spec.team, folder, self.config.buffer_steps, draws)

    def example(self, batch: Tensors) -> Tensors:
        return ops.attach(batch, dict.fromkeys(self.config.samples, batch))

    def prepare(self, batch: Tensors) -> Tensors:
        fresh, samples = ops.detach(batch)
        return ops.attach(super().prepare(fresh), samples)

    def samples(self, batch: Tensors, loss: Any) -> list[tuple[Tensors, Any]]:
        fresh, samples = ops.detach(batch)
        return [(fresh, loss), *((own, partial(self.replay_loss, name)) for name, own in samples.items())]

    def replay_loss(self, sample: str, batch: Tensors) -> Loss:
        """Give the loss of the tasks that learn from one of the samples."""
        if sample == "rewards":
            return self._reward_prediction(batch)
        outputs = self.evaluate(batch)  # one pass gives all estimates and targets
        tasks = {
            "pixel_control": (self._pixel_control, self.config.pixel_control.weight),
            "value_replay": (self._value_replay, self.config.value_replay.weight),
            "off_policy": (self._off_policy, self.config.off_policy.weight),
        }
        metrics = {}
        total = 0.0
        for name in self.config.samples[sample]:
            task_loss, weight = tasks[name]
            metrics[f"{name}_loss"] = task_loss(batch, outputs)
            total += weight * metrics[f"{name}_loss"]
        return Loss(total, metrics)

    def _pixel_control(self, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
        values = self.networks["pixel_control"](outputs.hidden)
        return self.change.errors(batch, self.networks["agent"], values) * living_share(batch)

    def _value_replay(self, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
        returns, _ = self.returns_and_advantages(batch, outputs.values)
        return tf.square((outputs.values[:, :-1] - returns) / self.value_scale())

    def _off_policy(self, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
        rewards, discounts = self.rewards_and_discounts(batch)
        log_ratio = tf.stop_gradient(self.log_ratio(outputs.log_prob, batch["log_prob"], batch))
        returns, advantages = ops.vtrace(rewards, discounts, outputs.values, ops.real_steps(batch), log_ratio)
        batch = batch | {"returns": returns, "advantages": advantages}
        return self.objective(batch, outputs._replace(values=outputs.values[:, :-1])).total

    def _reward_prediction(self, batch: Tensors) -> Loss:
        """Predict whether a reward is below, at or above the usual one, which the sample has taken off."""
        logits = self.networks["reward_prediction"](self.networks["agent"].features(ops.without_final(batch)))
        wanted = tf.cast(tf.sign(batch["reward"]), tf.int32)[..., None] + 1
        share = living_share(batch)
        cross_entropy = -share * tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(wanted, 3), axis=-1)
        is_right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == wanted, tf.float32)
        metrics = {"reward_prediction_loss": cross_entropy, "reward_prediction_accuracy": share * is_right}
        return Loss(self.config.reward_prediction.weight * cross_entropy, metrics)


def living_share(batch: Tensors) -> Tensor:
    """Give `[B, T, N]`: the weights that make a mean over all agents one over the living."""
    alive = tf.cast(batch["alive"][:, :-1], tf.float32)
    return tf.math.divide_no_nan(alive, ops.step_mean(alive, batch))
