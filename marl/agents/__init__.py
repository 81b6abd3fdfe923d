"""The ways to act: how a team turns its network's scores into actions, and how it explores."""

from typing import TYPE_CHECKING

from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.agents.actor import Actor, ActorSpec, diverged
    from marl.agents.joint import JointActions
    from marl.agents.scored import Decoding, EpsilonGreedy, Noisy, Sampling, Stochastic
    from marl.agents.search import puct_search, softmax
    from marl.agents.tree_search import TreeSearch

__all__, __getattr__ = lazy_exports(__name__, __file__)
