"""Write episodes that lie end to end in one long log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl import batch as batches
from marl.data.episode_file import episode_file, finished
from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts
from marl_envs.spec import Arrays, Layout, allocate

Found = list[tuple[str, str]]  # what an import says of its source, by topic
_BYTES_AT_ONCE = 4_000_000


class Span(NamedTuple):
    """An episode: `steps` moments from `start` on.

    Attributes:
        has_final: Whether the moment after those holds its final observation. If not, the last stands in.
    """

    start: int
    steps: int
    has_final: bool
    terminated: bool


def write_spans(
    path: Path,
    spec: TeamSpec,
    team_reward: str,
    record_info: Sequence[str],
    spans: Sequence[Span],
    read: Callable[[int, int], Arrays],
) -> None:
    """Write a new file of episodes. `read(start, stop)` gives the fields of those moments, `[S, ...]`."""
    longest = max(span.steps for span in spans) + 1
    at_once = min(max(_BYTES_AT_ONCE // (longest * batches.step_bytes(spec)), 1), 256, len(spans))
    with episode_file(path, spec, team_reward, record_info, len(spans), at_once) as file:
        for first in range(0, len(spans), at_once):
            group = spans[first : first + at_once]
            offset = group[0].start
            moments = read(offset, group[-1].start + group[-1].steps + group[-1].has_final)
            episodes = [
                _episode(moments, span._replace(start=span.start - offset), spec, file.layout)
                for span in group
            ]
            file.write(first, 0, batches.join(episodes))


def _episode(moments: Arrays, span: Span, spec: TeamSpec, layout: Layout) -> Arrays:
    """Cut an episode out of `moments`, as a batch of one."""
    places = span.start + np.minimum(np.arange(span.steps + 1), span.steps - 1 + span.has_final)
    arrays = allocate(layout, span.steps + 1)
    for key in arrays.keys() & moments.keys():
        arrays[key][:] = moments[key][places]
    acting = arrays["acting"]
    if "alive" not in moments:  # an agent is on a break between its rows, and has left after its last
        has_come = np.logical_or.accumulate(acting)
        arrays["alive"] = has_come & np.logical_or.accumulate(acting[::-1])[::-1]
        if "own_truncated" in arrays:  # the log does not say what it earned meanwhile, so it bootstraps
            ended = moments["ended"][places]
            arrays["own_truncated"][:-1] = acting[:-1] & ~acting[1:] & ~ended[:-1] & ~ended[1:]
            arrays["own_truncated"][-2] &= not span.terminated
    if "legal" in arrays:
        arrays["legal"] &= acting[..., None]
        arrays["legal"][..., branch_starts(spec.action_sizes)] |= ~acting[..., None]
    return {key: array[None] for key, array in finished(arrays, span.terminated, spec, layout).items()}
