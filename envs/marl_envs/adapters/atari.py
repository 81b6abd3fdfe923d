"""Atari's frame skipping, random starts and fast resets. The codec resizes, greys and stacks the frames."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

_SKIP = 4
_MOST_NOOPS = 30
_HEADER_BYTES = 24  # of a saved state, before the emulator's own


def make_atari(entry: Any, /, **args: Any) -> Any:
    """Build an ALE env with a frame skip of 4, unless `args` set `frameskip` or ask for RAM."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    args = {"disable_env_checker": True, **args}
    if "frameskip" in args or {**entry.kwargs, **args}.get("obs_type") == "ram":
        return gymnasium.make(entry, **args)
    limit = args.pop("max_episode_steps", None)
    env = _SkipFrames(gymnasium.make(entry, frameskip=1, **args))
    return gymnasium.wrappers.TimeLimit(env, limit) if limit else env


class _SkipFrames(gymnasium.Wrapper):
    """Repeats each action, and returns the pixel-wise maximum of the last two frames, as sprites flicker."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        frame, info = self.env.reset(seed=seed, options=options)
        core: Any = self.unwrapped
        sticky = core.ale.getFloat("repeat_action_probability") > 0
        if not sticky and core.get_action_meanings()[0] == "NOOP" and not core.continuous:
            for _ in range(self.np_random.integers(1, _MOST_NOOPS + 1)):  # or every game is the same
                frame, _, _, _, info = self.env.step(0)
        return frame, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        frames = []
        total = 0.0
        for _ in range(_SKIP):
            frame, reward, terminated, truncated, info = self.env.step(action)
            frames.append(frame)
            total += float(reward)
            if terminated or truncated:
                break
        return np.maximum(frames[-2:][0], frame), total, terminated, truncated, info


class RomCache:
    """A faster replacement for `load_game` of the ALE env `core`, which every seeded reset calls.

    Loading a ROM takes 0.2 s, and is ALE's only way to seed its sticky actions. This loads once, and then
    restores that state with the generator of the new seed written into it, which gives the same episode.
    Where a saved state does not have the layout that it knows, it goes on loading.
    """

    def __init__(self, core: Any) -> None:
        self._core = core
        self._around: tuple[bytes, bytes, bytes] | None = None  # the state without its generator

    def __call__(self) -> None:
        """Put the emulator in the state that a ROM load would give with its current seed."""
        from ale_py import ALEState

        ale = self._core.ale
        generator = _sized(_generator_text(ale.getInt("random_seed") % 2**32))
        if self._around:
            header, emulator, footer = self._around
            state: Any = ALEState.__new__(ALEState)
            state.__setstate__(header + _sized(emulator + generator) + footer)
            ale.restoreState(state)
            return
        type(self._core).load_game(self._core)
        before, found, footer = ale.cloneState(include_rng=True).__getstate__().rpartition(generator)
        header = before[:_HEADER_BYTES]
        emulator = before[_HEADER_BYTES + 4 :]
        if found and header + _sized(emulator + generator) == before + generator:
            self._around = header, emulator, footer


def _generator_text(seed: int) -> bytes:
    """Serialise a freshly seeded C++ `mt19937` as text. NumPy's legacy generator is seeded the same way."""
    _, words, position, *_ = np.random.RandomState(seed).get_state()
    return " ".join(map(str, [*words, position])).encode()


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data
