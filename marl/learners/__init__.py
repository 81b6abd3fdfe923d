"""The base classes for an objective of your own.

They load on first use, so that naming a learner does not load TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl.learners.base import Learner, LearnerSpec, Stage
    from marl.learners.ppo import PPOLearner
    from marl.learners.q import QLearner
    from marl.ops.returns import discounted_sum

__all__ = ["Learner", "LearnerSpec", "PPOLearner", "QLearner", "Stage", "discounted_sum"]

_HOMES = {"PPOLearner": "learners.ppo", "QLearner": "learners.q", "discounted_sum": "ops.returns"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'marl.learners' has no attribute '{name}'")
    return getattr(import_module(f"marl.{_HOMES.get(name, 'learners.base')}"), name)
