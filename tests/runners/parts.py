"""A user's learner that reads a recorded number."""

import tensorflow as tf

from marl.learners import PPOLearner


class LoadedPPO(PPOLearner):
    def loss(self, batch):
        """Log how far each step's load is from what the clock in its observation says."""
        steps = tf.shape(batch["mask"])[1]
        clock = 5 * batch["obs"][:, :steps, :, 1]
        self.log("load_error", tf.abs(batch["info/load"] - (10 * (clock + 1) + [0.0, 1.0])))
        return super().loss(batch)
