"""What networks and critics are made of: base classes, layers, heads, and the hosts that run them."""

from typing import TYPE_CHECKING

from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.kernels.entities import masked_softmax
    from marl.kernels.parts import Joint, Lookup
    from marl.networks.agent import AgentNetwork, Function
    from marl.networks.attention import Attention
    from marl.networks.autoregressive import AutoregressiveNetwork, AutoregressiveTeam
    from marl.networks.base import Critic, CriticInputs, Network, NetworkInputs, NetworkSpec
    from marl.networks.cores import GRUCell
    from marl.networks.critic_host import TeamCritic, ValueCritic
    from marl.networks.critics import DenseCritic, JointActionCritic
    from marl.networks.encoders import Encoder
    from marl.networks.entities import EntityDense, Pool, presence
    from marl.networks.graph_inputs import GraphInputs
    from marl.networks.groups import Groups, merge_leading, split_leading
    from marl.networks.heads import PolicyHead, QHead, SquashedHead
    from marl.networks.layers import MLP, Block, Core, DenseStack, LayerNorm
    from marl.networks.normalisers import Moments, Normaliser, column_scalings
    from marl.networks.recurrence import GRU, LSTM
    from marl.networks.state import StateEncoder
    from marl.networks.team import TeamNetwork, Unrolled

__all__, __getattr__ = lazy_exports(__name__, __file__)
