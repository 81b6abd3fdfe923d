"""Mixers by name."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl import mixers
from marl.config.objects import resolve
from marl.errors import InputError
from marl.mixers._faults import cause
from marl_envs.loading.names import nearest

if TYPE_CHECKING:
    from marl.mixers import Mixer, MixerSpec

BUILT_IN = {
    "vdn": ("VDN", "The sum of the agents' values"),
    "qmix": ("QMIX", "A monotonic network whose weights come from the state"),
    "qplex": ("QPLEX", "Duplex dueling: advantages weighted by attention on the state and the joint action"),
    "qatten": ("Qatten", "A weighted sum, by multi-head attention over the agents"),
}


def check_name(name: str) -> None:
    """Refuse, without loading TensorFlow, a name that cannot be a mixer's."""
    place, colon, _ = name.rpartition(":")
    if not colon and name not in BUILT_IN:
        raise InputError(
            f"There is no mixer '{name}'.{nearest(name, list(BUILT_IN))} "
            f"Use {', '.join(BUILT_IN)}, or your own as my_mixer.py:MyMixer."
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"The mixer's file {place} is missing. Put it back there, or correct `mixer`.")


def mixer_class(name: str) -> type[Mixer]:
    check_name(name)
    found = getattr(mixers, BUILT_IN[name][0]) if name in BUILT_IN else resolve(name, "mixer")
    if not (isinstance(found, type) and issubclass(found, mixers.Mixer)):
        raise InputError(f"{name} is not a mixer. Make it a subclass of marl.mixers.Mixer.")
    return found


def check_args(kind: type[Mixer], args: dict[str, Any]) -> None:
    parameters = list(inspect.signature(kind.__init__).parameters.values())[2:]
    known = [parameter.name for parameter in parameters]
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        for key in args.keys() - set(known):
            raise InputError(
                f"mixer_args.{key}: {kind.__name__} has no such argument.{nearest(key, known)} "
                f"It takes: {', '.join(known) or 'none'}."
            )


def build_mixer(name: str, spec: MixerSpec, args: dict[str, Any]) -> Mixer:
    kind = mixer_class(name)
    check_args(kind, args)
    try:
        mixer = kind(spec, **args)
    except Exception as error:
        raise InputError(
            f"Cannot build the mixer {name}: {cause(error, kind)}. Check its __init__ and mixer_args."
        ) from error
    if not hasattr(mixer, "spec"):
        raise InputError(f"The mixer {name} has no `spec`. Begin its __init__ with super().__init__(spec).")
    return mixer
