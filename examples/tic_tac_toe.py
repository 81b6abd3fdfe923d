"""A perfect player for PettingZoo's tic-tac-toe, as a rule. See docs/partners.md."""

import random
from functools import cache

LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]


@cache
def outcomes(own: frozenset[int], other: frozenset[int]) -> dict[int, int]:
    """Map each free square to what taking it leads to with best play: 1, 0 or -1."""
    found = {}
    for square in sorted(set(range(9)) - own - other):
        taken = own | {square}
        has_won = any(line <= taken for line in LINES)
        found[square] = 1 if has_won else -max(outcomes(other, taken).values(), default=0)
    return found


class Perfect:
    """Takes one of the best moves, at random."""

    def __call__(self, observation):
        planes = observation["observation"].reshape(9, 2).T
        own, other = (frozenset(plane.nonzero()[0].tolist()) for plane in planes)
        values = outcomes(own, other)
        return random.choice([square for square, value in values.items() if value == max(values.values())])
