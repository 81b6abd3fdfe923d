"""Overcooked (Carroll et al. 2019) with JaxMARL's rules: two cooks make onion soup, and serve it."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs import draws
from marl_envs.fast import checks, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.spec import Arrays

# X is a counter, P a pot, O the onions, D the dishes and S the serving hatch. The cooks start on 1 and 2.
LAYOUTS = {
    "cramped_room": ["XXPXX", "O1 2O", "X   X", "XDXSX"],
    "asymm_advantages": ["XXXXXXXXX", "O XSXOX S", "X   P   X", "X 1 P2  X", "XXXDXDXXX"],
    "coord_ring": ["XXXPX", "X 1 P", "D2X X", "O   X", "XOSXX"],
    "forced_coord": ["XXXPX", "O X2P", "O1X X", "D X X", "XXXSX"],
    "counter_circuit": ["XXXPPXXX", "X 1    X", "D XXXX S", "X     2X", "XXXOOXXX"],
}
NOTHING, ONION, PLATE, SOUP = range(4)
_STAY = 4  # after up, down, right and left
_INTERACT = 5
_EMPTY_POT = 23  # each onion takes 1 off, and from `_FULL_POT` on each step does, down to 0
_FULL_POT = 20
_LAST_STEPS = 40  # in which the cooks are told to hurry

# JaxMARL's layers. The first two are a cook's place and its partner's, and the next eight their facing.
_IN_POT, _IN_SOUP, _TIMER, _READY, _PLATES, _ONIONS, _HURRY = 16, 18, 20, 21, 22, 23, 25
_LAYER_OF = np.array([_HURRY + 1, _ONIONS, _PLATES, _READY])  # by item; the first is not shown


class Overcooked(ArrayEnv):
    """Two cooks make and serve soup, as in jaxmarl:overcooked. Each soup pays the team 20.

    Attributes:
        shown: `[cells, 26]`, the entries of JaxMARL's observation that a cook sees. The rest add nothing.
    """

    def __init__(
        self,
        num_envs: int,
        layout: str = "cramped_room",
        max_steps: int = 400,
        shaped_rewards: float = 0.0,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        self._rows = LAYOUTS[checks.one_of("layout", layout, LAYOUTS)]
        self._shaping = checks.number("shaped_rewards", shaped_rewards)
        self._tiles = np.array(list("".join(self._rows)))
        self._ahead = np.array([-len(self._rows[0]), len(self._rows[0]), 1, -1, 0, 0])  # by action
        self._is_floor = np.isin(self._tiles, list(" 12"))
        floor = np.flatnonzero(self._is_floor)
        self._pots = np.flatnonzero(self._tiles == "P")
        self._counters = np.intersect1d(np.flatnonzero(self._tiles == "X"), floor[:, None] + self._ahead)

        shown = np.zeros((len(self._tiles), _HURRY + 2), bool)
        shown[floor, :10] = True
        shown[self._pots[:, None], [_IN_POT, _IN_SOUP, _TIMER, _READY]] = True
        shown[np.append(floor, self._counters)[:, None], [_IN_SOUP, _READY, _PLATES, _ONIONS]] = True
        shown[0, _HURRY] = True
        self.shown = shown[:, :-1]
        size = int(shown.sum())
        self._column = np.where(shown, shown.cumsum().reshape(shown.shape) - 1, size)  # the last is cut off

        agents = ("agent_0", "agent_1")
        sees = dict.fromkeys(agents, Box(0, _FULL_POT, (size,)))
        self._declare(sees, dict.fromkeys(agents, Discrete(6)), None, checks.whole("max_steps", max_steps))

    def _start(self, seeds: np.ndarray) -> World:
        count = len(seeds)
        starts = np.array([np.argmax(self._tiles == cook) for cook in "12"])
        contents = np.where(self._tiles == "P", _EMPTY_POT, NOTHING)  # a pot's number, or a counter's item
        return {
            "place": starts[:, None].repeat(count, axis=1),
            "facing": draws.integers(draws.uniform(seeds, 2), 0, 3),
            "held": np.zeros((2, count), np.int64),
            "contents": contents[:, None].repeat(count, axis=1),
        }

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        chosen = actions["actions"][..., 0].T
        rewards = np.zeros(chosen.shape)
        for cook in range(2):
            envs = np.flatnonzero(chosen[cook] == _INTERACT)
            served, shaped = self._interact(world, cook, envs)
            rewards[:, envs] += 10 * served
            rewards[cook, envs] += self._shaping * shaped

        place = world["place"]
        wanted = place + self._ahead[chosen]
        wanted = np.where(self._is_floor[wanted], wanted, place)
        is_blocked = (wanted[0] == wanted[1]) | (wanted == place[::-1]).all(axis=0)
        world["place"] = np.where(is_blocked, place, wanted)
        world["facing"] = np.where(chosen < _STAY, chosen, world["facing"])

        pots = world["contents"][self._pots]
        world["contents"][self._pots] = pots - ((pots > 0) & (pots <= _FULL_POT))
        return rewards, np.zeros(chosen.shape[1], bool)

    def _interact(self, world: World, cook: int, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Let a cook use what it faces in these envs. Return whether it served, and its shaped reward."""
        cells = world["place"][cook, envs] + self._ahead[world["facing"][cook, envs]]
        tile = self._tiles[cells]
        contents = world["contents"][:, envs]
        there = world["contents"][cells, envs]
        held = world["held"][cook, envs]

        fills = (tile == "P") & (held == ONION) & (there > _FULL_POT)
        ladles = (tile == "P") & (held == PLATE) & (there == 0)
        serves = (tile == "S") & (held == SOUP)
        swaps = (tile == "X") & ((held == NOTHING) | (there == NOTHING))
        takes_onion = (tile == "O") & (held == NOTHING)
        takes_plate = (tile == "D") & (held == NOTHING)
        plates_held = (world["held"][:, envs] == PLATE).sum(axis=0)
        is_plate_needed = plates_held < (contents[self._pots] != _EMPTY_POT).sum(axis=0)
        is_plate_needed &= ~(contents[self._counters] == PLATE).any(axis=0)

        world["contents"][cells, envs] = np.where(swaps, held, there - fills + _EMPTY_POT * ladles)
        held = np.where(swaps, there, held * ~(fills | serves | ladles))
        world["held"][cook, envs] = held + SOUP * ladles + ONION * takes_onion + PLATE * takes_plate
        return serves, 3 * fills + 3 * (takes_plate & is_plate_needed) + 5 * ladles

    def _observe(self, world: World) -> Arrays:
        column = self._column
        place = world["place"]
        envs = np.arange(place.shape[1])
        kitchen = np.zeros((len(envs), self.spec.obs_size + 1), np.float32)
        counters = self._counters[:, None]
        for cells, items in ((place, world["held"]), (counters, world["contents"][self._counters])):
            kitchen[envs, column[cells, _LAYER_OF[items]]] = 1
            kitchen[envs, column[cells, _IN_SOUP]] = 3 * (items == SOUP)
        pots = world["contents"][self._pots].T
        is_full = pots < _FULL_POT
        kitchen[:, column[self._pots, _IN_POT]] = (_EMPTY_POT - pots) * ~is_full
        kitchen[:, column[self._pots, _IN_SOUP]] = 3 * is_full
        kitchen[:, column[self._pots, _TIMER]] = pots * is_full
        kitchen[:, column[self._pots, _READY]] = pots == 0
        kitchen[:, column[0, _HURRY]] = self._max_steps - world["clock"] < _LAST_STEPS

        obs = kitchen[:, None, :-1].repeat(2, axis=1)
        cooks = np.arange(2)[:, None]
        for other, seen in enumerate((slice(None), slice(None, None, -1))):
            obs[envs, cooks, column[place[seen], other]] = 1
            obs[envs, cooks, column[place[seen], 2 + 4 * other + world["facing"][seen]]] = 1
        return {"obs": obs}

    def render(self, row: int) -> np.ndarray:
        """Draw the kitchen as `[H, W, 3]`. An onion, a plate and a soup are o, p and s."""
        contents = self.world["contents"][:, row]
        labels = {cell: self._tiles[cell].strip("X") for cell in np.flatnonzero(~self._is_floor)}
        labels |= {cell: " ops"[contents[cell]] for cell in self._counters}
        labels |= {cell: f"P{min(_EMPTY_POT - contents[cell], 3)}" for cell in self._pots}
        width = len(self._rows[0])
        pieces = [(*divmod(int(cell), width), pictures.GREY, label) for cell, label in labels.items()]
        for cook, colour in enumerate((pictures.RED, pictures.BLUE)):
            place, facing, held = (int(self.world[key][cook, row]) for key in ("place", "facing", "held"))
            pieces.append((*divmod(place, width), colour, "^v><"[facing] + " ops"[held]))
        return pictures.board(len(self._rows), width, pieces)
