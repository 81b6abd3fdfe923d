"""The physics and the spaces that the multi-agent particle (MPE) tasks share."""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs.draws import uniform
from marl_envs.fast.base import World
from marl_envs.fast.pictures import BLUE, GREEN, RED, Disc

MOVES = 5  # stay, left, right, down, up
PALETTE = (RED, GREEN, BLUE)

_TIME_STEP = 0.1
_DAMPING = 0.25
_THRUST = 5.0
_FORCES = _THRUST * np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])


def vector(size: int) -> Box:
    """Build the space of `size` unbounded floats."""
    return Box(-np.inf, np.inf, (size,), np.float32)


def action_space(continuous: bool, *sizes: int) -> Box | Discrete:
    """Build the space of an action with components of the given `sizes`.

    A continuous action holds their strengths side by side. A discrete one is one joint choice.
    """
    return Box(0, 1, (sum(sizes),), np.float32) if continuous else Discrete(int(np.prod(sizes)))


def scatter(seeds: np.ndarray, agents: int, landmarks: int, start: int = 0) -> World:
    """Place agents at rest, and landmarks, uniformly within ±1.

    The world holds `position` and `velocity [agents, 2, R]`, and `landmarks [landmarks, 2, R]`.
    """
    points = 2 * uniform(seeds, 2 * (agents + landmarks), start).reshape(agents + landmarks, 2, -1) - 1
    position = points[:agents]
    return {"position": position, "velocity": np.zeros_like(position), "landmarks": points[agents:]}


def strengths(controls: np.ndarray) -> np.ndarray:
    """Clip `controls [R, N, C]` to ±1, and rescale them to `[N, C, R]` in [0, 1]."""
    return (controls.transpose(1, 2, 0).astype(np.float64, order="C").clip(-1, 1) + 1) / 2


def discrete_force(moves: np.ndarray) -> np.ndarray:
    """Compute the force `[N, 2, R]` of the chosen `moves [N, R]`."""
    return _FORCES.take(moves, axis=1).swapaxes(0, 1)


def continuous_force(moves: np.ndarray) -> np.ndarray:
    """Compute the force `[N, 2, R]` from the strengths `[N, 5, R]` of all moves."""
    return _THRUST * (moves[:, 2::2] - moves[:, 1::2])


def move(world: World, force: np.ndarray) -> None:
    """Advance by one time step. `force [N, 2, R]` changes the velocity now and the position next step."""
    world["position"] += _TIME_STEP * world["velocity"]
    world["velocity"] *= 1 - _DAMPING
    world["velocity"] += _TIME_STEP * force


def length(vectors: np.ndarray) -> np.ndarray:
    """Compute the Euclidean lengths `[..., R]` of `vectors [..., 2, R]`."""
    squares = vectors * vectors
    return np.sqrt(squares[..., 0, :] + squares[..., 1, :])


def coloured_landmarks(landmarks: np.ndarray) -> list[Disc]:
    """Make a red, a green and a blue disc for one env's `landmarks [3, 2]`."""
    return [Disc(x, y, 0.05, colour) for (x, y), colour in zip(landmarks, PALETTE, strict=True)]


def word(message: np.ndarray) -> str:
    """Return the letter of the strongest entry of one `message [W]`, or "" for silence."""
    return chr(ord("A") + int(message.argmax())) if message.any() else ""
