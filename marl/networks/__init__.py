"""The base classes and recurrent layers for an agents' network or a critic of your own.

The classes load on first use, so that naming a network does not load TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl.networks.custom.public import (
        GRU,
        LSTM,
        Critic,
        CriticInputs,
        Network,
        NetworkInputs,
        NetworkSpec,
    )

__all__ = ["GRU", "LSTM", "Critic", "CriticInputs", "Network", "NetworkInputs", "NetworkSpec"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'marl.networks' has no attribute '{name}'")
    return getattr(import_module("marl.networks.custom.public"), name)
