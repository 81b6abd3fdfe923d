"""Atari's resets without a reload of the ROM."""

import gymnasium
import numpy as np
import pytest

from marl_envs.adapters import adapt

pytest.importorskip("ale_py")


@pytest.mark.parametrize("game", ["Breakout", "Seaquest"])
def test_the_rom_is_loaded_once_and_episodes_are_those_of_a_reload(game, monkeypatch):
    plain, cached = (gymnasium.make(f"ALE/{game}-v5", obs_type="ram") for _ in range(2))
    adapter, kind = adapt(cached), type(plain.unwrapped)
    loads, load_game = [], kind.load_game
    monkeypatch.setattr(kind, "load_game", lambda core: (loads.append(core), load_game(core)))
    episodes = []
    for seed in (0, 1, 2):
        np.testing.assert_equal(adapter.reset(seed).observations["agent_0"], plain.reset(seed=seed)[0])
        episodes.append(b"")
        for action in np.random.default_rng(0).integers(4, size=60).tolist():
            ram, *_, info = plain.step(action)
            outcome = adapter.step({"agent_0": action})
            np.testing.assert_equal((outcome.observations["agent_0"], outcome.infos["agent_0"]), (ram, info))
            episodes[-1] += ram.tobytes()
    assert (loads.count(cached.unwrapped), len(set(episodes))) == (1, 3)
