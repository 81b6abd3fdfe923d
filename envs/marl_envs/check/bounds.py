"""Finds action bounds that look like a stand-in for "no limit"."""

from __future__ import annotations

from marl_envs.codec.spaces import dotted, leaves
from marl_envs.spec import TeamSpec

_WIDEST = 100.0  # so that a percentage passes
_UNBOUNDED = 2.0**62  # an integer Box has its type's limits for "no bound"


def wide_bounds(spec: TeamSpec) -> str | None:
    """Warn about the widest action Box of `spec`, or return None if none is very wide.

    The text has two lines: the finding and its remedy.
    """
    spans = [
        (high - low, low, high, dotted(path, "action"), str(agent["key"]))
        for agent in spec.native.get("agents", ())
        for path, leaf in leaves(agent["action"])
        for low, high in zip(leaf.get("low", ()), leaf.get("high", ()), strict=True)
        if low is not None and high is not None and _WIDEST < high - low < _UNBOUNDED
    ]
    if not spans:
        return None
    _, low, high, name, agent = max(spans, key=lambda span: span[0])
    return (
        f"The Box '{name}' of agent '{agent}' has the wide bounds {low:,.10g} to {high:,.10g}. A policy "
        "explores all of that range, and learns little if only a small part of it is useful.\n"
        "Narrow the bounds to the useful actions. Where they stand for no limit, make them infinite."
    )
