"""Renders envs without a display, whatever `render_mode` they were built with."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

import numpy as np

from marl_envs.adapters.quirks import package_of


def render(env: Any, core: Any) -> np.ndarray | None:
    """Render a uint8 frame `[H, W, 3]`, or return None if the env cannot render."""
    if package_of(core) in _GRIDS:
        return _GRIDS[package_of(core)](core)
    if not hasattr(env, "render"):
        return None
    # Some envs draw on every step once they have a render mode, so they get one only for this call.
    holders = [h for h in (core, vars(core).get("env")) if h is not None and hasattr(h, "render_mode")]
    with contextlib.ExitStack() as stack:
        for holder in holders:
            with contextlib.suppress(AttributeError):
                before = holder.render_mode
                holder.render_mode = "rgb_array"
                stack.callback(setattr, holder, "render_mode", before)
        try:
            old_style = "mode" in inspect.signature(core.render).parameters
            frame = core.render(mode="rgb_array") if old_style else env.render()
        except NotImplementedError:
            return None
    if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
        return None
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    frame = np.atleast_3d(frame).astype(np.uint8)
    return frame[:, :, :3] if frame.shape[2] >= 3 else frame[:, :, :1].repeat(3, axis=2)


def _foraging(core: Any) -> np.ndarray:
    from marl_envs.fast.pictures import BLUE, RED, board  # the twins load Gymnasium

    height, width = core.field.shape
    foods = [(row, column, RED, str(core.field[row, column])) for row, column in np.argwhere(core.field)]
    players = [(p.position[0], p.position[1], BLUE, str(p.level)) for p in core.players]
    return board(height, width, foods + players)


def _warehouse(core: Any) -> np.ndarray:
    from marl_envs.fast.pictures import draw_warehouse  # the twins load Gymnasium

    return draw_warehouse(
        core.grid_size,
        core.goals,
        [(shelf.x, shelf.y, shelf in core.request_queue) for shelf in core.shelfs],
        [(agent.x, agent.y, agent.dir.value, bool(agent.carrying_shelf)) for agent in core.agents],
    )


_GRIDS = {"lbforaging": _foraging, "rware": _warehouse}
