"""The policies in the seats that are not the learner's. Each network makes one call for all its envs.

`marl_envs.seats` asks a `Pool` for their actions, in training and in evaluation alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from marl.runners.guests import Guest, Role, RuleGuest
from marl_envs import draws
from marl_envs.seating import Seating
from marl_envs.seats import SeatedEnvs
from marl_envs.spec import Arrays, allocate, as_slice

# Added to an episode's seed, for streams apart from the env's own.
_MEMBERS = 2**41
_NOISE = 2**42

Part = tuple[Guest, int]  # a guest, and the index of one of its policies
Cast = Sequence[Sequence[Part]]  # for each lineup, the parts that play one policy in its seats


@dataclass(frozen=True)
class Member:
    """One entry of `partners` or `opponents`.

    Attributes:
        casts: Its policies, of which an episode draws one among the first `count()`. Random play has none.
        noise: The range from which an episode draws the share of its actions that are random.
    """

    name: str
    casts: Sequence[Cast] = ()
    count: Callable[[], int] = lambda: 1
    noise: tuple[float, float] = (0.0, 0.0)


class Pool:
    """Draws a partner and an opponent from each episode's seed, and plays them.

    It follows the protocol `Others`. Until `fill` is called, it plays at random.
    """

    seating: Seating
    num_envs: int

    def __init__(self) -> None:
        self._members: dict[Role, Sequence[Member]] = {}
        self._guests: list[Guest] = []
        self._replayed: np.ndarray | None = None  # [E], the moves that a replay takes from the log

    def attach(self, seating: Seating, num_envs: int) -> None:
        self.seating = seating
        self.num_envs = num_envs

    def fill(self, role: Role, members: Sequence[Member]) -> None:
        """Set the members for one role, before the next episodes begin."""
        whole = self.seating.whole
        self._members[role] = members
        casts = [cast for members in self._members.values() for member in members for cast in member.casts]
        self._guests = list(dict.fromkeys(guest for cast in casts for parts in cast for guest, _ in parts))
        self._numbers = {guest: i for i, guest in enumerate(self._guests)}

        # Of each episode in flight
        self._sits = np.zeros((len(self._guests), self.num_envs), np.int64)  # 0, or 1 + the policy's index
        self._noise = np.zeros((self.num_envs, whole.n_agents))
        self._moves = np.zeros(self.num_envs, np.int64)
        self._log = allocate(whole.action_layout(), self.num_envs, 32)

    def begin(self, env: SeatedEnvs, rows: np.ndarray) -> None:
        if not self._members:
            return
        self._moves[rows] = 0
        if self._replayed is None:
            self._draw(env, rows)
        for guest, own in self._seated(rows):
            guest.begin(env, own, self._sits[self._numbers[guest], own] - 1)

    def act(self, env: SeatedEnvs, rows: np.ndarray) -> Arrays:
        if not self._members:
            return env.random_actions(rows)
        actions = allocate(self.seating.whole.action_layout(), self.num_envs)
        for guest, own in self._seated(rows):
            guest.act(env, own, actions)
        if self._noise[as_slice(rows, self.num_envs)].any():
            self._add_noise(env, rows, actions)
        self._keep(rows, actions)
        return actions

    def rewarded(self, rows: np.ndarray, rewards: np.ndarray, paid: np.ndarray) -> None:
        for guest in self._guests:
            guest.rewarded(rows, rewards, paid)

    def metrics(self, rows: np.ndarray) -> dict[int, dict[str, float]]:
        found: dict[int, dict[str, float]] = {}
        for i, guest in enumerate(self._guests):
            if isinstance(guest, RuleGuest) and guest.view.spec.n_controls:
                for at in np.flatnonzero(self._sits[i, rows]).tolist():
                    found.setdefault(at, {})[f"{guest.role}_clipped"] = guest.clipped(rows[at])
        return found

    def state(self) -> dict[str, Any]:
        return {
            "members": self._names(),
            "guests": [guest.state() for guest in self._guests],
            "sits": self._sits,
            "noise": self._noise,
            "moves": self._moves,
            "log": {key: array[:, : self._moves.max() + 1] for key, array in self._log.items()},
        }

    def can_restore(self, state: dict[str, Any] | None) -> bool:
        """Tell whether `state` is that of a pool with these members, played by as many guests."""
        if state is None:
            return False
        return state["members"] == self._names() and len(state["guests"]) == len(self._guests)

    @contextmanager
    def restoring(self, state: dict[str, Any]) -> Iterator[None]:
        """Repeat the logged moves while the block replays the episodes in flight, and then take on `state`.

        The policies are still called, since that is what brings back the variables of a rule.
        """
        self._sits = state["sits"].astype(np.int64)
        self._noise = state["noise"].copy()
        self._log = {key: array.copy() for key, array in state["log"].items()}
        self._replayed = state["moves"]
        yield
        self._replayed = None
        for guest, own in zip(self._guests, state["guests"], strict=True):
            guest.restore(own)

    def _names(self) -> list[list[str]]:
        return [[member.name for member in members] for members in self._members.values()]

    def _seated(self, rows: np.ndarray) -> Iterator[tuple[Guest, np.ndarray]]:
        """Yield each guest that sits in any of the envs `rows`, with those envs."""
        sits = self._sits.take(rows, axis=1) > 0
        for i in np.flatnonzero(sits.any(axis=1)).tolist():
            yield self._guests[i], rows[sits[i]]

    def _draw(self, env: SeatedEnvs, rows: np.ndarray) -> None:
        self._sits[:, rows] = 0
        self._noise[rows] = 0
        for i, (role, members) in enumerate(self._members.items()):
            seats = getattr(self.seating, role)
            drawn = draws.uniform(env.seeds[rows] + _MEMBERS, 3, start=3 * i)
            for row, (which, copy, noise) in zip(rows, drawn.T, strict=True) if members else ():
                member = members[int(which * len(members))]
                lineup = env.lineups[row]
                low, high = member.noise
                self._noise[row, seats[lineup]] = low + noise * (high - low)
                parts = member.casts[int(copy * member.count())][lineup] if member.casts else ()
                for guest, policy in parts:
                    self._sits[self._numbers[guest], row] = 1 + policy

    def _add_noise(self, env: SeatedEnvs, rows: np.ndarray, actions: Arrays) -> None:
        seats = self._noise.shape[1]
        coins = draws.uniform(env.seeds[rows] + _NOISE, seats, start=seats * self._moves[rows]).T
        at_random = (coins < self._noise[rows])[..., None]
        for key, array in env.random_actions(rows).items():
            actions[key][rows] = np.where(at_random, array[rows], actions[key][rows])

    def _keep(self, rows: np.ndarray, actions: Arrays) -> None:
        """Log the `actions`. In a replay, replace them by the logged ones."""
        moves = self._moves[rows]
        for key, log in self._log.items():
            if self._replayed is not None:
                known = rows[moves < self._replayed[rows]]
                actions[key][known] = log[known, self._moves[known]]
            if moves.max() >= log.shape[1]:
                log = self._log[key] = np.concatenate([log, np.zeros_like(log)], axis=1)
            log[rows, moves] = actions[key].take(rows, axis=0)
        self._moves[rows] += 1
