"""IMPALA (Espeholt et al. 2018)."""

from __future__ import annotations

from marl.batch import Tensor, Tensors
from marl.learners.a2c import A2CLearner
from marl.learners.actor_critic import PolicyOutputs, log_ratios
from marl.learners.base import real_steps
from marl.ops.returns import vtrace


class IMPALALearner(A2CLearner):
    """Each agent's V-trace corrects for its own policy, and takes its teammates as part of the env."""

    def targets(self, batch: Tensors, outputs: PolicyOutputs) -> tuple[Tensor, Tensor]:
        clips = (self.config.td_lambda, self.config.rho_clip, self.config.c_clip)
        ratios = log_ratios(batch, outputs, "log_prob")
        return vtrace(*self.rewards(batch), outputs.values, real_steps(batch), ratios, *clips)
