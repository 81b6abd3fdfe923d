"""UNREAL (Jaderberg et al. 2016): A3C's loss on fresh rollouts, and further tasks on replayed ones."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import tensorflow as tf

from marl.algorithms.policy_gradient.actor_critic import A2CLearner
from marl.algorithms.unreal.config import UnrealConfig
from marl.algorithms.unreal.heads import ChangeHead, RewardHead
from marl.algorithms.unreal.pixel_control import ChangeValues
from marl.batch import Tensor, Tensors, attach, detach
from marl.learners.base import Loss, Networks, mean
from marl.learners.policy import Judged
from marl.ops import returns
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


class UnrealLearner(A2CLearner):
    """A batch is the fresh rows, with the samples of `UnrealConfig.samples` attached.

    Only the fresh rows reach the running statistics, and they give the row errors.
    """

    config: UnrealConfig

    def __init__(self, config: UnrealConfig, spec: TeamSpec) -> None:
        self.change = ChangeValues(spec, config.pixel_control)
        self._tasks = config.samples
        super().__init__(config, spec)

    def networks(self, spec: TeamSpec) -> Networks:
        networks = super().networks(spec)
        if self.config.pixel_control.enabled:
            networks["pixel_control"] = ChangeHead(spec, self.config, self.change.outputs)
        if self.config.reward_prediction.enabled:
            networks["reward_prediction"] = RewardHead(spec, self.config)
        return networks

    def example(self) -> Arrays:
        batch = super().example()
        return attach(batch, dict.fromkeys(self._tasks, batch))

    def prepare(self, batch: Tensors) -> Tensors:
        fresh, samples = detach(batch)
        return attach(super().prepare(fresh), {name: self._weighed(rows) for name, rows in samples.items()})

    def loss(self, batch: Tensors) -> Loss:
        fresh, samples = detach(batch)
        own = super().loss(fresh)
        losses = [own, *(self._replay_loss(name, rows) for name, rows in samples.items())]
        return Loss(tf.add_n([x.total for x in losses]), _summed(x.metrics for x in losses), own.errors)

    def gradients(self, batch: Tensors) -> tuple[list[Tensor], Tensors, Tensor]:
        """Those of `loss`, found sample by sample, since each has its own number of rows and steps."""
        fresh, samples = detach(batch)
        results = [super().gradients(fresh)]
        results += [
            self.gradients_of(partial(self._replay_loss, name), rows) for name, rows in samples.items()
        ]
        gradients, metrics, errors = zip(*results, strict=True)
        return [tf.add_n(parts) for parts in zip(*gradients, strict=True)], _summed(metrics), errors[0]

    def _weighed(self, batch: Tensors) -> Tensors:
        """Add `per_actor`, and `live [B, T, N]`, which turns a mean over agents into one over live ones."""
        alive = tf.cast(batch["alive"][:, :-1], tf.float32)
        live = alive * tf.math.divide_no_nan(tf.reduce_sum(batch["weight"]), mean(batch, alive))
        return batch | {"per_actor": self.per_actor(batch), "live": live}

    def _replay_loss(self, sample: str, batch: Tensors) -> Loss:
        tasks = self._tasks[sample]
        if sample == "rewards":
            metrics = self._reward_prediction(batch)
        else:
            now = self.judge(batch, final=True, training=True)  # one pass gives all estimates and targets
            losses = {
                "pixel_control": self._pixel_control,
                "value_replay": self._value_replay,
                "off_policy": self._off_policy,
            }
            metrics = {f"{task}_loss": losses[task](batch, now) for task in tasks}
        total = tf.add_n([getattr(self.config, task).weight * metrics[f"{task}_loss"] for task in tasks])
        return Loss(total, metrics, tf.zeros(tf.shape(batch["mask"])[:1]))

    def _pixel_control(self, batch: Tensors, now: Judged) -> Tensor:
        packing = self.packing(batch)
        outputs = self.eval["pixel_control"](packing.pack(now.hidden))
        return mean(batch, self.change.errors(batch, self.network, outputs, packing) * batch["live"])

    def _value_replay(self, batch: Tensors, now: Judged) -> Tensor:
        errors = now.values[:, :-1] - self.targets(batch, now)[0]
        return mean(batch, tf.square(errors / self.critic.units()[1]))

    def _off_policy(self, batch: Tensors, now: Judged) -> Tensor:
        ratios = tf.stop_gradient(self.log_ratios(batch, now))
        targets, advantages = returns.vtrace(*self.rewards(batch), now.values, self.mask(batch), ratios)
        batch = batch | {"returns": targets, "advantages": advantages}
        return self.objective(batch, now._replace(values=now.values[:, :-1])).total

    def _reward_prediction(self, batch: Tensors) -> Tensors:
        packing = self.packing(batch, final=False)
        logits = self.eval["reward_prediction"](batch, actor=self.network, packing=packing)
        wanted = tf.cast(tf.sign(batch["reward"]), tf.int32)[..., None] + 1
        surprise = -tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(wanted, 3), axis=-1)
        right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == wanted, tf.float32)
        return {
            "reward_prediction_loss": mean(batch, surprise * batch["live"]),
            "reward_prediction_accuracy": mean(batch, right * batch["live"]),
        }


def _summed(metrics: Iterable[Tensors]) -> Tensors:
    total: Tensors = {}
    for values in metrics:
        total |= {key: total[key] + value if key in total else value for key, value in values.items()}
    return total
