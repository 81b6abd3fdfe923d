"""Pure functions of tensors: views of a batch, returns, losses and distributions."""

from typing import TYPE_CHECKING

from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.batch import Tensor, Tensors, attach, detach, presence_key, select, used_controls
    from marl.kernels.categorical import log_softmax
    from marl.ops.batches import (
        acting,
        at_steps,
        first_step,
        last_observation,
        of_agents,
        real_observations,
        real_steps,
        step_mean,
        without_final,
    )
    from marl.ops.choices import best_legal, dueling, pick
    from marl.ops.distributions import ActionDistribution, SquashedDistribution, action_vector, gumbel
    from marl.ops.losses import clipped_surrogate, clipped_value_loss, conservative_penalty, td_loss
    from marl.ops.returns import (
        counterfactual_advantages,
        discounted_sum,
        lambda_returns,
        n_step_returns,
        sequence_return,
        vtrace,
    )
    from marl.ops.supports import from_support, squash, to_support

__all__, __getattr__ = lazy_exports(__name__, __file__)
