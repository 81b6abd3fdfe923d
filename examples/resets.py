"""QMIX with soft resets and the Lion optimizer, for many updates on each step of experience.

    marl-run train --algo qmix --env mpe/simple_spread --set learner=examples/resets.py:Resets --set lr=3e-4

A network that is trained for long on little data loses its ability to learn. Moving it part of the way back
to random weights restores that (Yang et al. 2024, "Sample-efficient multiagent RL with reset replay").
"""

import keras
from pydantic import Field, PositiveInt

from marl.learners import Config, QLearner


class ResetSettings(Config):
    reset_every: PositiveInt = 2000  # updates
    reset_keep: float = Field(0.8, ge=0, le=1)  # the share of each weight that stays


class Resets(QLearner):
    settings = ResetSettings
    resets = 0  # so far. Checkpoints keep a learner's plain attributes.

    def optimizer(self, stage):
        return keras.optimizers.Lion(self.config.lr)

    def after_update(self, updates):
        # A round makes several updates, so the count seldom lands on a multiple.
        if updates // self.config.reset_every > self.resets:
            self.resets = updates // self.config.reset_every
            for name in self.networks:
                self.reinitialise(name, keep=self.config.reset_keep)
