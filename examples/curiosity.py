"""An intrinsic reward by random network distillation (Burda et al. 2019), which fades over the run.

marl-run train --algo qmix --env mpe/simple_spread --set learner=examples/curiosity.py:Curious
"""

import keras
import tensorflow as tf

from marl.learners import Learner, LearnerSpec, Stage


class Curious(Learner):  # on Learner, so it goes with mappo or masac as well
    def __init__(self, spec: LearnerSpec, weight: float = 0.5) -> None:  # set by learner_args.weight
        super().__init__(spec)
        self.weight = weight

    def extra_networks(self):
        return {
            "random": keras.layers.Dense(32, activation="tanh", trainable=False),
            "predictor": keras.Sequential(
                [keras.layers.Dense(64, activation="relu"), keras.layers.Dense(32)]
            ),
        }

    def surprise(self, batch):
        """`[B, T, N]`: how badly each agent's next observation is predicted."""
        seen = batch["obs"][:, 1:]
        errors = tf.square(self.networks["predictor"](seen) - self.networks["random"](seen))
        return tf.reduce_mean(errors, axis=-1)

    def reward(self, batch):
        bonus = tf.reduce_mean(self.surprise(batch), axis=-1, keepdims=True)
        self.log("bonus", bonus)
        return super().reward(batch) + self.weight * (1 - self.progress) * bonus

    def extra_stages(self):
        return [Stage("predictor", self.surprise, networks=["predictor"], lr=1e-3)]
