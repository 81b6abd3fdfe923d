"""Mixers: per-agent values and the state in, the team's value out."""

from typing import TYPE_CHECKING

from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.mixers.base import Mixer, MixerInputs, MixerSpec
    from marl.mixers.building import build_mixer
    from marl.mixers.qatten import Qatten
    from marl.mixers.qmix import QMIX
    from marl.mixers.qplex import QPLEX
    from marl.mixers.vdn import VDN

__all__, __getattr__ = lazy_exports(__name__, __file__)
