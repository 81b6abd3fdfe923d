"""Group a table's rows into steps, and the steps into episodes that span no gap in time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marl.api.importing.spans import Span

_JITTER = 0.1  # of the usual interval, by which a regular clock may be off
_NEXT_STEP = 0.75  # of that interval: a row this much later than a step's first belongs to the next step
_REST = 0.35  # of that interval: so long a time without any row sets two steps apart
_REGULAR_GAP = 1.5  # times that interval
_IRREGULAR_GAP = 10.0  # times the interval that nine in ten stay below
_LONGEST_PIECE = 500  # steps, where the table has no episodes of its own


@dataclass(frozen=True)
class Timeline:
    """The S distinct moments of a table, in order of episode and time.

    Attributes:
        moment: For each row, its place among them.
        interval: The usual time from one of an agent's rows to its next.
        is_regular: Whether the rows follow a clock, and not events.
        durations: `[S]`, the time to the next moment, or `interval` where none follows.
        ends: `[S]`, true for an episode's last moment.
        gaps: `[S]`, true where the log goes on only after a gap.
    """

    moment: np.ndarray
    interval: float
    is_regular: bool
    durations: np.ndarray
    ends: np.ndarray
    gaps: np.ndarray

    def is_to_come(self, flags: np.ndarray) -> np.ndarray:
        """Tell for `flags [S, N]` whether each is true at that moment or at a later one of its episode."""
        episodes = np.cumsum(self.ends[::-1])[:, None]  # counted from the last
        return (np.maximum.accumulate(flags[::-1] * episodes) == episodes)[::-1]

    def spans(self, acted: np.ndarray, terminated: np.ndarray, has_episodes: bool) -> list[Span]:
        """Cut the moments into episodes.

        Nothing shows what the action before a gap led to, so that moment only gives the final observation.

        Args:
            acted: `[S]`, whether any agent has an action. One that has none holds final readings alone.
            terminated: `[S]`, whether the task ended there.
            has_episodes: Whether `ends` are the user's own. Their last rewards may matter most, and are kept.
        """
        is_flagged_early = terminated & np.append(~acted[1:], False) & ~self.ends & ~self.gaps
        terminated = terminated & ~is_flagged_early | np.append(False, is_flagged_early[:-1])
        spans = []
        start = 0
        for last in np.flatnonzero(self.ends | self.gaps | terminated | ~acted).tolist():
            while not has_episodes and last - start > _LONGEST_PIECE:
                spans.append(Span(start, _LONGEST_PIECE, has_final=True, terminated=False))
                start += _LONGEST_PIECE
            keeps_last = bool(acted[last] and (terminated[last] or (has_episodes and self.ends[last])))
            if steps := last - start + keeps_last:
                spans.append(Span(start, steps, has_final=not keeps_last, terminated=bool(terminated[last])))
            start = last + 1
        return spans


def timeline(episodes: np.ndarray, times: np.ndarray, agents: np.ndarray) -> Timeline:
    """Place rows that are in any order. `episodes` and `agents` hold each row's as a number."""
    by_agent = np.lexsort((times, agents, episodes))
    is_same = (np.diff(episodes[by_agent]) == 0) & (np.diff(agents[by_agent]) == 0)
    intervals = np.diff(times[by_agent])[is_same]
    intervals = intervals[intervals > 0] if intervals.any() else np.ones(1)
    usual = float(np.quantile(intervals, 0.5, method="lower"))
    multiples = intervals / usual
    is_regular = bool(np.mean((np.abs(multiples - 1) <= _JITTER) | (multiples > 2 - _JITTER)) >= 0.95)

    previous = np.full(len(times), -np.inf)  # the time of the agent's row before
    previous[by_agent[1:][is_same]] = times[by_agent[:-1][is_same]]

    order = np.lexsort((times, episodes))
    times = times[order]
    begins_episode = np.append(True, np.diff(episodes[order]) != 0)
    begins = begins_episode | np.append(True, np.diff(times) > 0)
    if is_regular:  # agents are often polled one after another, so their clocks need not agree
        rests = begins_episode | np.append(True, np.diff(times) > _REST * usual)
        never_rests = 2 * rests.sum() < np.bincount(agents).max()  # so a step lasts until an agent recurs
        began = -np.inf
        for row in np.flatnonzero(begins).tolist():
            is_awaited = never_rests and previous[order[row]] < began
            wait = 1 + _JITTER if is_awaited else _NEXT_STEP
            begins[row] = begins_episode[row] or times[row] - began >= wait * usual
            began = times[row] if begins[row] else began
    moment = np.empty(len(order), int)
    moment[order] = np.cumsum(begins) - 1

    ends = np.append(begins_episode[begins][1:], True)
    durations = np.append(np.diff(times[begins]), usual)
    longest = _REGULAR_GAP * usual if is_regular else _IRREGULAR_GAP * np.quantile(intervals, 0.9)
    gaps = (durations > longest) & ~ends
    return Timeline(moment, usual, is_regular, np.where(ends | gaps, usual, durations), ends, gaps)
